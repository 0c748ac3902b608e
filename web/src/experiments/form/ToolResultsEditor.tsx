import { Plus, X } from "lucide-react";
import { useId } from "react";
import type { Schemas } from "../../api/types";
import { TextField } from "../../library/components";
import { Button, IconButton } from "../../ui/Button";
import { Field } from "../../ui/Field";
import { getToolName } from "../messages";
import type { DraftToolResult } from "./draft";

/** Returns the names of the tools that the first cases of `set` define or call. */
export function listToolNames(set?: Schemas["SetPreview"]): string[] {
  const names = set?.first_cases.flatMap(({ tools = [], recorded_calls = [] }) =>
    [...tools, ...recorded_calls].map(getToolName),
  );
  return [...new Set(names)].filter(Boolean);
}

interface ToolResultsEditorProps {
  toolResults: DraftToolResult[];
  toolNames: string[];
  onChange: (toolResults: DraftToolResult[]) => void;
}

export function ToolResultsEditor({ toolResults, toolNames, onChange }: ToolResultsEditorProps) {
  const listId = useId();
  return (
    <>
      <p className="quiet">
        A call that matches a logged one gets the logged result. Any other call of the set’s tools,
        and any write, is not executed: it gets its tool’s canned result, or else ends the answer.
      </p>
      <datalist id={listId}>
        {toolNames.map((name) => (
          <option key={name} value={name} />
        ))}
      </datalist>
      {toolResults.map((item, index) => (
        // biome-ignore lint/suspicious/noArrayIndexKey: The fields have no local state.
        <div key={index} className="tool-result">
          <TextField
            label="Tool"
            list={listId}
            value={item.name}
            onChange={({ target }) =>
              onChange(toolResults.with(index, { ...item, name: target.value }))
            }
          />
          <Field
            label="Canned result"
            actions={
              <IconButton
                icon={X}
                label={`Remove result ${index + 1}`}
                onClick={() => onChange(toolResults.toSpliced(index, 1))}
              />
            }
          >
            {(control) => (
              <textarea
                {...control}
                className="input mono"
                placeholder="Text or JSON"
                value={item.text}
                onChange={({ target }) =>
                  onChange(toolResults.with(index, { ...item, text: target.value }))
                }
              />
            )}
          </Field>
        </div>
      ))}
      <div>
        <Button icon={Plus} onClick={() => onChange([...toolResults, { name: "", text: "" }])}>
          Add a canned result
        </Button>
      </div>
    </>
  );
}
