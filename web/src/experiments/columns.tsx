import type { Schemas, Setup } from "../api/types";
import { getShortModelName } from "../models/catalogue";
import { getHueStyle } from "../panes/identity";
import { getDistinctName, SetupName } from "../panes/SetupName";

export type Column = Setup & Pick<Schemas["Column"], "title" | "prompts" | "version">;

export const LOGGED_MODEL_NAME = "logged";

export function getColumnKind({ model_name }: Pick<Column, "model_name">) {
  if (model_name === LOGGED_MODEL_NAME) return "logged";
  if (model_name.startsWith("python:")) return "python";
  return /^https?:/.test(model_name) ? "http" : "model";
}

export const isExternalColumn = (column: Pick<Column, "model_name">) =>
  ["python", "http"].includes(getColumnKind(column));

/** Returns whether `design` has a column or a check that only the user's client can run. */
export const hasUserCode = ({ columns, checks = [] }: Schemas["Design"]) =>
  columns.some(isExternalColumn) || checks.some(({ kind }) => kind === "python");

export const toColumn = (chat: Schemas["Column"]): Column => ({
  context_text: "",
  settings: {},
  tools: [],
  ...chat,
});

/** Returns the default name and the description of a column that is not a model. */
function describeSource(column: Column): { name: string; description: string } | undefined {
  const target = column.model_name.replace(/^(python:|(https?:)+(\/\/)?)/, "");
  switch (getColumnKind(column)) {
    case "logged":
      return { name: "Logged", description: "The set’s own answers" };
    case "python":
      return { name: target, description: "Python function" };
    case "http":
      return { name: target, description: "HTTP endpoint" };
    case "model":
      return undefined;
  }
}

/** Returns the column's name without what distinguishes it from other columns. */
export const getDefaultColumnName = (column: Column) =>
  describeSource(column)?.name ?? getShortModelName(column.model_name);

const getOwnTemplate = ({ prompts }: Column) => prompts?.join(" → ").trim();

export function getColumnName(column: Column, columns: Column[]): string {
  if (column.title?.trim()) return column.title;
  const name = describeSource(column)?.name ?? getDistinctName(column, columns);
  const template = getOwnTemplate(column);
  const isAmbiguous = columns.some(
    (other) => other.model_name === column.model_name && getOwnTemplate(other) !== template,
  );
  return template && isAmbiguous
    ? `${name}, template ${template.length > 14 ? `${template.slice(0, 13)}…` : template}`
    : name;
}

export const getColumnHueStyle = (position: number) => getHueStyle({ colour: position });

export function ColumnName({ columns, position }: { columns: Column[]; position: number }) {
  const column = columns[position];
  if (!column) return null;
  const source = describeSource(column);
  const title = column.title?.trim();
  const template = getOwnTemplate(column);
  return (
    <SetupName
      badge={String(position + 1)}
      setup={column}
      allSetups={columns}
      title={title || source?.name}
      subtitle={title && isExternalColumn(column) ? column.model_name : source?.description}
    >
      {template && (
        <span className="chip difference" title={template}>
          template{" "}
          <b className="truncate" dir="auto">
            {template}
          </b>
        </span>
      )}
    </SetupName>
  );
}
