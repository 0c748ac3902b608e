import { expect, test } from "vitest";
import { parseJson } from "../api/json";
import { parseResult, toArray, toObjectArray, toText } from "./json";

test.each([
  ['{"a": 1}', { a: 1 }],
  ["\n [1, 2]", [1, 2]],
  ["42", "42"],
  ['"quoted"', '"quoted"'],
  ['{"truncated": ', '{"truncated": '],
  ["", ""],
])("parseResult(%j) is %j", (result, expected) => {
  expect(parseResult(result)).toEqual(expected);
});

test("toText converts only strings and numbers", () => {
  const values = parseJson('["a", 0, 9007199254740993, true, null, {}, []]');
  expect(values.map(toText)).toEqual(["a", "0", "9007199254740993", "", "", "", ""]);
});

test("toObjectArray omits arrays, null, scalars and raw integers", () => {
  expect(toObjectArray(parseJson('[{"a": 1}, [], null, "b", 9007199254740993]'))).toEqual([
    { a: 1 },
  ]);
});

test.each([null, "text", { length: 1 }])("toArray(%j) is empty", (value) => {
  expect(toArray(value)).toEqual([]);
});
