import { expect, test } from "vitest";
import { getSetupDifferences } from "./differences";

const createSetup = (overrides) => ({ context_text: "", settings: {}, tools: [], ...overrides });

function getPromptExcerpts(...prompts: string[]) {
  const setups = prompts.map((context_text) => createSetup({ context_text }));
  return setups.map((setup) => getSetupDifferences(setup, setups)[0]?.value);
}

test("a single pane lists every field that is set", () => {
  const setup = createSetup({ settings: { temperature: 0 }, tools: ["b", "a"] });
  expect(getSetupDifferences(setup, [setup])).toEqual([
    { name: "temp", value: "0", fullText: "Temperature: 0" },
    { name: "tools", value: "a, b", fullText: "Tools: a, b" },
  ]);
});

test("unset fields and fields that are equal in all panes are omitted", () => {
  const setups = [
    createSetup({ settings: { seed: 1, top_p: 0.9 }, tools: ["a", "b"] }),
    createSetup({ settings: { seed: 1 }, tools: ["b", "a"] }),
  ];
  const names = setups.map((setup) => getSetupDifferences(setup, setups).map(({ name }) => name));
  expect(names).toEqual([["top-p"], []]);
});

test("a long common prefix is elided at a word boundary", () => {
  const prompts = ["French", "Frisian"].map((language) => `Always answer only in ${language}.`);
  expect(getPromptExcerpts(...prompts, "")).toEqual(["…French.", "…Frisian.", undefined]);
});

test("a short common prefix is kept, and whitespace is collapsed", () => {
  expect(getPromptExcerpts("Be\n\nbrief.", "Be kind.")).toEqual(["Be brief.", "Be kind."]);
});

test("an excerpt has at most 80 characters", () => {
  expect(getPromptExcerpts("x".repeat(200))).toEqual(["x".repeat(80)]);
});
