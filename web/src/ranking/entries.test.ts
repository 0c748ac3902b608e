import { expect, test } from "vitest";
import { buildRankingGroups } from "./entries";

const createRanking = (...groups) => ({ groups: groups.map((contenders) => ({ contenders })) });

const getNames = (...groups) =>
  buildRankingGroups(createRanking(...groups)).map((group) => group.map(({ name }) => name));

test("an entry gets chart values and a default setup", () => {
  const metrics = { rating: 1100, low: 1000, high: 1200, cost_usd: null, tokens_per_second: 40 };
  const [[entry]] = buildRankingGroups(
    createRanking([{ model_name: "a:org/m", setup: null, ...metrics }]),
  );
  expect(entry).toMatchObject({
    name: "m",
    quality: { value: 1100, low: 1000, high: 1200 },
    cost: null,
    speed: 40,
    setup: { model_name: "a:org/m", context_text: "", settings: {}, tools: [] },
  });
});

test("badges run from A to Z, continue with AA, and restart in each group", () => {
  const group = Array.from({ length: 53 }, (_, index) => ({ model_name: `a:m${index}` }));
  const [first, second] = buildRankingGroups(createRanking(group, [{ model_name: "a:other" }]));
  expect([0, 25, 26, 51, 52].map((index) => first[index].badge).join()).toBe("A,Z,AA,AZ,BA");
  expect(second[0].badge).toBe("A");
});

test("names include a setting that differs between groups", () => {
  const groups = [0, 1].map((temperature) => [
    { model_name: "a:m", setup: { settings: { temperature } } },
  ]);
  expect(getNames(...groups)).toEqual([["m, temp 0"], ["m, temp 1"]]);
});

test("names include the provider if the short names are equal", () => {
  expect(getNames([{ model_name: "a:m" }, { model_name: "b:m" }])).toEqual([["a:m", "b:m"]]);
});
