import type { Schemas } from "../api/types";
import { IntervalBar } from "../charts/IntervalBar";
import { Section, SideName } from "../decision/components";
import { getColumnHueStyle } from "../experiments/columns";
import { formatCount, formatPercent, formatPlural } from "../ui/format";

type ReviewProps = { review: Schemas["PooledReview"] };

export function RankingSection({ review: { ranking, names } }: ReviewProps) {
  const min = Math.min(...ranking.map(({ rating }) => rating.low));
  const max = Math.max(...ranking.map(({ rating }) => rating.high));
  const groups = [...Map.groupBy(ranking, ({ group }) => group)];
  return (
    <Section
      title="Ranking"
      caption={`Ratings describe only the cases that have votes. Columns share a rank until one is clearly ahead.${groups.length > 1 ? " No vote connects the tables, so their ratings are not comparable." : ""}`}
    >
      {groups.map(([group, standings]) => (
        <table key={group} className="table review-table numerals" aria-label="Ranking by votes">
          <thead>
            <tr>
              <th>Column</th>
              <th className="estimate">Rating, with its 95% interval</th>
              <th>Rank</th>
              <th>Won</th>
              <th>Tied</th>
              <th>Lost</th>
            </tr>
          </thead>
          <tbody>
            {standings.map(({ column, rank, rating, wins, ties, losses }) => (
              <tr key={column} className="coloured" style={getColumnHueStyle(column)}>
                <th scope="row">
                  <SideName name={names[column] ?? ""} column={column} />
                </th>
                <td className="estimate">
                  <div>
                    <b>{Math.round(rating.value)}</b>
                    <span className="quiet small">±{Math.round(rating.high - rating.value)}</span>
                    <IntervalBar estimate={rating} min={min} max={max} />
                  </div>
                </td>
                <td data-name="Rank">
                  {rank}
                  {standings.filter((other) => other.rank === rank).length > 1 && "="}
                </td>
                <td data-name="Won">{formatCount(wins)}</td>
                <td data-name="Tied">{formatCount(ties)}</td>
                <td data-name="Lost">{formatCount(losses)}</td>
              </tr>
            ))}
          </tbody>
        </table>
      ))}
    </Section>
  );
}

export function LabelledRatesSection({ review: { pass_rates, names } }: ReviewProps) {
  const hasSeveralRubrics = new Set(pass_rates.map((rate) => rate.check_index)).size > 1;
  return (
    <Section title="Pass rate by people’s labels">
      <table className="table review-table numerals" aria-label="Pass rate by labels">
        <thead>
          <tr>
            <th>Column</th>
            <th className="estimate">Pass rate, with its 95% interval</th>
            <th>Labels</th>
            <th>Cases</th>
          </tr>
        </thead>
        <tbody>
          {pass_rates.map(({ column, check_index, selection, rate, labels, cases }) => (
            <tr
              key={`${check_index} ${column}`}
              className="coloured"
              style={getColumnHueStyle(column)}
            >
              <th scope="row">
                <SideName name={names[column] ?? ""} column={column} />
                {hasSeveralRubrics && check_index !== null && (
                  <p className="quiet small">By the rubric of check {check_index + 1}</p>
                )}
                {selection === "differing" && (
                  <p className="quiet small">Only where checks differ</p>
                )}
              </th>
              <td className="estimate">
                <div>
                  <b>{formatPercent(rate.value)}</b>
                  <span className="quiet small">
                    {Math.round(100 * rate.low)}–{formatPercent(rate.high)}
                  </span>
                  <IntervalBar estimate={rate} min={0} max={1} />
                </div>
              </td>
              <td data-name="Labels">{formatCount(labels)}</td>
              <td data-name="Cases">{formatCount(cases)}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </Section>
  );
}

const formatKappa = (value: number) =>
  value
    .toFixed(2)
    .replace(/^-(0\.00)$/, "$1")
    .replace("-", "−");

function AgreementText(props: { agreement: Schemas["PeopleAgreement"]; task: "vote" | "label" }) {
  const { items, rate, kappa } = props.agreement;
  return (
    <p className="numerals">
      Two people gave the same {props.task} <b>{formatPercent(rate)}</b> of the time, on{" "}
      {formatPlural(items, props.task === "vote" ? "shared prompt" : "shared answer")}.{" "}
      {kappa && (
        <>
          Kappa is <b>{formatKappa(kappa.value)}</b>{" "}
          <span className="quiet">
            ({formatKappa(kappa.low)} to {formatKappa(kappa.high)})
          </span>
          .
        </>
      )}
    </p>
  );
}

export function AgreementSection({ review: { vote_agreement, label_agreement } }: ReviewProps) {
  return (
    <Section
      title="Agreement between people"
      caption={
        vote_agreement || label_agreement
          ? "Kappa is 0 for the agreement that chance would give, and 1 for full agreement."
          : "No two people have reviewed the same case yet. Invite a second reviewer to measure it."
      }
    >
      {vote_agreement && <AgreementText agreement={vote_agreement} task="vote" />}
      {label_agreement && <AgreementText agreement={label_agreement} task="label" />}
    </Section>
  );
}
