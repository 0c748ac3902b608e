import { useState } from "react";
import { bootData } from "../api/boot";
import { api, unwrapResponse, withPathParams } from "../api/client";
import { Dialog, DialogForm } from "../ui/Dialog";
import { closeDialog } from "../ui/dialogs";
import { Field } from "../ui/Field";
import { showToast } from "../ui/toast";
import { splitTags, TextField } from "./components";
import { type Item, isShared } from "./items";

interface ItemEditorProps {
  /** The item to edit or, if it has no `id`, the initial values of a new item. */
  item: Partial<Item>;
  onSaved?: () => unknown;
}

export default function ItemEditor({ item, onSaved }: ItemEditorProps) {
  const [initialForm] = useState({
    title: item.title ?? "",
    content: item.content ?? "",
    category: item.category ?? "",
    tags: item.tags?.join(", ") ?? "",
    shared: isShared(item),
  });
  const [form, setForm] = useState(initialForm);
  const getFieldProps = (name: "title" | "content" | "category" | "tags") => ({
    value: form[name],
    onChange: (event: { target: { value: string } }) =>
      setForm({ ...form, [name]: event.target.value }),
  });

  async function saveItem() {
    // Keep unedited tags as they are, because a tag created through the API may contain a comma.
    const tags = form.tags === initialForm.tags ? (item.tags ?? []) : splitTags(form.tags);
    const body = { ...form, category: form.category.trim() || null, tags };
    await (item.id
      ? unwrapResponse(
          api.PATCH("/api/context-items/{item_id}", {
            ...withPathParams({ item_id: item.id }),
            body,
          }),
        )
      : unwrapResponse(api.POST("/api/context-items", { body })));
    showToast(`Saved ${form.title}`);
    onSaved?.();
  }

  // Ask for confirmation, so that an accidental Escape or backdrop click does not discard edits.
  const handleClose = () =>
    (form === initialForm || confirm("Discard your changes?")) && closeDialog();

  if (initialForm.shared && !bootData.is_admin)
    return (
      <Dialog title={initialForm.title} size="medium">
        <p className="item-text" dir="auto">
          {initialForm.content}
        </p>
        <p className="quiet small">This item is shared. Only an admin can change it.</p>
      </Dialog>
    );
  return (
    <Dialog title={item.id ? "Edit item" : "New item"} size="medium" onClose={handleClose}>
      <DialogForm submitLabel="Save" onSubmit={saveItem}>
        <TextField label="Title" required maxLength={200} {...getFieldProps("title")} />
        <Field label="Content" hint={item.source && `Imported from ${item.source}`}>
          {(control) => (
            <textarea
              {...control}
              {...getFieldProps("content")}
              className="input item-content"
              dir="auto"
              required
            />
          )}
        </Field>
        <div className="library-grid">
          <TextField label="Category" maxLength={100} {...getFieldProps("category")} />
          <TextField label="Tags" placeholder="With commas between" {...getFieldProps("tags")} />
        </div>
        {bootData.is_admin && (
          <label className="cluster">
            <input
              type="checkbox"
              checked={form.shared}
              onChange={(event) => setForm({ ...form, shared: event.target.checked })}
            />
            Share with everyone
          </label>
        )}
      </DialogForm>
    </Dialog>
  );
}
