// The store for the open session, which is synchronized with the server.
import { create } from "zustand";
import { useShallow } from "zustand/react/shallow";
import { bootData } from "../api/boot";
import { ApiError, api, getErrorMessage, unwrapResponse, withPathParams } from "../api/client";
import { coalesceCalls } from "../api/coalesce";
import type { Row, Schemas, Session } from "../api/types";
import { reloadOpinions, setOpinionSession } from "../judge/store";
import {
  applyStreamResult,
  hasCompleteStream,
  isInProgress,
  useRunningAnswersStore,
} from "../live/answers";
import { subscribeToSession } from "../live/connection";
import type { LiveEvent } from "../live/protocol";
import { invalidateSessionList, syncSessionSummary } from "./list";

const POLL_MS = 2000;

interface SessionState {
  id: string | null;
  session: Session | null;
  rows: Row[];
  /** The pagination cursor for older rows, or null if there are none. */
  before: number | null;
  /** The error of the last refresh, or null if it succeeded. */
  loadError: { isNotFound: boolean; message: string } | null;
}

const EMPTY_STATE: SessionState = {
  id: null,
  session: null,
  rows: [],
  before: null,
  loadError: null,
};

export const useSessionStore = create<SessionState>(() =>
  bootData.session && bootData.rows
    ? {
        ...EMPTY_STATE,
        id: bootData.session.id,
        session: bootData.session,
        rows: bootData.rows.items,
        before: bootData.rows.before,
      }
    : EMPTY_STATE,
);
const { getState, setState } = useSessionStore;

/**
 * Returns `nextItems` with each unchanged item replaced by its instance from `previousItems`, so
 * that memoized components do not re-render.
 */
function reuseUnchangedItems<T>(
  previousItems: T[],
  nextItems: T[],
  getId: (item: T) => string,
): T[] {
  const previousById = new Map(previousItems.map((item) => [getId(item), item]));
  const items = nextItems.map((item) => {
    const previousItem = previousById.get(getId(item));
    return previousItem &&
      (previousItem === item || JSON.stringify(previousItem) === JSON.stringify(item))
      ? previousItem
      : item;
  });
  return items.length === previousItems.length &&
    items.every((item, index) => item === previousItems[index])
    ? previousItems
    : items;
}

function mergeRows(rows: Row[]): Row[] {
  const updatedRows = rows.map((row) =>
    row.answers.some(isInProgress) ? { ...row, answers: row.answers.map(applyStreamResult) } : row,
  );
  return reuseUnchangedItems(getState().rows, updatedRows, (row) => row.prompt.id);
}

const reuseUnchangedChats = (session: Session): Session => ({
  ...session,
  chats: reuseUnchangedItems(getState().session?.chats ?? [], session.chats, (chat) => chat.id),
});

const fetchRows = (session_id: string, before?: number) =>
  unwrapResponse(
    api.GET("/api/sessions/{session_id}/rows", {
      params: { path: { session_id }, query: { before } },
    }),
  );

/** Fetches every page back to the oldest loaded row, since any row's version may have changed. */
async function fetchLoadedRows(id: string): Promise<Schemas["Page_TranscriptRow_"]> {
  let page = await fetchRows(id);
  while (page.before !== null && page.before > (getState().rows[0]?.prompt.position ?? Infinity)) {
    const { items, before } = await fetchRows(id, page.before);
    page = { items: [...items, ...page.items], before };
  }
  return page;
}

let isRefreshing = false;
let completedEditCount = 0;

export const refreshSession = coalesceCalls(async () => {
  const { id } = getState();
  if (!id) return;
  const initialEditCount = completedEditCount;
  isRefreshing = true;
  try {
    const [session, page] = await Promise.all([
      unwrapResponse(api.GET("/api/sessions/{session_id}", withPathParams({ session_id: id }))),
      fetchLoadedRows(id),
    ]);
    if (getState().id !== id) return;
    setState({ rows: mergeRows(page.items), before: page.before, loadError: null });
    // An edit that completed during the request has already stored a newer copy of the session.
    if (completedEditCount === initialEditCount)
      setState({ session: reuseUnchangedChats(session) });
    if (session.updated_at !== lastSyncedUpdatedAt) syncSessionSummary(session);
    lastSyncedUpdatedAt = session.updated_at;
  } catch (error) {
    if (getState().id !== id) return;
    const isNotFound = error instanceof ApiError && [404, 422].includes(error.status);
    setState({
      loadError: { isNotFound, message: getErrorMessage(error) },
      ...(isNotFound && { session: null }),
    });
    if (isNotFound) invalidateSessionList();
  } finally {
    isRefreshing = false;
  }
});
let lastSyncedUpdatedAt = bootData.session?.updated_at;

