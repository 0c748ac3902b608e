import { useState } from "react";
import type { Chat, NewChat } from "../api/types";
import { Dialog, DialogForm } from "../ui/Dialog";
import { Field } from "../ui/Field";
import { addPanes, toNewChat, updatePane } from "./actions";
import { SETTING_FIELDS, type SetupField, SYSTEM_PROMPT_FIELD } from "./fields";
import { getPaneName } from "./identity";
import { useViewStore } from "./view";

const SWEEPABLE_FIELDS = [...SETTING_FIELDS, SYSTEM_PROMPT_FIELD];

/**
 * Applies the first value in `text` to `field` of `chat`, and adds a pane with a copy of the setup
 * for each remaining value.
 */
async function createSweepPanes(chat: Chat, field: SetupField, text: string) {
  const values = text
    .split(field.kind === "text" ? "\n" : /[\s,;]+/)
    .filter((value) => value.trim());
  const [firstChange, ...otherChanges] = values.map(field.toChange);
  if (!firstChange || otherChanges.length === 0) throw new Error("Give at least two values.");
  const copies = otherChanges.map(
    (change): NewChat => ({
      ...toNewChat(chat),
      context_text: change.context_text ?? chat.context_text,
      settings: { ...chat.settings, ...change.settings },
    }),
  );
  await updatePane(chat.id, firstChange);
  await addPanes(chat.session_id, copies, chat.position + 1).catch(async (error) => {
    await updatePane(chat.id, field.toChange(field.getText(chat)));
    throw error;
  });
  useViewStore.setState({ maximizedChatId: null });
}

export default function SweepDialog({ chat }: { chat: Chat }) {
  const [fieldIndex, setFieldIndex] = useState(0);
  const [text, setText] = useState("");
  const field = SWEEPABLE_FIELDS[fieldIndex] ?? SYSTEM_PROMPT_FIELD;
  const inputProps = {
    value: text,
    required: true,
    onChange: (event: { target: { value: string } }) => setText(event.target.value),
  };
  const isText = field.kind === "text";
  return (
    <Dialog title="Sweep a setting">
      <DialogForm submitLabel="Make panes" onSubmit={() => createSweepPanes(chat, field, text)}>
        <p className="quiet">
          {getPaneName(chat)} takes the first value. Each other value gets a new pane with the same
          set-up.
        </p>
        <Field label="Setting">
          {(control) => (
            <select
              {...control}
              value={fieldIndex}
              onChange={(event) => setFieldIndex(Number(event.target.value))}
            >
              {SWEEPABLE_FIELDS.map(({ label }, value) => (
                <option key={label} value={value}>
                  {label}
                </option>
              ))}
            </select>
          )}
        </Field>
        <Field
          label="Values"
          hint={
            isText
              ? "One on each line."
              : `With commas between them${field.choices ? `: ${field.choices.join(", ")}` : ""}.`
          }
        >
          {(control) =>
            isText ? (
              <textarea {...control} {...inputProps} />
            ) : (
              <input
                {...control}
                {...inputProps}
                placeholder={fieldIndex === 0 ? "0.1, 0.4, 0.7, 1" : ""}
              />
            )
          }
        </Field>
      </DialogForm>
    </Dialog>
  );
}
