import { ChevronRight } from "lucide-react";
import { useCallback, useState } from "react";
import { useAsyncData } from "../../api/useAsyncData";
import { TextField } from "../../library/components";
import { SelectField } from "../../ui/Field";
import { getColumnName } from "../columns";
import { formatRunTime, loadHistory } from "../history/entries";
import { Checkbox } from "./Checkbox";
import type { Draft, UpdateDraft } from "./draft";

const GOAL_LABELS: Record<Draft["goal"], string> = {
  best: "The best pane",
  cheapest: "The cheapest that is no worse",
};

const hasGateRules = (gate: Draft["gate"]) =>
  Object.values(gate ?? {}).some((rule) =>
    rule && typeof rule === "object" ? Object.keys(rule).length > 0 : rule,
  );

/** Edits the baseline, goal, margin and race. It is collapsed, as the defaults suit a first run. */
export function DecisionOptions({ draft, onChange }: { draft: Draft; onChange: UpdateDraft }) {
  const { columns, against, baseline, parentId, goal, margin, race } = draft;
  const set_id = draft.set?.id;
  const { data: history } = useAsyncData(
    useCallback(async () => (set_id ? (await loadHistory({ set_id })).items : []), [set_id]),
  );
  const [isInitiallyOpen] = useState(goal !== "best" || !!margin || race);
  const [originalGate] = useState(draft.gate);
  const canRace = columns.length > 1 && !against;
  const experimentLabels = new Map<string, string>([
    ...(history ?? [])
      .filter(({ origin }) => origin !== "recheck")
      .map(({ id, title, created_at }) => [id, `${title}, ${formatRunTime(created_at)}`] as const),
    ...(parentId ? [[parentId, "The original experiment"] as const] : []),
  ]);
  if (against && !experimentLabels.has(against))
    experimentLabels.set(against, "An earlier experiment");
  if (columns.length < 2 && experimentLabels.size === 0) return null;

  const baselineLabels = new Map([
    ["", columns.length < 2 ? "None" : "The first pane"],
    ...(columns.length < 2 ? [] : columns).map(
      (column, index) => [`${index}`, `${index + 1} · ${getColumnName(column, columns)}`] as const,
    ),
    ...experimentLabels,
  ]);
  const selectedBaseline = against ?? `${baseline ?? ""}`;
  const selectBaseline = (value: string) =>
    onChange(
      experimentLabels.has(value)
        ? { against: value, baseline: undefined }
        : { against: undefined, baseline: value ? Number(value) : undefined },
    );
  return (
    <details className="decision-options" open={isInitiallyOpen}>
      <summary>
        <ChevronRight />
        <span className="truncate">
          Baseline and goal: {baselineLabels.get(selectedBaseline)}
          {goal === "cheapest" && " · cheapest"}
          {margin.trim() && ` · margin ${margin}`}
          {race && canRace && " · race"}
        </span>
      </summary>
      <div className="field-row">
        <SelectField
          label="Baseline"
          value={selectedBaseline}
          options={[...baselineLabels]}
          onChange={selectBaseline}
        />
        <SelectField
          label="Goal"
          value={goal}
          options={Object.entries(GOAL_LABELS)}
          onChange={(value) => onChange({ goal: value as Draft["goal"] })}
        />
        <TextField
          label="Margin in points"
          placeholder="0"
          inputMode="decimal"
          value={margin}
          onChange={({ target }) => onChange({ margin: target.value })}
        />
      </div>
      <p className="quiet small">
        Each pane is compared with the baseline on the same cases. The margin is the largest drop in
        the pass rate that still counts as no worse.
      </p>
      {hasGateRules(originalGate) && (
        <Checkbox
          label="Keep the original’s gate"
          checked={!!draft.gate}
          onChange={(isKept) => onChange({ gate: isKept ? originalGate : undefined })}
        />
      )}
      {canRace && (
        <Checkbox
          label="Race: stop a pane once it is beaten"
          checked={race}
          onChange={(race) => onChange({ race })}
        />
      )}
    </details>
  );
}
