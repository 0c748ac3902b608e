import * as fc from "fast-check";
import { expect, test } from "vitest";
import { createAutoScaleAxis, createLinearAxis, selectLabelledTicks } from "./axes";

test("createLinearAxis maps the minimum and maximum to the ends of the range", () => {
  const axis = createLinearAxis([10, 0, 4], [100, 0], 5);
  expect([0, 5, 10].map(axis.scale)).toEqual([100, 50, 0]);
  expect(axis.ticks).toEqual([0, 2, 4, 6, 8, 10]);
});

test("createAutoScaleAxis is linear from zero below a ratio of 30", () => {
  const axis = createAutoScaleAxis([1, 29], [0, 100], 4);
  expect(axis.isLog).toBeFalsy();
  expect(axis.ticks).toEqual([0, 10, 20, 30]);
});

test.each([
  { values: [1, 30], expectedTicks: [1, 10, 100] },
  { values: [0, 1, 30], expectedTicks: [0, 1, 10, 100] },
  { values: [1, 1e8], expectedTicks: [1, 100, 1e4, 1e6, 1e8] },
])("createAutoScaleAxis is logarithmic for $values", ({ values, expectedTicks }) => {
  expect(createAutoScaleAxis(values, [0, 100], 4)).toMatchObject({
    isLog: true,
    ticks: expectedTicks,
  });
});

test("createAutoScaleAxis maps values and ticks into the range, in order", async () => {
  const valueArbitrary = fc.oneof(fc.constant(0), fc.double({ min: 1e-7, max: 1e5, noNaN: true }));
  await fc.assert(
    fc.property(fc.array(valueArbitrary, { minLength: 1 }), (values) => {
      fc.pre(values.some((value) => value > 0));
      const axis = createAutoScaleAxis(values, [20, 500], 4);
      const sortedValues = [...values, ...axis.ticks].sort((a, b) => a - b);
      const pixels = [20, ...sortedValues.map((value) => Math.round(axis.scale(value))), 500];
      expect(pixels).not.toContain(Number.NaN);
      expect(pixels).toEqual(pixels.toSorted((a, b) => a - b));
    }),
  );
});

test("long labels on a narrow axis are thinned evenly, and short ones are all kept", () => {
  const axis = createAutoScaleAxis([0.00002, 0.00005], [56, 334], 4);
  expect(selectLabelledTicks(axis, (tick) => `$${tick.toFixed(5)}`, 358)).toEqual([
    0, 0.00002, 0.00004,
  ]);
  expect(selectLabelledTicks(axis, () => "1", 358)).toEqual(axis.ticks);
});
