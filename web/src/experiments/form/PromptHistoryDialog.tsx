import { useState } from "react";
import { api, unwrapResponse } from "../../api/client";
import type { Schemas } from "../../api/types";
import { TextField } from "../../library/components";
import { Dialog, DialogForm } from "../../ui/Dialog";
import { parseOptionalNumber } from "../actions";

const FIELDS = [
  { key: "sessions", label: "The latest sessions", placeholder: "100" },
  { key: "turns", label: "Turns of each, at most", placeholder: "1" },
  { key: "tag", label: "Only with the tag", placeholder: "Any" },
] as const;

export function PromptHistoryDialog({
  onCreated,
}: {
  onCreated: (set: Schemas["SetPreview"]) => void;
}) {
  const [form, setForm] = useState({ sessions: "", turns: "", tag: "" });
  async function createPromptSet() {
    const body = {
      sessions: parseOptionalNumber("Sessions", form.sessions),
      turns: parseOptionalNumber("Turns", form.turns),
      tag: form.tag.trim() || undefined,
    };
    onCreated(await unwrapResponse(api.POST("/api/prompt-sets/from-history", { body })));
  }
  return (
    <Dialog title="Past prompts">
      <DialogForm submitLabel="Use them" onSubmit={createPromptSet}>
        <p className="quiet">Each session becomes one case. Prompts with files are left out.</p>
        {FIELDS.map(({ key, ...field }) => (
          <TextField
            key={key}
            {...field}
            onChange={({ target }) => setForm({ ...form, [key]: target.value })}
          />
        ))}
      </DialogForm>
    </Dialog>
  );
}
