// Converts each field of a pane's setup to and from text, for the setup form, the sweep dialog and
// the pane headers. The server validates value ranges.
import { parseJson } from "../api/json";
import type { ChatChange, Settings, Setup } from "../api/types";

export interface SetupField {
  label: string;
  /** The abbreviated label that is shown in a pane's header. */
  shortLabel: string;
  kind: "number" | "choice" | "text" | "json";
  placeholder: string;
  choices?: string[];
  /** Returns the field's value as text, or an empty string if it is not set. */
  getText: (chat: Setup) => string;
  /** Converts `text` to an update request. Throws if `text` cannot be parsed. */
  toChange: (text: string) => ChatChange;
}

function parseNumber(text: string): number {
  const number = Number(text);
  if (!Number.isFinite(number)) throw new Error(`“${text}” is not a number.`);
  return number;
}

const PARSERS = { number: parseNumber, choice: String, text: String, json: parseJson };

function createSettingField(
  key: keyof Settings,
  label: string,
  shortLabel: string,
  overrides?: Partial<SetupField>,
): SetupField {
  const parse = PARSERS[overrides?.kind ?? "number"];
  return {
    label,
    shortLabel,
    kind: "number",
    placeholder: "Default",
    getText({ settings }) {
      const value = settings[key] ?? "";
      return typeof value === "object" ? JSON.stringify(value, null, 2) : String(value);
    },
    toChange: (text) => ({ settings: { [key]: text.trim() ? parse(text.trim()) : null } }),
    ...overrides,
  };
}

const REASONING_EFFORTS: NonNullable<Settings["reasoning_effort"]>[] = [
  "none",
  "minimal",
  "low",
  "medium",
  "high",
];

export const SYSTEM_PROMPT_FIELD: SetupField = {
  label: "System prompt",
  shortLabel: "system",
  kind: "text",
  placeholder: "None. Abreast adds nothing of its own.",
  getText: (chat) => chat.context_text,
  toChange: (context_text) => ({ context_text }),
};

export const SETTING_FIELDS = [
  createSettingField("temperature", "Temperature", "temp"),
  createSettingField("top_p", "Top-p", "top-p"),
  createSettingField("max_tokens", "Maximum tokens", "max"),
  createSettingField("seed", "Seed", "seed", { placeholder: "Random" }),
  createSettingField("reasoning_effort", "Reasoning effort", "effort", {
    kind: "choice",
    choices: REASONING_EFFORTS,
  }),
  createSettingField("context_window", "Context window", "window", { placeholder: "The model’s" }),
  createSettingField("history_messages", "History length", "history", {
    placeholder: "All messages",
  }),
  createSettingField("max_steps", "Maximum steps", "steps", { placeholder: "10" }),
];

export const OUTPUT_SCHEMA_FIELD = createSettingField(
  "output_schema",
  "JSON schema for the output",
  "schema",
  {
    kind: "json",
    placeholder: "None: free text",
  },
);

const TOOLS_FIELD: Pick<SetupField, "label" | "shortLabel" | "getText"> = {
  label: "Tools",
  shortLabel: "tools",
  getText: (chat) => chat.tools.toSorted().join(", "),
};

export const SETUP_FIELDS = [
  ...SETTING_FIELDS,
  TOOLS_FIELD,
  SYSTEM_PROMPT_FIELD,
  OUTPUT_SCHEMA_FIELD,
];
