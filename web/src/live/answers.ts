// The streamed state of each answer. It is stored separately from the session's rows, so that a
// token re-renders only its own answer.
import { useCallback, useSyncExternalStore } from "react";
import { create } from "zustand";
import { EMPTY_TRACE, mergeTraces, type Trace } from "../agents/trace";
import type { Message, Schemas } from "../api/types";
import type { LiveEvent } from "./protocol";

/**
 * Further updated answers are deferred to later frames, which bounds the frame time for any number
 * of panes.
 */
const MAX_RENDERS_PER_FRAME = 2;
/**
 * How long a finished answer is retained, so that it can update a row that was fetched before the
 * answer finished.
 */
const COMPLETED_ANSWER_TTL_MS = 60_000;

export interface AnswerProgress extends Trace {
  content: string;
  reasoning: string;
  phase?: Schemas["PhaseEvent"];
}

interface LiveAnswer {
  received: AnswerProgress;
  snapshot?: AnswerProgress;
  doneEvent?: Schemas["DoneEvent"];
}

const answers = new Map<string, LiveAnswer>();
const listeners = new Map<string, Set<() => void>>();
const dirtyIds = new Set<string>();

/**
 * Maps message ID to chat ID for each answer that has had a `start` event but no `done` event on
 * the current connection.
 */
export const useRunningAnswersStore = create<Record<string, string>>(() => ({}));

export const isInProgress = ({ status }: Pick<Message, "status">) =>
  status === "streaming" || status === "waiting";

/**
 * Returns the longer string. The texts from a replay, a fetched row and the live stream are all
 * prefixes of the final text, so the longest is the newest.
 */
const pickLongerText = (first: string, second = "") =>
  second.length > first.length ? second : first;

/**
 * Schedules a render two frames ahead. Half the frame rate is sufficient for text, and painting
 * accounts for most of the rendering cost.
 */
const scheduleRender = () => requestAnimationFrame(() => requestAnimationFrame(notifyNextBatch));

function notifyNextBatch() {
  for (const id of [...dirtyIds].slice(0, MAX_RENDERS_PER_FRAME)) {
    dirtyIds.delete(id);
    for (const listener of listeners.get(id) ?? []) listener();
  }
  if (dirtyIds.size > 0) scheduleRender();
}

function publishSnapshot(id: string, answer: LiveAnswer) {
  const { received, snapshot } = answer;
  answer.snapshot = {
    ...received,
    content: pickLongerText(received.content, snapshot?.content),
    reasoning: pickLongerText(received.reasoning, snapshot?.reasoning),
  };
  if (!listeners.has(id)) return;
  if (dirtyIds.size === 0) scheduleRender();
  dirtyIds.add(id);
}

export function applyEvent(event: LiveEvent) {
  if (event.name === "open") return useRunningAnswersStore.setState({}, true);
  if (event.name === "lost" || event.name === "changed") return;
  const id = event.data.message_id;
  if (event.name === "start") {
    const snapshot = answers.get(id)?.snapshot;
    const trace = mergeTraces(EMPTY_TRACE, snapshot);
    answers.set(id, { received: { content: "", reasoning: "", ...trace }, snapshot });
    useRunningAnswersStore.setState({ [id]: event.data.chat_id });
  }
  const answer = answers.get(id);
  if (!answer || !(id in useRunningAnswersStore.getState())) return;
  switch (event.name) {
    case "text":
      answer.received.content += event.data.delta;
      break;
    case "reasoning":
      answer.received.reasoning += event.data.delta;
      break;
    case "phase":
      answer.received.phase = event.data;
      break;
    case "step":
      answer.received.steps = answer.received.steps.toSpliced(event.data.index, 1, event.data);
      break;
    case "tool": {
      const traceUpdate = { ...EMPTY_TRACE, tool_invocations: [event.data] };
      Object.assign(answer.received, mergeTraces(answer.received, traceUpdate));
      break;
    }
    case "done":
      if (event.data.revision) {
        Object.assign(answer.received, event.data.revision);
        answer.snapshot = undefined;
      }
      // An answer that awaits approval is not finished. It emits `start` again after the decision.
      if (!isInProgress(event.data)) answer.doneEvent = event.data;
      useRunningAnswersStore.setState(({ [id]: _, ...remaining }) => remaining, true);
      setTimeout(() => answers.get(id) === answer && answers.delete(id), COMPLETED_ANSWER_TTL_MS);
  }
  publishSnapshot(id, answer);
}

/** Returns whether all events of answer `id` were received, from `start` to the final `done`. */
export const hasCompleteStream = (id: string) => answers.get(id)?.doneEvent !== undefined;

/**
 * Returns `message` with its final state from the stream if the stream has finished but `message`
 * is still in progress. Otherwise returns `message` unchanged.
 */
export function applyStreamResult(message: Message): Message {
  const answer = answers.get(message.id);
  if (!answer?.doneEvent || !isInProgress(message)) return message;
  const { content, reasoning } = answer.received;
  const { status, telemetry, error } = answer.doneEvent;
  const trace = mergeTraces(message, answer.received);
  return { ...message, ...trace, content, reasoning, status, telemetry, error };
}

/** Returns the latest text and trace of `message`, merged from its row and the event stream. */
export function useAnswerProgress(message: Message): AnswerProgress {
  const { id } = message;
  const subscribe = useCallback(
    (listener: () => void) => {
      const answerListeners = listeners.get(id) ?? new Set();
      listeners.set(id, answerListeners.add(listener));
      return () =>
        answerListeners.delete(listener) && answerListeners.size === 0 && listeners.delete(id);
    },
    [id],
  );
  const liveProgress = useSyncExternalStore(subscribe, () =>
    isInProgress(message) ? answers.get(id)?.snapshot : undefined,
  );
  return {
    ...liveProgress,
    ...mergeTraces(message, liveProgress),
    content: pickLongerText(message.content, liveProgress?.content),
    reasoning: pickLongerText(message.reasoning, liveProgress?.reasoning),
  };
}
