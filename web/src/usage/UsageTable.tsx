import type { Schemas } from "../api/types";
import { formatCompact, formatCount, formatDollars } from "../ui/format";

type UsageTotal = Schemas["UsageTotals"];

const getEstimatePrefix = (total: UsageTotal) => (total.estimated ? "~" : "");

export const formatUsageTokens = (total: UsageTotal, key: "input_tokens" | "output_tokens") =>
  getEstimatePrefix(total) + (total[key] < 1e7 ? formatCount : formatCompact)(total[key]);

/**
 * Formats the cost of `total`, as a lower bound if it has unpriced requests. Returns "unknown" if
 * that bound is zero, because such a bound carries no information.
 */
export function formatUsageCost(total: UsageTotal): string {
  if (total.unpriced_requests > 0 && !total.cost_usd) return "unknown";
  return (
    (total.unpriced_requests > 0 ? "≥ " : "") +
    getEstimatePrefix(total) +
    formatDollars(total.cost_usd ?? 0)
  );
}

/** Draws `fraction` as a bar. It is decorative, because the caller shows the value next to it. */
export function Meter({ fraction }: { fraction: number }) {
  return (
    <div className="usage-meter">
      <div style={{ width: `${100 * fraction}%` }} />
    </div>
  );
}

interface UsageTableProps {
  title: string;
  heading: string;
  totals: UsageTotal[];
  formatName?: (name: string) => string;
}

export function UsageTable({ title, heading, totals, formatName = String }: UsageTableProps) {
  const maxCost = Math.max(...totals.map((total) => total.cost_usd ?? 0));
  return (
    <section aria-label={title}>
      <h2>{title}</h2>
      <table className="table">
        <thead>
          <tr>
            {[heading, "Requests", "Tokens in", "Tokens out", "Cost"].map((label) => (
              <th key={label}>{label}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {totals.map((total) => (
            <tr key={total.name}>
              <th scope="row">
                <bdi>{formatName(total.name)}</bdi>
              </th>
              <td>{formatCount(total.requests)}</td>
              <td>{formatUsageTokens(total, "input_tokens")}</td>
              <td>{formatUsageTokens(total, "output_tokens")}</td>
              <td className={total.cost_usd ? undefined : "quiet"}>
                {formatUsageCost(total)}
                {total.cost_usd ? <Meter fraction={total.cost_usd / maxCost} /> : null}
              </td>
            </tr>
          ))}
        </tbody>
      </table>
    </section>
  );
}
