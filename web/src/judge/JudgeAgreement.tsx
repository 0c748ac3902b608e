import "./judge.css";
import { Bot, Scale } from "lucide-react";
import { useCallback, useEffect, useRef } from "react";
import { api, unwrapResponse } from "../api/client";
import type { Schemas } from "../api/types";
import { useAsyncData } from "../api/useAsyncData";
import { getProviderName, getShortModelName } from "../models/catalogue";
import { Button } from "../ui/Button";
import { formatCount, formatPercent, formatPlural } from "../ui/format";
import { Notice } from "../ui/Notice";
import { runWithErrorToast } from "../ui/toast";
import { openOpinionDialog } from "./actions";

const POLL_MS = 2000;
const VOTED_SCOPE = { voted: true };

const loadAgreement = (rubric?: string) =>
  Promise.all([
    unwrapResponse(api.GET("/api/judge")),
    unwrapResponse(api.GET("/api/judge/agreement", { params: { query: { rubric } } })),
  ]);

interface JudgeAgreementProps {
  /**
   * Whether to assume that opinions are pending on mount. It is set when the page opens with a
   * judge filter, because the judge may finish before the first request sees it as pending.
   */
  isInitiallyPending: boolean;
  /** The ID of the rubric to show. By default, each judge is shown with its latest rubric. */
  rubricId?: string;
  /** Called when all pending opinions have finished. */
  onJudged: () => unknown;
}

export function JudgeAgreement({ isInitiallyPending, rubricId, onJudged }: JudgeAgreementProps) {
  const { data, error, reload } = useAsyncData(
    useCallback(() => loadAgreement(rubricId), [rubricId]),
  );
  const pendingCount = data?.[0].pending ?? 0;
  const judges = data?.[1].items ?? [];
  const wasPendingRef = useRef(isInitiallyPending);
  useEffect(() => {
    if (!data) return;
    if (wasPendingRef.current && !pendingCount) onJudged();
    wasPendingRef.current = pendingCount > 0;
    const timer = pendingCount ? setTimeout(reload, POLL_MS) : undefined;
    return () => clearTimeout(timer);
  }, [data, pendingCount, reload, onJudged]);
  function handleRequested() {
    wasPendingRef.current = true;
    reload();
  }
  const stopJudging = () => unwrapResponse(api.POST("/api/opinions/stop")).then(reload);
  return (
    <section className="stack agreement" aria-label="Judges">
      <header className="cluster">
        <h3 className="grow">
          How often a judge agrees with you{" "}
          <span className="chip">
            <Bot /> Model-labelled
          </span>
        </h3>
        <Button
          icon={Scale}
          onClick={() =>
            openOpinionDialog({
              title: "Judge what you voted on",
              scope: VOTED_SCOPE,
              onRequested: handleRequested,
            })
          }
        >
          Judge what you voted on
        </Button>
      </header>
      {error && <Notice tone="danger">{error}</Notice>}
      {pendingCount > 0 && (
        <div className="cluster compact" role="status">
          <Notice tone="busy">
            {formatPlural(pendingCount, "prompt")} to go. You can close this tab.
          </Notice>
          <Button onClick={() => runWithErrorToast(stopJudging)}>Stop</Button>
        </div>
      )}
      {judges.length > 0 && (
        <table className="table numerals">
          <thead>
            <tr>
              <th>Judge</th>
              <th>Agrees</th>
              <th>When both chose</th>
              <th>Kappa</th>
            </tr>
          </thead>
          <tbody>
            {judges.map(
              ({ judge, rubric, verdicts, failures, overall, decided, kappa, chance }) => (
                <tr key={judge}>
                  <th scope="row" title={judge}>
                    {getShortModelName(judge)}
                    <small>
                      {getProviderName(judge)}, {formatPlural(verdicts, "verdict")}
                      {failures > 0 && `, and ${formatPlural(failures, "failure")} not counted`}
                    </small>
                    <small className="truncate" title={rubric ?? undefined}>
                      Rubric: <bdi>{rubric}</bdi>
                    </small>
                  </th>
                  <RateCell rate={overall} />
                  <RateCell rate={decided} />
                  <td>
                    {kappa?.toFixed(2) ?? "–"}
                    {chance !== null && <small>{formatPercent(chance)} by chance</small>}
                  </td>
                </tr>
              ),
            )}
          </tbody>
        </table>
      )}
      <p className="quiet small">
        {judges.length > 0
          ? "Over all prompts where you both weighed the same answers, under one rubric and whatever the other filters, with 95% intervals. A kappa of 0 is chance, and 1 is full agreement."
          : "Before you trust a model to judge for you, have it judge the answers that you voted on."}
      </p>
    </section>
  );
}

function RateCell({ rate }: { rate: Schemas["AgreementRate"] | null }) {
  if (!rate) return <td>–</td>;
  return (
    <td>
      {formatPercent(rate.rate)}
      <small>
        {formatCount(rate.agreed)} of {formatCount(rate.prompts)}; {formatPercent(rate.low)} to{" "}
        {formatPercent(rate.high)}
      </small>
    </td>
  );
}
