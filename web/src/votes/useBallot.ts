import { createParser } from "eventsource-parser";
import { useCallback, useEffect, useState } from "react";
import { ApiError, api, getErrorMessage, unwrapResponse, withPathParams } from "../api/client";
import type { Schemas } from "../api/types";
import type { BallotData } from "./voting";

const RETRY_MS = 1000;
/** A stream that is idle this long is aborted. The server sends a keep-alive comment every 3 s. */
const IDLE_TIMEOUT_MS = 10_000;

type AnswerTexts = Schemas["BallotText"]["deltas"];

/**
 * Streams the ballot of `promptId`, and calls `onUpdate` with the accumulated answer texts after
 * each chunk. The promise settles when the stream ends for any reason.
 */
async function streamBallot(
  promptId: string,
  abortSignal: AbortSignal,
  onUpdate: (texts: AnswerTexts) => void,
) {
  const texts: AnswerTexts = {};
  const parser = createParser({
    onEvent({ data }) {
      const { deltas }: Schemas["BallotText"] = JSON.parse(data);
      for (const [key, delta] of Object.entries(deltas)) texts[key] = (texts[key] ?? "") + delta;
    },
  });
  const idleController = new AbortController();
  const startIdleTimer = () => setTimeout(() => idleController.abort(), IDLE_TIMEOUT_MS);
  let idleTimer = startIdleTimer();
  try {
    const signal = AbortSignal.any([abortSignal, idleController.signal]);
    const response = await fetch(`/api/prompts/${promptId}/ballot/events`, { signal });
    if (!response.ok || !response.body)
      throw new Error(`Failed to open the ballot event stream: HTTP ${response.status}.`);
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      clearTimeout(idleTimer);
      idleTimer = startIdleTimer();
      parser.feed(chunk.value);
      onUpdate(texts);
    }
  } finally {
    clearTimeout(idleTimer);
  }
}

/**
 * Returns `ballot` with each answer's content replaced by its entry in `texts`, if that is longer.
 * The streamed text and the stored text are prefixes of the same answer, so the longer is newer.
 */
const mergeAnswerTexts = (ballot: BallotData, texts: AnswerTexts): BallotData => ({
  ...ballot,
  answers: ballot.answers.map((answer) => {
    const content = texts[answer.key] ?? "";
    return content.length > answer.content.length ? { ...answer, content } : answer;
  }),
});

const getAnswerTexts = (ballot?: BallotData): AnswerTexts =>
  Object.fromEntries(ballot?.answers.map(({ key, content }) => [key, content]) ?? []);

const waitForRetry = () => new Promise((resolve) => setTimeout(resolve, RETRY_MS));

/** Loads the ballot of `prompt_id`, and keeps it up to date until all its answers have ended. */
export function useBallot(prompt_id: string) {
  const [ballot, setBallot] = useState<BallotData>();
  const [error, setError] = useState<string>();
  const [reloadCount, setReloadCount] = useState(0);

  // biome-ignore lint/correctness/useExhaustiveDependencies: A new `reloadCount` must refetch.
  useEffect(() => {
    const controller = new AbortController();
    async function syncBallot() {
      let hasStreamed = false;
      while (!controller.signal.aborted) {
        try {
          const fetchedBallot = await unwrapResponse(
            api.GET("/api/prompts/{prompt_id}/ballot", withPathParams({ prompt_id })),
          );
          if (controller.signal.aborted) return;
          setError(undefined);
          setBallot((previous) =>
            fetchedBallot.state === "ended"
              ? fetchedBallot
              : mergeAnswerTexts(fetchedBallot, getAnswerTexts(previous)),
          );
          if (fetchedBallot.state === "ended") return;
          // Wait before continuing in two cases: a pending tool call is polled because another tab
          // may approve or deny it, and a stream that ended early is reconnected.
          if (fetchedBallot.state === "waiting" || hasStreamed) await waitForRetry();
          hasStreamed = fetchedBallot.state === "streaming";
          if (hasStreamed)
            await streamBallot(prompt_id, controller.signal, (texts) =>
              setBallot((previous) => previous && mergeAnswerTexts(previous, texts)),
            );
        } catch (requestError) {
          if (controller.signal.aborted) return;
          if (requestError instanceof ApiError) setError(getErrorMessage(requestError));
          if (requestError instanceof ApiError && requestError.status === 404) return;
          await waitForRetry();
        }
      }
    }
    syncBallot();
    return () => controller.abort();
  }, [prompt_id, reloadCount]);

  const reload = useCallback(() => setReloadCount((count) => count + 1), []);
  return { ballot, error, setBallot, reload };
}
