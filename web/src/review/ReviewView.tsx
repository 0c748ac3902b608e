import "../decision/decision.css";
import "./panel.css";
import { useCallback } from "react";
import { api, unwrapResponse, withPathParams } from "../api/client";
import { CalibrationPanel } from "../calibration/CalibrationPanel";
import { PreferenceSection } from "../decision/PreferenceSection";
import type { Experiment } from "../experiments/components";
import { usePolling } from "../experiments/usePolling";
import { LoadingState, Notice } from "../ui/Notice";
import { AgreementSection, LabelledRatesSection, RankingSection } from "./EvidenceSections";
import { RatedCases } from "./RatedCases";
import { ReviewersSection } from "./ReviewersSection";

const POLL_INTERVAL_MS = 5000;

async function loadReview(experiment_id: string) {
  const options = withPathParams({ experiment_id });
  const [reviewers, review] = await Promise.all([
    unwrapResponse(api.GET("/api/experiments/{experiment_id}/reviewers", options)),
    unwrapResponse(api.GET("/api/experiments/{experiment_id}/review", options)),
  ]);
  return { reviewers: reviewers.items, review };
}

const hasActiveReviewer = ({ reviewers }: Awaited<ReturnType<typeof loadReview>>) =>
  reviewers.some(({ link_status, left }) => link_status === "active" && left > 0);

/** Shows the owner the reviewers, and the evidence from all people's votes and labels. */
export default function ReviewView({ experiment }: { experiment: Experiment }) {
  const { id, status, decision } = experiment;
  const { data, error, reload } = usePolling(
    // biome-ignore lint/correctness/useExhaustiveDependencies: A new `status` must refetch.
    useCallback(() => loadReview(id), [id, status]),
    hasActiveReviewer,
    POLL_INTERVAL_MS,
  );
  if (!data) {
    return (
      <div className="page">
        <LoadingState error={error} />
      </div>
    );
  }
  const { reviewers, review } = data;
  return (
    <div className="page decision review-panel">
      {error && <Notice tone="danger">{error}</Notice>}
      <ReviewersSection
        experiment={experiment}
        reviewers={reviewers}
        voters={review.voters}
        reload={reload}
      />
      {review.preference && (
        <PreferenceSection preference={review.preference} margin={decision?.margin} />
      )}
      {review.ranking.length > 0 && <RankingSection review={review} />}
      {review.pass_rates.length > 0 && <LabelledRatesSection review={review} />}
      {review.voters.length > 0 && <AgreementSection review={review} />}
      <CalibrationPanel
        experiment={experiment}
        version={JSON.stringify([status, review.voters, review.pass_rates])}
      />
      {review.voters.length > 0 && <RatedCases experimentId={id} review={review} />}
    </div>
  );
}
