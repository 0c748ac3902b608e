import type { Schemas } from "../../api/types";

type HistoryEntry = Schemas["HistoryEntry"];

export interface SeriesPoint {
  runIndex: number;
  passRate: Schemas["PassRate"];
  /** Whether the previous point has the same cases and checks, so that a line may join them. */
  isConnected: boolean;
}

export interface Series {
  name: string;
  /** The column's position in its latest run, unless a newer series has that position. */
  colour: number;
  points: SeriesPoint[];
}

/** Returns the entries to plot, oldest first. A recheck has only selected cases, and is omitted. */
export const listPlottedRuns = (entries: HistoryEntry[]) =>
  entries
    .filter(({ origin, pass_rates }) => origin !== "recheck" && pass_rates.some(Boolean))
    .reverse();

/** Groups the columns of `runs` by name. The series of the latest runs come first. */
export function buildSeries(
  runs: HistoryEntry[],
  getName: (column: Schemas["Column"]) => string,
): Series[] {
  const seriesByName = new Map<string, Series>();
  for (const [runIndex, run] of [...runs.entries()].reverse()) {
    const names = run.design.columns.map(getName);
    for (const [position, baseName] of names.entries()) {
      const passRate = run.pass_rates[position];
      if (!passRate) continue;
      const ordinal = names.slice(0, position).filter((other) => other === baseName).length + 1;
      const name = ordinal > 1 ? `${baseName} (${ordinal})` : baseName;
      let series = seriesByName.get(name);
      if (!series) {
        const usedColours = [...seriesByName.values()].map(({ colour }) => colour);
        const colour = usedColours.includes(position) ? Math.max(...usedColours) + 1 : position;
        series = { name, colour, points: [] };
        seriesByName.set(name, series);
      }
      const [nextPoint] = series.points;
      if (nextPoint)
        nextPoint.isConnected = runs[nextPoint.runIndex]?.scoring_key === run.scoring_key;
      series.points.unshift({ runIndex, passRate, isConnected: false });
    }
  }
  return [...seriesByName.values()];
}
