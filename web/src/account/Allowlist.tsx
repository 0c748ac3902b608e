import { X } from "lucide-react";
import { type FormEvent, useState } from "react";
import { api, getErrorMessage, unwrapResponse, withPathParams } from "../api/client";
import type { Schemas } from "../api/types";
import { Button, IconButton } from "../ui/Button";
import { openConfirmDialog } from "../ui/dialogs";
import { Field } from "../ui/Field";
import { Section } from "./components";

interface AllowlistProps {
  entries: Schemas["AllowlistEntry"][];
  onChange: () => Promise<void>;
}

export function Allowlist({ entries, onChange }: AllowlistProps) {
  const [text, setText] = useState("");
  const [error, setError] = useState<string>();

  async function handleSubmit(event: FormEvent) {
    event.preventDefault();
    const pendingEntries = text.split(/[\s,;]+/).filter(Boolean);
    try {
      for (const entry of [...pendingEntries]) {
        await unwrapResponse(api.POST("/api/allowed", { body: { entry } }));
        pendingEntries.shift();
      }
      setError(undefined);
    } catch (submitError) {
      setError(`${pendingEntries[0]}: ${getErrorMessage(submitError)}`);
    }
    setText(pendingEntries.join(" "));
    await onChange();
  }

  const confirmRemoveEntry = ({ id, entry }: Schemas["AllowlistEntry"]) =>
    openConfirmDialog({
      title: `Remove ${entry}?`,
      text: "Whoever no other entry covers loses access at once. Their data stays.",
      submitLabel: "Remove",
      danger: true,
      onSubmit: () =>
        unwrapResponse(
          api.DELETE("/api/allowed/{allowed_id}", withPathParams({ allowed_id: id })),
        ).then(onChange),
    });

  return (
    <Section title="Who may sign in" text="Only verified addresses that this list covers get in.">
      <form onSubmit={handleSubmit}>
        <Field label="Address or domain" hint="You can paste several at once." error={error}>
          {(control) => (
            <div className="beside">
              <input
                {...control}
                value={text}
                placeholder="ada@example.com, example.org"
                required
                autoCapitalize="off"
                spellCheck={false}
                onChange={(event) => setText(event.target.value)}
              />
              <Button type="submit" variant="primary">
                Add
              </Button>
            </div>
          )}
        </Field>
      </form>
      <ul className="providers entries dense">
        {entries.map((item) => (
          <li key={item.id}>
            <span className="grow">
              {!item.entry.includes("@") && <span className="quiet">Anyone at </span>}
              {item.entry}
            </span>
            <IconButton
              icon={X}
              label={`Remove ${item.entry}`}
              onClick={() => confirmRemoveEntry(item)}
            />
          </li>
        ))}
        {!entries.length && <li className="quiet">The list is empty: only the owner gets in.</li>}
      </ul>
    </Section>
  );
}
