import { IntervalBar } from "../charts/IntervalBar";
import { formatCost } from "../charts/TradeOffCharts";
import { getHueStyle } from "../panes/identity";
import { SetupName } from "../panes/SetupName";
import { formatCount, formatDuration, formatPercent, formatRate } from "../ui/format";
import { listVariantFields, type RankingEntry } from "./entries";

export const formatRating = (rating: number) => String(Math.round(rating));

const renderMetric = (value: number | null, format: (value: number) => string) =>
  value === null ? <span className="quiet">unknown</span> : format(value);

interface RatingsTableProps {
  entries: RankingEntry[];
  /** The entries of all groups, which are used to give each setup a distinct name. */
  allEntries: RankingEntry[];
  entryNoun: string;
}

export function RatingsTable({ entries, allEntries, entryNoun }: RatingsTableProps) {
  const min = Math.min(...entries.map(({ low }) => low));
  const max = Math.max(...entries.map(({ high }) => high));
  const setups = allEntries.map(({ setup }) => setup);
  const isRankTied = (rank: number) => entries.filter((entry) => entry.rank === rank).length > 1;
  return (
    <table className="table standings" aria-label="Ratings">
      <thead>
        <tr>
          <th title="One more than the number that are clearly ahead">Rank</th>
          <th>{entryNoun}</th>
          <th>Rating, with its 95% interval</th>
          <th>Votes</th>
          <th title="The share of its votes that found every answer bad">All bad</th>
          <th title="The mean for an answer">Cost</th>
          <th title="The median">First token</th>
          <th title="The median">Tokens/s</th>
        </tr>
      </thead>
      <tbody>
        {entries.map((entry) => (
          <tr key={entry.badge} className="coloured" style={getHueStyle(entry)}>
            <td>
              {entry.rank}
              {isRankTied(entry.rank) && "="}
            </td>
            <th scope="row">
              <SetupName badge={entry.badge} setup={entry.setup} allSetups={setups}>
                {listVariantFields(entry).map(({ name, value }) => (
                  <span key={name} className="chip difference" title={value}>
                    {name}{" "}
                    <b className="truncate" dir="auto">
                      {value}
                    </b>
                  </span>
                ))}
              </SetupName>
            </th>
            <td>
              <div className="rating">
                <b>{formatRating(entry.rating)}</b>
                <span className="quiet small">±{formatRating(entry.high - entry.rating)}</span>
                <IntervalBar estimate={entry.quality} min={min} max={max} />
              </div>
            </td>
            <td data-name="Votes">{formatCount(entry.votes)}</td>
            <td data-name="All bad">{formatPercent(entry.all_bad / entry.votes)}</td>
            <td data-name="Cost">{renderMetric(entry.cost, formatCost)}</td>
            <td data-name="First token">{renderMetric(entry.ttft_ms, formatDuration)}</td>
            <td data-name="Tokens/s">{renderMetric(entry.speed, formatRate)}</td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}
