// Formats the one-line summaries of an experiment's progress, pass rates and estimate.
import type { Schemas } from "../api/types";
import { formatCount, formatDollars, formatPlural } from "../ui/format";

type Experiment = Schemas["Experiment"];

/** Returns the error count that accompanies a rate, or undefined if there are no errors. */
export const formatErrorCount = (errorCount = 0) =>
  errorCount > 0 ? formatPlural(errorCount, "error") : undefined;

export const describePassRate = ({ passed, failed, errors, cases }: Schemas["PassRate"]) =>
  `${formatCount(passed)} passed, ${formatCount(failed)} failed and ${formatPlural(errors, "error")}, in ${formatPlural(cases, "case")}. An error counts as not passed. The range is a 95% interval.`;

export function describeProgress(experiment: Experiment): string {
  const { progress, spent_usd, cap_usd, design, race } = experiment;
  const { done, cells, errors, unchecked, rows, pending_scores } = progress;
  const { repeats = 1 } = design;
  return [
    `${done < cells ? `${formatCount(done)} of ` : ""}${formatPlural(cells, "cell")}`,
    repeats > 1 && `${formatPlural(rows / repeats, "case")}, ${repeats} times each`,
    race?.text.replace(/\.$/, ""),
    formatErrorCount(errors),
    pending_scores > 0 && `${formatPlural(pending_scores, "score")} pending`,
    pending_scores === 0 && unchecked > 0 && `${formatCount(unchecked)} not checked`,
    cap_usd !== null && `${formatDollars(spent_usd)} of ${formatDollars(cap_usd)}`,
    cap_usd === null && spent_usd > 0 && `${formatDollars(spent_usd)} spent`,
  ]
    .filter(Boolean)
    .join(" · ");
}

/** Returns the sentence that says how many answers are generated, and how many are reused. */
export function describeWorkload(estimate: Schemas["Estimate"]): string {
  const { cases, cells, answers, reused_answers } = estimate;
  const size = `${formatPlural(cases, "case")}, ${formatPlural(cells, "cell")}`;
  if (reused_answers === 0) return `${size}, ${formatPlural(answers, "answer")}.`;
  if (answers === 0) return `${size}. Every answer is reused. Turn off reuse to get new ones.`;
  return `${size}, ${formatPlural(answers, "new answer")} and ${formatCount(reused_answers)} reused.`;
}
