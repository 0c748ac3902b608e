import { Pencil, Plus, Trash2 } from "lucide-react";
import { useState } from "react";
import { api, unwrapResponse, withPathParams } from "../api/client";
import type { Schemas } from "../api/types";
import { Button, IconButton } from "../ui/Button";
import { openConfirmDialog, openDialog } from "../ui/dialogs";
import { formatPlural } from "../ui/format";
import { Notice } from "../ui/Notice";
import { runWithErrorToast, showToast } from "../ui/toast";
import { ProviderDialog } from "./ProviderDialog";
import type { SectionProps } from "./section";

const SOURCE_LABELS = {
  "built-in": "Built in",
  variables: "From the environment",
  file: "From the settings file",
};

export function ProvidersSection(props: SectionProps) {
  return (
    <section className="stack" aria-label="Providers">
      <header>
        <div className="grow">
          <h2>Providers</h2>
          <p className="quiet">Keys are stored encrypted, and never come back to the browser.</p>
        </div>
        <Button
          variant="primary"
          icon={Plus}
          onClick={() => openDialog(<ProviderDialog {...props} />)}
        >
          Add provider
        </Button>
      </header>
      <ul className="providers">
        {props.connections.items.map((provider) => (
          <ProviderRow key={provider.name} provider={provider} {...props} />
        ))}
      </ul>
    </section>
  );
}

function ProviderRow({
  provider,
  ...props
}: SectionProps & { provider: Schemas["ProviderConnection"] }) {
  const { name, source, error } = provider;
  const [isTesting, setIsTesting] = useState(false);
  const kind = props.connections.kinds.find(({ id }) => id === provider.kind);
  const modelCount = props.models.items.filter((model) => model.provider === name).length;
  const details = [
    kind?.title ?? "Runs on this machine",
    formatPlural(modelCount, "model"),
    provider.base_url,
  ];

  async function testConnection() {
    setIsTesting(true);
    await runWithErrorToast(async () => {
      const result = await unwrapResponse(
        api.POST("/api/providers/{name}/test", withPathParams({ name })),
      );
      if (!result.error)
        showToast(`${name} works, and lists ${formatPlural(result.models, "model")}.`);
      await props.onChange();
    });
    setIsTesting(false);
  }

  const confirmRemoveProvider = () =>
    openConfirmDialog({
      title: `Remove ${name}?`,
      text: "Its key, and the names and prices saved for its models, are deleted. Its answers stay.",
      submitLabel: "Remove",
      danger: true,
      onSubmit: () =>
        unwrapResponse(api.DELETE("/api/providers/{name}", withPathParams({ name }))).then(
          props.onChange,
        ),
    });

  return (
    <li aria-label={name}>
      <div className="grow">
        <div className="cluster">
          <strong className="truncate">{name}</strong>
          {source !== "page" && <span className="chip">{SOURCE_LABELS[source]}</span>}
        </div>
        <p className="quiet small">{details.filter(Boolean).join(" · ")}</p>
        {error && <Notice tone="danger">{error}</Notice>}
      </div>
      {source === "page" && (
        <>
          <IconButton
            icon={Pencil}
            label="Edit"
            onClick={() => openDialog(<ProviderDialog provider={provider} {...props} />)}
          />
          <IconButton icon={Trash2} label="Remove" onClick={confirmRemoveProvider} />
        </>
      )}
      {kind && (
        <Button disabled={isTesting} onClick={testConnection}>
          Test
        </Button>
      )}
    </li>
  );
}
