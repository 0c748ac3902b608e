import "../../charts/charts.css";
import type { Schemas } from "../../api/types";
import { navigate } from "../../app/router";
import { createLinearAxis } from "../../charts/axes";
import { useWidth } from "../../charts/useWidth";
import { formatPercent } from "../../ui/format";
import { getColumnHueStyle, getDefaultColumnName, toColumn } from "../columns";
import { formatRunDate, formatRunTime, formatTimeOfDay, type HistoryEntry } from "./entries";
import { buildSeries, type Series } from "./series";

const HEIGHT = 210;
const MARGIN = { top: 12, bottom: 42, left: 40 };
const MIN_RUN_WIDTH = 28;
const MIN_LABEL_SPACING = 64;
const MAX_SERIES = 8;

const getSeriesName = (column: Schemas["Column"]) =>
  column.title ?? getDefaultColumnName(toColumn(column));

/** Plots each column's pass rate in the latest of `runs` that fit. `runs` are oldest first. */
export function HistoryChart({ runs: allRuns }: { runs: HistoryEntry[] }) {
  const [ref, width] = useWidth();
  const runs = allRuns.slice(-Math.max(2, Math.floor((width - MARGIN.left) / MIN_RUN_WIDTH)));
  const allSeries = buildSeries(runs, getSeriesName);
  const series = allSeries.slice(0, MAX_SERIES);
  const notes = [
    "Bars are 95% intervals.",
    new Set(runs.map(({ scoring_key }) => scoring_key)).size > 1 &&
      "A line breaks where the cases or the checks changed.",
    runs.length < allRuns.length && `It shows the latest ${runs.length} runs.`,
    series.length < allSeries.length && `It shows the latest ${MAX_SERIES} panes.`,
  ];
  return (
    <figure className="history-chart" aria-label="Pass rate over time">
      <h2 className="truncate">
        Pass rate over time <bdi className="quiet">{runs.at(-1)?.set_name}</bdi>
      </h2>
      <div ref={ref} style={{ height: HEIGHT }}>
        {width > 0 && <HistoryPlot runs={runs} series={series} width={width} />}
      </div>
      <figcaption className="small">
        <ul>
          {series.map(({ name, colour }) => (
            <li key={name} className="cluster coloured" style={getColumnHueStyle(colour)}>
              <span className="pane-badge">{colour + 1}</span>
              <bdi className="truncate">{name}</bdi>
            </li>
          ))}
        </ul>
        <p className="quiet">{notes.filter(Boolean).join(" ")}</p>
      </figcaption>
    </figure>
  );
}

function HistoryPlot(props: { runs: HistoryEntry[]; series: Series[]; width: number }) {
  const { runs, series, width } = props;
  const bottom = HEIGHT - MARGIN.bottom;
  const rates = series.flatMap(({ points }) => points.map(({ passRate }) => passRate));
  const y = createLinearAxis(
    rates.flatMap(({ low, high }) => [Math.floor(10 * low) / 10, Math.ceil(10 * high) / 10]),
    [bottom, MARGIN.top],
    4,
  );
  const runWidth = (width - MARGIN.left) / runs.length;
  const seriesSpacing = Math.min(18, (0.6 * runWidth) / series.length);
  const getRunX = (runIndex: number) => MARGIN.left + (runIndex + 0.5) * runWidth;
  const labelStep = Math.ceil(MIN_LABEL_SPACING / runWidth);
  const isLabelled = (runIndex: number) =>
    (runs.length - 1 - runIndex) % labelStep === Math.floor((labelStep - 1) / 2);
  const description = series
    .map(({ name, points }) => {
      return `${name}: ${points.map(({ passRate }) => formatPercent(passRate.rate)).join(", ")}`;
    })
    .join("; ");
  return (
    <svg className="plot" width={width} height={HEIGHT} role="img" aria-label={description}>
      {y.ticks.map((tick) => (
        <g key={tick} className="tick" transform={`translate(0 ${y.scale(tick)})`}>
          <line x1={MARGIN.left} x2={width} />
          <text x={MARGIN.left - 8} dy="0.32em" textAnchor="end">
            {formatPercent(tick)}
          </text>
        </g>
      ))}
      {runs.map(({ id, title, created_at }, runIndex) => (
        <g
          key={id}
          className="tick"
          textAnchor="middle"
          transform={`translate(${getRunX(runIndex)})`}
        >
          {/* biome-ignore lint/a11y/noStaticElementInteractions: The list has the same link. */}
          <rect
            className="run"
            x={-runWidth / 2}
            width={runWidth}
            height={bottom}
            onClick={() => navigate(`/experiments/${id}`)}
          >
            <title>{`${title}, ${formatRunTime(created_at)}`}</title>
          </rect>
          {isLabelled(runIndex) && (
            <>
              <text y={bottom + 20}>{formatRunDate(created_at)}</text>
              <text y={bottom + 34}>{formatTimeOfDay(created_at)}</text>
            </>
          )}
        </g>
      ))}
      {series.map(({ name, colour, points }, seriesIndex) => {
        const offset = (seriesIndex - (series.length - 1) / 2) * seriesSpacing;
        const positions = points.map((point) => ({
          ...point,
          x: getRunX(point.runIndex) + offset,
          y: y.scale(point.passRate.rate),
        }));
        const lastPosition = positions.at(-1);
        return (
          <g key={name} className="series coloured" style={getColumnHueStyle(colour)}>
            <path d={positions.map((p) => `${p.isConnected ? "L" : "M"}${p.x},${p.y}`).join("")} />
            {positions.map(({ runIndex, x, passRate: { rate, low, high } }) => (
              <g key={runIndex} transform={`translate(${x})`}>
                <line className="bar" y1={y.scale(low)} y2={y.scale(high)} />
                <circle cy={y.scale(rate)} r={3} />
              </g>
            ))}
            {lastPosition && (
              <g className="end" transform={`translate(${lastPosition.x} ${lastPosition.y})`}>
                <circle r={8} />
                <text dy="0.35em">{colour + 1}</text>
              </g>
            )}
          </g>
        );
      })}
    </svg>
  );
}
