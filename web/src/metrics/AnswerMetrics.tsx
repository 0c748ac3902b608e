import "./metrics.css";
import type { Message, Telemetry } from "../api/types";
import {
  formatCompact,
  formatCount,
  formatDollars,
  formatDuration,
  formatRate,
} from "../ui/format";

const BEST_VALUE_SELECTORS = { ttft_ms: Math.min, tokens_per_second: Math.max, cost_usd: Math.min };
type RankedMetric = keyof typeof BEST_VALUE_SELECTORS;

/**
 * Returns whether `message` has the best value of `metric` in `rowAnswers`. Only complete answers
 * are compared, and none is best if all values are equal.
 */
function isBestInRow(message: Message, rowAnswers: Message[], metric: RankedMetric): boolean {
  const values = rowAnswers.flatMap(({ status, telemetry }) =>
    status === "complete" ? (telemetry?.[metric] ?? []) : [],
  );
  return (
    message.status === "complete" &&
    new Set(values).size > 1 &&
    message.telemetry?.[metric] === BEST_VALUE_SELECTORS[metric](...values)
  );
}

function formatTokenDetails({
  input_tokens,
  output_tokens,
  cached_tokens,
  reasoning_tokens,
}: Telemetry) {
  const countsByLabel = {
    in: input_tokens,
    "of them cached": cached_tokens || null,
    out: output_tokens,
    "of them reasoning": reasoning_tokens || null,
  };
  return Object.entries(countsByLabel)
    .flatMap(([name, value]) => (value === null ? [] : `${formatCount(value)} ${name}`))
    .join(", ");
}

interface MetricProps {
  label: string;
  text: string | false;
  /** The text to show if the value is unknown. */
  placeholder: string;
  isBest?: boolean;
  className?: string;
}

function Metric({ label, text, placeholder, isBest, className }: MetricProps) {
  const title = `${label}${text ? "" : ": unknown"}${isBest ? ". Best in this row" : ""}`;
  return (
    <li className={className} data-best={isBest || undefined} title={title}>
      <span className="visually-hidden">{title}: </span>
      {text || placeholder}
    </li>
  );
}

export function AnswerMetrics({
  message,
  rowAnswers,
}: {
  message: Message;
  rowAnswers: Message[];
}) {
  const { telemetry } = message;
  if (!telemetry || (telemetry.ttft_ms === null && !telemetry.output_tokens)) return null;
  const { ttft_ms, tokens_per_second, input_tokens, output_tokens, cost_usd, estimated } =
    telemetry;
  const estimatePrefix = estimated ? "~" : "";
  const estimateNote = estimated ? " (estimated: the provider sent no counts)" : "";
  const tokens = [input_tokens, output_tokens].map((value) =>
    value === null ? "–" : estimatePrefix + formatCompact(value),
  );
  return (
    <ul className="figures" aria-label="Figures">
      <Metric
        className="first-token"
        label="Time to first token"
        text={ttft_ms !== null && formatDuration(ttft_ms)}
        placeholder="– ms"
        isBest={isBestInRow(message, rowAnswers, "ttft_ms")}
      />
      <Metric
        label={`Tokens a second${estimateNote}`}
        text={
          tokens_per_second !== null && `${estimatePrefix}${formatRate(tokens_per_second)} tok/s`
        }
        placeholder="– tok/s"
        isBest={isBestInRow(message, rowAnswers, "tokens_per_second")}
      />
      <Metric
        label={`Tokens: ${formatTokenDetails(telemetry) || "unknown"}${estimateNote}`}
        text={`${tokens[0]} in ${tokens[1]} out`}
        placeholder=""
      />
      <Metric
        label={`Cost${estimateNote}`}
        text={cost_usd !== null && (cost_usd ? estimatePrefix : "") + formatDollars(cost_usd)}
        placeholder="$ –"
        isBest={isBestInRow(message, rowAnswers, "cost_usd")}
      />
    </ul>
  );
}
