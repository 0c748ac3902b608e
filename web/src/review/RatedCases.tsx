import { ChevronLeft, ChevronRight } from "lucide-react";
import { useCallback, useState } from "react";
import { LineClamp } from "../agents/components";
import { api, unwrapResponse } from "../api/client";
import type { Schemas } from "../api/types";
import { useAsyncData } from "../api/useAsyncData";
import { Section, SideName } from "../decision/components";
import { OutcomeBadge } from "../experiments/components";
import { Markdown } from "../markdown/Markdown";
import { Button, IconButton } from "../ui/Button";
import { formatCount } from "../ui/format";
import { LoadingState } from "../ui/Notice";

type Filter = "split" | "noted";

const PAGE_SIZE = 10;

export function RatedCases(props: { experimentId: string; review: Schemas["PooledReview"] }) {
  const { vote_agreement, label_agreement, names } = props.review;
  // Nothing is loaded until a click, because the cases end the owner's own blind voting.
  const [filter, setFilter] = useState<Filter>();
  const splitCount = (vote_agreement?.splits ?? 0) + (label_agreement?.splits ?? 0);
  return (
    <Section
      title="Split cases and notes"
      caption="These show which column gave each answer, so votes that you cast afterwards are not blind."
    >
      <div className="case-filters">
        <Button aria-pressed={filter === "split"} onClick={() => setFilter("split")}>
          Show splits <span className="quiet numerals">{formatCount(splitCount)}</span>
        </Button>
        <Button aria-pressed={filter === "noted"} onClick={() => setFilter("noted")}>
          Show notes
        </Button>
      </div>
      {filter && <CaseList key={filter} id={props.experimentId} show={filter} names={names} />}
    </Section>
  );
}

function CaseList({ id, show, names }: { id: string; show: Filter; names: string[] }) {
  const [offset, setOffset] = useState(0);
  const { data, error } = useAsyncData(
    useCallback(
      () =>
        unwrapResponse(
          api.GET("/api/experiments/{experiment_id}/review/cases", {
            params: { path: { experiment_id: id }, query: { show, offset, limit: PAGE_SIZE } },
          }),
        ),
      [id, show, offset],
    ),
  );
  if (!data) return <LoadingState error={error} />;
  if (data.total === 0) {
    const text =
      show === "split" ? "People have not split on any case." : "Nobody has left a note.";
    return <p className="quiet">{text}</p>;
  }
  const end = Math.min(offset + PAGE_SIZE, data.total);
  return (
    <>
      {data.items.map((item, index) => (
        // biome-ignore lint/suspicious/noArrayIndexKey: A row may have several items.
        <RatedCase key={offset + index} item={item} names={names} />
      ))}
      {data.total > PAGE_SIZE && (
        <div className="cluster pager">
          <span className="quiet numerals">
            {formatCount(offset + 1)}–{formatCount(end)} of {formatCount(data.total)}
          </span>
          <IconButton
            icon={ChevronLeft}
            label="Previous cases"
            disabled={offset === 0}
            onClick={() => setOffset(offset - PAGE_SIZE)}
          />
          <IconButton
            icon={ChevronRight}
            label="Next cases"
            disabled={end === data.total}
            onClick={() => setOffset(end)}
          />
        </div>
      )}
    </>
  );
}

function Choice({ rating, names }: { rating: Schemas["PersonRating"]; names: string[] }) {
  switch (rating.outcome) {
    case "best":
      return rating.winners.map((column) => (
        <SideName key={column} name={names[column] ?? ""} column={column} />
      ));
    case "tie":
      return "Tie";
    case "all_bad":
      return "All bad";
    default:
      return <OutcomeBadge outcome={rating.outcome === "pass" ? "passed" : "failed"} />;
  }
}

function RatedCase({ item, names }: { item: Schemas["RatedItem"]; names: string[] }) {
  const title = `Case ${formatCount(item.case + 1)}${item.turn ? `, turn ${item.turn + 1}` : ""}`;
  return (
    <article className="rated-case" aria-label={title}>
      <header className="stack">
        <h3>{title}</h3>
        <LineClamp>
          <p className="plain-text" dir="auto">
            {item.prompt}
          </p>
        </LineClamp>
      </header>
      <div className="answers">
        {item.answers.map(({ column, text }) => (
          <div key={column} className="stack case-answer">
            <SideName name={names[column] ?? ""} column={column} />
            <LineClamp>
              <Markdown text={text} />
            </LineClamp>
          </div>
        ))}
      </div>
      <ul>
        {item.ratings.map((rating, index) => (
          // biome-ignore lint/suspicious/noArrayIndexKey: Names are not unique.
          <li key={index}>
            <bdi>{rating.name ?? "You"}</bdi>
            <span>
              <Choice rating={rating} names={names} />
            </span>
            {rating.note && <q dir="auto">{rating.note}</q>}
          </li>
        ))}
      </ul>
    </article>
  );
}
