import "./start.css";
import { ArrowRight, Plug, X } from "lucide-react";
import { useState } from "react";
import { PresetSelector, type SelectedPreset } from "../agents/PresetSelector";
import type { ModelInfo } from "../api/types";
import { Link } from "../app/router";
import { TopBar } from "../app/TopBar";
import { getShortModelName, useModels } from "../models/catalogue";
import { ModelSearch } from "../models/ModelSearch";
import { MAX_PANES } from "../panes/actions";
import { PaneBadge } from "../panes/identity";
import { createSession } from "../sessions/actions";
import { Button, IconButton } from "../ui/Button";
import { formatBytes, formatPlural } from "../ui/format";
import { LoadingState } from "../ui/Notice";
import { runWithErrorToast } from "../ui/toast";
import { QuickStart } from "./QuickStart";

const startWithModels = (modelNames: string[], preset?: SelectedPreset) =>
  runWithErrorToast(() =>
    createSession(modelNames.map((model_name) => ({ ...preset?.setup, model_name }))),
  );

export default function StartPage() {
  const { list, error } = useModels();
  const starterModels = list?.items.filter((model) => model.starter) ?? [];
  const hasOnlyLocalProviders = list?.providers.every(({ kind }) => kind === "local");
  return (
    <>
      <TopBar title="New session" />
      <div className="page start">
        <header>
          <h2>Compare models side by side</h2>
          <p className="quiet">
            One prompt goes to every pane. Each has its own model, settings and history.
          </p>
        </header>
        {!list && <LoadingState error={error} />}
        {hasOnlyLocalProviders && <Onboarding starterModels={starterModels} />}
        {list && <ModelSelector isPrimary={!hasOnlyLocalProviders} />}
        {list && <QuickStart />}
      </div>
    </>
  );
}

function Onboarding({ starterModels }: { starterModels: ModelInfo[] }) {
  const downloadBytes = starterModels.reduce((sum, model) => sum + (model.download_bytes ?? 0), 0);
  return (
    <div className="first-steps">
      {starterModels.length > 0 && (
        <section className="card">
          <h3>Try it with no key</h3>
          <p>
            {starterModels.map(({ name }) => getShortModelName(name)).join(" and ")} run on this
            machine. They are tiny, so expect mistakes.{" "}
            {downloadBytes
              ? `The first prompt downloads ${formatBytes(downloadBytes)}.`
              : "They are already downloaded."}
          </p>
          <Button
            variant="primary"
            onClick={() => startWithModels(starterModels.map(({ name }) => name))}
          >
            Start with the built-in models <ArrowRight />
          </Button>
        </section>
      )}
      <section className="card">
        <h3>Use your own models</h3>
        <p>
          Add a key for a hosted provider, or the address of a server such as Ollama. Keys stay on
          the server.
        </p>
        <Link href="/settings" className="button">
          <Plug /> Connect a provider
        </Link>
      </section>
    </div>
  );
}

function ModelSelector({ isPrimary }: { isPrimary: boolean }) {
  // Each selection has its own `key`, because the same model can be selected more than once.
  const [selectedModels, setSelectedModels] = useState<{ name: string; key: number }[]>([]);
  const [preset, setPreset] = useState<SelectedPreset>();
  const addModel = (name: string) =>
    setSelectedModels(
      [...selectedModels, { name, key: (selectedModels.at(-1)?.key ?? 0) + 1 }].slice(0, MAX_PANES),
    );
  return (
    <section className="start-section">
      <h3>{isPrimary ? "Choose models" : "Or choose models"}</h3>
      <div className="chooser">
        <ModelSearch onSelect={addModel} autoFocus={isPrimary} />
        <PresetSelector selected={preset} onChange={setPreset} />
        <div className="chosen">
          <div className="grow attachments">
            {selectedModels.length === 0 && (
              <span className="quiet">Each model you pick becomes a pane.</span>
            )}
            {selectedModels.map((model, position) => (
              <span key={model.key} className="chosen-model compact">
                <PaneBadge chat={{ position, colour: position }} />
                <span className="truncate">{getShortModelName(model.name)}</span>
                <IconButton
                  icon={X}
                  label={`Remove ${getShortModelName(model.name)}`}
                  onClick={() =>
                    setSelectedModels(selectedModels.filter((other) => other !== model))
                  }
                />
              </span>
            ))}
          </div>
          <Button
            variant="primary"
            disabled={selectedModels.length === 0}
            onClick={() =>
              startWithModels(
                selectedModels.map(({ name }) => name),
                preset,
              )
            }
          >
            {selectedModels.length > 0
              ? `Start with ${formatPlural(selectedModels.length, "pane")}`
              : "Start"}
          </Button>
        </div>
      </div>
    </section>
  );
}
