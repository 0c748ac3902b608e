import { setImmediate as flushMicrotasks } from "node:timers/promises";
import { expect, test, vi } from "vitest";
import { coalesceCalls } from "./coalesce";

test("calls in the same tick share one run", async () => {
  const run = vi.fn(async () => {});
  const reload = coalesceCalls(run);
  await Promise.all([reload(), reload(), reload()]);
  expect(run).toHaveBeenCalledTimes(1);
});

test("calls during a run share the next run, which starts after it", async () => {
  const firstRun = Promise.withResolvers<void>();
  const run = vi.fn(async () => {}).mockReturnValueOnce(firstRun.promise);
  const reload = coalesceCalls(run);
  reload();
  await flushMicrotasks();
  const laterCalls = [reload(), reload()];
  await flushMicrotasks();
  expect(run).toHaveBeenCalledTimes(1);
  firstRun.resolve();
  await Promise.all(laterCalls);
  expect(run).toHaveBeenCalledTimes(2);
});

test("a failed run rejects only its own callers", async () => {
  const reload = coalesceCalls(vi.fn(async () => {}).mockRejectedValueOnce(new Error("offline")));
  await expect(reload()).rejects.toThrow("offline");
  await expect(reload()).resolves.toBeUndefined();
});
