import "./selectors.css";
import { api, unwrapResponse } from "../api/client";
import type { NewChat } from "../api/types";
import { useAsyncData } from "../api/useAsyncData";

const loadPresets = () => unwrapResponse(api.GET("/api/built-in-presets"));

export interface SelectedPreset {
  name: string;
  setup: Partial<NewChat>;
}

interface PresetSelectorProps {
  selected?: SelectedPreset;
  onChange: (preset?: SelectedPreset) => void;
}

/**
 * Lists the built-in presets. They specify no model, so the selected preset is applied to the
 * models that the user selects.
 */
export function PresetSelector({ selected, onChange }: PresetSelectorProps) {
  return useAsyncData(loadPresets).data?.items.map(({ name, description, ...setup }) => (
    <label key={name} className="choice preset-choice">
      <input
        type="checkbox"
        checked={selected?.name === name}
        onChange={({ target }) => onChange(target.checked ? { name, setup } : undefined)}
      />
      <span>
        <b>{name} preset</b> <span className="quiet small">{description}</span>
      </span>
    </label>
  ));
}
