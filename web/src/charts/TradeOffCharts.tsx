import "./charts.css";
import { getHueStyle } from "../panes/identity";
import { formatDollars, formatRate } from "../ui/format";
import { Notice } from "../ui/Notice";
import { createAutoScaleAxis, createLinearAxis, selectLabelledTicks } from "./axes";
import type { IntervalEstimate } from "./IntervalBar";
import { layoutLabels } from "./labels";
import { useWidth } from "./useWidth";

export interface ChartEntry {
  /** The number or letters that identify the entry on its badge. */
  badge: string;
  name: string;
  colour: number;
  quality: IntervalEstimate;
  /** A caveat that is shown wherever `quality` is, such as a number of errors. */
  qualityNote?: string;
  cost: number | null;
  speed: number | null;
}

interface QualityMetric {
  name: string;
  format: (value: number) => string;
  /** The domain of the quality axis. By default, it spans the confidence intervals. */
  domain?: [number, number];
  /** A sentence that is appended to each chart's caption. */
  caption?: string;
}

const METRICS = {
  cost: {
    axisLabel: "Mean cost of an answer",
    format: formatCost,
    direction: -1,
    comparative: "cheaper",
  },
  speed: {
    axisLabel: "Median tokens a second",
    format: formatRate,
    direction: 1,
    comparative: "faster",
  },
};
const HEIGHT = 280;
const MARGIN = { top: 12, right: 24, bottom: 44, left: 44 };
const MAX_NAME_LENGTH = 40;

export function formatCost(usd: number) {
  return usd === 0 ? "free" : formatDollars(usd);
}

/** Renders two scatter plots of `entries`: quality against cost, and quality against speed. */
export function TradeOffCharts(props: { entries: ChartEntry[]; quality: QualityMetric }) {
  return (
    <div className="trade-offs">
      <TradeOffChart metric="cost" {...props} />
      <TradeOffChart metric="speed" {...props} />
    </div>
  );
}

interface TradeOffChartProps {
  metric: keyof typeof METRICS;
  entries: ChartEntry[];
  quality: QualityMetric;
}

type Point = ChartEntry & { metricValue: number; isParetoOptimal: boolean };

/**
 * Returns a point for each of `entries` whose `metric` is known. A point is Pareto-optimal if no
 * other point is at least as good in both quality and `metric`, and better in one of them. A
 * point whose quality is `minQuality`, such as a pass rate of zero, never is.
 */
function getPoints(
  entries: ChartEntry[],
  metric: TradeOffChartProps["metric"],
  minQuality?: number,
): Point[] {
  const measuredEntries = entries.flatMap((entry) => {
    const metricValue = entry[metric];
    return metricValue === null ? [] : { ...entry, metricValue };
  });
  return measuredEntries.map((entry) => ({
    ...entry,
    isParetoOptimal:
      entry.quality.value !== minQuality &&
      !measuredEntries.some((other) => {
        const metricGain = METRICS[metric].direction * (other.metricValue - entry.metricValue);
        const qualityGain = other.quality.value - entry.quality.value;
        return metricGain >= 0 && qualityGain >= 0 && metricGain + qualityGain > 0;
      }),
  }));
}

function TradeOffChart({ metric, entries, quality }: TradeOffChartProps) {
  const points = getPoints(entries, metric, quality.domain?.[0]);
  const unmeasuredBadges = entries
    .filter((entry) => entry[metric] === null)
    .map(({ badge }) => badge);
  const title = `${quality.name} against ${metric}`;
  const hint = metric === "cost" ? " An admin can set prices in Settings." : "";
  if (points.length === 0)
    return <Notice>{`No ${metric} is known, so there is no chart of it.${hint}`}</Notice>;
  if (points.every(({ metricValue }) => metricValue === 0))
    return (
      <Notice>
        All {unmeasuredBadges.length > 0 && "with a known cost "}are free, so there is no chart of
        cost.
      </Notice>
    );
  return (
    <figure className="trade-off" aria-label={title}>
      <h3>{title}</h3>
      <Plot metric={metric} points={points} quality={quality} />
      <figcaption className="quiet small">
        <span className="key" /> Best trade-offs: none is both better and{" "}
        {METRICS[metric].comparative}. Bars are 95% intervals. {quality.caption}
      </figcaption>
      {unmeasuredBadges.length > 0 && (
        <Notice>
          Left out, with unknown {metric}: {unmeasuredBadges.join(", ")}.{hint}
        </Notice>
      )}
    </figure>
  );
}

type PlotProps = Omit<TradeOffChartProps, "entries"> & { points: Point[] };

function Plot(props: PlotProps) {
  const [ref, width] = useWidth();
  return (
    <div ref={ref} style={{ height: HEIGHT }}>
      {width > 0 && <PlotSvg {...props} width={width} />}
    </div>
  );
}

