import { Check } from "lucide-react";
import type { Schemas } from "../api/types";
import { Author, type JudgedAnswer } from "./Author";

interface VerdictProps {
  verdict: Schemas["Verdict"];
  answers: JudgedAnswer[];
}

export function VerdictOutcome({ verdict, answers }: VerdictProps) {
  if (verdict.outcome === "tie")
    return <span>{verdict.readings.length > 0 ? "A tie" : "Identical answers: a tie"}</span>;
  const winners = answers.filter((_, index) => verdict.standings[index]?.won);
  return (
    <span className="cluster opinion-outcome">
      {winners.length > 1 ? "Jointly best:" : "Best:"}
      {winners.map((answer) => (
        <Author key={answer.message_id} answer={answer} showName={winners.length === 1} />
      ))}
    </span>
  );
}

export function Verdict({ verdict, answers, rubric }: VerdictProps & { rubric: string | null }) {
  return (
    <div className="verdict">
      <div className="stack">
        <table className="table numerals">
          <thead>
            <tr>
              <th>Answer</th>
              <th>Points</th>
              <th>Score</th>
            </tr>
          </thead>
          <tbody>
            {verdict.standings.map(({ points, score, won }, index) => (
              <tr key={index}>
                <th scope="row">
                  <Author answer={answers[index]} showName />
                </th>
                <td>
                  {points}{" "}
                  {won && verdict.outcome === "best" && (
                    <Check className="in-text" role="img" aria-label="(best)" />
                  )}
                </td>
                <td>{score?.toFixed(1) ?? "–"}</td>
              </tr>
            ))}
          </tbody>
        </table>
        <p className="quiet small">
          A point for each answer beaten in both orders, and a half for each tie. Scores are means,
          out of 10.
        </p>
        <details className="quiet small">
          <summary>Rubric</summary>
          <p className="plain" dir="auto">
            {rubric}
          </p>
        </details>
      </div>
      <ul className="readings">
        {verdict.readings.toSorted(compareByPair).map((judgment) => (
          <li key={`${judgment.first} ${judgment.second}`}>
            <p className="cluster quiet small numerals">
              A is <Author answer={answers[judgment.first]} /> and scores {judgment.first_score}. B
              is <Author answer={answers[judgment.second]} /> and scores {judgment.second_score}.
            </p>
            <p className="plain" dir="auto">
              {judgment.reasons}
            </p>
          </li>
        ))}
      </ul>
    </div>
  );
}

type PairJudgment = Schemas["PairwiseJudgment"];

/** Compares judgments by answer pair, so that sorting makes both orders of a pair adjacent. */
const compareByPair = (a: PairJudgment, b: PairJudgment) =>
  Math.min(a.first, a.second) - Math.min(b.first, b.second) ||
  Math.max(a.first, a.second) - Math.max(b.first, b.second);
