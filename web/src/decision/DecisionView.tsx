import "./decision.css";
import { useState } from "react";
import { formatCost } from "../charts/TradeOffCharts";
import { ErrorCount, type Experiment, isRunning, OutcomeBadge } from "../experiments/components";
import { Button } from "../ui/Button";
import { SelectField } from "../ui/Field";
import { formatCount, formatDuration, formatPlural } from "../ui/format";
import { LoadingState, Notice } from "../ui/Notice";
import { ChangedCases } from "./ChangedCases";
import type { Comparison, ComparisonItem, ComparisonState, ItemProps } from "./comparison";
import {
  DifferenceChart,
  formatPassRate,
  formatSigned,
  getBaselineColumn,
  Pill,
  Section,
  SideName,
} from "./components";
import { DecisionControls } from "./DecisionControls";
import { AddEvidenceAction, RecheckAction } from "./EvidenceActions";
import { PreferenceSection } from "./PreferenceSection";

interface DecisionViewProps {
  experiment: Experiment;
  state: ComparisonState;
  reload: () => void;
}

export default function DecisionView({ experiment, state, reload }: DecisionViewProps) {
  const { comparison, error, query, loadedQuery = query } = state;
  const [selectedColumn, setSelectedColumn] = useState<number>();
  if (!comparison) {
    return (
      <div className="page stack">
        <LoadingState error={error} />
        {error && (
          <p>
            <Button
              onClick={() => {
                state.resetQuery();
                state.updateQuery({ against: experiment.id });
              }}
            >
              Compare this experiment’s own columns
            </Button>
          </p>
        )}
      </div>
    );
  }
  const { items, gate, notes, focus, settings } = comparison;
  const item =
    items.find(({ column }) => column === selectedColumn) ??
    items.find(({ column }) => column === focus) ??
    items[0];
  return (
    <div className="page decision">
      <DecisionControls
        experiment={experiment}
        comparison={comparison}
        state={state}
        reload={reload}
      />
      {error && <Notice tone="danger">{error}</Notice>}
      {!(error && query !== loadedQuery) && (
        <>
          <div className="stack recommendation">
            <h2>{comparison.recommendation}</h2>
            {gate && !isRunning(experiment) && (
              <p className={gate.passed ? "gate-status" : "gate-status failed"}>{gate.text}</p>
            )}
            {notes.map((note) => (
              <Notice key={note}>{note}</Notice>
            ))}
          </div>
          {item && (
            <Section
              title="Difference from the baseline"
              caption={`Each bar is the confidence interval of the difference on the same cases.${settings.margin ? " The dashed line is the margin." : ""}`}
            >
              <DifferenceChart
                margin={settings.margin}
                rows={items.map((value) => ({
                  key: value.column,
                  column: value.column,
                  label: <SideName name={value.name} column={value.column} />,
                  note: `${formatCount(value.fixed)} fixed, ${formatCount(value.broken)} broken in ${formatPlural(value.cases, "case")}`,
                  value,
                }))}
              />
              <ResultsTable experiment={experiment} comparison={comparison} />
            </Section>
          )}
          {comparison.preference && (
            <PreferenceSection preference={comparison.preference} margin={settings.margin} />
          )}
          {gate && (
            <Section title="Gate" caption={gate.reliability}>
              {gate.results
                .toSorted((a, b) => Number(a.passed) - Number(b.passed))
                .map(({ name, passed, reason }) => (
                  <div key={name} className="gate-rule">
                    <OutcomeBadge outcome={passed ? "passed" : "failed"} />
                    <p>
                      {name} <span className="quiet">{reason}</span>
                    </p>
                  </div>
                ))}
            </Section>
          )}
          {item && items.length > 1 && (
            <div className="item-selector">
              <SelectField
                label="Details of"
                value={String(item.column)}
                options={items.map(({ column, name }) => [String(column), name])}
                onChange={(column) => setSelectedColumn(Number(column))}
              />
              <p className="quiet">{item.text}</p>
            </div>
          )}
          {item && (
            <ItemSections
              key={`${item.column} ${item.baseline.id} ${item.baseline.column}`}
              experiment={experiment}
              comparison={comparison}
              item={item}
              query={loadedQuery}
              reload={state.reload}
            />
          )}
        </>
      )}
    </div>
  );
}

const Change = ({ change }: { change?: number | null }) =>
  typeof change === "number" && <span className="quiet">{formatSigned(100 * change, 0)}%</span>;

