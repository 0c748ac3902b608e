import { Plus, X } from "lucide-react";
import { Button, IconButton } from "../../ui/Button";
import { Field } from "../../ui/Field";

interface TemplatesEditorProps {
  templates: string[];
  columns: string[];
  /** The label of the button that adds the first template. */
  addLabel: string;
  onChange: (templates: string[]) => void;
}

export function TemplatesEditor({ templates, columns, addLabel, onChange }: TemplatesEditorProps) {
  const variables = columns.slice(0, 12).map((column) => `{{${column}}}`);
  return (
    <>
      {templates.map((template, turnIndex) => (
        <Field
          // biome-ignore lint/suspicious/noArrayIndexKey: The index identifies the turn.
          key={turnIndex}
          label={`Template for turn ${turnIndex + 1}`}
          hint={
            turnIndex === 0 && `It is asked in each case, with ${variables.join(", ")} filled in.`
          }
          actions={
            <IconButton
              icon={X}
              label={`Remove turn ${turnIndex + 1}`}
              onClick={() => onChange(templates.toSpliced(turnIndex, 1))}
            />
          }
        >
          {(control) => (
            <textarea
              {...control}
              dir="auto"
              value={template}
              onChange={({ target }) => onChange(templates.with(turnIndex, target.value))}
            />
          )}
        </Field>
      ))}
      <div className="compact">
        <Button variant="ghost" icon={Plus} onClick={() => onChange([...templates, ""])}>
          {templates.length > 0 ? "Add a turn" : addLabel}
        </Button>
      </div>
    </>
  );
}
