import type { ComponentProps, ReactNode } from "react";
import { Field } from "../ui/Field";

interface InputProps extends ComponentProps<"input"> {
  label: string;
  hint?: ReactNode;
}

export function Input({ label, hint, ...inputProps }: InputProps) {
  return (
    <Field label={label} hint={hint}>
      {(control) => <input {...control} autoComplete="off" spellCheck={false} {...inputProps} />}
    </Field>
  );
}
