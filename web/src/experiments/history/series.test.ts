import { expect, test } from "vitest";
import { buildSeries, listPlottedRuns } from "./series";

const buildEntry = (names: string[], scoring_key: string, fields = {}) => ({
  design: { columns: names.map((model_name) => ({ model_name })) },
  pass_rates: names.map(() => ({ rate: 0.5 })),
  scoring_key,
  ...fields,
});

test("a series follows its name, and is joined only across equal cases and checks", () => {
  const runs = listPlottedRuns([
    buildEntry(["a"], "new", { pass_rates: [null] }),
    buildEntry(["b", "a", "a"], "new"),
    buildEntry(["a"], "new", { origin: "recheck" }),
    buildEntry(["a"], "old"),
    buildEntry(["c", "a"], "old"),
  ]);
  const series = buildSeries(runs, ({ model_name }) => model_name);
  expect(series.map(({ name, colour }) => `${colour} ${name}`)).toEqual([
    "0 b",
    "1 a",
    "2 a (2)",
    "3 c",
  ]);
  expect(series[1].points.map(({ isConnected }) => isConnected)).toEqual([false, true, false]);
});
