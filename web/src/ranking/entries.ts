import type { Schemas, Setup } from "../api/types";
import type { ChartEntry } from "../charts/TradeOffCharts";
import { formatDifference, getDistinctName } from "../panes/SetupName";

export type RankingEntry = Omit<Schemas["Contender"], "setup"> & ChartEntry & { setup: Setup };

/**
 * Converts a zero-based `index` to the label A to Z, then AA, AB and so on. Badges use letters
 * because a number could be mistaken for a rank.
 */
const toLetterLabel = (index: number): string =>
  (index < 26 ? "" : toLetterLabel(Math.floor(index / 26) - 1)) +
  String.fromCharCode(65 + (index % 26));

/** Returns the name and value of each field that distinguishes a column from its set-up. */
export function listVariantFields({ variant }: Pick<Schemas["Contender"], "variant">) {
  const fields: [name: string, value?: string | null][] = [
    ["template", variant?.prompts?.join(" → ")],
    ["version", variant?.version],
    ["column", typeof variant?.column === "number" ? String(variant.column + 1) : null],
  ];
  return fields.flatMap(([name, value]) => (value ? [{ name, value }] : []));
}

const fillSetupDefaults = (entry: Schemas["Contender"]) => ({
  ...entry,
  setup: {
    model_name: entry.model_name,
    context_text: "",
    settings: {},
    tools: [],
    ...entry.setup,
  },
});

/**
 * Converts each group of `ranking` to entries. Names are disambiguated across all groups, because
 * two groups may differ only in one setting.
 */
export function buildRankingGroups(ranking: Schemas["Ranking"]): RankingEntry[][] {
  const groups = ranking.groups.map(({ contenders }) => contenders.map(fillSetupDefaults));
  const setups = groups.flat().map(({ setup }) => setup);
  return groups.map((group) => buildEntries(group, setups));
}

function buildEntries(
  group: ReturnType<typeof fillSetupDefaults>[],
  setups: Setup[],
): RankingEntry[] {
  return group.map((entry, index) => ({
    ...entry,
    badge: toLetterLabel(index),
    name: [
      getDistinctName(entry.setup, setups),
      ...listVariantFields(entry).map(formatDifference),
    ].join(", "),
    colour: index,
    quality: { value: entry.rating, low: entry.low, high: entry.high },
    cost: entry.cost_usd,
    speed: entry.tokens_per_second,
  }));
}
