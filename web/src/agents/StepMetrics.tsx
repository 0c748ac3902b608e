import "../metrics/metrics.css";
import type { Telemetry } from "../api/types";
import { formatCount, formatDollars, formatDuration } from "../ui/format";

export function StepMetrics({ telemetry }: { telemetry: Telemetry }) {
  const { duration_ms, input_tokens, output_tokens, cost_usd, estimated } = telemetry;
  const estimatePrefix = estimated ? "~" : "";
  const formatTokens = (value: number | null) =>
    value === null ? "–" : estimatePrefix + formatCount(value);
  return (
    <ul className="figures">
      <li title={`The model’s time${duration_ms === null ? ": unknown" : ""}`}>
        {duration_ms === null ? "– ms" : formatDuration(duration_ms)}
      </li>
      <li title={estimated ? "Tokens (estimated)" : "Tokens"}>
        {formatTokens(input_tokens)} in {formatTokens(output_tokens)} out
      </li>
      <li title={cost_usd === null ? "Cost: unknown" : "Cost"}>
        {cost_usd === null ? "$ –" : (cost_usd ? estimatePrefix : "") + formatDollars(cost_usd)}
      </li>
    </ul>
  );
}
