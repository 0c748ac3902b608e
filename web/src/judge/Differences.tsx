import type { Schemas } from "../api/types";
import { getHueStyle } from "../panes/identity";
import { formatPlural } from "../ui/format";
import { Notice } from "../ui/Notice";
import { Author, type JudgedAnswer, useAnswerChat } from "./Author";

const SECTIONS = [
  ["agreements", "They agree"],
  ["conflicts", "They conflict"],
  ["unique", "Only one says"],
] as const;

interface DifferencesProps {
  differences: Schemas["Differences"];
  answers: JudgedAnswer[];
}

export function Differences({ differences, answers }: DifferencesProps) {
  return (
    <div className="differences">
      {SECTIONS.map(([sectionKey, title]) => (
        <div key={sectionKey} className="stack">
          <h3>{title}</h3>
          {differences[sectionKey].length === 0 && <p className="quiet">Nothing was listed.</p>}
          {differences[sectionKey].map((point, index) => (
            <Claim key={index} point={point} answers={answers} />
          ))}
        </div>
      ))}
    </div>
  );
}

function Claim({ point, answers }: { point: Schemas["ComparisonPoint"]; answers: JudgedAnswer[] }) {
  const { claim, quotes, dropped_quotes, backed } = point;
  return (
    <div className="point">
      <p dir="auto">{claim}</p>
      {quotes.map(({ answer, text }, index) => (
        <Quote key={index} answer={answers[answer]} text={text} />
      ))}
      {(!backed || dropped_quotes > 0) && (
        <Notice tone={backed ? "info" : "warning"}>
          {!backed && "The quotes do not bear this out. "}
          {dropped_quotes > 0 && `${formatPlural(dropped_quotes, "quote")} could not be found.`}
        </Notice>
      )}
    </div>
  );
}

/**
 * Matches bold text, which is the only Markdown that is rendered in a quote, because a quote may
 * start or end inside any Markdown construct.
 */
const BOLD_PATTERN = /\*\*(\S[^*\n]*)\*\*/;

function Quote({ answer, text }: { answer?: JudgedAnswer; text: string }) {
  const chat = useAnswerChat(answer);
  return (
    <figure className={chat && "coloured"} style={chat && getHueStyle(chat)}>
      <figcaption>
        <Author answer={answer} />
      </figcaption>
      <blockquote className="plain" dir="auto">
        {text
          .split(BOLD_PATTERN)
          .map((part, index) => (index % 2 ? <b key={index}>{part}</b> : part))}
      </blockquote>
    </figure>
  );
}
