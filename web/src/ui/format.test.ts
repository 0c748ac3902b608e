import * as fc from "fast-check";
import { expect, test } from "vitest";
import {
  formatBytes,
  formatCompact,
  formatCount,
  formatDollars,
  formatDuration,
  formatPercent,
  formatPlural,
  formatRate,
} from "./format";

test.each([
  [0, "0 ms"],
  [999.4, "999 ms"],
  [999.5, "1 s"],
  [1234, "1.23 s"],
  [61_250, "61.3 s"],
])("formatDuration(%d) returns %s", (milliseconds, expected) => {
  expect(formatDuration(milliseconds)).toBe(expected);
});

test.each([
  [0, "$0"],
  [0.000_012_34, "$0.000012"],
  [0.099, "$0.099"],
  [0.0999, "$0.10"],
  [0.1, "$0.10"],
  [12.3, "$12.30"],
])("formatDollars(%d) returns %s", (usd, expected) => {
  expect(formatDollars(usd)).toBe(expected);
});

test.each([
  [0, "0 B"],
  [999, "999 B"],
  [1000, "1 KB"],
  [999_499, "999 KB"],
  [999_500, "1 MB"],
  [1_234_567, "1.23 MB"],
  [999_999_999, "1 GB"],
  [2e12, "2,000 GB"],
])("formatBytes(%d) returns %s", (size, expected) => {
  expect(formatBytes(size)).toBe(expected);
});

test("formatBytes has at most three integer digits and 0.5% relative error below 999 GB", async () => {
  await fc.assert(
    fc.property(fc.integer({ min: 0, max: 999e9 }), (size) => {
      const [digits, unit] = formatBytes(size).split(" ");
      const parsedSize = Number(digits) * 1000 ** ["B", "KB", "MB", "GB"].indexOf(unit);
      expect(Number(digits)).toBeLessThan(1000);
      expect(Math.abs(parsedSize - size)).toBeLessThanOrEqual(0.005 * size);
    }),
  );
});

test("formatRate shows decimals only below 10", () => {
  expect([0.123, 9.94, 10.4, 1234.5].map(formatRate)).toEqual(["0.12", "9.9", "10", "1,235"]);
});

test("formatPlural omits the suffix only for a count of 1", () => {
  const labels = [0, 1, 1000].map((voteCount) => formatPlural(voteCount, "vote"));
  expect(labels).toEqual(["0 votes", "1 vote", "1,000 votes"]);
});

test("formatCount, formatCompact and formatPercent round their values", () => {
  expect([formatCount(1234.6), formatCompact(1234), formatPercent(2 / 3)]).toEqual([
    "1,235",
    "1.2K",
    "67%",
  ]);
});
