import { ChevronsUpDown } from "lucide-react";
import { useCallback, useEffect, useState } from "react";
import { api, unwrapResponse } from "../api/client";
import type { Schemas } from "../api/types";
import { useAsyncData } from "../api/useAsyncData";
import ModelPicker from "../models/ModelPicker";
import { Button } from "../ui/Button";
import { Dialog, DialogForm } from "../ui/Dialog";
import { Field } from "../ui/Field";
import { formatDollars, formatPlural } from "../ui/format";
import { LoadingState, Notice } from "../ui/Notice";
import { type Opinion, reloadOpinions } from "./store";

type OpinionRequest = Schemas["NewOpinions"];

export interface OpinionDialogProps {
  title: string;
  kind?: Opinion["kind"];
  scope: Pick<OpinionRequest, "prompt_ids" | "session_ids" | "experiment_id" | "voted" | "again">;
  onRequested?: (modelName: string) => unknown;
}

const KIND_DESCRIPTIONS = {
  verdict:
    "It reads each pair of answers in both orders, without their names. A win has to hold in both. Its verdicts stay apart from your votes.",
  differences:
    "It lists what the answers agree on, where they conflict, and what only one says. Each quote is checked against its answer.",
  merge: "It writes one answer from all of them. The panes’ histories do not change.",
};

const loadJudge = () => unwrapResponse(api.GET("/api/judge"));
const requestOpinions = (body: OpinionRequest) =>
  unwrapResponse(api.POST("/api/opinions", { body }));

export default function OpinionDialog(props: OpinionDialogProps) {
  const { data, error } = useAsyncData(loadJudge);
  return (
    <Dialog title={props.title} size="medium">
      {data ? <OpinionForm {...props} judgeState={data} /> : <LoadingState error={error} />}
    </Dialog>
  );
}

function OpinionForm(props: OpinionDialogProps & { judgeState: Schemas["JudgeState"] }) {
  const { kind = "verdict", scope, onRequested, judgeState } = props;
  const [model_name, setModel] = useState(judgeState.model_name);
  const [isPickerOpen, setIsPickerOpen] = useState(false);
  const [rubric, setRubric] = useState(judgeState.rubric);
  const isVerdict = kind === "verdict";
  const buildRequest = useCallback(
    (model_name: string): OpinionRequest => ({
      ...scope,
      kind,
      model_name,
      rubric: (kind === "verdict" && rubric.trim()) || null,
    }),
    [scope, kind, rubric],
  );
  async function handleSubmit() {
    if (!model_name) throw new Error("Choose a model.");
    await requestOpinions(buildRequest(model_name));
    reloadOpinions();
    onRequested?.(model_name);
  }
  return (
    <>
      <DialogForm submitLabel={isVerdict ? "Judge" : "Ask"} onSubmit={handleSubmit}>
        <Field label="Model" hint={KIND_DESCRIPTIONS[kind]}>
          {(control) => (
            <button
              type="button"
              {...control}
              className="input cluster"
              onClick={() => setIsPickerOpen(true)}
            >
              <span className="grow truncate">{model_name ?? "Choose a capable model"}</span>
              <ChevronsUpDown className="quiet" />
            </button>
          )}
        </Field>
        {isVerdict && (
          <Field
            label="Rubric"
            actions={
              rubric !== judgeState.default_rubric && (
                <Button variant="ghost" onClick={() => setRubric(judgeState.default_rubric)}>
                  Use the default
                </Button>
              )
            }
          >
            {(control) => (
              <textarea
                {...control}
                dir="auto"
                rows={6}
                value={rubric}
                onChange={(event) => setRubric(event.target.value)}
              />
            )}
          </Field>
        )}
        {model_name && <RequestEstimate model={model_name} buildRequest={buildRequest} />}
      </DialogForm>
      {isPickerOpen && (
        <ModelPicker
          title="Choose a model"
          onSelect={setModel}
          onClose={() => setIsPickerOpen(false)}
        />
      )}
    </>
  );
}

function RequestEstimate({
  model,
  buildRequest,
}: {
  model: string;
  buildRequest: (model: string) => OpinionRequest;
}) {
  const debouncedBuildRequest = useDebouncedValue(buildRequest);
  const { data, error } = useAsyncData(
    useCallback(
      () => requestOpinions({ ...debouncedBuildRequest(model), dry_run: true }),
      [debouncedBuildRequest, model],
    ),
  );
  if (!data) return <Notice tone={error ? "warning" : "busy"}>{error ?? "Counting"}</Notice>;
  const { prompts, done_before, requests, cost_usd } = data;
  const cost =
    cost_usd === null
      ? "at an unknown price"
      : cost_usd
        ? `about ${formatDollars(cost_usd)}`
        : "free";
  return (
    <Notice>
      {prompts > 0
        ? `${formatPlural(prompts, "prompt")}, ${formatPlural(requests, "request")}, ${cost}.`
        : "There is nothing new to ask about."}
      {done_before > 0 && ` Asked already: ${formatPlural(done_before, "prompt")}.`}
    </Notice>
  );
}

/** Returns the latest `value` that has stayed unchanged for 500 ms, starting with the first. */
function useDebouncedValue<T>(value: T): T {
  const [debouncedValue, setDebouncedValue] = useState(() => value);
  useEffect(() => {
    const timer = setTimeout(() => setDebouncedValue(() => value), 500);
    return () => clearTimeout(timer);
  }, [value]);
  return debouncedValue;
}
