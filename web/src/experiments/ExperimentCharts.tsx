import type { ReactNode } from "react";
import type { Schemas } from "../api/types";
import { Link } from "../app/router";
import { formatCost, TradeOffCharts } from "../charts/TradeOffCharts";
import { formatCount, formatDuration, formatPercent, formatRate } from "../ui/format";
import { LoadingState, Notice } from "../ui/Notice";
import { getCheckName } from "./checks";
import { type Column, ColumnName, getColumnHueStyle, getColumnName } from "./columns";
import { type Experiment, PassRate, toIntervalEstimate } from "./components";
import { formatErrorCount } from "./summaries";

type ColumnSummary = Schemas["ColumnSummary"];
type SummaryRow = [name: string, cells: ReactNode[]];

const getMeanPerAnswer = (total: number | null, { answers }: ColumnSummary) =>
  total === null || answers === 0 ? null : total / answers;

const METRICS: [string, (summary: ColumnSummary) => number | null, (value: number) => string][] = [
  ["Cost in all", (summary) => summary.cost_usd, formatCost],
  ["Tokens a second, median", (summary) => summary.median_tokens_per_second, formatRate],
  ["Time to first token, median", (summary) => summary.median_ttft_ms, formatDuration],
  ["Time to answer, median", (summary) => summary.median_duration_ms, formatDuration],
  [
    "Tokens an answer, mean",
    (summary) => getMeanPerAnswer(summary.output_tokens, summary),
    formatCount,
  ],
  [
    "Cut short by the token limit",
    (summary) => getMeanPerAnswer(summary.cut_short, summary),
    formatPercent,
  ],
];

/** The counts that get a row only if some column's is not zero. */
const COUNTS: [string, (summary: ColumnSummary) => number][] = [
  ["Cells with an error", (summary) => summary.outcomes.error ?? 0],
  ["Cells not checked", (summary) => summary.outcomes.unchecked ?? 0],
  ["Reused, with their original cost and speed", (summary) => summary.reused],
];

interface ExperimentChartsProps {
  experiment: Experiment;
  columns: Column[];
  summary?: Schemas["Summary"];
}

export function ExperimentCharts({
  experiment: { id, design, race },
  columns,
  summary,
}: ExperimentChartsProps) {
  if (!summary) return <LoadingState />;
  const columnSummaries = summary.columns;
  const entries = columns.flatMap((column, position) => {
    const columnSummary = columnSummaries[position];
    if (!columnSummary?.pass_rate) return [];
    return {
      badge: String(position + 1),
      name: getColumnName(column, columns),
      colour: position,
      quality: toIntervalEstimate(columnSummary.pass_rate),
      qualityNote: formatErrorCount(columnSummary.pass_rate.errors),
      cost: getMeanPerAnswer(columnSummary.cost_usd, columnSummary),
      speed: columnSummary.median_tokens_per_second,
    };
  });
  const checks = design.checks ?? [];
  const passRates = [
    ...checks.map((check, checkIndex) =>
      buildPassRateRow(
        getCheckName(check),
        columnSummaries.map((columnSummary) => columnSummary.checks[checkIndex]),
      ),
    ),
    ...(checks.length > 1
      ? [
          buildPassRateRow(
            "All checks",
            columnSummaries.map((columnSummary) => columnSummary.pass_rate),
          ),
        ]
      : []),
  ];
  const tagRows = summary.tags
    .filter(({ pass_rates }) => pass_rates.some(Boolean))
    .sort((a, b) => a.tag.localeCompare(b.tag))
    .map(({ tag, pass_rates }) => buildPassRateRow(tag, pass_rates));
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: Keyboard scrolling requires focus.
    <div className="page experiment-charts" tabIndex={0}>
      {new Set(race?.columns.map(({ cases }) => cases)).size > 1 ? (
        <Notice>
          The race stopped the panes at different points, so the rates below are on different cases
          and do not rank them. The decision compares each pair on its common cases.
        </Notice>
      ) : entries.length > 0 ? (
        <TradeOffCharts
          entries={entries}
          quality={{
            name: "Pass rate",
            format: formatPercent,
            domain: [0, 1],
            caption: entries.some(({ qualityNote }) => qualityNote)
              ? "An error counts as not passed."
              : undefined,
          }}
        />
      ) : (
        <Notice>
          No answer has been checked, so there is no pass rate. Add a check to score the saved
          answers.{" "}
          {columns.length > 1 && (
            <>
              <Link href={`/experiments/${id}/vote`}>Vote blind</Link> to get a{" "}
              <Link href={`/ranking?experiment=${id}`}>ranking</Link> instead.
            </>
          )}
        </Notice>
      )}
      <SummaryTable
        columns={columns}
        sections={{
          "Pass rates, with 95% intervals": entries.length > 0 ? passRates : [],
          "By tag": tagRows,
          Answers: COUNTS.flatMap(([name, getCount]) => {
            const counts = columnSummaries.map(getCount);
            return counts.some(Boolean) ? [buildBarRow(name, counts, formatCount)] : [];
          }),
          "Cost and speed": METRICS.map(([name, getValue, format]) =>
            buildBarRow(name, columnSummaries.map(getValue), format),
          ),
        }}
      />
    </div>
  );
}

function buildPassRateRow(
  name: string,
  passRates: (Schemas["PassRate"] | null | undefined)[],
): SummaryRow {
  const renderPassRate = (passRate: (typeof passRates)[number]) =>
    passRate ? <PassRate passRate={passRate} /> : <span className="quiet">not checked</span>;
  return [name, passRates.map(renderPassRate)];
}

function buildBarRow(
  name: string,
  values: (number | null)[],
  format: (value: number) => string,
): SummaryRow {
  const maxValue = Math.max(...values.map((value) => value ?? 0));
  const renderBar = (value: number | null) =>
    value === null ? (
      <span className="quiet">unknown</span>
    ) : (
      <>
        <span className="numerals">{format(value)}</span>
        {maxValue > 0 && (
          <div className="amount" style={{ width: `${(100 * value) / maxValue}%` }} />
        )}
      </>
    );
  return [name, values.map(renderBar)];
}

function SummaryTable({
  columns,
  sections,
}: {
  columns: Column[];
  sections: Record<string, SummaryRow[]>;
}) {
  const positions = [...columns.keys()];
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: Keyboard scrolling requires focus.
    <div className="summary" tabIndex={0}>
      <table
        className="table"
        aria-label="Summary"
        style={{ minWidth: 110 + 160 * columns.length }}
      >
        <thead>
          <tr>
            <td />
            {positions.map((position) => (
              <th key={position} className="coloured" style={getColumnHueStyle(position)}>
                <ColumnName columns={columns} position={position} />
              </th>
            ))}
          </tr>
        </thead>
        {Object.entries(sections)
          .filter(([, rows]) => rows.length > 0)
          .map(([title, rows]) => (
            <tbody key={title}>
              <tr>
                <th scope="rowgroup" colSpan={columns.length + 1}>
                  {title}
                </th>
              </tr>
              {rows.map(([name, cells], rowIndex) => (
                // biome-ignore lint/suspicious/noArrayIndexKey: Check names are not unique.
                <tr key={rowIndex}>
                  <th scope="row">
                    <bdi>{name}</bdi>
                  </th>
                  {positions.map((position) => (
                    <td key={position} className="coloured" style={getColumnHueStyle(position)}>
                      {cells[position]}
                    </td>
                  ))}
                </tr>
              ))}
            </tbody>
          ))}
      </table>
    </div>
  );
}
