import "./charts.css";

export interface IntervalEstimate {
  value: number;
  low: number;
  high: number;
}

/**
 * Draws `estimate` as a dot on its confidence interval, on a scale from `min` to `max`, in the
 * enclosing pane's colour. It is `aria-hidden` because the caller shows the values next to it.
 */
export function IntervalBar({
  estimate,
  min,
  max,
}: {
  estimate: IntervalEstimate;
  min: number;
  max: number;
}) {
  const toOffset = (value: number) => `${(100 * (value - min)) / (max - min)}%`;
  return (
    <svg className="interval" aria-hidden>
      <line className="track" x1="0" x2="100%" y1="50%" y2="50%" />
      <line x1={toOffset(estimate.low)} x2={toOffset(estimate.high)} y1="50%" y2="50%" />
      <circle cx={toOffset(estimate.value)} cy="50%" r={4} />
    </svg>
  );
}
