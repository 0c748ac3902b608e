import { expect, test, vi } from "vitest";
import { applyColumns, applyPromptSet, buildRequestBody, createDraft, EMPTY_DRAFT } from "./draft";

// These modules access the DOM when they are imported.
vi.mock("../../app/router", () => ({}));
vi.mock("../../judge/actions", () => ({}));

const COLUMN = { model_name: "a:m", context_text: "", settings: {}, tools: [] };
const DRAFT = { ...EMPTY_DRAFT, set: { id: "set1" }, columns: [COLUMN] };

test("a draft without a prompt set or without columns has no request body", () => {
  expect(buildRequestBody({ ...DRAFT, set: undefined })).toBeUndefined();
  expect(buildRequestBody({ ...DRAFT, columns: [] })).toBeUndefined();
});

test("blank fields are omitted, and zero is kept", () => {
  const draft = { ...DRAFT, title: " ", templates: ["\n", " {{q}}"], limit: " ", cap_usd: "0" };
  expect(buildRequestBody(draft)).toEqual({
    set_id: "set1",
    columns: [COLUMN],
    prompts: [" {{q}}"],
    checks: [],
    reuse: false,
    cap_usd: 0,
    decision: { goal: "best", margin: 0, race: false },
  });
});

test.each([
  [{ cap_usd: "$5" }, "Cap in US dollars: “$5” is not a number."],
  [{ margin: "100" }, "under 100 points"],
  [{ checks: [{ kind: "json_schema", texts: ["{"] }] }, "The schema is not JSON: "],
  [{ checks: [{ kind: "judge", texts: ["Correct?"] }] }, "Choose the model that judges."],
  [{ checks: [{ kind: "similarity", texts: [""], threshold: "x" }] }, "Least similarity: “x”"],
  [{ checks: [{ kind: "python", texts: ["c.py:f"] }] }, "abreast run FILE -c python=c.py:f"],
  [{ columns: [{ model_name: "python:a.py:run" }] }, "abreast run FILE -m python:a.py:run"],
  [{ toolResults: [{ name: " ", text: "ok" }] }, "needs the name of its tool"],
  [{ toolResults: ["f", "f "].map((name) => ({ name, text: "" })) }, "two canned results"],
])("buildRequestBody rejects %j", (overrides, expectedMessage) => {
  expect(() => buildRequestBody({ ...DRAFT, ...overrides })).toThrow(expectedMessage);
});

test("converting an experiment to a draft and back preserves its fields and enables reuse", () => {
  const checks = [
    { kind: "contains", value: " Paris", ignore_case: true },
    { kind: "json_schema", json_schema: { type: "object" } },
    { kind: "similarity", threshold: 0.75 },
    { kind: "judge", value: "Correct?", model_name: "a:judge" },
    { kind: "contains", values: ["a", "b"], require_all: true, negate: true, name: "Polite" },
    { kind: "auto", model_name: "a:judge" },
    { kind: "number", tolerance: 0 },
    { kind: "tool_call", ordered: true },
    { kind: "word_count", minimum: 1, maximum: 50 },
    { kind: "python", value: "checks.py:is_polite", version: "1f" },
  ];
  const design = {
    columns: [COLUMN, { ...COLUMN, title: "Brief", prompts: ["In a word: {{q}}"] }],
    prompts: ["{{q}}"],
    tool_results: { refund: { ok: true }, search: "No results", count: 0 },
    checks,
    repeats: 3,
    limit: 10,
    seed: 7,
  };
  const options = { title: "Capitals", cap_usd: 1.5, concurrency: 4 };
  const decision = { goal: "cheapest", margin: 0.07, gate: { require_no_worse: true } };
  const original = { id: "original", design, decision: { ...decision, baseline: 1 }, ...options };
  const draft = JSON.parse(JSON.stringify(createDraft(original, DRAFT.set)));
  expect(buildRequestBody(draft)).toEqual({
    ...design,
    ...options,
    set_id: "set1",
    reuse: true,
    parent_id: "original",
    decision: { ...decision, against: "original", race: false },
  });
});

test("the baseline follows its column when another is removed, and is cleared with it", () => {
  const columns = ["a", "b", "c"].map((title) => ({ ...COLUMN, title }));
  const draft = { ...DRAFT, columns, baseline: 2 };
  expect(applyColumns(draft, columns.slice(1)).baseline).toBe(1);
  expect(applyColumns(draft, columns.slice(0, 2)).baseline).toBeUndefined();
});

test("a set with expected values starts with auto, until the user chooses the checks", () => {
  const applyLayout = (draft, layout) =>
    applyPromptSet(draft, { layout: { prompts: ["q"], expected: [], ...layout } });
  const listKinds = (draft, layout) => applyLayout(draft, layout).checks.map(({ kind }) => kind);
  const layouts = [{ expected: ["a"] }, { expected_calls: "c" }, { is_expected_from_log: true }];
  for (const layout of layouts) {
    expect(listKinds(DRAFT, layout)).toEqual(["auto"]);
    expect(listKinds(DRAFT, { ...layout, has_checks: true })).toEqual(["case"]);
    expect(listKinds(applyLayout(DRAFT, layout), {})).toEqual([]);
    expect(listKinds({ ...DRAFT, hasChosenChecks: true }, layout)).toEqual([]);
  }
});
