import { useState } from "react";
import { Dialog, DialogForm } from "./Dialog";
import { Field } from "./Field";

export interface ConfirmDialogProps {
  title: string;
  text?: string;
  field?: { label: string; value?: string; placeholder?: string; required?: boolean };
  submitLabel: string;
  danger?: boolean;
  onSubmit: (value: string) => unknown;
}

export default function ConfirmDialog({
  title,
  text,
  field,
  onSubmit,
  ...formProps
}: ConfirmDialogProps) {
  const [value, setValue] = useState(field?.value ?? "");
  return (
    <Dialog title={title}>
      <DialogForm {...formProps} onSubmit={() => onSubmit(value.trim())}>
        {text && <p className="quiet">{text}</p>}
        {field && (
          <Field label={field.label}>
            {(control) => (
              <input
                {...control}
                dir="auto"
                value={value}
                placeholder={field.placeholder}
                required={field.required}
                onFocus={(event) => event.target.select()}
                onChange={(event) => setValue(event.target.value)}
              />
            )}
          </Field>
        )}
      </DialogForm>
    </Dialog>
  );
}