/** Truncates a long `name` in the middle, because names usually differ in their suffix. */
const truncateName = (name: string) =>
  name.length > MAX_NAME_LENGTH ? `${name.slice(0, 10)}…${name.slice(11 - MAX_NAME_LENGTH)}` : name;

const formatQualityNote = ({ qualityNote }: ChartEntry) => (qualityNote ? ` (${qualityNote})` : "");

function PlotSvg({ metric, points, quality, width }: PlotProps & { width: number }) {
  const { axisLabel, format } = METRICS[metric];
  const [right, bottom] = [width - MARGIN.right, HEIGHT - MARGIN.bottom];
  const x = createAutoScaleAxis(
    points.map(({ metricValue }) => metricValue),
    [MARGIN.left + 12, right],
    Math.max(4, Math.floor(width / 120)),
  );
  const intervalBounds = points.flatMap(({ quality }) => [quality.low, quality.high]);
  const [min, max] = [Math.min(...intervalBounds), Math.max(...intervalBounds)];
  const y = createLinearAxis(
    quality.domain ?? [min - (max - min) / 12, max + (max - min) / 12],
    [bottom, MARGIN.top],
    5,
  );
  const isDense = points.length > 12;
  const plottedPoints = points
    .toSorted((a, b) => Number(b.isParetoOptimal) - Number(a.isParetoOptimal))
    .map((point) => ({
      ...point,
      x: x.scale(point.metricValue),
      y: y.scale(point.quality.value),
      texts: [
        ...(isDense && !point.isParetoOptimal
          ? []
          : [`${point.badge} · ${truncateName(point.name)}`]),
        point.badge,
      ].map((text) => text + formatQualityNote(point)),
    }));
  const paretoFront = plottedPoints
    .filter(({ isParetoOptimal }) => isParetoOptimal)
    .sort((a, b) => a.x - b.x);
  const plotArea = { x: MARGIN.left, y: 0, width: width - MARGIN.left, height: bottom };
  const labels = layoutLabels(plottedPoints, paretoFront, plotArea);
  const describePoint = (point: Point) =>
    `${point.badge}, ${point.name}: ${quality.format(point.quality.value)}${formatQualityNote(point)}, ${format(point.metricValue)}`;
  return (
    <svg
      className="plot"
      width={width}
      height={HEIGHT}
      role="img"
      aria-label={`Best trade-offs: ${paretoFront.map(describePoint).join("; ")}`}
    >
      {y.ticks.map((tick) => (
        <g key={tick} className="tick" transform={`translate(0 ${y.scale(tick)})`}>
          <line x1={MARGIN.left} x2={width} />
          <text x={MARGIN.left - 8} dy="0.32em" textAnchor="end">
            {quality.format(tick)}
          </text>
        </g>
      ))}
      <g className="tick" textAnchor="middle">
        <line x1={MARGIN.left} x2={width} y1={bottom} y2={bottom} />
        {selectLabelledTicks(x, format, width).map((tick) => (
          <g key={tick} transform={`translate(${x.scale(tick)} ${bottom})`}>
            <line y2={4} />
            <text y={17}>{format(tick)}</text>
          </g>
        ))}
        <text x={(MARGIN.left + width) / 2} y={HEIGHT - 6}>
          {axisLabel}
          {x.isLog && " (log scale)"}
        </text>
      </g>
      <polyline className="front" points={paretoFront.map(({ x, y }) => `${x},${y}`).join(" ")} />
      {plottedPoints.map(({ badge, x, quality, ...point }) => (
        <line
          key={badge}
          className="bar coloured"
          style={getHueStyle(point)}
          x1={x}
          x2={x}
          y1={y.scale(quality.low)}
          y2={y.scale(quality.high)}
        />
      ))}
      {plottedPoints
        .map((point, index) => {
          const label = labels[index];
          return (
            <g
              key={point.badge}
              className={`point coloured ${point.isParetoOptimal ? "best" : ""}`}
              style={getHueStyle(point)}
            >
              <title>{describePoint(point)}</title>
              {label?.needsLeaderLine && (
                <line
                  x1={point.x}
                  y1={point.y}
                  x2={Math.min(Math.max(point.x, label.x), label.x + label.width)}
                  y2={Math.min(Math.max(point.y, label.y), label.y + label.height)}
                />
              )}
              <circle cx={point.x} cy={point.y} r={point.isParetoOptimal ? 5 : 3.5} />
              {label && (
                <text x={label.x + label.width / 2} y={label.y + label.height / 2} dy="0.34em">
                  {label.text}
                </text>
              )}
            </g>
          );
        })
        .reverse()}
    </svg>
  );
}
