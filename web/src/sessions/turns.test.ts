import { setImmediate as flushMicrotasks } from "node:timers/promises";
import { beforeEach, expect, test, vi } from "vitest";
import { api } from "../api/client";
import { refreshSession, waitForPendingEdits } from "./store";
import { sendPrompt, stopAnswers } from "./turns";

vi.mock("./store", () => ({ waitForPendingEdits: vi.fn(), refreshSession: vi.fn() }));

beforeEach(() => {
  vi.resetAllMocks();
});

const mockPost = (status: number, error?: unknown) =>
  vi.spyOn(api, "POST").mockResolvedValue({ error, response: new Response(null, { status }) });

test("a prompt is sent after pending edits are saved, and the session is then refreshed", async () => {
  const post = mockPost(204);
  const pendingEdits = Promise.withResolvers<void>();
  vi.mocked(waitForPendingEdits).mockReturnValue(pendingEdits.promise);
  const request = sendPrompt("s1", { content: "Hi" });
  await flushMicrotasks();
  expect(post).not.toHaveBeenCalled();
  pendingEdits.resolve();
  await request;
  expect(post).toHaveBeenCalledExactlyOnceWith("/api/sessions/{session_id}/prompts", {
    params: { path: { session_id: "s1" } },
    body: { content: "Hi" },
  });
  expect(refreshSession).toHaveBeenCalledAfter(post);
});

test.each([
  [422, { detail: "body.chats.0.seed: too large" }, "seed: too large"],
  [401, undefined, "You are signed out. Reload to sign in."],
  [502, undefined, "The server answered 502."],
])("status %d rejects without a refresh", async (status, error, message) => {
  mockPost(status, error);
  await expect(stopAnswers("s1")).rejects.toMatchObject({ status, message });
  expect(refreshSession).not.toHaveBeenCalled();
});

test("a network error rejects with status 0", async () => {
  vi.spyOn(api, "POST").mockRejectedValue(new TypeError("Failed to fetch"));
  await expect(stopAnswers("s1")).rejects.toMatchObject({ status: 0 });
});