export async function loadOlderRows() {
  const { id, before } = getState();
  if (!id || before === null) return;
  const page = await fetchRows(id, before);
  if (getState().id !== id || getState().before !== before) return;
  setState({ rows: mergeRows([...page.items, ...getState().rows]), before: page.before });
}

let editQueue: Promise<unknown> = Promise.resolve();

/**
 * Runs `request` after all earlier edits, and stores the session that it returns. Prompts wait for
 * this queue, so that they use the setup that the user saw.
 */
export function enqueueSessionEdit(request: () => Promise<Session>): Promise<Session> {
  const result = editQueue.then(request).then((session) => {
    if (session.id === getState().id) {
      completedEditCount++;
      setState({ session: reuseUnchangedChats(session) });
    }
    syncSessionSummary(session);
    return session;
  });
  editQueue = result.catch(() => {});
  return result;
}

export const waitForPendingEdits = () => editQueue;

const getLoadedAnswers = () => getState().rows.flatMap((row) => row.answers);
const hasChat = (id: string) => getState().session?.chats.some((chat) => chat.id === id);

const refreshAll = () => Promise.all([refreshSession(), reloadOpinions()]);

function handleEvent(event: LiveEvent) {
  switch (event.name) {
    case "open":
      return refreshAll();
    case "changed":
      return event.data.session_id === getState().id && refreshAll();
    case "start": {
      // An in-flight refresh may return a new chat that does not yet include this answer.
      const mayBelongToSession = hasChat(event.data.chat_id) || isRefreshing;
      return (
        mayBelongToSession &&
        !getLoadedAnswers().some(({ id }) => id === event.data.message_id) &&
        refreshSession()
      );
    }
    case "done":
      if (!hasChat(event.data.chat_id)) return;
      return hasCompleteStream(event.data.message_id)
        ? setState({ rows: mergeRows(getState().rows) })
        : refreshSession();
  }
}

function pollSession() {
  const { loadError } = getState();
  const hasUntrackedStream = getLoadedAnswers().some(
    ({ id, status }) => status === "streaming" && !(id in useRunningAnswersStore.getState()),
  );
  if (loadError ? !loadError.isNotFound : hasUntrackedStream) refreshSession();
}

/** Loads session `id` and subscribes to its events. Returns a function that closes the session. */
export function openSession(id: string): () => void {
  if (getState().id !== id) {
    setState({ ...EMPTY_STATE, id });
    refreshSession();
  }
  setOpinionSession(id);
  const unsubscribe = subscribeToSession(id, handleEvent);
  const timer = setInterval(pollSession, POLL_MS);
  return () => {
    unsubscribe();
    clearInterval(timer);
    setState(EMPTY_STATE);
    setOpinionSession(null);
  };
}

function selectBusyChatIds(
  { session, rows }: SessionState,
  runningAnswers: Record<string, string>,
): string[] {
  const answers = rows.flatMap((row) => row.answers);
  const finishedAnswerIds = new Set(
    answers.filter((answer) => !isInProgress(answer)).map(({ id }) => id),
  );
  const busyIds = new Set([
    ...answers.filter(isInProgress).map((answer) => answer.chat_id),
    // A chat that is answering missed prompts may be on a prompt older than the loaded rows.
    ...Object.entries(runningAnswers).flatMap(([id, chatId]) =>
      finishedAnswerIds.has(id) ? [] : chatId,
    ),
  ]);
  return session?.chats.map(({ id }) => id).filter((id) => busyIds.has(id)) ?? [];
}

/** Returns the IDs of the chats that have an answer in progress. */
export const getBusyChatIds = () =>
  selectBusyChatIds(getState(), useRunningAnswersStore.getState());

export function useBusyChatIds(): string[] {
  const runningAnswers = useRunningAnswersStore();
  return useSessionStore(useShallow((state) => selectBusyChatIds(state, runningAnswers)));
}