function ResultsTable(props: { experiment: Experiment; comparison: Comparison }) {
  const { items, recommended } = props.comparison;
  // In a race, a baseline is paired on a different number of cases with each column.
  const rows = [...Map.groupBy(items, ({ baseline }) => baseline.name).values()].flatMap(
    (group) => {
      const largest = group.reduce((a, b) => (b.cases > a.cases ? b : a));
      return [
        {
          name: largest.baseline.name,
          column: getBaselineColumn(largest.baseline),
          cases: largest.cases,
          results: largest.baseline_results,
          item: undefined as ComparisonItem | undefined,
        },
        ...group.map((item) => ({ ...item, item })),
      ];
    },
  );
  return (
    <table className="table side-results numerals" aria-label="Pass rate, cost and latency">
      <thead>
        <tr>
          <th>Column</th>
          <th>Pass rate</th>
          <th>Cost of 1,000 cases</th>
          <th>Median latency</th>
        </tr>
      </thead>
      <tbody>
        {rows.map(({ name, column, cases, results, item }) => {
          const stopText = column !== null && props.experiment.race?.columns[column]?.text;
          const { rate, errors, cost_usd, median_duration_ms } = results;
          return (
            <tr key={name}>
              <th scope="row">
                <SideName name={name} column={column} /> {!item && <Pill>Baseline</Pill>}{" "}
                {column !== null && column === recommended && <Pill tone="good">Recommended</Pill>}{" "}
                {stopText && <span className="quiet small">{stopText}</span>}
              </th>
              <td>
                {formatPassRate(rate)} <ErrorCount count={errors} />
                {cases !== rows[0]?.cases && (
                  <span className="quiet">on {formatPlural(cases, "case")}</span>
                )}
              </td>
              <td>
                {cost_usd === null ? "unknown" : formatCost(1000 * cost_usd)}{" "}
                <Change change={item?.cost_change} />
              </td>
              <td>
                {median_duration_ms === null ? "unknown" : formatDuration(median_duration_ms)}{" "}
                <Change change={item?.latency_change} />
              </td>
            </tr>
          );
        })}
      </tbody>
    </table>
  );
}

function ItemSections(props: ItemProps & { comparison: Comparison; reload: () => void }) {
  const { experiment, comparison, item, reload } = props;
  const { column, needed, baseline } = item;
  const isIdle = !isRunning(experiment);
  const formatMean = (mean: number) => Number(mean.toPrecision(4));
  return (
    <>
      {needed && isIdle && (
        <Section title="What would decide it">
          <p>{needed.text}</p>
          {needed.action && <AddEvidenceAction {...props} />}
        </Section>
      )}
      {item.tags.length > 0 && (
        <Section title="By tag">
          <DifferenceChart
            margin={comparison.settings.margin}
            rows={item.tags.map((value) => ({
              key: value.tag,
              column,
              label: (
                <>
                  <bdi>{value.tag}</bdi> {value.is_gated && <Pill>Gated</Pill>}
                </>
              ),
              note: `${formatPassRate(value.baseline_rate)} → ${formatPassRate(value.rate)} in ${formatPlural(value.cases, "case")}`,
              value,
            }))}
          />
        </Section>
      )}
      {item.scores.length > 0 && (
        <Section title="Numeric scores">
          {item.scores.map((value) => (
            <DifferenceChart
              key={value.check}
              scoreLabel={`Change in the mean; ${value.is_higher_better ? "higher" : "lower"} is better`}
              rows={[
                {
                  key: value.check,
                  column,
                  label: <bdi>{value.name}</bdi>,
                  note: `${formatMean(value.baseline_mean)} → ${formatMean(value.mean)}`,
                  value,
                },
              ]}
            />
          ))}
        </Section>
      )}
      <Section title="Cases that changed" caption={baseline.noise?.text}>
        {isIdle && (
          <div className="paid-actions">
            {item.fixed + item.broken > 0 && <RecheckAction {...props} onStarted={reload} />}
            {!needed?.action && !experiment.race && <AddEvidenceAction {...props} />}
          </div>
        )}
        <ChangedCases
          {...props}
          hasMustPassFailure={
            !!comparison.gate?.results.some(
              (result) => result.rule === "must_pass" && result.column === column && !result.passed,
            )
          }
        />
      </Section>
      <Section title="Method">
        <p className="quiet">{comparison.method}</p>
      </Section>
    </>
  );
}
