import type { Schemas } from "../api/types";
import { formatCount, formatPlural } from "../ui/format";
import { Notice } from "../ui/Notice";
import { DifferenceChart, Section, SideName } from "./components";

function listRows(item: Schemas["PreferenceItem"]) {
  const { column, differing } = item;
  const label = <SideName name={item.name} column={column} />;
  const identicalNote = item.identical ? `, ${formatCount(item.identical)} identical` : "";
  const overallRow = {
    key: column,
    note: `All cases: ${formatCount(item.cases)} voted${identicalNote}`,
    value: item,
  };
  const differingRow = differing && {
    key: `${column} differing`,
    note: `Where checks differ: ${formatCount(differing.cases)} voted`,
    value: differing,
  };
  return [
    ...(item.difference !== null || !differingRow ? [overallRow] : []),
    ...(differingRow ? [differingRow] : []),
  ].map((row) => ({ ...row, column, label }));
}

export function PreferenceSection(props: { preference: Schemas["Preference"]; margin?: number }) {
  const { items, votes, voters, baseline_name, notes } = props.preference;
  return (
    <Section
      title="People’s preference"
      caption={
        <>
          Against <bdi>{baseline_name}</bdi>, from {formatPlural(votes, "vote")} by{" "}
          {formatPlural(voters, "reviewer")}. Several votes on one case count as one case.
        </>
      }
    >
      <DifferenceChart
        margin={props.margin}
        rateLabel="Change in how often it is chosen, in points"
        rows={items.flatMap(listRows)}
      />
      {notes.map((note) => (
        <Notice key={note}>{note}</Notice>
      ))}
    </Section>
  );
}
