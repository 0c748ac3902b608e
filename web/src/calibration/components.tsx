import type { Schemas } from "../api/types";
import { SideName } from "../decision/components";
import { formatCount } from "../ui/format";
import { Notice } from "../ui/Notice";

const CLASS_LABELS: Record<string, string> = {
  pass: "Pass",
  fail: "Fail",
  column: "Column",
  tie: "Tie",
  baseline: "Baseline",
};

export function ConfusionTable(props: { matrix: Schemas["ConfusionMatrix"]; caption: string }) {
  const { classes, counts } = props.matrix;
  return (
    <table className="confusion numerals">
      <caption>{props.caption}</caption>
      <thead>
        <tr>
          <td />
          {classes.map((name) => (
            <th key={name} scope="col">
              Judge: {name}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {classes.map((name, row) => (
          <tr key={name}>
            <th scope="row">People: {name}</th>
            {classes.map((judgeName, column) => {
              const count = counts[row]?.[column] ?? 0;
              const tone = row === column ? "agreed" : "disagreed";
              return (
                <td key={judgeName} className={count ? tone : undefined}>
                  {formatCount(count)}
                </td>
              );
            })}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

export function BiasNotice({ bias }: { bias: Schemas["JudgeBias"] | null }) {
  if (!bias) return null;
  return bias.is_detected ? (
    <Notice tone="warning">{bias.text}</Notice>
  ) : (
    <p className="quiet">{bias.text}</p>
  );
}

interface DisagreementsProps {
  items: Schemas["Disagreement"][];
  total?: number;
  names: string[];
}

export function Disagreements({ items, total = items.length, names }: DisagreementsProps) {
  if (items.length === 0) return null;
  return (
    <details className="disagreements">
      <summary>
        Disagreements ({total > items.length && `first ${items.length} of `}
        {formatCount(total)})
      </summary>
      <ul>
        {items.map((item) => (
          <li key={`${item.row} ${item.column} ${item.prompt}`}>
            <div className="cluster">
              <span className="quiet numerals">Row {item.row + 1}</span>
              <SideName name={names[item.column] ?? ""} column={item.column} />
              <span className="chip">Judge: {CLASS_LABELS[item.judge]}</span>
              <span className="chip">People: {CLASS_LABELS[item.people]}</span>
            </div>
            <dl>
              <dt>Prompt</dt>
              <dd dir="auto">{item.prompt}</dd>
              <dt>Answer</dt>
              <dd dir="auto">{item.answer}</dd>
              <dt>Judge</dt>
              <dd dir="auto">{item.reasons}</dd>
              {item.notes.length > 0 && (
                <>
                  <dt>Notes</dt>
                  <dd dir="auto">{item.notes.join("\n")}</dd>
                </>
              )}
            </dl>
          </li>
        ))}
      </ul>
    </details>
  );
}
