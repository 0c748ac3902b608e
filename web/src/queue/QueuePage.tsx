import { useCallback, useState } from "react";
import { useAsyncData } from "../api/useAsyncData";
import { Link } from "../app/router";
import { TopBar } from "../app/TopBar";
import { updateSearch } from "../decision/comparison";
import { loadExperiment } from "../experiments/actions";
import { Button } from "../ui/Button";
import { LoadingState } from "../ui/Notice";
import { ReviewQueue } from "./ReviewQueue";
import type { QueueOptions } from "./useQueue";

const TASKS = [
  ["vote", "Vote"],
  ["label", "Label"],
] as const;

function readOptions(): QueueOptions {
  const { task, selection, check_index } = Object.fromEntries(new URLSearchParams(location.search));
  return {
    task: task === "label" ? task : undefined,
    selection: selection === "differing" ? selection : undefined,
    check_index: task === "label" && check_index ? Number(check_index) : undefined,
  };
}

/** Renders the owner's queue. It is a separate page, because the grid shows each answer's author. */
export default function QueuePage({ id }: { id: string }) {
  const [options, setOptions] = useState(readOptions);
  const { data: experiment, error } = useAsyncData(useCallback(() => loadExperiment(id), [id]));
  function changeOptions(change: QueueOptions) {
    updateSearch(change);
    setOptions({ ...options, ...change });
  }
  const canVote = experiment?.design.columns.length !== 1;
  if (!canVote && options.task !== "label") setOptions({ ...options, task: "label" });
  const { task = "vote", selection = "all" } = options;
  return (
    <>
      <TopBar title={task === "vote" ? "Vote blind" : "Label answers"}>
        {canVote && !!experiment?.design.checks?.length && (
          <select
            className="input queue-selection"
            aria-label="Cases"
            value={selection}
            onChange={({ target }) =>
              changeOptions({ selection: target.value as QueueOptions["selection"] })
            }
          >
            <option value="all">All cases</option>
            <option value="differing">Where checks differ</option>
          </select>
        )}
        {canVote &&
          TASKS.map(([name, label]) => (
            <Button
              key={name}
              variant="ghost"
              aria-pressed={name === task}
              onClick={() => changeOptions({ task: name, check_index: undefined })}
            >
              {label}
            </Button>
          ))}
        <Link href={`/experiments/${id}`} className="button ghost wide-only">
          Results
        </Link>
      </TopBar>
      {experiment ? (
        <ReviewQueue
          key={JSON.stringify(options)}
          experimentId={id}
          options={options}
          resultLinks={
            <div className="cluster">
              <Link href={`/experiments/${id}?view=review`} className="button primary">
                See the results
              </Link>
              {task === "vote" && (
                <Link href={`/ranking?experiment=${id}`} className="button">
                  See the ranking
                </Link>
              )}
            </div>
          }
        />
      ) : (
        <div className="page">
          <LoadingState error={error} />
        </div>
      )}
    </>
  );
}
