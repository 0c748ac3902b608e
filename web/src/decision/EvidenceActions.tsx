// Renders the actions that generate more answers. Each shows its estimated cost before it runs.
import { type LucideIcon, Repeat, RotateCw } from "lucide-react";
import { useCallback, useState } from "react";
import { api, unwrapResponse, withPathParams } from "../api/client";
import type { Schemas } from "../api/types";
import { useAsyncData } from "../api/useAsyncData";
import { Link, navigate } from "../app/router";
import { hasUserCode } from "../experiments/columns";
import { Button } from "../ui/Button";
import { formatDollars, formatPlural } from "../ui/format";
import { runWithErrorToast } from "../ui/toast";
import { buildSearch, type ItemProps } from "./comparison";

interface PaidActionProps {
  label: string;
  icon: LucideIcon;
  /** Must have a stable identity. */
  loadEstimate: () => Promise<Schemas["Estimate"]>;
  run: () => Promise<void>;
}

function describeEstimate({ answers, likely_usd }: Schemas["Estimate"]): string {
  const cost = likely_usd ? `about ${formatDollars(likely_usd)}` : "free";
  return `${formatPlural(answers, "new answer")}, ${likely_usd === null ? "at an unknown cost" : cost}`;
}

function PaidAction({ label, icon, loadEstimate, run }: PaidActionProps) {
  const { data, error } = useAsyncData(loadEstimate);
  const [isBusy, setIsBusy] = useState(false);
  function handleClick() {
    setIsBusy(true);
    runWithErrorToast(() => run().finally(() => setIsBusy(false)));
  }
  return (
    <div className="paid-action">
      <Button icon={icon} disabled={!data || isBusy} onClick={handleClick}>
        {label}
      </Button>
      <span className="quiet small numerals">
        {error ?? (data ? describeEstimate(data) : "Estimating the cost")}
      </span>
    </div>
  );
}

export function AddEvidenceAction({ experiment, item, query }: ItemProps) {
  const { id, design, progress } = experiment;
  const currentRepeats = design.repeats ?? 1;
  const action = item.needed?.action ?? { repeats: currentRepeats + 1 };
  const { repeats, limit } = action;
  const buildRequest = useCallback(
    () => ({ ...withPathParams({ experiment_id: id }), body: { repeats, limit } }),
    [id, repeats, limit],
  );
  const loadEstimate = useCallback(
    () =>
      unwrapResponse(api.POST("/api/experiments/{experiment_id}/repeats/estimate", buildRequest())),
    [buildRequest],
  );
  async function addEvidence() {
    const copy = await unwrapResponse(
      api.POST("/api/experiments/{experiment_id}/repeats", buildRequest()),
    );
    const against = query.against === id ? copy.id : query.against;
    navigate(`/experiments/${copy.id}${buildSearch({ ...query, against })}`);
  }
  const additions = [
    limit && formatPlural(limit - progress.rows / currentRepeats, "case"),
    repeats && repeats > currentRepeats && formatPlural(repeats - currentRepeats, "repeat"),
  ];
  return (
    <PaidAction
      key={`${repeats} ${limit}`}
      label={`Add ${additions.filter(Boolean).join(" and ") || "a repeat"}`}
      icon={Repeat}
      loadEstimate={loadEstimate}
      run={addEvidence}
    />
  );
}

export function RecheckAction(props: ItemProps & { onStarted: () => void }) {
  const { experiment, item, query } = props;
  const { id } = experiment;
  const { column, recheck } = item;
  const buildRequest = useCallback(
    () => ({ ...withPathParams({ experiment_id: id }), body: { ...query, column } }),
    [id, query, column],
  );
  const loadEstimate = useCallback(
    () =>
      unwrapResponse(api.POST("/api/experiments/{experiment_id}/recheck/estimate", buildRequest())),
    [buildRequest],
  );
  async function startRecheck() {
    const copy = await unwrapResponse(
      api.POST("/api/experiments/{experiment_id}/recheck", buildRequest()),
    );
    // The page of an experiment with user code shows the command that runs it.
    if (hasUserCode(copy.design)) navigate(`/experiments/${copy.id}`);
    else props.onStarted();
  }
  if (recheck) {
    return (
      <p role="status">
        {recheck.text} <Link href={`/experiments/${recheck.experiment_id}`}>See those answers</Link>
      </p>
    );
  }
  return (
    <PaidAction
      key={column}
      label={`Generate ${formatPlural(item.fixed + item.broken, "changed case")} again`}
      icon={RotateCw}
      loadEstimate={loadEstimate}
      run={startRecheck}
    />
  );
}
