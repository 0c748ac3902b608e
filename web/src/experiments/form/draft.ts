// This module holds the form state of a new experiment, and converts it to a request body. The
// server validates the values.
import { parseJson } from "../../api/json";
import type { Schemas } from "../../api/types";
import { parseOptionalNumber } from "../actions";
import { type Column, isExternalColumn, LOGGED_MODEL_NAME, toColumn } from "../columns";
import type { Experiment } from "../components";
import {
  AUTO_CHECK,
  DEFAULT_CHECK,
  type DraftCheck,
  hasExpectedValues,
  parseCheck,
  toDraftCheck,
} from "./checkDraft";
import type { Mapping } from "./roles";

export const NUMBER_FIELDS = [
  { key: "repeats", label: "Repeats", placeholder: "1" },
  { key: "limit", label: "Sample size", placeholder: "All cases" },
  { key: "seed", label: "Sample seed", placeholder: "0" },
  { key: "cap_usd", label: "Cap in US dollars", placeholder: "None" },
  { key: "concurrency", label: "Answers at once", placeholder: "16" },
] as const;

type Decision = NonNullable<Schemas["NewExperiment"]["decision"]>;

export interface DraftToolResult {
  name: string;
  text: string;
}

/** The whole state of the form. It holds only JSON values. */
export interface Draft extends Record<(typeof NUMBER_FIELDS)[number]["key"], string> {
  set?: Schemas["SetPreview"];
  /** The options with which `set` was uploaded. */
  mapping: Mapping;
  templates: string[];
  columns: Column[];
  checks: DraftCheck[];
  /** Whether the user chose `checks`. Until then, each set replaces them with its default. */
  hasChosenChecks: boolean;
  toolResults: DraftToolResult[];
  title: string;
  reuse: boolean;
  /** The ID of the experiment that the draft is a copy of. */
  parentId?: string;
  /** The ID of the baseline experiment. */
  against?: string;
  /** The index of the baseline column, if `against` is not set. */
  baseline?: number;
  goal: NonNullable<Decision["goal"]>;
  /** In percentage points. */
  margin: string;
  race: boolean;
  /** The original's gate, which the form can only keep or remove. */
  gate?: Decision["gate"];
}

export type UpdateDraft = (change: Partial<Draft> | ((draft: Draft) => Partial<Draft>)) => void;

export const EMPTY_DRAFT: Draft = {
  mapping: {},
  toolResults: [],
  seed: "",
  templates: [],
  columns: [],
  checks: [],
  hasChosenChecks: false,
  title: "",
  reuse: false,
  repeats: "",
  limit: "",
  cap_usd: "",
  concurrency: "",
  goal: "best",
  margin: "",
  race: false,
};

/**
 * Copies `experiment`, with itself as the baseline. Reuse is enabled, so that changing one column
 * costs only that column.
 */
export const createDraft = (experiment: Experiment, set: Draft["set"]): Draft => ({
  set,
  mapping: {},
  templates: experiment.design.prompts ?? [],
  columns: experiment.design.columns.map(toColumn),
  checks: (experiment.design.checks ?? []).map(toDraftCheck),
  hasChosenChecks: true,
  toolResults: Object.entries(experiment.design.tool_results ?? {}).map(([name, result]) => ({
    name,
    text: formatToolResult(result),
  })),
  title: experiment.title,
  reuse: true,
  repeats: `${experiment.design.repeats}`,
  limit: `${experiment.design.limit ?? ""}`,
  seed: `${experiment.design.seed || ""}`,
  cap_usd: `${experiment.cap_usd ?? ""}`,
  concurrency: `${experiment.concurrency}`,
  parentId: experiment.id,
  against: experiment.id,
  goal: experiment.decision.goal ?? "best",
  margin: `${Number((100 * (experiment.decision.margin ?? 0)).toPrecision(12)) || ""}`,
  race: false,
  gate: experiment.decision.gate,
});

/** Returns `draft` with `columns`, and with a `baseline` that still denotes the same column. */
export function applyColumns(draft: Draft, columns: Column[]): Draft {
  const baselineColumn = draft.columns[draft.baseline ?? -1];
  if (!baselineColumn || columns.length === draft.columns.length) return { ...draft, columns };
  const index = columns.indexOf(baselineColumn);
  return { ...draft, columns, baseline: index < 0 || columns.length < 2 ? undefined : index };
}

