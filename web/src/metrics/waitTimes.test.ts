import { expect, test } from "vitest";
import { formatWaitTimes } from "./waitTimes";

test.each([
  [{ queue_ms: null, load_ms: 0, retry_ms: 99 }, ""],
  [{ queue_ms: 100, load_ms: 99, retry_ms: null }, "Not counted: 100 ms in the queue"],
  [{ retry_ms: 250, load_ms: 1500, queue_ms: 0 }, "Not counted: 1.5 s loading, 250 ms retrying"],
])("formatWaitTimes(%j) is %j", (telemetry, expected) => {
  expect(formatWaitTimes(telemetry)).toBe(expected);
});
