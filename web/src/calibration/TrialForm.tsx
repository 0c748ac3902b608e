import { type FormEvent, useState } from "react";
import { api, getErrorMessage, unwrapResponse, withPathParams } from "../api/client";
import type { Schemas } from "../api/types";
import { ModelField } from "../panes/SetupDialog";
import { Button } from "../ui/Button";
import { Field } from "../ui/Field";
import { formatDollars, formatPlural } from "../ui/format";
import { Notice } from "../ui/Notice";
import { BiasNotice, ConfusionTable, Disagreements } from "./components";

interface TrialFormProps {
  experimentId: string;
  check: number;
  judge: Schemas["JudgeCalibration"];
  hasRubric: boolean;
  names: string[];
}

/** Tries another rubric or model on the labelled answers. The first submission only prices it. */
export function TrialForm({ experimentId, check, judge, hasRubric, names }: TrialFormProps) {
  const [draft, setDraft] = useState({ rubric: judge.rubric ?? "", model_name: judge.model_name });
  const [state, setState] = useState<{ trial?: Schemas["JudgeTrial"]; error?: string }>({});
  const [isBusy, setIsBusy] = useState(false);
  const { trial, error } = state;
  const estimate = trial?.result ? undefined : trial;

  function changeDraft(change: Partial<typeof draft>) {
    if (isBusy) return;
    setDraft({ ...draft, ...change });
    setState({});
  }
  async function handleSubmit(event: FormEvent) {
    event.preventDefault();
    if (isBusy) return;
    setIsBusy(true);
    const request = api.POST("/api/experiments/{experiment_id}/calibration/trials", {
      ...withPathParams({ experiment_id: experimentId }),
      body: { ...draft, check, rubric: draft.rubric.trim() || null, dry_run: !estimate },
    });
    try {
      setState({ trial: await unwrapResponse(request) });
    } catch (error) {
      setState({ error: getErrorMessage(error) });
    }
    setIsBusy(false);
  }
  return (
    <details>
      <summary>Try another {hasRubric && "rubric or "}model on the labelled answers</summary>
      <form className="stack trial" onSubmit={handleSubmit}>
        {hasRubric && (
          <Field label="Rubric" hint="The experiment's scores do not change.">
            {(control) => (
              <textarea
                {...control}
                rows={4}
                maxLength={20000}
                readOnly={isBusy}
                value={draft.rubric}
                onChange={(event) => changeDraft({ rubric: event.target.value })}
              />
            )}
          </Field>
        )}
        <ModelField
          name={draft.model_name}
          onSelect={(model_name) => changeDraft({ model_name })}
        />
        <div className="cluster">
          <Button type="submit" variant={estimate ? "primary" : undefined} disabled={isBusy}>
            {estimate ? `Grade ${formatPlural(estimate.answers, "answer")}` : "Estimate the cost"}
          </Button>
          <span className="quiet" role="status">
            {estimate && (isBusy ? "Grading…" : describeCost(estimate))}
          </span>
        </div>
        {error && <Notice tone="danger">{error}</Notice>}
        {trial?.result && (
          <>
            <p role="status">{trial.result.text}</p>
            {trial.result.failures > 0 && (
              <Notice tone="warning">
                The judge could not grade {formatPlural(trial.result.failures, "answer")}.
              </Notice>
            )}
            <div className="calibration-figures">
              <ConfusionTable matrix={trial.result.before} caption="Current judge" />
              <ConfusionTable matrix={trial.result.after} caption="Changed judge" />
            </div>
            <BiasNotice bias={trial.result.length_bias} />
            <Disagreements items={trial.result.disagreements} names={names} />
          </>
        )}
      </form>
    </details>
  );
}

const describeCost = ({ requests, likely_usd }: Schemas["JudgeTrial"]) =>
  `${formatPlural(requests, "request")}, ${likely_usd === null ? "at an unknown price" : `about ${formatDollars(likely_usd)}`}`;