function buildDecision({ against, baseline, goal, margin, race, gate, columns }: Draft): Decision {
  const points = parseOptionalNumber("Margin", margin) ?? 0;
  if (points < 0 || points >= 100)
    throw new Error("The margin must be from 0 to under 100 points.");
  const hasSeveralColumns = columns.length > 1;
  return {
    against,
    baseline,
    goal,
    margin: Number((points / 100).toPrecision(12)),
    race: race && hasSeveralColumns && !against,
    gate: against || hasSeveralColumns ? gate : undefined,
  };
}

/** Returns `draft` with `set`, and with the templates, checks and columns that `set` allows. */
export function applyPromptSet(draft: Draft, set: Schemas["SetPreview"]): Draft {
  const { prompts, has_checks, has_logged_answers } = set.layout;
  const templates = removeBlankTemplates(draft.templates);
  // The server runs a set's own checks in any case. The draft lists them to hold their judge.
  const caseCheck = draft.checks.find(({ kind }) => kind === "case") ?? {
    ...DEFAULT_CHECK,
    kind: "case",
  };
  const defaultChecks = hasExpectedValues(set.layout) && !has_checks ? [AUTO_CHECK] : [];
  const otherChecks = draft.hasChosenChecks
    ? draft.checks.filter(({ kind }) => kind !== "case")
    : defaultChecks;
  const columns = draft.columns.filter(
    ({ model_name }) => has_logged_answers || model_name !== LOGGED_MODEL_NAME,
  );
  return {
    ...applyColumns(draft, columns),
    set,
    templates: prompts.length + templates.length > 0 ? templates : [""],
    checks: has_checks ? [...otherChecks, caseCheck] : otherChecks,
  };
}

const formatToolResult = (result: unknown) =>
  typeof result === "string" ? result : JSON.stringify(result);

/** Returns the JSON value that `formatToolResult` renders as `text`, or else `text` itself. */
function parseToolResult(text: string): unknown {
  try {
    const value = parseJson(text);
    return formatToolResult(value) === text ? value : text;
  } catch {
    return text;
  }
}

function parseToolResults(toolResults: DraftToolResult[]) {
  const results = new Map<string, unknown>();
  for (const { name: untrimmedName, text } of toolResults) {
    const name = untrimmedName.trim();
    if (!name && text.trim()) throw new Error("A canned result needs the name of its tool.");
    if (results.has(name)) throw new Error(`The tool ${name} has two canned results.`);
    if (name) results.set(name, parseToolResult(text));
  }
  return results.size > 0 ? Object.fromEntries(results) : undefined;
}

const removeBlankTemplates = (templates: string[]) =>
  templates.filter((template) => template.trim());

/**
 * Converts `draft` to a request body, or returns undefined if it has no prompt set or no columns.
 * Throws if a field is invalid.
 */
export function buildRequestBody(draft: Draft): Schemas["NewExperiment"] | undefined {
  if (!draft.set || draft.columns.length === 0) return undefined;
  const unavailableColumn = draft.columns.find(
    (column) => isExternalColumn(column) && !(draft.reuse && column.version),
  );
  if (unavailableColumn) {
    const name = unavailableColumn.model_name;
    throw new Error(
      `The page cannot run ${name}. Remove that pane, or use: abreast run FILE -m ${name}`,
    );
  }
  return {
    set_id: draft.set.id,
    title: draft.title.trim() || undefined,
    prompts: removeBlankTemplates(draft.templates),
    columns: draft.columns.map((column) => ({
      ...column,
      title: column.title?.trim() || undefined,
      prompts: column.prompts && removeBlankTemplates(column.prompts),
    })),
    tool_results: parseToolResults(draft.toolResults),
    reuse: draft.reuse,
    parent_id: draft.parentId,
    decision: buildDecision(draft),
    checks: draft.checks.map(parseCheck),
    ...Object.fromEntries(
      NUMBER_FIELDS.map(({ key, label }) => [key, parseOptionalNumber(label, draft[key])]),
    ),
  };
}

/** Returns whether each request of `draft` consists of nothing but a case's prompt cell. */
export function isPlainDraft({ set, templates, columns }: Draft): boolean {
  const { system, context, choices, files, history, tools, prompt_variables } = set?.layout ?? {};
  return (
    ![system, context, choices, files, history, tools, prompt_variables, templates].some(
      (value) => value?.length,
    ) &&
    !columns.some(({ prompts }) => prompts?.length) &&
    !set?.first_cases.some(({ messages }) => messages?.length)
  );
}
