import * as fc from "fast-check";
import { expect, test } from "vitest";
import { EMPTY_TRACE, isAwaitingApproval, mergeTraces } from "./trace";

const LIFECYCLE = [
  { state: "waiting", approved: null },
  { state: "waiting", approved: true },
  { state: "running", approved: true },
  { state: "result", approved: true },
].map((call) => ({ tool_call_id: "a", ...call }));

const createTrace = (...calls) => ({ steps: [], tool_invocations: calls });

test("isAwaitingApproval is true only for a waiting call without a decision", () => {
  expect(LIFECYCLE.map(isAwaitingApproval)).toEqual([true, false, false, false]);
});

test("the latest state of a call is kept in any merge order", async () => {
  await fc.assert(
    fc.property(fc.array(fc.nat(3), { minLength: 1 }), (indexes) => {
      const merged = indexes
        .map((index) => createTrace(LIFECYCLE[index]))
        .reduce((previous, trace) => mergeTraces(previous, trace), EMPTY_TRACE);
      expect(merged.tool_invocations).toEqual([LIFECYCLE[Math.max(...indexes)]]);
    }),
  );
});

test("an updated call keeps its index, and a new call is appended", () => {
  const [second, third] = ["b", "c"].map((tool_call_id) => ({ ...LIFECYCLE[2], tool_call_id }));
  const merged = mergeTraces(createTrace(LIFECYCLE[0], second), createTrace(third, LIFECYCLE[3]));
  expect(merged.tool_invocations).toEqual([LIFECYCLE[3], second, third]);
});

test("the longer list of steps is kept", () => {
  const trace = { steps: [{ index: 0 }], tool_invocations: [] };
  expect(mergeTraces(trace, EMPTY_TRACE)).toEqual(trace);
  expect(mergeTraces(EMPTY_TRACE, trace)).toEqual(trace);
});
