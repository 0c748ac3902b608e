import { Pencil, Plus } from "lucide-react";
import { useState } from "react";
import type { ModelInfo } from "../api/types";
import { Button, IconButton } from "../ui/Button";
import { openDialog } from "../ui/dialogs";
import { formatCompact, formatCount, formatDollars } from "../ui/format";
import { Notice } from "../ui/Notice";
import { matchesQuery } from "../ui/SearchList";
import { runWithErrorToast } from "../ui/toast";
import { ModelDialog, saveModel } from "./ModelDialog";
import type { SectionProps } from "./section";

const MAX_VISIBLE_MODELS = 100;

export function ModelsSection(props: SectionProps) {
  const [query, setQuery] = useState("");
  const matchingModels = props.models.items.filter(({ name, label }) =>
    matchesQuery(query, `${name} ${label ?? ""}`),
  );
  return (
    <section className="stack" aria-label="Models">
      <header>
        <div className="grow">
          <h2>Models</h2>
          <p className="quiet">One that is switched off leaves the picker and takes no prompts.</p>
        </div>
        <Button icon={Plus} onClick={() => openDialog(<ModelDialog {...props} />)}>
          Add model
        </Button>
      </header>
      <input
        className="input"
        type="search"
        aria-label="Filter models"
        placeholder="Filter models"
        value={query}
        onChange={(event) => setQuery(event.target.value)}
      />
      <table className="table model-table">
        <thead>
          <tr>
            <th>On</th>
            <th>Model</th>
            <th>Window</th>
            <th title="US dollars for a million tokens">In / M</th>
            <th title="US dollars for a million tokens">Out / M</th>
            <td />
          </tr>
        </thead>
        <tbody>
          {matchingModels.slice(0, MAX_VISIBLE_MODELS).map((model) => (
            <ModelRow key={model.name} model={model} {...props} />
          ))}
        </tbody>
      </table>
      {matchingModels.length === 0 && (
        <p className="quiet">No model matches. Add one by its name.</p>
      )}
      {matchingModels.length > MAX_VISIBLE_MODELS && (
        <p className="quiet">
          Filter to see the other {formatCount(matchingModels.length - MAX_VISIBLE_MODELS)}.
        </p>
      )}
      {props.models.refreshing && <Notice tone="busy">More models are on their way.</Notice>}
    </section>
  );
}

const formatPrice = (usd: number | null) => (usd === null ? "–" : formatDollars(usd));

function ModelRow({ model, ...props }: SectionProps & { model: ModelInfo }) {
  const { name, label, context_window } = model;
  const [pendingEnabled, setPendingEnabled] = useState<boolean>();
  async function setModelEnabled(enabled: boolean) {
    setPendingEnabled(enabled);
    const savedModel = { ...props.connections.saved_models[name], enabled };
    await runWithErrorToast(() => saveModel(name, savedModel).then(props.onChange));
    setPendingEnabled(undefined);
  }
  const enabled = pendingEnabled ?? model.enabled;
  return (
    <tr className={enabled ? undefined : "quiet"}>
      <td>
        <input
          type="checkbox"
          className="switch"
          aria-label={`Offer ${name}`}
          checked={enabled}
          onChange={(event) => setModelEnabled(event.target.checked)}
        />
      </td>
      <th scope="row">
        {label && <div dir="auto">{label}</div>}
        <div className={label ? "quiet small" : undefined}>{name}</div>
      </th>
      <td>{context_window ? formatCompact(context_window) : "–"}</td>
      <td>{formatPrice(model.input_price)}</td>
      <td>{formatPrice(model.output_price)}</td>
      <td>
        <IconButton
          icon={Pencil}
          label={`Edit ${name}`}
          onClick={() => openDialog(<ModelDialog model={model} {...props} />)}
        />
      </td>
    </tr>
  );
}
