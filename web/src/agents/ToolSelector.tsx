import "./selectors.css";
import { type ReactNode, useId, useState } from "react";
import { api, unwrapResponse } from "../api/client";
import { useAsyncData } from "../api/useAsyncData";
import { LoadingState } from "../ui/Notice";
import { runWithErrorToast } from "../ui/toast";

const loadSources = () => unwrapResponse(api.GET("/api/tool-sources"));

interface ToolSelectorProps {
  savedTools: string[];
  onSave: (tools: string[]) => unknown;
  /** Renders the buttons next to the label. `tools` holds the names of the selected sources. */
  renderActions: (tools: string[]) => ReactNode;
}

/** Renders a checkbox for each tool source in a pane's setup dialog. */
export function ToolSelector({ savedTools, onSave, renderActions }: ToolSelectorProps) {
  const labelId = useId();
  const { data, error } = useAsyncData(loadSources);
  const [unsavedTools, setUnsavedTools] = useState<string[]>();
  const selectedTools = unsavedTools ?? savedTools;
  const availableSources = data?.items ?? [];
  const missingSources = savedTools
    .filter((name) => data && !availableSources.some((source) => source.name === name))
    .map((name) => ({ name, description: "No longer set up on this server." }));

  async function toggleTool(name: string) {
    const tools = selectedTools.includes(name)
      ? selectedTools.filter((other) => other !== name)
      : [...selectedTools, name].sort();
    setUnsavedTools(tools);
    await runWithErrorToast(() => onSave(tools));
    setUnsavedTools((current) => (current === tools ? undefined : current));
  }
  return (
    <fieldset className="field tool-choice" aria-labelledby={labelId}>
      <div className="field-head compact">
        <span id={labelId}>Tools</span>
        {renderActions(selectedTools)}
      </div>
      {!data && <LoadingState error={error} />}
      {[...availableSources, ...missingSources].map(({ name, description }) => (
        <label key={name} className="choice">
          <input
            type="checkbox"
            checked={selectedTools.includes(name)}
            onChange={() => toggleTool(name)}
          />
          <span>
            <b>{name}</b> <span className="quiet small">{description}</span>
          </span>
        </label>
      ))}
    </fieldset>
  );
}
