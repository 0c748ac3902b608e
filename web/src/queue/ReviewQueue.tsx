import "./queue.css";
import { ArrowLeft, ArrowRight } from "lucide-react";
import type { ReactNode } from "react";
import { Button } from "../ui/Button";
import { formatCount, formatPlural } from "../ui/format";
import { EmptyState, LoadingState, Notice } from "../ui/Notice";
import { ItemView } from "./ItemView";
import { ReviewForm } from "./ReviewForm";
import { type Queue, type QueueOptions, useQueue } from "./useQueue";
import { useShortcuts } from "./useShortcuts";

interface ReviewQueueProps {
  experimentId: string;
  /** Must have a stable identity. */
  options: QueueOptions;
  instructions?: string;
  /** The owner's links, which are shown when no item is left. */
  resultLinks?: ReactNode;
}

/** Renders a queue of votes or labels. None of its requests returns an answer's author. */
export function ReviewQueue({
  experimentId,
  options,
  instructions,
  resultLinks,
}: ReviewQueueProps) {
  const { queue, item, isBusy, error, reload, submitReview, showPrevious, showNext } = useQueue(
    experimentId,
    options,
  );
  useShortcuts({ arrowleft: showPrevious, arrowright: showNext });
  if (!queue)
    return error ? (
      <EmptyState title="The queue did not load" text={error}>
        <Button onClick={reload}>Try again</Button>
      </EmptyState>
    ) : (
      <div className="empty">
        <LoadingState />
      </div>
    );
  const { task, done, left } = queue;
  // Answers that are added to an item make it a new one, which must be read before a vote.
  const itemKey = item && [item.id, !!item.review, ...item.answers.map(({ key }) => key)].join();
  return (
    <div className="queue" aria-busy={isBusy}>
      <header className="queue-progress cluster">
        <progress aria-label="Progress" value={done} max={done + left || 1} />
        <span role="status" className="grow quiet numerals truncate">
          {formatCount(done)} of {formatCount(done + left)} done
          {queue.is_growing && " so far"}
          {!queue.is_blind && (
            <span title="You have seen which column gave which answer."> · not blind</span>
          )}
        </span>
        <Button
          variant="ghost"
          icon={ArrowLeft}
          title="Left arrow key"
          disabled={!showPrevious}
          onClick={showPrevious}
        >
          Back
        </Button>
        <Button variant="ghost" title="Right arrow key" disabled={!showNext} onClick={showNext}>
          {item?.review ? "Next" : "Skip"} <ArrowRight />
        </Button>
      </header>
      {item ? (
        <ItemView key={itemKey} item={item} task={task} instructions={instructions} />
      ) : (
        <EndState queue={queue}>{resultLinks}</EndState>
      )}
      {error && <Notice tone="danger">{error}</Notice>}
      {item && (
        <ReviewForm key={`form ${itemKey}`} item={item} task={task} onSubmit={submitReview} />
      )}
    </div>
  );
}

function EndState({ queue, children }: { queue: Queue; children?: ReactNode }) {
  const { task, done, is_growing } = queue;
  if (is_growing)
    return (
      <EmptyState
        title="Waiting for answers"
        text="The experiment is still running. The next case appears here as soon as it is ready."
      />
    );
  const emptyReason =
    task === "vote"
      ? "No case in this queue has two different answers."
      : "No case in this queue has an answer.";
  return (
    <EmptyState
      title={done ? "All done" : "Nothing to review"}
      text={
        done
          ? `${formatPlural(done, task)} saved. To change one, go back.${children ? "" : " You can close this page."}`
          : emptyReason
      }
    >
      {children}
    </EmptyState>
  );
}
