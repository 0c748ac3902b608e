import type { Schemas } from "../api/types";
import { getHueStyle } from "../panes/identity";
import { formatCompact, formatPercent } from "../ui/format";
import type { RankingEntry } from "./entries";

const MAX_ENTRIES = 50;

export const RankingBadge = ({ entry }: { entry: RankingEntry }) => (
  <span className="pane-badge coloured" style={getHueStyle(entry)} title={entry.name}>
    {entry.badge}
  </span>
);

export function HeadToHead({ entries }: { entries: RankingEntry[] }) {
  const visibleEntries = entries.slice(0, MAX_ENTRIES);
  return (
    <section className="head-to-head">
      <h3>Head to head{visibleEntries.length < entries.length && `, the first ${MAX_ENTRIES}`}</h3>
      <p className="quiet small">
        The row’s score against the column, with a tie as half, over wins–ties–losses. ≈ means that
        their ratings are too close to call.
      </p>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: Keyboard scrolling requires focus. */}
      <div tabIndex={0}>
        <table aria-label="Head to head">
          <thead>
            <tr>
              <td />
              {visibleEntries.map((entry) => (
                <th key={entry.badge} scope="col">
                  <RankingBadge entry={entry} />
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {visibleEntries.map((entry, rowIndex) => (
              <tr key={entry.badge}>
                <th scope="row">
                  <div className="cluster">
                    <RankingBadge entry={entry} /> <bdi className="truncate">{entry.name}</bdi>
                  </div>
                </th>
                {visibleEntries.map((opponent, columnIndex) => (
                  <MatchupCell
                    key={opponent.badge}
                    rankDifference={columnIndex - rowIndex}
                    matchup={entry.meetings.find(({ rival }) => rival === columnIndex)}
                  />
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
    </section>
  );
}

function MatchupCell({
  matchup,
  rankDifference,
}: {
  matchup?: Schemas["HeadToHeadRecord"];
  rankDifference: number;
}) {
  if (rankDifference === 0) return <td />;
  if (!matchup) return <td className="quiet small">not met</td>;
  const { wins, ties, losses, too_close } = matchup;
  return (
    <td className={too_close ? "close" : rankDifference > 0 ? "ahead" : "behind"}>
      {too_close && "≈ "}
      {formatPercent((wins + ties / 2) / (wins + ties + losses))}
      <div>{[wins, ties, losses].map(formatCompact).join("–")}</div>
    </td>
  );
}
