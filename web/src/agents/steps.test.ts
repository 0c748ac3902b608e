import * as fc from "fast-check";
import { expect, test } from "vitest";
import { buildSteps } from "./steps";

/** The server's offsets count code points, not UTF-16 code units. */
const countCodePoints = (texts: string[]) => [...texts.join("")].length;

const createProgress = (contents: string[], tool_invocations = []) => ({
  content: contents.join(""),
  reasoning: "",
  steps: contents.map((_, index) => ({
    index,
    content_end: countCodePoints(contents.slice(0, index + 1)),
    reasoning_end: 0,
    telemetry: { output_tokens: index },
  })),
  tool_invocations,
});

test("content is split at code point offsets", async () => {
  const text = fc.string({ unit: fc.constantFrom("a", " ", "é", "字", "😀") });
  await fc.assert(
    fc.property(fc.array(text), (contents) => {
      const steps = buildSteps(createProgress(contents), false);
      expect(steps.map((step) => step.content)).toEqual(contents);
    }),
  );
});

test("text after the last offset is a step without telemetry or leading newlines", () => {
  const progress = { ...createProgress(["One"]), content: "One\n\nTwo", reasoning: "Hm" };
  expect(buildSteps(progress, true)).toEqual([
    { index: 0, content: "One", reasoning: "", calls: [], telemetry: { output_tokens: 0 } },
    { index: 1, content: "Two", reasoning: "Hm", calls: [], telemetry: undefined },
  ]);
});

test("read calls precede write calls", () => {
  const write = { step: 0, state: "result", read_only: false, run_key: "key" };
  const read = { ...write, read_only: true };
  expect(buildSteps(createProgress([""], [write, read]), false)[0].calls).toEqual([read, write]);
});

test.each([
  ["result", true, 2],
  ["result", false, 1],
  ["running", true, 1],
  ["waiting", true, 1],
])("a call in state %s with inProgress=%s gives %d steps", (state, inProgress, expectedCount) => {
  expect(buildSteps(createProgress([""], [{ step: 0, state }]), inProgress)).toHaveLength(
    expectedCount,
  );
});
