import "./ranking.css";
import { Bot } from "lucide-react";
import { useCallback, useMemo, useState } from "react";
import { api, unwrapResponse } from "../api/client";
import type { Schemas } from "../api/types";
import { useAsyncData } from "../api/useAsyncData";
import { Link } from "../app/router";
import { TopBar } from "../app/TopBar";
import { TradeOffCharts } from "../charts/TradeOffCharts";
import { JudgeAgreement } from "../judge/JudgeAgreement";
import { Button } from "../ui/Button";
import { SelectField } from "../ui/Field";
import { formatPlural } from "../ui/format";
import { EmptyState, LoadingState, Notice } from "../ui/Notice";
import { buildRankingGroups, type RankingEntry } from "./entries";
import { HeadToHead, RankingBadge } from "./HeadToHead";
import {
  buildRankingQuery,
  EMPTY_FILTERS,
  type FilterValues,
  RankingFilters,
  readFiltersFromUrl,
  writeFiltersToUrl,
} from "./RankingFilters";
import { formatRating, RatingsTable } from "./RatingsTable";

const loadFilters = () => unwrapResponse(api.GET("/api/ranking/filters"));
const listFormat = new Intl.ListFormat("en");

export default function RankingPage() {
  const [filterValues, setFilterValues] = useState(readFiltersFromUrl);
  const { data, error, reload } = useAsyncData(
    useCallback(async () => {
      const query = buildRankingQuery(filterValues);
      return {
        filterValues,
        ranking: await unwrapResponse(api.GET("/api/ranking", { params: { query } })),
      };
    }, [filterValues]),
  );
  const filterOptions = useAsyncData(loadFilters);
  const reloadFilters = filterOptions.reload;
  const handleJudged = useCallback(
    () => Promise.all([reload(), reloadFilters()]),
    [reload, reloadFilters],
  );
  function updateFilters(patch: Partial<FilterValues>) {
    writeFiltersToUrl({ ...filterValues, ...patch });
    setFilterValues({ ...filterValues, ...patch });
  }
  return (
    <>
      <TopBar title="Ranking" />
      <div className="page ranking">
        <RankingFilters
          {...filterOptions.data}
          filterValues={filterValues}
          onChange={updateFilters}
        />
        {!data && <LoadingState error={error} />}
        {data && (
          <div className="ranked" aria-busy={data.filterValues !== filterValues}>
            {data.ranking.groups.length > 0 ? (
              <RankingReport key={JSON.stringify(data.filterValues)} {...data} />
            ) : (
              <EmptyRanking {...data} onClear={() => updateFilters(EMPTY_FILTERS)} />
            )}
          </div>
        )}
        {data && (
          <JudgeAgreement
            isInitiallyPending={!!filterValues.judge}
            rubricId={buildRankingQuery(filterValues).rubric}
            onJudged={handleJudged}
          />
        )}
      </div>
    </>
  );
}

interface RankingReportProps {
  filterValues: FilterValues;
  ranking: Schemas["Ranking"];
}

function EmptyRanking({
  filterValues,
  ranking,
  onClear,
}: RankingReportProps & { onClear: () => void }) {
  if (ranking.votes_without_rival > 0)
    return (
      <EmptyState
        title="Nothing to compare"
        text={
          filterValues.by
            ? "Each vote is between answers of one model. Rank whole set-ups instead."
            : "Each vote is between answers of one set-up. Vote on panes that differ."
        }
      />
    );
  const isFiltered =
    filterValues.rubric || filterValues.tag || filterValues.from || filterValues.to;
  if (filterValues.judge && !isFiltered)
    return (
      <EmptyState
        title="No verdicts yet"
        text="The ranking comes when the judge has finished. Its progress and failures are below."
      />
    );
  if (filterValues.experiment && !isFiltered && !filterValues.blind)
    return (
      <EmptyState
        title="No votes on this experiment yet"
        text="Vote through its rows, or have a model judge them from the experiment’s menu."
      >
        <Link
          href={`/experiments/${encodeURIComponent(filterValues.experiment)}/vote`}
          className="button primary"
        >
          Vote blind
        </Link>
      </EmptyState>
    );
  if (isFiltered || filterValues.blind)
    return (
      <EmptyState title="No votes match" text="There may be some outside these filters.">
        <Button onClick={onClear}>Clear the filters</Button>
      </EmptyState>
    );
  return (
    <EmptyState
      title="No votes yet"
      text="Send a prompt to two panes or more, and vote for the best answer. The ranking starts with your first vote, and grows surer with each."
    >
      <Link href="/" className="button primary">
        New session
      </Link>
    </EmptyState>
  );
}

