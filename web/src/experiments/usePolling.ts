import { useCallback, useEffect, useState } from "react";
import { ApiError, getErrorMessage } from "../api/client";

const MIN_POLL_INTERVAL_MS = 1000;

/**
 * Works like `useAsyncData`, but calls `load` again while `shouldPoll` returns true, and after a
 * network error or a 5xx response. The previous data is kept between requests. The poll interval
 * grows with the duration of `load`, so that polling does not slow down a running experiment.
 */
export function usePolling<T>(
  load: () => Promise<T>,
  shouldPoll: (data: T) => boolean,
  minIntervalMs = MIN_POLL_INTERVAL_MS,
) {
  const [state, setState] = useState<{ data?: T; error?: string }>({});
  const [reloadCount, setReloadCount] = useState(0);
  // biome-ignore lint/correctness/useExhaustiveDependencies: A new `reloadCount` must refetch.
  useEffect(() => {
    let isCancelled = false;
    let timer: ReturnType<typeof setTimeout>;
    async function pollData() {
      const startTime = performance.now();
      let shouldContinue: boolean;
      try {
        const data = await load();
        shouldContinue = shouldPoll(data);
        if (!isCancelled) setState({ data });
      } catch (error) {
        shouldContinue = error instanceof ApiError && (error.status === 0 || error.status >= 500);
        if (!isCancelled) setState(({ data }) => ({ data, error: getErrorMessage(error) }));
      }
      const delayMs = Math.max(minIntervalMs, 5 * (performance.now() - startTime));
      if (shouldContinue && !isCancelled) timer = setTimeout(pollData, delayMs);
    }
    pollData();
    return () => {
      isCancelled = true;
      clearTimeout(timer);
    };
  }, [load, shouldPoll, minIntervalMs, reloadCount]);
  return { ...state, reload: useCallback(() => setReloadCount((count) => count + 1), []) };
}
