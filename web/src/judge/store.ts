// This store holds the models' opinions on the answers in the open session.
import { create } from "zustand";
import { api, unwrapResponse, withPathParams } from "../api/client";
import { coalesceCalls } from "../api/coalesce";
import type { Schemas } from "../api/types";

export type Opinion = Schemas["Opinion"];

const POLL_MS = 3000;

/** The opinions, keyed by prompt ID. */
export const useOpinionStore = create<Record<string, Opinion[]>>(() => ({}));

let activeSessionId: string | null = null;
let pollTimer: ReturnType<typeof setTimeout> | undefined;

export const reloadOpinions = coalesceCalls(async () => {
  const requestedSessionId = activeSessionId;
  clearTimeout(pollTimer);
  if (!requestedSessionId) return;
  const request = api.GET(
    "/api/sessions/{session_id}/opinions",
    withPathParams({ session_id: requestedSessionId }),
  );
  // Errors are ignored here: the session store reports its own load errors, and reconnecting
  // reloads both the session and its opinions.
  const opinionList = await unwrapResponse(request).catch(() => null);
  if (!opinionList || activeSessionId !== requestedSessionId) return;
  const opinionsByPrompt: Record<string, Opinion[]> = {};
  for (const opinion of opinionList.items)
    opinionsByPrompt[opinion.prompt_id] = [...(opinionsByPrompt[opinion.prompt_id] ?? []), opinion];
  useOpinionStore.setState(opinionsByPrompt, true);
  if (opinionList.items.some(({ status }) => status === "pending"))
    pollTimer = setTimeout(reloadOpinions, POLL_MS);
});

export function setOpinionSession(id: string | null) {
  activeSessionId = id;
  useOpinionStore.setState({}, true);
}
