import { useCallback } from "react";
import { api, unwrapResponse, withPathParams } from "../api/client";
import type { Schemas } from "../api/types";
import { useAsyncData } from "../api/useAsyncData";
import { formatPassRate, Section, SideName } from "../decision/components";
import type { Experiment } from "../experiments/components";
import { formatCount, formatPlural } from "../ui/format";
import { Notice } from "../ui/Notice";
import { BiasNotice, ConfusionTable, Disagreements } from "./components";
import { TrialForm } from "./TrialForm";
import "./calibration.css";

interface CalibrationPanelProps {
  experiment: Experiment;
  /** The calibration is loaded again whenever this changes. */
  version: string;
}

/** Shows a section for each judge model and rubric of the experiment. */
export function CalibrationPanel({ experiment, version }: CalibrationPanelProps) {
  const { id, design } = experiment;
  const { data, error } = useAsyncData(
    // biome-ignore lint/correctness/useExhaustiveDependencies: `version` triggers a reload.
    useCallback(() => {
      const params = withPathParams({ experiment_id: id });
      return unwrapResponse(api.GET("/api/experiments/{experiment_id}/calibration", params));
    }, [id, version]),
  );
  if (error) return <Notice tone="danger">The judges' calibration did not load. {error}</Notice>;
  return data?.items.map((judge) => (
    <Section
      key={`${judge.check} ${judge.model_name} ${judge.rubric}`}
      title={
        judge.check === null
          ? `Verdicts of ${judge.model_name}`
          : `The judge of check ${judge.check + 1}`
      }
      caption={judge.text}
    >
      <div className="stack calibration">
        <BiasNotice bias={judge.length_bias} />
        <BiasNotice bias={judge.position_bias} />
        <div className="calibration-figures">
          <RateTable judge={judge} calibration={data} />
          {judge.labels > 0 && (
            <ConfusionTable matrix={judge.confusion} caption="Confusion matrix" />
          )}
        </div>
        {judge.rubric && (
          <details>
            <summary>Rubric</summary>
            <p className="rubric" dir="auto">
              {judge.rubric}
            </p>
          </details>
        )}
        <Disagreements
          items={judge.disagreements}
          total={judge.disagreement_count}
          names={data.names}
        />
        {judge.check !== null && judge.labels > 0 && (
          <TrialForm
            experimentId={id}
            check={judge.check}
            judge={judge}
            hasRubric={design.checks?.[judge.check]?.kind === "judge"}
            names={data.names}
          />
        )}
      </div>
    </Section>
  ));
}

function RateTable(props: {
  judge: Schemas["JudgeCalibration"];
  calibration: Schemas["Calibration"];
}) {
  const { names, baseline } = props.calibration;
  const isCheck = props.judge.kind === "check";
  const noun = isCheck ? "label" : "vote";
  return (
    <table className="calibrated-rates numerals">
      <caption>
        {isCheck ? "Pass rate" : `Preference over ${names[baseline]}, with ties as half`}
      </caption>
      <thead>
        <tr>
          <th scope="col">Column</th>
          <th scope="col">Judge alone</th>
          <th scope="col">Corrected (95%)</th>
        </tr>
      </thead>
      <tbody>
        {props.judge.rates.map(({ column, corrected, ...rate }) => (
          <tr key={column}>
            <th scope="row">
              <SideName name={names[column] ?? ""} column={column} />
              <div className="quiet small">{describeLabels(rate, noun)}</div>
            </th>
            <td>{formatPassRate(rate.judge_rate)}</td>
            <td>
              <b>{formatPassRate(corrected?.value ?? null)}</b>
              <div className="quiet small">
                {corrected &&
                  `${formatPassRate(corrected.low)} to ${formatPassRate(corrected.high)}`}
              </div>
            </td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}

function describeLabels(
  rate: Pick<Schemas["CalibratedRate"], "labels" | "missing_labels" | "forecasts">,
  noun: string,
): string {
  const count = formatPlural(rate.labels, `random ${noun}`);
  if (rate.missing_labels) return `${count}; a correction needs ${rate.missing_labels} more`;
  const forecasts = rate.forecasts.map(
    ({ more_labels, half_width }) =>
      `${formatCount(more_labels)} more give about ±${(100 * half_width).toFixed(1)} points`,
  );
  return [count, ...forecasts].join("; ");
}
