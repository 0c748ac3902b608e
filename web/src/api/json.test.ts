import * as fc from "fast-check";
import { expect, test } from "vitest";
import { isLongInteger, parseJson } from "./json";

test.each(["N", "[N]", "[0,N]", '{"id":N}'])(
  "an integer in %s keeps its digits",
  async (template) => {
    await fc.assert(
      fc.property(fc.bigInt(), (integer) => {
        const text = template.replace("N", String(integer));
        expect(JSON.stringify(parseJson(text))).toBe(text);
      }),
    );
  },
);

test("only integers outside the safe range become raw JSON", () => {
  const values = parseJson('[9007199254740991, 9007199254740992, "9007199254740993", 0.5, null]');
  expect(values.map(isLongInteger)).toEqual([false, true, false, false, false]);
  expect(values[0]).toBe(Number.MAX_SAFE_INTEGER);
});

test("invalid JSON throws a SyntaxError", () => {
  expect(() => parseJson("{")).toThrow(SyntaxError);
});
