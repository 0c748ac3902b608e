import { useLayoutEffect, useRef } from "react";
import { LineClamp } from "../agents/components";
import type { Schemas } from "../api/types";
import { CallList, Conversation, Entry } from "../experiments/Conversation";
import { listImageUrls } from "../experiments/messages";
import { AnswerText } from "../markdown/AnswerText";
import { getAnswerLetter } from "../ui/format";
import { Notice } from "../ui/Notice";
import { CaseFile } from "./CaseFile";
import type { Queue, QueueItem } from "./useQueue";

interface ItemViewProps {
  item: QueueItem;
  task: Queue["task"];
  instructions?: string;
}

/** Renders an item's conversation, with each turn's answers side by side under its prompt. */
export function ItemView({ item, task, instructions }: ItemViewProps) {
  const { system, messages, files, earlier_prompts, answers, rubric, expected, review } = item;
  const scrollerRef = useRef<HTMLElement>(null);
  useLayoutEffect(() => {
    const scroller = scrollerRef.current;
    const lastTurn = scroller?.querySelector<HTMLElement>(".queue-turn:last-of-type");
    scroller?.focus({ preventScroll: true });
    if (scroller && lastTurn && lastTurn.offsetTop > 0.6 * scroller.clientHeight)
      scroller.scrollTop = lastTurn.offsetTop - 0.25 * scroller.clientHeight;
  }, []);
  const imageUrls = [...new Set(messages.flatMap(listImageUrls))];
  // A logged prefix includes the first prompt, and may end with a tool result instead.
  const endsWithPrompt = messages.length === 0 || messages.at(-1)?.role === "user";
  const prefix = [
    ...(system ? [{ role: "system", content: system }] : []),
    ...(endsWithPrompt ? messages.slice(0, -1) : messages),
  ];
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: The keyboard must be able to scroll it.
    <section ref={scrollerRef} className="queue-item" aria-label="Case" tabIndex={0}>
      <div className="stack" data-answers={answers.length}>
        {instructions && <Notice>{instructions}</Notice>}
        {review && <Notice>You have already reviewed this case. Choose again to change it.</Notice>}
        {prefix.length > 0 && <Conversation messages={prefix} />}
        {[...[...earlier_prompts, item.prompt].entries()].map(([turn, prompt]) => {
          const isEarlier = turn < earlier_prompts.length;
          return (
            <section key={turn} className="queue-turn stack" data-earlier={isEarlier || undefined}>
              {(turn > 0 || endsWithPrompt) && (
                <p className="queue-prompt" dir="auto">
                  {prompt}
                </p>
              )}
              {turn === 0 && files.length + imageUrls.length > 0 && (
                <div className="queue-files">
                  {imageUrls.map((url, index) =>
                    url.startsWith("data:image/") ? (
                      <img key={url} src={url} alt={`Attachment ${index + 1}`} />
                    ) : (
                      <Notice key={url}>A remote image is not loaded: {url.slice(0, 200)}</Notice>
                    ),
                  )}
                  {files.map((file) => (
                    <CaseFile key={file.id} promptId={item.prompt_id} file={file} />
                  ))}
                </div>
              )}
              {!isEarlier && (rubric || expected) && (
                <dl className="conversation">
                  {rubric && <Entry label="rubric">{rubric}</Entry>}
                  {expected && <Entry label="expected">{expected}</Entry>}
                </dl>
              )}
              <div className="queue-answers">
                {answers.map((answer, index) => (
                  <AnswerCard
                    key={answer.key}
                    letter={task === "vote" ? getAnswerLetter(index) : undefined}
                    position={`Answer ${index + 1} of ${answers.length}`}
                    answer={isEarlier ? answer.earlier_answers[turn] : answer}
                    earlierTurn={isEarlier ? turn : undefined}
                  />
                ))}
              </div>
            </section>
          );
        })}
      </div>
    </section>
  );
}

interface AnswerCardProps {
  letter?: string;
  /** Shown on a phone, where the other answers may be off the screen. */
  position: string;
  answer?: Schemas["EarlierAnswer"];
  earlierTurn?: number;
}

function AnswerCard({ letter, position, answer, earlierTurn }: AnswerCardProps) {
  const isEarlier = earlierTurn !== undefined;
  const title = isEarlier ? `Answer to turn ${earlierTurn + 1}` : "Answer";
  const calls = answer?.tool_calls ?? [];
  const text = answer?.content && <AnswerText text={answer.content} />;
  return (
    <article className="queue-answer" aria-label={letter ? `${title} ${letter}` : title}>
      <header className="cluster quiet small">
        {letter && <b className="queue-letter">{letter}</b>}
        {isEarlier || !letter ? title : <span className="queue-position">{position}</span>}
      </header>
      {[...calls.entries()].map(([index, { tool_name, args, result }]) => (
        <dl key={index} className="conversation queue-call">
          <Entry label="call">
            <LineClamp>
              <CallList calls={[{ name: tool_name, arguments: args }]} />
            </LineClamp>
          </Entry>
          {result && (
            <Entry label="result">
              <LineClamp>
                <code>{result}</code>
              </LineClamp>
            </Entry>
          )}
        </dl>
      ))}
      {text && (isEarlier ? <LineClamp>{text}</LineClamp> : text)}
      {!text && calls.length === 0 && <p className="quiet">The answer is empty.</p>}
    </article>
  );
}
