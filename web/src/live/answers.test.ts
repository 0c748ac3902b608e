import * as fc from "fast-check";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import {
  applyEvent,
  applyStreamResult,
  useAnswerProgress as getProgress,
  hasCompleteStream,
  useRunningAnswersStore,
} from "./answers";

// With this mock, `useAnswerProgress` returns the current snapshot without a renderer.
vi.mock("react", () => ({
  useCallback: (callback) => callback,
  useSyncExternalStore: (_subscribe, getSnapshot) => getSnapshot(),
}));

beforeEach(() => {
  vi.useFakeTimers();
  applyEvent({ name: "open" });
});

afterEach(() => {
  vi.useRealTimers();
});

/** Starts an answer, and returns its row and a function that emits its events. */
function startAnswer() {
  const id = crypto.randomUUID();
  const text = { content: "", reasoning: "" };
  const message = { id, status: "streaming", ...text, steps: [], tool_invocations: [] };
  const emitEvent = (name: string, data = {}) =>
    applyEvent({ name, data: { message_id: id, chat_id: "chat1", ...data } });
  emitEvent("start");
  return { message, emitEvent };
}

test("the done event completes a row that was fetched earlier, for 60 seconds", () => {
  const { message, emitEvent } = startAnswer();
  emitEvent("reasoning", { delta: "Hm" });
  for (const delta of ["Hel", "lo"]) emitEvent("text", { delta });
  expect(useRunningAnswersStore.getState()).toEqual({ [message.id]: "chat1" });
  expect(applyStreamResult(message)).toBe(message);

  const result = { status: "complete", telemetry: { output_tokens: 2 }, error: null };
  emitEvent("done", result);
  expect(useRunningAnswersStore.getState()).toEqual({});
  expect(hasCompleteStream(message.id)).toBe(true);
  expect(applyStreamResult(message)).toEqual({
    ...message,
    ...result,
    content: "Hello",
    reasoning: "Hm",
  });

  vi.advanceTimersByTime(60_000);
  expect(applyStreamResult(message)).toBe(message);
});

test("a replay after a reconnection neither shortens nor duplicates the text", async () => {
  await fc.assert(
    fc.property(fc.array(fc.string()), fc.nat(10), (deltas, receivedCount) => {
      const { message, emitEvent } = startAnswer();
      const receivedDeltas = deltas.slice(0, receivedCount);
      for (const delta of receivedDeltas) emitEvent("text", { delta });
      applyEvent({ name: "open" });
      emitEvent("start");
      for (const [index, delta] of deltas.entries()) {
        emitEvent("text", { delta });
        const expected = deltas.slice(0, Math.max(receivedCount, index + 1)).join("");
        expect(getProgress(message).content).toBe(expected);
      }
    }),
  );
});

test("after a reconnection, deltas before the start event are ignored", () => {
  const { message, emitEvent } = startAnswer();
  emitEvent("text", { delta: "One" });
  applyEvent({ name: "open" });
  emitEvent("text", { delta: "Three" });
  expect(getProgress(message).content).toBe("One");
});

test("a row takes precedence if it is longer or complete", () => {
  const { message, emitEvent } = startAnswer();
  emitEvent("text", { delta: "Hel" });
  expect(getProgress({ ...message, content: "Hello" }).content).toBe("Hello");
  expect(getProgress({ ...message, content: "H", status: "stopped" }).content).toBe("H");
});

test("an answer that resumes after approval keeps its trace and does not expire", () => {
  const { message, emitEvent } = startAnswer();
  emitEvent("step", { index: 0 });
  emitEvent("tool", { tool_call_id: "a", state: "waiting", approved: null });
  emitEvent("done", { status: "waiting" });
  expect(hasCompleteStream(message.id)).toBe(false);

  emitEvent("start");
  emitEvent("step", { index: 0 });
  emitEvent("tool", { tool_call_id: "a", state: "result", approved: true });
  vi.advanceTimersByTime(60_000);
  expect(getProgress(message)).toMatchObject({
    steps: [{ index: 0 }],
    tool_invocations: [{ tool_call_id: "a", state: "result" }],
  });
});
