import { X } from "lucide-react";
import type { Schemas } from "../api/types";
import { Link } from "../app/router";
import { getShortModelName } from "../models/catalogue";
import { IconButton } from "../ui/Button";
import { Field, SelectField } from "../ui/Field";

export interface FilterValues {
  by: string;
  judge: string;
  rubric: string;
  tag: string;
  experiment: string;
  from: string;
  to: string;
  blind: string;
}

export const EMPTY_FILTERS = { rubric: "", tag: "", experiment: "", from: "", to: "", blind: "" };

/** Reads the filters from the query string. They are stored there so that a ranking is linkable. */
export function readFiltersFromUrl(): FilterValues {
  const urlParams = Object.fromEntries(new URLSearchParams(location.search));
  return { by: "", judge: "", ...EMPTY_FILTERS, ...urlParams };
}

export function writeFiltersToUrl(filterValues: FilterValues) {
  const query = String(
    new URLSearchParams(Object.entries(filterValues).filter(([, value]) => value)),
  );
  history.replaceState(null, "", location.pathname + (query && `?${query}`));
}

/**
 * Returns the ISO timestamp of local midnight, `dayOffset` days after `day`. Returns undefined if
 * `day` is invalid or its year is 1900 or earlier, as happens while the year is partly typed.
 */
function getStartOfDay(day: string, dayOffset = 0) {
  const time = new Date(`${day}T00:00`);
  time.setDate(time.getDate() + dayOffset);
  return time.getFullYear() > 1900 ? time.toISOString() : undefined;
}

export const buildRankingQuery = ({
  by,
  judge,
  rubric,
  tag,
  experiment,
  from,
  to,
  blind,
}: FilterValues) => ({
  by: by === "model" ? ("model" as const) : undefined,
  judge: judge || undefined,
  rubric: (judge && rubric) || undefined,
  tag: tag || undefined,
  experiment_id: experiment || undefined,
  blind: !judge && !!blind,
  since: getStartOfDay(from),
  before: getStartOfDay(to, 1),
});

const RUBRIC_LABEL_LENGTH = 80;

const abbreviateRubric = (text: string) =>
  text.length > RUBRIC_LABEL_LENGTH ? `${text.slice(0, RUBRIC_LABEL_LENGTH)}…` : text;

interface RankingFiltersProps extends Partial<Schemas["RankingFilters"]> {
  filterValues: FilterValues;
  onChange: (change: Partial<FilterValues>) => void;
}

export function RankingFilters({
  filterValues,
  tags = [],
  judges = [],
  rubrics = [],
  onChange,
}: RankingFiltersProps) {
  const getFieldProps = (key: keyof FilterValues) => ({
    value: filterValues[key],
    onChange: (value: string) => onChange({ [key]: value }),
  });
  const includeSelected = (names: string[], name: string) =>
    [...new Set([...names, name])].filter(Boolean);
  const allJudges = includeSelected(judges, filterValues.judge);
  const getJudgeName = (name: string) =>
    allJudges.some(
      (other) => other !== name && getShortModelName(other) === getShortModelName(name),
    )
      ? name
      : getShortModelName(name);
  const judgeRubrics = rubrics.filter(({ judge }) => judge === filterValues.judge);
  return (
    <search className="ranking-filters">
      <SelectField
        label="Rank"
        {...getFieldProps("by")}
        options={[
          ["", "Whole set-ups"],
          ["model", "Models"],
        ]}
      />
      <SelectField
        label="By"
        value={filterValues.judge}
        onChange={(judge) => onChange({ judge, rubric: "" })}
        options={[
          ["", "Your votes"],
          ...allJudges.map((name) => [name, `Judge ${getJudgeName(name)}`] as const),
        ]}
      />
      {judgeRubrics.length > 1 && (
        <SelectField
          label="Rubric"
          {...getFieldProps("rubric")}
          options={[
            ["", "Latest"],
            ...judgeRubrics.map(({ id, text }) => [id, abbreviateRubric(text)] as const),
          ]}
        />
      )}
      <SelectField
        label="Tag"
        {...getFieldProps("tag")}
        options={[
          ["", "Any"],
          ...includeSelected(tags, filterValues.tag).map((tag) => [tag, tag] as const),
        ]}
      />
      {(["from", "to"] as const).map((key) => (
        <Field key={key} label={key === "from" ? "From" : "To"}>
          {(control) => (
            <input
              {...control}
              type="date"
              max="9998-12-31"
              value={filterValues[key]}
              onChange={({ target }) => onChange({ [key]: target.value })}
            />
          )}
        </Field>
      ))}
      {!filterValues.judge && (
        <label className="cluster">
          <input
            type="checkbox"
            checked={!!filterValues.blind}
            onChange={({ target }) => onChange({ blind: target.checked ? "true" : "" })}
          />
          Blind votes only
        </label>
      )}
      {filterValues.experiment && (
        <div className="cluster compact one-experiment">
          <span>
            Only the {filterValues.judge ? "verdicts" : "votes"} on{" "}
            <Link href={`/experiments/${encodeURIComponent(filterValues.experiment)}`}>
              one experiment
            </Link>
          </span>
          <IconButton
            icon={X}
            label="Rank by all votes"
            onClick={() => onChange({ experiment: "" })}
          />
        </div>
      )}
    </search>
  );
}
