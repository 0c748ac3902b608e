import { ChevronsUpDown, Columns3, PencilLine } from "lucide-react";
import { TextField } from "../../library/components";
import { openConfirmDialog } from "../../ui/dialogs";
import { Field, SelectField } from "../../ui/Field";
import { Menu } from "../../ui/Menu";

const NESTED_FIELD_LABEL = "A nested field…";
/** No column name starts with a space. */
const NESTED_FIELD_VALUE = " nested";

interface TableOptionProps {
  label: string;
  placeholder: string;
  type?: "number";
  value: string;
  /** Called on blur or Enter, because each change uploads the file again. */
  onCommit: (text: string) => void;
}

export function TableOption({ value, onCommit, ...input }: TableOptionProps) {
  return (
    <TextField
      key={value}
      {...input}
      defaultValue={value}
      onKeyDown={({ key, currentTarget }) => key === "Enter" && currentTarget.blur()}
      onBlur={({ target }) => target.value !== value && onCommit(target.value)}
    />
  );
}

const openNestedFieldDialog = (label: string, onSubmit: (path: string) => void) =>
  openConfirmDialog({
    title: label,
    field: {
      label: "Path of the field",
      value: "",
      placeholder: "answers.text[0]",
      required: true,
    },
    submitLabel: "Use it",
    onSubmit: (path) => onSubmit(path.trim()),
  });

interface SelectProps {
  label: string;
  fields: string[];
  hasNestedValues: boolean;
}

interface FieldSelectProps extends SelectProps {
  /** Undefined until the role has been detected or set. */
  value?: string;
  emptyLabel: string;
  onChange: (field: string) => void;
}

export function FieldSelect({
  label,
  fields,
  hasNestedValues,
  value,
  emptyLabel,
  onChange,
}: FieldSelectProps) {
  const undetectedValue = " undetected";
  const options: (readonly [string, string])[] = [
    ...(value === undefined ? [[undetectedValue, "Its usual column, if any"] as const] : []),
    ["", emptyLabel],
    ...[...new Set([...fields, value ?? ""])].filter(Boolean).map((name) => [name, name] as const),
    ...(hasNestedValues ? [[NESTED_FIELD_VALUE, NESTED_FIELD_LABEL] as const] : []),
  ];
  return (
    <SelectField
      label={label}
      value={value ?? undetectedValue}
      options={options}
      onChange={(field) =>
        field === NESTED_FIELD_VALUE ? openNestedFieldDialog(label, onChange) : onChange(field)
      }
    />
  );
}

interface FieldListSelectProps extends SelectProps {
  /** Undefined until the role has been detected or set. */
  values?: string[];
  onChange: (fields: string[]) => void;
}

export function FieldListSelect({
  label,
  fields,
  hasNestedValues,
  values,
  onChange,
}: FieldListSelectProps) {
  const selected = values ?? [];
  const toggleField = (name: string) =>
    onChange(
      selected.includes(name) ? selected.filter((other) => other !== name) : [...selected, name],
    );
  const listActions = () => [
    [
      { label: "None", icon: Columns3, current: values?.length === 0, run: () => onChange([]) },
      ...[...new Set([...fields, ...selected])].map((name) => ({
        label: name,
        icon: Columns3,
        current: selected.includes(name),
        run: () => toggleField(name),
      })),
      ...(hasNestedValues
        ? [
            {
              label: NESTED_FIELD_LABEL,
              icon: PencilLine,
              run: () => openNestedFieldDialog(label, toggleField),
            },
          ]
        : []),
    ],
  ];
  return (
    <Field label={label}>
      {(control) => (
        <Menu
          align="start"
          groups={listActions}
          trigger={
            <button type="button" {...control} className="input cluster">
              <span className="grow truncate">
                {values ? values.join(", ") || "None" : "Its usual column, if any"}
              </span>
              <ChevronsUpDown className="quiet" />
            </button>
          }
        />
      )}
    </Field>
  );
}
