import { Check } from "lucide-react";
import { type KeyboardEvent, useEffect, useRef, useState } from "react";
import { Button } from "../ui/Button";
import { getAnswerLetter } from "../ui/format";
import type { NewReview, Queue, QueueItem } from "./useQueue";
import { useShortcuts } from "./useShortcuts";

/** A new item accepts no input for this long, which exceeds the interval of a double press. */
const INPUT_DELAY_MS = 600;
const MAX_NOTE_LENGTH = 10_000;

interface Choice {
  label: string;
  /** It is never a letter, so that text typed outside the note field submits nothing. */
  shortcut?: string;
  review: NewReview;
}

function listChoices({ answers }: QueueItem, task: Queue["task"]): Choice[] {
  if (task === "label")
    return [
      { label: "Pass", shortcut: "1", review: { outcome: "pass" } },
      { label: "Fail", shortcut: "0", review: { outcome: "fail" } },
    ];
  const among = answers.map(({ key }) => key);
  return [
    ...among.map(
      (best, index): Choice => ({
        label: `${getAnswerLetter(index)} is best`,
        shortcut: index < 9 ? String(index + 1) : undefined,
        review: { outcome: "best", best, among },
      }),
    ),
    { label: "Tie", shortcut: "=", review: { outcome: "tie", among } },
    { label: "All bad", shortcut: "0", review: { outcome: "all_bad", among } },
  ];
}

interface ReviewFormProps {
  item: QueueItem;
  task: Queue["task"];
  onSubmit: (review: NewReview) => void;
}

/** Renders the note and the choices for one item. It must be remounted for each item. */
export function ReviewForm({ item, task, onSubmit }: ReviewFormProps) {
  const saved = item.review;
  const [note, setNote] = useState(saved?.note ?? "");
  const [isReady, setIsReady] = useState(false);
  const noteRef = useRef<HTMLTextAreaElement>(null);
  useEffect(() => {
    const timer = setTimeout(() => setIsReady(true), INPUT_DELAY_MS);
    return () => clearTimeout(timer);
  }, []);
  const choices = listChoices(item, task);
  const isSaved = ({ review: { outcome, best } }: Choice) =>
    outcome === saved?.outcome && (!best || saved.winners.includes(best));
  const savedChoice = choices.find(isSaved);
  const submitChoice = ({ review }: Choice) => isReady && onSubmit({ ...review, note });
  useShortcuts({
    ...Object.fromEntries(choices.map((choice) => [choice.shortcut, () => submitChoice(choice)])),
    n: () => noteRef.current?.focus(),
  });
  function handleNoteKeyDown({
    key,
    shiftKey,
    nativeEvent,
    currentTarget,
  }: KeyboardEvent<HTMLElement>) {
    if (nativeEvent.isComposing || !(key === "Escape" || (key === "Enter" && !shiftKey))) return;
    nativeEvent.preventDefault();
    currentTarget.blur();
  }
  return (
    <footer className="queue-form">
      <div className="queue-note cluster">
        <textarea
          ref={noteRef}
          className="input"
          rows={1}
          dir="auto"
          aria-label="Note"
          placeholder={`Note, saved with your ${task}`}
          enterKeyHint="done"
          maxLength={MAX_NOTE_LENGTH}
          value={note}
          onChange={({ target }) => setNote(target.value)}
          onKeyDown={handleNoteKeyDown}
        />
        {!note && <kbd aria-hidden data-keys="N" />}
        {savedChoice && note !== saved?.note && (
          <Button onClick={() => submitChoice(savedChoice)}>Save note</Button>
        )}
      </div>
      <div className="queue-choices" data-ready={isReady || undefined}>
        {choices.map((choice) => (
          <Button
            key={choice.label}
            variant={saved && isSaved(choice) ? "primary" : "plain"}
            icon={isSaved(choice) ? Check : undefined}
            aria-pressed={saved ? isSaved(choice) : undefined}
            aria-disabled={!isReady}
            aria-keyshortcuts={choice.shortcut}
            onClick={() => submitChoice(choice)}
          >
            {choice.label}
            {choice.shortcut && <kbd aria-hidden data-keys={choice.shortcut} />}
          </Button>
        ))}
      </div>
    </footer>
  );
}
