// Defines the fields of each kind of check, and converts between a check and its form state.
import { getErrorMessage } from "../../api/client";
import { parseJson } from "../../api/json";
import type { Schemas } from "../../api/types";
import { parseOptionalNumber } from "../actions";

type Check = Schemas["Check"];
type NumberKey = "threshold" | "tolerance" | "minimum" | "maximum";

export const FLAG_LABELS = {
  negate: "Pass if it does not match",
  ignore_case: "Ignore case",
  require_all: "Require all texts",
  at_start: "Only at the start",
  literal: "Match literally",
  embedded: "Allow text around the JSON",
  ordered: "Require the expected order",
} as const;
export type FlagKey = keyof typeof FLAG_LABELS;

export interface DraftCheck
  extends Pick<Check, "kind" | FlagKey | "model_name" | "version">,
    Partial<Record<NumberKey | "name", string>> {
  /** The comparison values, the rubric or the JSON schema, depending on `kind`. */
  texts: string[];
}

interface CheckFields {
  hint?: string;
  text?: [label: string, placeholder: string];
  isCode?: boolean;
  hasSeveralTexts?: boolean;
  /** The flags other than `negate`. The first one is visible without opening the options. */
  flags?: FlagKey[];
  numbers?: [key: NumberKey, label: string, placeholder: string][];
}

const EXPECTED_PLACEHOLDER = "Empty: each case’s expected answer";
const compareWith = (label: string): CheckFields => ({
  text: [label, EXPECTED_PLACEHOLDER],
  hasSeveralTexts: true,
});

export const CHECK_FIELDS: Record<Check["kind"], CheckFields> = {
  auto: {
    ...compareWith("Text"),
    hint: "Each case gets the check that its expected value calls for. Free text needs a judge model.",
    flags: ["ignore_case"],
  },
  equals: { ...compareWith("Text"), flags: ["ignore_case", "literal"] },
  contains: {
    ...compareWith("Text"),
    flags: ["ignore_case", "require_all", "at_start", "literal"],
  },
  number: {
    ...compareWith("Number"),
    hint: "It compares the answer’s final number by value.",
    numbers: [["tolerance", "Tolerance", "0"]],
  },
  choice: { ...compareWith("Letter"), hint: "It finds the option that the answer chooses." },
  json: {
    ...compareWith("JSON"),
    hint: "It compares the answer’s JSON by value.",
    isCode: true,
    flags: ["ignore_case", "literal"],
  },
  tool_call: {
    text: ["Calls", "Empty: each case’s expected calls"],
    hint: 'Give a tool’s name, or calls as JSON: {"name": "get_order", "arguments": {"id": 7}}.',
    isCode: true,
    flags: ["ordered", "ignore_case"],
  },
  regex: {
    ...compareWith("Pattern"),
    isCode: true,
    flags: ["ignore_case", "require_all", "literal"],
  },
  json_schema: {
    text: ["Schema", "Empty: any JSON passes"],
    isCode: true,
    flags: ["embedded", "literal"],
  },
  similarity: { ...compareWith("Text"), numbers: [["threshold", "Least similarity", "0.8"]] },
  edit_distance: {
    text: ["Text", EXPECTED_PLACEHOLDER],
    flags: ["ignore_case"],
    numbers: [["maximum", "Maximum edits", ""]],
  },
  judge: { text: ["Rubric", "What a good answer does"] },
  word_count: {
    numbers: [
      ["minimum", "Minimum words", "None"],
      ["maximum", "Maximum words", "None"],
    ],
  },
  cost: { numbers: [["maximum", "Maximum in US dollars", ""]] },
  latency: { numbers: [["maximum", "Maximum in milliseconds", ""]] },
  python: {
    text: ["Function", "checks.py:is_polite"],
    hint: "It runs in your own process, so the page can only reuse its earlier scores.",
    isCode: true,
    numbers: [["minimum", "Minimum score", "0.5"]],
  },
  case: { hint: "They come from the set. Choose a model if any of them needs a judge." },
};

export const DEFAULT_CHECK: DraftCheck = { kind: "contains", texts: [""], ignore_case: true };

export const AUTO_CHECK: DraftCheck = { ...DEFAULT_CHECK, kind: "auto", ignore_case: false };

export const hasExpectedValues = (layout?: Schemas["Layout"]) =>
  !!(layout?.expected.some(Boolean) || layout?.expected_calls || layout?.is_expected_from_log);

export const acceptsJudge = (kind: Check["kind"]) => ["judge", "case", "auto"].includes(kind);

const isCaseSensitiveByDefault = (kind: Check["kind"]) =>
  ["auto", "json", "tool_call"].includes(kind);

/** Returns `check` as another `kind`. The limits are cleared, because their units differ. */
export function changeCheckKind(check: DraftCheck, kind: Check["kind"]): DraftCheck {
  const isSameDefault = isCaseSensitiveByDefault(kind) === isCaseSensitiveByDefault(check.kind);
  const ignore_case = isSameDefault ? check.ignore_case : !isCaseSensitiveByDefault(kind);
  return { ...check, kind, ignore_case, minimum: "", maximum: "" };
}

export function toDraftCheck({
  value,
  values,
  json_schema,
  name,
  threshold,
  tolerance,
  minimum,
  maximum,
  ...fields
}: Check): DraftCheck {
  return {
    ...fields,
    texts: values?.length
      ? values
      : [json_schema ? JSON.stringify(json_schema, null, 2) : (value ?? "")],
    name: name ?? "",
    threshold: `${threshold ?? ""}`,
    tolerance: `${tolerance ?? ""}`,
    minimum: `${minimum ?? ""}`,
    maximum: `${maximum ?? ""}`,
  };
}

function parseTexts({ kind, texts, literal }: DraftCheck): Partial<Check> {
  const { text, hasSeveralTexts, flags } = CHECK_FIELDS[kind];
  const keepsWhitespace = literal && flags?.includes("literal");
  const values = texts
    .slice(0, hasSeveralTexts ? undefined : 1)
    .filter((text) => (keepsWhitespace ? text : text.trim()));
  const [value] = values;
  if (!text || value === undefined) return {};
  if (kind !== "json_schema") return values.length > 1 ? { values } : { value };
  try {
    return { json_schema: parseJson(value) };
  } catch (error) {
    throw new Error(`The schema is not JSON: ${getErrorMessage(error)}`);
  }
}

/** Converts `draft` to a check with only the fields of its kind. Throws if one is invalid. */
export function parseCheck(draft: DraftCheck): Check {
  const { kind, model_name } = draft;
  const { flags = [], numbers = [] } = CHECK_FIELDS[kind];
  if (kind === "judge" && !model_name) throw new Error("Choose the model that judges.");
  if (kind === "python" && !draft.version) {
    const option = `-c python=${draft.texts[0]?.trim() || "checks.py:is_polite"}`;
    throw new Error(`The page cannot run your code. Use: abreast run FILE ${option} --reuse`);
  }
  return {
    kind,
    name: draft.name?.trim() || undefined,
    model_name: acceptsJudge(kind) ? model_name : undefined,
    version: kind === "python" ? draft.version : undefined,
    ...parseTexts(draft),
    ...Object.fromEntries(["negate" as const, ...flags].map((key) => [key, draft[key]])),
    ...Object.fromEntries(
      numbers.map(([key, label]) => [key, parseOptionalNumber(label, draft[key] ?? "")]),
    ),
  };
}
