import { create } from "zustand";
import { bootData } from "../api/boot";
import { api, unwrapResponse } from "../api/client";
import { coalesceCalls } from "../api/coalesce";
import type { SessionSummary } from "../api/types";

export const useSessionListStore = create(() => bootData.sessions);

const broadcastChannel = new BroadcastChannel("sessions");
let loadedPageCount = 1;

const fetchPage = (before?: number) =>
  unwrapResponse(api.GET("/api/sessions", { params: { query: { before } } }));

const reloadSessions = coalesceCalls(async () => {
  let list = await fetchPage();
  for (let pageCount = 1; pageCount < loadedPageCount && list.before !== null; pageCount++) {
    const { items, before } = await fetchPage(list.before);
    list = { items: [...list.items, ...items], before };
  }
  useSessionListStore.setState(list);
});

/** If the request fails, the stale list is kept until the next change or window focus event. */
const reloadIgnoringErrors = () => reloadSessions().catch(() => {});

broadcastChannel.onmessage = reloadIgnoringErrors;
addEventListener("focus", reloadIgnoringErrors);

export function loadMoreSessions() {
  loadedPageCount++;
  return reloadSessions();
}

export function invalidateSessionList() {
  broadcastChannel.postMessage(null);
  return reloadIgnoringErrors();
}

/**
 * Reloads the session list if `updated_at` differs from the cached value. Call it with each fetched
 * session, because a prompt may have changed the session's title or sort position.
 */
export function syncSessionSummary({ id, updated_at }: SessionSummary) {
  const cachedSummary = useSessionListStore.getState().items.find((summary) => summary.id === id);
  if (cachedSummary?.updated_at !== updated_at) invalidateSessionList();
}
