import { useCallback, useEffect, useState } from "react";
import type { Schemas } from "../api/types";
import { useAsyncData } from "../api/useAsyncData";
import { Field } from "../ui/Field";
import { LoadingState, Notice } from "../ui/Notice";
import { TextField } from "./components";
import { getRelativePath, hasExtension, type ImportOptions, previewImport } from "./fileImport";

const FIELD_LABELS = {
  content: "Content",
  title: "Title",
  category: "Category",
  tags: "Tags",
} as const;
const UNMAPPED_LABELS = {
  content: "Choose a column",
  title: "First words",
  category: "None",
  tags: "None",
};

interface ColumnMappingProps {
  file: File;
  options?: ImportOptions;
  onChange: (options: ImportOptions) => void;
}

export function ColumnMapping({ file, options, onChange }: ColumnMappingProps) {
  const loadPreview = useCallback(() => previewImport(file, options ?? {}), [file, options]);
  const { data, error } = useAsyncData(loadPreview);
  // Keep the last successful preview, so that the columns stay visible if a mapping is rejected.
  const [table, setTable] = useState<Schemas["ImportPreview"]>();
  useEffect(() => data && setTable(data), [data]);
  const hasSheets = hasExtension(file, [".xlsx", ".json"]) && (error || options?.sheet);
  const hasHeaderRow =
    hasExtension(file, [".csv", ".tsv", ".xlsx"]) &&
    (error || (table && !table.mapping?.content) || options?.header_row != null);
  return (
    <section className="stack mapping" aria-label={getRelativePath(file)}>
      <h3 className="truncate">{getRelativePath(file)}</h3>
      {hasSheets && (
        <TextField
          label="Sheet"
          onBlur={(event) =>
            onChange({ sheet: event.target.value || undefined, header_row: options?.header_row })
          }
        />
      )}
      {hasHeaderRow && (
        <TextField
          label="Header row"
          hint="Enter 0 if the table has no header."
          placeholder="Detected"
          type="number"
          min={0}
          onChange={({ target }) =>
            onChange({
              sheet: options?.sheet,
              header_row: target.value ? target.valueAsNumber : undefined,
            })
          }
        />
      )}
      {!data && <LoadingState error={error} />}
      {table && (
        <div className="library-grid">
          {(Object.keys(FIELD_LABELS) as (keyof typeof FIELD_LABELS)[]).map((field) => (
            <Field key={field} label={`${FIELD_LABELS[field]} from`}>
              {(control) => (
                <select
                  {...control}
                  value={options?.[`${field}_column`] ?? table.mapping?.[field] ?? ""}
                  onChange={({ target }) =>
                    onChange({ ...options, [`${field}_column`]: target.value })
                  }
                >
                  <option value="">{UNMAPPED_LABELS[field]}</option>
                  {[...new Set(table.columns)].map((column) => (
                    <option key={column} value={column}>
                      {column}
                    </option>
                  ))}
                </select>
              )}
            </Field>
          ))}
        </div>
      )}
      {data && !data.mapping?.content && (
        <Notice tone="warning">Choose the column that holds the content.</Notice>
      )}
      {data && data.unused_columns.length > 0 && data.mapping?.content && (
        <p className="small quiet">Not imported: {data.unused_columns.join(", ")}</p>
      )}
      {data?.items.map(({ title, content }, index) => (
        // biome-ignore lint/suspicious/noArrayIndexKey: Rows can be equal and are never reordered.
        <p key={index} className="truncate small quiet">
          <bdi className="found-title">{title}</bdi> <bdi>{content}</bdi>
        </p>
      ))}
    </section>
  );
}
