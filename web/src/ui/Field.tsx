import { type ReactNode, useId } from "react";
import { Notice } from "./Notice";

export interface ControlProps {
  id: string;
  className: string;
  "aria-invalid": boolean;
  "aria-describedby": string | undefined;
}

interface FieldProps {
  label: string;
  hint?: ReactNode;
  error?: string;
  /** The buttons that are rendered next to the label. */
  actions?: ReactNode;
  /** Renders the control, which is an input, select or textarea with `control` spread on it. */
  children: (control: ControlProps) => ReactNode;
}

export function Field({ label, hint, error, actions, children }: FieldProps) {
  const id = useId();
  const descriptionId = error || hint ? `${id}-note` : undefined;
  return (
    <div className="field">
      <div className="field-head compact">
        <label htmlFor={id}>{label}</label>
        {actions}
      </div>
      {children({
        id,
        className: "input",
        "aria-invalid": !!error,
        "aria-describedby": descriptionId,
      })}
      {descriptionId && (
        <div id={descriptionId} className="quiet small">
          {error ? <Notice tone="danger">{error}</Notice> : hint}
        </div>
      )}
    </div>
  );
}

interface SelectFieldProps {
  label: string;
  value: string;
  /** The options, as `[value, label]` pairs. */
  options: (readonly [string, string])[];
  onChange: (value: string) => void;
}

export function SelectField({ label, value, options, onChange }: SelectFieldProps) {
  return (
    <Field label={label}>
      {(control) => (
        <select {...control} value={value} onChange={({ target }) => onChange(target.value)}>
          {options.map(([value, name]) => (
            <option key={value} value={value}>
              {name}
            </option>
          ))}
        </select>
      )}
    </Field>
  );
}
