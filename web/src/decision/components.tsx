import type { ReactNode } from "react";
import type { Schemas } from "../api/types";
import { createLinearAxis } from "../charts/axes";
import { getColumnHueStyle } from "../experiments/columns";
import type { ComparisonItem } from "./comparison";

type Difference = Pick<ComparisonItem, "difference" | "low" | "high" | "conclusion"> &
  Partial<Pick<ComparisonItem, "is_beaten">>;

const CONCLUSIONS: Record<Difference["conclusion"], [label: string, tone: string]> = {
  better: ["Better", "good"],
  no_worse: ["No worse", "good"],
  worse: ["Worse", "bad"],
  undecided: ["Undecided", ""],
};

export function formatSigned(value: number, decimals: number): string {
  const digits = Math.abs(value).toFixed(decimals);
  return Number(digits) === 0 ? digits : `${value > 0 ? "+" : "−"}${digits}`;
}

/** Returns the decimal places that give the interval's width two significant digits. */
const countDecimals = ({ low, high }: Difference) =>
  Math.min(1 - Math.floor(Math.log10((high ?? 0) - (low ?? 0) || 1)), 12);

export const formatPassRate = (rate: number | null) =>
  rate === null ? "–" : `${(100 * rate).toFixed(1)}%`;

/** Returns the index of the baseline among the experiment's columns, or null if it is elsewhere. */
export const getBaselineColumn = ({ source, column }: Schemas["Baseline"]) =>
  source === "column" ? column : null;

export const Pill = ({ tone = "", children }: { tone?: string; children: ReactNode }) => (
  <span className={`chip pill ${tone}`}>{children}</span>
);

function ConclusionPill({ conclusion, is_beaten }: Difference) {
  const [label, tone] =
    is_beaten && conclusion === "undecided" ? ["Beaten", "bad"] : CONCLUSIONS[conclusion];
  return <Pill tone={tone}>{label}</Pill>;
}

export const SideName = ({ name, column }: { name: string; column: number | null }) => (
  <span
    className={column === null ? "side-name external" : "side-name coloured"}
    style={column === null ? undefined : getColumnHueStyle(column)}
  >
    <span className="pane-badge">{column === null ? "B" : column + 1}</span> <bdi>{name}</bdi>
  </span>
);

export function Section(props: { title: string; caption?: ReactNode; children: ReactNode }) {
  return (
    <section className="stack" aria-label={props.title}>
      <header>
        <h2>{props.title}</h2>
        {props.caption && <p className="quiet">{props.caption}</p>}
      </header>
      {props.children}
    </section>
  );
}

interface DifferenceChartProps {
  rows: {
    key: string | number;
    column: number;
    label: ReactNode;
    note: string;
    value: Difference;
  }[];
  margin?: number;
  /** The axis label of a numeric score. Without it, differences are in percentage points. */
  scoreLabel?: string;
  /** The axis label of differences in percentage points. */
  rateLabel?: string;
}

/** Draws each difference on its confidence interval, against zero and the margin. */
export function DifferenceChart(props: DifferenceChartProps) {
  const { rows, margin = 0, scoreLabel, rateLabel = "Change in pass rate, in points" } = props;
  const bounds = rows.flatMap(({ value }) => [value.low ?? 0, value.high ?? 0]);
  const [min, max] = [Math.min(-margin, ...bounds), Math.max(0, ...bounds)];
  const padding = 0.06 * (max - min) || 0.05;
  const { scale, ticks } = createLinearAxis([min - padding, max + padding], [0, 100], 5);
  const toOffset = (value: number | null) => `${scale(value ?? 0)}%`;
  const unit = scoreLabel ? 1 : 100;
  const decimals = scoreLabel ? Math.max(0, ...rows.map(({ value }) => countDecimals(value))) : 1;
  const format = (value: number | null) => formatSigned(unit * (value ?? 0), decimals);
  const renderRule = (value: number, className: string) => (
    <line key={value} className={className} x1={toOffset(value)} x2={toOffset(value)} y2="100%" />
  );
  return (
    <figure className="difference-chart numerals">
      {rows.map(({ key, column, label, note, value }) => (
        <div key={key} className="coloured" style={getColumnHueStyle(column)}>
          <div className="subject">
            <div>{label}</div>
            <span className="quiet small">{note}</span>
          </div>
          <svg aria-hidden>
            {ticks.map((tick) => renderRule(tick, tick ? "grid" : "zero"))}
            {margin > 0 && renderRule(-margin, "margin")}
            {value.difference !== null && (
              <g className="bar">
                <line x1={toOffset(value.low)} x2={toOffset(value.high)} y1="50%" y2="50%" />
                <circle cx={toOffset(value.difference)} cy="50%" r={5} />
              </g>
            )}
          </svg>
          <div className="value">
            <b>{value.difference === null ? "–" : format(value.difference)}</b>
            <span className="quiet small">
              {value.difference !== null && `${format(value.low)} to ${format(value.high)}`}
            </span>
          </div>
          <ConclusionPill {...value} />
        </div>
      ))}
      <div className="axis">
        <svg aria-hidden>
          {ticks.map((tick) => (
            <text key={tick} x={toOffset(tick)} y={16}>
              {`${tick > 0 ? "+" : tick < 0 ? "−" : ""}${Number(Math.abs(unit * tick).toPrecision(4))}`}
            </text>
          ))}
          <text x="50%" y={32}>
            {scoreLabel ?? rateLabel}
          </text>
        </svg>
      </div>
    </figure>
  );
}
