import { useCallback, useEffect, useRef, useState } from "react";
import { ApiError, api, getErrorMessage, unwrapResponse } from "../api/client";
import type { Schemas } from "../api/types";

export type Queue = Schemas["ReviewQueue"];
export type QueueItem = Schemas["QueueItem"];
export type NewReview = Schemas["NewReview"];

/** The owner's choices. A reviewer's are fixed by the link. */
export interface QueueOptions {
  task?: Queue["task"];
  selection?: "all" | "differing";
  check_index?: number;
}

interface QueueState {
  queue?: Queue;
  /** The number of pending items that were skipped. */
  skip: number;
  /** An item that already has a review, which is shown instead of `queue.item`. */
  earlierItem?: QueueItem;
  error?: string;
}

const POLL_INTERVAL_MS = 2000;

/** Holds the position in a queue. It runs one request at a time, and ignores actions meanwhile. */
export function useQueue(experiment_id: string, options: QueueOptions) {
  const [state, setState] = useState<QueueState>({ skip: 0 });
  const [isBusy, setIsBusy] = useState(false);
  const isBusyRef = useRef(false);
  const { queue, skip, earlierItem } = state;
  const item = earlierItem ?? queue?.item ?? undefined;

  const runAction = useCallback(async (action: () => Promise<Partial<QueueState>>) => {
    if (isBusyRef.current) return;
    isBusyRef.current = true;
    setIsBusy(true);
    const change = await action().catch((error) => ({ error: getErrorMessage(error) }));
    setState((state) => ({ ...state, error: undefined, ...change }));
    isBusyRef.current = false;
    setIsBusy(false);
  }, []);

  const loadQueue = useCallback(
    async (skip: number): Promise<Partial<QueueState>> => {
      const queue = await unwrapResponse(
        api.GET("/api/experiments/{experiment_id}/queue", {
          params: { path: { experiment_id }, query: { ...options, skip } },
        }),
      );
      return { queue, skip, earlierItem: undefined };
    },
    [experiment_id, options],
  );
  const reload = useCallback(() => runAction(() => loadQueue(0)), [runAction, loadQueue]);
  useEffect(() => void reload(), [reload]);
  const isWaiting = !item && !!queue?.is_growing;
  useEffect(() => {
    if (!isWaiting) return;
    const timer = setInterval(reload, POLL_INTERVAL_MS);
    return () => clearInterval(timer);
  }, [isWaiting, reload]);

  async function saveReview(item_id: string, body: NewReview): Promise<Partial<QueueState>> {
    try {
      const queue = await unwrapResponse(
        api.PUT("/api/experiments/{experiment_id}/queue/{item_id}", {
          params: { path: { experiment_id, item_id }, query: { ...options, skip } },
          body,
        }),
      );
      // After the last pending item, the queue returns to the skipped ones.
      return { queue, skip: skip % (queue.left || 1), earlierItem: undefined };
    } catch (error) {
      const message = `Not saved. ${getErrorMessage(error)}`;
      // The item's answers have changed, for example because an error was retried.
      const isStale = error instanceof ApiError && [404, 409].includes(error.status);
      return { ...(isStale && (await loadQueue(skip))), error: message };
    }
  }

  const loadItem = async (item_id: string) => ({
    earlierItem: await unwrapResponse(
      api.GET("/api/experiments/{experiment_id}/queue/{item_id}", {
        params: { path: { experiment_id, item_id }, query: options },
      }),
    ),
  });
  const recentIds = queue?.recent_ids ?? [];
  const recentIndex = earlierItem ? recentIds.indexOf(earlierItem.id) : -1;
  const olderId = recentIds[recentIndex + 1];
  const newerId = recentIds[recentIndex - 1];
  const canAdvance = !!earlierItem || (queue?.left ?? 0) > 1;
  const loadNext = () =>
    newerId ? loadItem(newerId) : loadQueue(earlierItem ? skip : (skip + 1) % (queue?.left || 1));

  return {
    queue,
    item,
    isBusy,
    error: state.error,
    reload,
    submitReview: (review: NewReview) => item && runAction(() => saveReview(item.id, review)),
    showPrevious: olderId ? () => runAction(() => loadItem(olderId)) : undefined,
    showNext: canAdvance ? () => runAction(loadNext) : undefined,
  };
}
