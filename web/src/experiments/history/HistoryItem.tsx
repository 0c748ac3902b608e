import { ArrowRight, EyeOff, GitBranch } from "lucide-react";
import type { Schemas } from "../../api/types";
import { Link } from "../../app/router";
import { IntervalBar } from "../../charts/IntervalBar";
import { formatPercent, formatPlural } from "../../ui/format";
import { getColumnHueStyle, getColumnName, toColumn } from "../columns";
import { ErrorCount, StatusBadge, toIntervalEstimate } from "../components";
import { describePassRate, describeProgress } from "../summaries";
import { formatRunTime, type HistoryEntry } from "./entries";

const MAX_CHANGES = 3;

export function HistoryItem({ entry }: { entry: HistoryEntry }) {
  const { id, title, design, status, pass_rates, created_at, decision } = entry;
  const columns = design.columns.map(toColumn);
  // The columns of a race, or of a stopped run, may have ended on different cases.
  const showsCases = new Set(pass_rates.flatMap((rate) => rate?.cases ?? [])).size > 1;
  return (
    <div className="history-item">
      <div className="history-heading">
        <div className="cluster">
          <Link href={`/experiments/${id}`} className="history-title truncate">
            <bdi>{title}</bdi>
          </Link>
          {decision.race && <span className="chip">race</span>}
          {status !== "finished" && <StatusBadge experiment={entry} />}
          {entry.is_blind && columns.length > 1 && (
            <Link href={`/experiments/${id}/vote`} className="button ghost compact">
              <EyeOff /> Vote blind first
            </Link>
          )}
        </div>
        <p className="quiet small numerals">
          <time dateTime={created_at}>{formatRunTime(created_at)}</time> · {describeProgress(entry)}
        </p>
        {entry.original_id && <ChangeList entry={entry} />}
      </div>
      <ul className="history-results small">
        {[...columns.entries()].map(([position, column]) => {
          const passRate = pass_rates[position];
          return (
            <li key={position} className="coloured" style={getColumnHueStyle(position)}>
              <span className="cluster">
                <span className="pane-badge">{position + 1}</span>
                <bdi className="truncate">{getColumnName(column, columns)}</bdi>
                <ErrorCount count={passRate?.errors} />
                {passRate && showsCases && (
                  <span className="quiet numerals">{formatPlural(passRate.cases, "case")}</span>
                )}
              </span>
              {passRate && (
                <>
                  <IntervalBar estimate={toIntervalEstimate(passRate)} min={0} max={1} />
                  <b className="numerals" title={describePassRate(passRate)}>
                    {formatPercent(passRate.rate)}
                  </b>
                </>
              )}
            </li>
          );
        })}
      </ul>
    </div>
  );
}

function ChangeList({ entry: { changes, origin } }: { entry: HistoryEntry }) {
  const isRecheck = origin === "recheck";
  const visibleChanges = isRecheck ? [] : changes.slice(0, MAX_CHANGES);
  return (
    <div className="history-changes small">
      <GitBranch role="img" aria-label="Changes from the original" />
      <ul>
        {isRecheck && <li>The original’s changed cases, generated again</li>}
        {!isRecheck && changes.length === 0 && <li>The same set-up as the original</li>}
        {visibleChanges.map((change) => (
          <Change key={JSON.stringify(change)} change={change} />
        ))}
        {!isRecheck && changes.length > MAX_CHANGES && (
          <li title={changes.map(({ subject }) => subject).join("\n")}>
            {formatPlural(changes.length - MAX_CHANGES, "more change")}
          </li>
        )}
      </ul>
    </div>
  );
}

function Change({ change: { subject, before, after } }: { change: Schemas["DesignChange"] }) {
  return (
    <li>
      {subject}: {before && <del dir="auto">{before}</del>}{" "}
      {before && after && <ArrowRight className="in-text" role="img" aria-label="to" />}{" "}
      {after && <ins dir="auto">{after}</ins>}
    </li>
  );
}
