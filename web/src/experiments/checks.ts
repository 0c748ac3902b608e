// Formats the names of checks.
import type { Schemas } from "../api/types";
import { formatCount, formatDuration, formatPlural } from "../ui/format";

type Check = Schemas["Check"];

export const CHECK_NAMES: Record<Check["kind"], string> = {
  auto: "Auto",
  equals: "Equals",
  contains: "Contains",
  number: "Number",
  choice: "Choice",
  json: "JSON",
  tool_call: "Tool call",
  regex: "Regular expression",
  json_schema: "JSON schema",
  similarity: "Similarity",
  edit_distance: "Edit distance",
  judge: "Judge",
  word_count: "Word count",
  cost: "Cost",
  latency: "Latency",
  python: "Python function",
  case: "Each case’s own checks",
};

function describeOperand(
  { value, values = [], require_all }: Check,
  fallback = "the expected answer",
): string {
  const texts = (typeof value === "string" ? [value] : values).map(
    (text) => `“${text.slice(0, 80)}”`,
  );
  const firstTexts = [
    ...texts.slice(0, 3),
    ...(texts.length > 3 ? [`${texts.length - 3} more`] : []),
  ];
  return firstTexts.join(require_all ? " and " : " or ") || fallback;
}

function describeCondition(check: Check): string {
  const { kind, minimum, maximum, tolerance } = check;
  const name = CHECK_NAMES[kind];
  const operand = describeOperand(check);
  switch (kind) {
    case "judge":
      return `Judge ${check.model_name} (model-labelled)`;
    case "json_schema":
      return check.json_schema ? name : "Valid JSON";
    case "case":
      return name;
    case "python":
      return `Python ${check.value}`;
    case "auto":
      return `Matches ${operand}`;
    case "contains":
      return `${check.at_start ? "Starts with" : name} ${operand}`;
    case "number":
      return `Number ${tolerance ? `within ${tolerance} of` : "equals"} ${operand}`;
    case "choice":
    case "json":
      return `${name} equals ${operand}`;
    case "tool_call":
      return `Calls ${describeOperand(check, "the expected tools")}${check.ordered ? " in order" : ""}`;
    case "similarity":
      return `Similarity ≥ ${check.threshold} to ${operand}`;
    case "edit_distance":
      return `${name} ≤ ${maximum} from ${operand}`;
    case "cost":
      return `Cost ≤ $${maximum}`;
    case "latency":
      return `Latency ≤ ${formatDuration(maximum ?? 0)}`;
    case "word_count": {
      const bounds = [
        typeof minimum === "number" && `≥ ${minimum}`,
        typeof maximum === "number" && `≤ ${maximum}`,
      ];
      return `${name} ${bounds.filter(Boolean).join(" and ")}`;
    }
    default:
      return `${name} ${operand}`;
  }
}

export const getCheckName = (check: Check) =>
  check.name ?? `${check.negate ? "Not: " : ""}${describeCondition(check)}`;

/** Returns the sentence that says which kinds the `auto` check chose, given their case counts. */
export function describeAutoChecks(counts: Record<string, number>): string | undefined {
  const choices = Object.entries(counts)
    .sort(([, a], [, b]) => b - a)
    .map(([kind, count], index) => {
      const name = kind === "json" ? "JSON" : kind.replace(/[_-]/g, " ");
      return `${name} for ${index ? formatCount(count) : formatPlural(count, "case")}`;
    });
  return choices.length > 0
    ? `Auto chose ${new Intl.ListFormat("en-GB").format(choices)}.`
    : undefined;
}
