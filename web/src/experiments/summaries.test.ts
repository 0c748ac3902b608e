import { expect, test } from "vitest";
import { describePassRate, describeProgress, describeWorkload } from "./summaries";

test("a pass rate's description counts errors apart from failures", () => {
  expect(describePassRate({ passed: 2, failed: 0, errors: 1, cases: 3 })).toMatch(
    /^2 passed, 0 failed and 1 error, in 3 cases\./,
  );
});

test.each([
  [{}, "4 cells"],
  [{ done: 3, errors: 1, unchecked: 2 }, "3 of 4 cells · 1 error · 2 not checked"],
  [{ unchecked: 3, pending_scores: 3 }, "4 cells · 3 scores pending"],
])("describeProgress formats %j", (overrides, expectedText) => {
  const counts = { rows: 4, cells: 4, done: 4, errors: 0, unchecked: 0, pending_scores: 0 };
  const progress = { ...counts, ...overrides };
  expect(describeProgress({ progress, spent_usd: 0, cap_usd: null, design: {} })).toBe(
    expectedText,
  );
});

test.each([
  [4, 0, "2 cases, 4 cells, 4 answers."],
  [1, 3, "2 cases, 4 cells, 1 new answer and 3 reused."],
  [0, 4, "2 cases, 4 cells. Every answer is reused. Turn off reuse to get new ones."],
])("describeWorkload formats %i new and %i reused answers", (answers, reused_answers, text) => {
  expect(describeWorkload({ cases: 2, cells: 4, answers, reused_answers })).toBe(text);
});
