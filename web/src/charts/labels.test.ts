import * as fc from "fast-check";
import { beforeEach, expect, test, vi } from "vitest";
import { type Box, layoutLabels } from "./labels";

const BOUNDS = { x: 0, y: 0, width: 200, height: 100 };

// Without a canvas context, `measureTextWidth` assumes 8 pixels per character.
beforeEach(() => {
  vi.stubGlobal("document", { createElement: () => ({ getContext: () => null }) });
});

const hasIntersection = (a: Box, b: Box) =>
  Math.max(a.x, b.x) < Math.min(a.x + a.width, b.x + b.width) &&
  Math.max(a.y, b.y) < Math.min(a.y + a.height, b.y + b.height);

test("the default position is to the right of the point", () => {
  expect(layoutLabels([{ x: 100, y: 50, texts: ["abc"] }], [], BOUNDS)).toEqual([
    { x: 109, y: 42.5, width: 24, height: 15, text: "abc", needsLeaderLine: false },
  ]);
});

test("a label moves to the left if the line crosses its default position", () => {
  const line = [100, 200].map((x) => ({ x, y: 50 }));
  expect(layoutLabels([{ x: 100, y: 50, texts: ["abc"] }], line, BOUNDS)[0].x).toBe(67);
});

test("a point gets the first text that fits, or no label if none fits", () => {
  const longText = "x".repeat(30);
  const points = [[longText, "A"], [longText]].map((texts) => ({ x: 100, y: 50, texts }));
  expect(layoutLabels(points, [], BOUNDS).map((label) => label?.text)).toEqual(["A", undefined]);
});

test("labels are within the bounds and intersect no point or other label", async () => {
  const pointArbitrary = fc.record({
    x: fc.nat(BOUNDS.width),
    y: fc.nat(BOUNDS.height),
    texts: fc.array(fc.string({ minLength: 1 }), { minLength: 1, maxLength: 2 }),
  });
  await fc.assert(
    fc.property(fc.array(pointArbitrary), (points) => {
      const markers = points.map(({ x, y }) => ({ x: x - 6, y: y - 6, width: 12, height: 12 }));
      const labels = layoutLabels(points, [], BOUNDS).filter(Boolean);
      for (const [index, label] of labels.entries()) {
        const obstacles = [...markers, ...labels.slice(0, index)];
        expect(obstacles.filter((box) => hasIntersection(label, box))).toEqual([]);
        expect(Math.min(label.x, label.y)).toBeGreaterThanOrEqual(0);
        expect(label.x + label.width).toBeLessThanOrEqual(BOUNDS.width);
        expect(label.y + label.height).toBeLessThanOrEqual(BOUNDS.height);
      }
    }),
  );
});