function RankingReport({ filterValues, ranking }: RankingReportProps) {
  const groups = useMemo(() => buildRankingGroups(ranking), [ranking]);
  const [groupIndex, setGroupIndex] = useState(0);
  const entries = groups[groupIndex] ?? [];
  const entryNoun = filterValues.by === "model" ? "Model" : "Set-up";
  const voteNoun = ranking.judge ? "verdict" : "vote";
  const getGroupNames = (group: RankingEntry[]) => group.slice(0, 4).map(({ name }) => name);
  return (
    <>
      {groups.length > 1 && (
        <div className="ranking-groups">
          <SelectField
            label="Group"
            value={String(groupIndex)}
            onChange={(index) => setGroupIndex(Number(index))}
            options={groups.map((group, index) => [
              String(index),
              `${formatPlural(group.length, entryNoun.toLowerCase())}: ${getGroupNames(group).join(" · ")}`,
            ])}
          />
          <Notice tone="warning">
            There are {groups.length} groups that never met, so their ratings do not compare. One{" "}
            {voteNoun} on a {entryNoun.toLowerCase()} from each joins two groups.
            {!filterValues.by && " Or rank by model."}
          </Notice>
        </div>
      )}
      <section className="stack">
        <header>
          <RankingHeadline entries={entries} />
          <p className="quiet">
            {groups.length > 1 ? "In all groups, " : "From "}
            {formatPlural(ranking.votes, voteNoun)} on {formatPlural(ranking.prompts, "prompt")}
            {ranking.conversations < ranking.prompts &&
              ` in ${formatPlural(ranking.conversations, "conversation")}`}
            .{" "}
            {ranking.votes_without_rival > 0 &&
              `Left out: ${formatPlural(ranking.votes_without_rival, voteNoun)} between answers of one ${entryNoun.toLowerCase()}. `}
            {ranking.judge && (
              <span className="chip">
                <Bot /> <span className="truncate">Model-labelled, by {ranking.judge}</span>
              </span>
            )}
          </p>
          {ranking.rubric && (
            <details className="ranking-rubric quiet small">
              <summary className="truncate">
                Rubric: <bdi>{ranking.rubric}</bdi>
              </summary>
              <p className="plain" dir="auto">
                {ranking.rubric}
              </p>
            </details>
          )}
        </header>
        <RatingsTable entries={entries} allEntries={groups.flat()} entryNoun={entryNoun} />
        <p className="quiet small">
          Bradley-Terry ratings, with a mean of 1000. A lead of 100 is a score of 64%, and 400 of
          91%.
        </p>
      </section>
      <TradeOffCharts entries={entries} quality={{ name: "Rating", format: formatRating }} />
      <HeadToHead entries={entries} />
    </>
  );
}

const EntryName = ({ entry }: { entry: RankingEntry }) => (
  <>
    <RankingBadge entry={entry} /> <bdi>{entry.name}</bdi>
  </>
);

function RankingHeadline({ entries }: { entries: RankingEntry[] }) {
  const leadingEntries = entries.filter((entry, index) => index === 0 || entry.close_to_leader);
  const [leader] = leadingEntries;
  if (leader && leadingEntries.length === 1)
    return (
      <h2>
        <EntryName entry={leader} /> is clearly ahead
      </h2>
    );
  const [, second] = leadingEntries;
  if (leader && second && leadingEntries.length === 2)
    return (
      <h2>
        Too close to call between <EntryName entry={leader} /> and <EntryName entry={second} />
      </h2>
    );
  const names =
    leadingEntries.length > 5
      ? [`${leadingEntries.length} at the top`]
      : leadingEntries.map(({ badge }) => badge);
  return <h2>Too close to call between {listFormat.format(names)}</h2>;
}
