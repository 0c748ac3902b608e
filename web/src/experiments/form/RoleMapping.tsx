import { SlidersHorizontal } from "lucide-react";
import { useState } from "react";
import { Button } from "../../ui/Button";
import { SelectField } from "../../ui/Field";
import { Checkbox } from "./Checkbox";
import { FieldListSelect, FieldSelect, TableOption } from "./mappingFields";
import { ANSWER_FORMATS, listOptionsInError, type Mapping, OPTION_LABELS, ROLES } from "./roles";
import { findMissingPath } from "./setArchive";
import type { Upload } from "./useSetUpload";

interface RoleMappingProps {
  upload: Upload;
  mapping: Mapping;
  onChange: (mapping: Mapping) => void;
}

/**
 * Edits the upload options. An option is hidden until it is detected, set or named by the server's
 * error, or until the user shows all of them.
 */
export function RoleMapping({ upload, mapping, onChange }: RoleMappingProps) {
  const { file, columns, error, lastSet } = upload;
  const layout = lastSet?.layout;
  const cases = lastSet?.first_cases ?? [];
  const [showsAll, setShowsAll] = useState(false);
  const requestedOptions = listOptionsInError(error).concat(
    findMissingPath(error) ? "file_column" : [],
  );
  const isVisible = (option: keyof Mapping, isDetected?: unknown) =>
    showsAll || !!isDetected || mapping[option] !== undefined || requestedOptions.includes(option);
  const setOptions = (change: Mapping) => onChange({ ...mapping, ...change });

  const fields = [...columns, ...(layout?.nested_fields ?? [])];
  const turns = (mapping.prompt_column ?? layout?.prompts ?? []).filter(Boolean);
  const isLog = !layout?.history && cases.some(({ messages }) => messages?.length);
  const hasSheets = /\.(xlsx|json|zip)(\.gz)?$/i.test(file.name);
  const hasHeader = /\.(xlsx|csv|tsv|txt)(\.gz)?$/i.test(file.name);
  const hasNestedValues = !hasHeader || showsAll;
  const hasMoreOptions =
    columns.length > 2 || !!error || hasNestedValues || Object.keys(mapping).length > 0;
  // An empty name means that no column has the role. An omitted option would detect one again.
  const toOption = (names: string[]) => (names.length > 0 ? names : [""]);
  const selectProps = { fields, hasNestedValues };
  return (
    <>
      <div className="field-row role-fields">
        {(mapping.table || requestedOptions.includes("table")) && (
          <TableOption
            label={OPTION_LABELS.table}
            placeholder="Its path"
            value={mapping.table ?? ""}
            onCommit={(text) => onChange({ table: text || undefined })}
          />
        )}
        {isVisible("sheet") && (hasSheets || !showsAll || mapping.sheet) && (
          <TableOption
            label={OPTION_LABELS.sheet}
            placeholder="Detect"
            value={mapping.sheet ?? ""}
            onCommit={(text) => onChange({ table: mapping.table, sheet: text || undefined })}
          />
        )}
        {isVisible("header_row") && hasHeader && (
          <TableOption
            label={OPTION_LABELS.header_row}
            placeholder="Its number, or 0"
            type="number"
            value={`${mapping.header_row ?? ""}`}
            onCommit={(text) =>
              onChange({
                table: mapping.table,
                sheet: mapping.sheet,
                header_row: text ? Number(text) : undefined,
              })
            }
          />
        )}
        {columns.length > 0 && (
          <>
            {(isLog ? turns : [...turns, ""]).map((column, turnIndex) => (
              <FieldSelect
                // biome-ignore lint/suspicious/noArrayIndexKey: The index identifies the turn.
                key={turnIndex}
                label={
                  turnIndex
                    ? `Then, turn ${turnIndex + 1} from`
                    : isLog
                      ? "Conversation from"
                      : OPTION_LABELS.prompt_column
                }
                value={column}
                emptyLabel={turnIndex ? "None" : layout ? "A template" : "Its usual column"}
                onChange={(column) =>
                  setOptions({
                    prompt_column: toOption(turns.toSpliced(turnIndex, 1, column).filter(Boolean)),
                  })
                }
                {...selectProps}
              />
            ))}
            <FieldSelect
              label={OPTION_LABELS.expected_column}
              value={
                mapping.expected_column ??
                (layout ? (layout.expected.findLast(Boolean) ?? "") : undefined)
              }
              emptyLabel="None"
              onChange={(column) =>
                setOptions({ expected_column: isLog && column === turns[0] ? undefined : column })
              }
              {...selectProps}
            />
            {ROLES.map(([option, layoutField, isList]) => {
              const names = [mapping[option] ?? layout?.[layoutField] ?? []].flat().filter(Boolean);
              const isKnown = !!layout || mapping[option] !== undefined;
              if (!isVisible(option, names.length > 0)) return null;
              return isList ? (
                <FieldListSelect
                  key={option}
                  label={OPTION_LABELS[option]}
                  values={isKnown ? names : undefined}
                  onChange={(names) => setOptions({ [option]: toOption(names) })}
                  {...selectProps}
                />
              ) : (
                <FieldSelect
                  key={option}
                  label={OPTION_LABELS[option]}
                  value={isKnown ? (names[0] ?? "") : undefined}
                  emptyLabel="None"
                  onChange={(name) => setOptions({ [option]: name })}
                  {...selectProps}
                />
              );
            })}
          </>
        )}
        {isVisible("answer_format", layout?.answer_format) && (
          <SelectField
            label={OPTION_LABELS.answer_format}
            value={mapping.answer_format ?? layout?.answer_format ?? ""}
            options={ANSWER_FORMATS}
            onChange={(format) =>
              setOptions({ answer_format: (format || undefined) as Mapping["answer_format"] })
            }
          />
        )}
      </div>
      {isVisible("each_turn", isLog) && (
        <Checkbox
          label={OPTION_LABELS.each_turn}
          checked={!!mapping.each_turn}
          onChange={(each_turn) => setOptions({ each_turn })}
        />
      )}
      {isVisible(
        "json_expected",
        cases.some(({ accepted }) => accepted?.length),
      ) && (
        <Checkbox
          label={`${OPTION_LABELS.json_expected}, not several right answers`}
          checked={!!mapping.json_expected}
          onChange={(json_expected) => setOptions({ json_expected })}
        />
      )}
      {hasMoreOptions && (
        <div className="compact">
          <Button variant="ghost" icon={SlidersHorizontal} onClick={() => setShowsAll(!showsAll)}>
            {showsAll ? "Fewer options" : "More options"}
          </Button>
        </div>
      )}
    </>
  );
}
