import { useEffect, useState } from "react";
import { api, getErrorMessage, unwrapResponse } from "../../api/client";
import type { Schemas } from "../../api/types";
import { getShortModelName } from "../../models/catalogue";
import { formatBytes, formatDollars } from "../../ui/format";
import { Notice } from "../../ui/Notice";
import { getColumnKind } from "../columns";
import { describeWorkload } from "../summaries";

type NewExperiment = Schemas["NewExperiment"];

interface EstimateState {
  body?: NewExperiment;
  estimate?: Schemas["Estimate"];
  error?: string;
}

const DEBOUNCE_MS = 300;

/**
 * Fetches the cost estimate for `body`, with a debounce. It never returns the result for a previous
 * `body` as `estimate`, so an experiment cannot be started with a stale estimate. `lastEstimate`
 * stays set while the next one loads. It previews the case at `caseIndex`.
 */
export function useEstimate(body: NewExperiment | undefined, caseIndex: number) {
  const [state, setState] = useState<EstimateState>({});
  useEffect(() => {
    if (!body) return;
    const controller = new AbortController();
    const timer = setTimeout(async () => {
      const result = await unwrapResponse(
        api.POST("/api/experiments/estimate", {
          body,
          params: { query: { case: caseIndex } },
          signal: controller.signal,
        }),
      )
        .then((estimate) => ({ estimate }))
        .catch((error) => ({ error: getErrorMessage(error) }));
      if (!controller.signal.aborted) setState({ body, ...result });
    }, DEBOUNCE_MS);
    return () => {
      clearTimeout(timer);
      controller.abort();
    };
  }, [body, caseIndex]);
  return { ...(state.body === body ? state : {}), lastEstimate: body && state.estimate };
}

export function CostEstimate({ body, estimate, error }: EstimateState) {
  return (
    <div className="grow" role="status">
      {error && <Notice tone="danger">{error}</Notice>}
      {!error && !body && <Notice>Choose prompts and panes to see the likely cost.</Notice>}
      {!error && body && !estimate && <Notice tone="busy">Working out the cost</Notice>}
      {!error && estimate && (
        <EstimateDetails estimate={estimate} cap={body?.cap_usd ?? Infinity} />
      )}
    </div>
  );
}

function EstimateDetails({ estimate, cap }: { estimate: Schemas["Estimate"]; cap: number }) {
  const { likely_usd, most_usd, unused_columns = [] } = estimate;
  const models = [
    ...new Map(
      [...estimate.columns, ...estimate.judges].map((model) => [model.model_name, model]),
    ).values(),
  ];
  const unpricedModels = models
    .filter((model) => model.likely_usd === null && getColumnKind(model) === "model")
    .map((model) => getShortModelName(model.model_name));
  const downloadBytes = models.reduce((sum, model) => sum + (model.download_bytes ?? 0), 0);
  const notes = [
    describeWorkload(estimate),
    unpricedModels.length > 0 && `No price is set for ${unpricedModels.join(", ")}.`,
    likely_usd && likely_usd > cap && "The cap will likely stop it early.",
    likely_usd &&
      estimate.columns.some((model) => model.likely_usd && !model.from_history) &&
      "The length of answers is a guess.",
    downloadBytes > 0 && `It downloads ${formatBytes(downloadBytes)} first.`,
  ];
  return (
    <>
      <b>
        {likely_usd === null && "Cost unknown"}
        {likely_usd === 0 && "Free"}
        {!!likely_usd && `Likely ${formatDollars(likely_usd)}`}
      </b>
      {!!most_usd && `, and at most ${formatDollars(most_usd)}`}
      <p className="quiet small">{notes.filter(Boolean).join(" ")}</p>
      {unused_columns.length > 0 && (
        <p className="unused-columns small">
          {unused_columns.length > 1 ? "These columns are" : "This column is"} not used:{" "}
          {unused_columns.join(", ")}.
        </p>
      )}
    </>
  );
}
