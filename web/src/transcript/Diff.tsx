import { type Change, diffWords } from "diff";
import { useEffect, useState } from "react";
import { formatPlural } from "../ui/format";
import { Notice } from "../ui/Notice";

/** A diff with more changed words than this is slow to compute and unreadable. */
const MAX_EDIT_LENGTH = 1500;
/** Longer removed passages are collapsed, so that they do not obscure this pane's answer. */
const MAX_EXPANDED_WORDS = 8;
const wordSegmenter = new Intl.Segmenter(undefined, { granularity: "word" });

type CountedChange = Change & { wordCount: number };

const computeDiff = (baseline: string, text: string) =>
  diffWords(baseline, text, { intlSegmenter: wordSegmenter, maxEditLength: MAX_EDIT_LENGTH })?.map(
    (change) => ({
      ...change,
      wordCount: [...wordSegmenter.segment(change.value)].filter(({ isWordLike }) => isWordLike)
        .length,
    }),
  );

export default function Diff({ baseline, text }: { baseline: string; text: string }) {
  const [changes, setChanges] = useState<CountedChange[] | "limitExceeded">();
  useEffect(() => {
    // Compute each diff in its own task, so that many long answers do not block the main thread in
    // one long task.
    const timer = setTimeout(() => setChanges(computeDiff(baseline, text) ?? "limitExceeded"));
    return () => clearTimeout(timer);
  }, [baseline, text]);
  const computedChanges = Array.isArray(changes) ? changes : undefined;
  return (
    <>
      {changes === "limitExceeded" && (
        <Notice>Too unlike the master’s answer to compare word by word.</Notice>
      )}
      {computedChanges && <DiffSummary changes={computedChanges} />}
      <p className="diff plain" dir="auto">
        {computedChanges?.map((change, index) => {
          if (change.removed) return <RemovedText key={index} change={change} />;
          return change.added ? <ins key={index}>{change.value}</ins> : change.value;
        }) ?? text}
      </p>
    </>
  );
}

/** Shows the added and removed word counts, and serves as the legend for the diff's styles. */
function DiffSummary({ changes }: { changes: CountedChange[] }) {
  if (changes.every(({ added, removed }) => !added && !removed))
    return <Notice>The same words as the master’s answer.</Notice>;
  const formatWordCount = (kind: "added" | "removed") =>
    formatPlural(
      changes.reduce((sum, change) => sum + (change[kind] ? change.wordCount : 0), 0),
      "word",
    );
  return (
    <p className="diff-key quiet small">
      {formatWordCount("added")} <span className="added">only here</span>,{" "}
      {formatWordCount("removed")} <span className="removed">only in master</span>
    </p>
  );
}

function RemovedText({ change }: { change: CountedChange }) {
  const [isExpanded, setIsExpanded] = useState(false);
  if (isExpanded || change.wordCount <= MAX_EXPANDED_WORDS) return <del>{change.value}</del>;
  return (
    <button
      type="button"
      className="chip"
      title="Show what only the master said"
      onClick={() => setIsExpanded(true)}
    >
      −{formatPlural(change.wordCount, "word")}
    </button>
  );
}
