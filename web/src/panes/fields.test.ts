import * as fc from "fast-check";
import { expect, test } from "vitest";
import { OUTPUT_SCHEMA_FIELD, SETUP_FIELDS, SYSTEM_PROMPT_FIELD } from "./fields";

const getField = (shortLabel: string) =>
  SETUP_FIELDS.find((field) => field.shortLabel === shortLabel);

test.each([
  ["temp", " 0.7 ", { temperature: 0.7 }],
  ["temp", "0", { temperature: 0 }],
  ["temp", "  ", { temperature: null }],
  ["effort", "low", { reasoning_effort: "low" }],
  ["schema", '{"type": "object"}', { output_schema: { type: "object" } }],
])("field %s parses %j", (shortLabel, text, settings) => {
  expect(getField(shortLabel).toChange(text)).toEqual({ settings });
});

test.each(["0,7", "abc", "Infinity"])("a numeric field rejects %j", (text) => {
  expect(() => getField("temp").toChange(text)).toThrow(`“${text}” is not a number.`);
});

test("a numeric setting survives a round trip through text", async () => {
  const field = getField("temp");
  await fc.assert(
    fc.property(fc.double({ min: 0, max: 2, noNaN: true }), (temperature) => {
      const setup = { settings: { temperature } };
      expect(field.toChange(field.getText(setup))).toEqual(setup);
    }),
  );
});

test("unset fields are read as empty strings", () => {
  const setup = { context_text: "", settings: { output_schema: null }, tools: [] };
  expect(SETUP_FIELDS.map((field) => field.getText(setup)).join("")).toBe("");
});

test("the output schema keeps the digits of a 64-bit integer", () => {
  const text = '{\n  "maximum": 9223372036854775807\n}';
  expect(OUTPUT_SCHEMA_FIELD.getText(OUTPUT_SCHEMA_FIELD.toChange(text))).toBe(text);
});

test("the system prompt is not trimmed", () => {
  expect(SYSTEM_PROMPT_FIELD.toChange(" Be brief.\n")).toEqual({ context_text: " Be brief.\n" });
});
