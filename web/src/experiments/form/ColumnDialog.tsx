import { BookPlus } from "lucide-react";
import type { ChatChange } from "../../api/types";
import { TextField } from "../../library/components";
import { SetupDialog, type SetupHandlers } from "../../panes/SetupDialog";
import { Button } from "../../ui/Button";
import { Dialog } from "../../ui/Dialog";
import { type Column, getColumnKind, getDefaultColumnName } from "../columns";
import { TemplatesEditor } from "./TemplatesEditor";

interface ColumnDialogProps extends SetupHandlers {
  position: number;
  column: Column;
  /** The names that a template can substitute. */
  variables: string[];
  onChange: (change: ChatChange & Pick<Column, "prompts">) => void;
  onAttachContext: () => void;
  onClose: () => void;
}

/** Edits a column's name and templates, and its set-up if it is a model. */
export function ColumnDialog(props: ColumnDialogProps) {
  const { position, column, variables, onAttachContext, ...handlers } = props;
  const { onChange, onClose } = handlers;
  const kind = getColumnKind(column);
  const defaultName = getDefaultColumnName(column);
  const title = `Pane ${position + 1}, ${defaultName}`;
  const fields = (
    <>
      <TextField
        label="Name"
        placeholder={defaultName}
        value={column.title ?? ""}
        onChange={({ target }) => onChange({ title: target.value })}
      />
      {kind !== "logged" && (
        <TemplatesEditor
          templates={column.prompts ?? []}
          columns={variables}
          addLabel="Give this pane its own prompt template"
          onChange={(prompts) => onChange({ prompts })}
        />
      )}
    </>
  );
  return kind === "model" ? (
    <SetupDialog title={title} chat={column} {...handlers}>
      {fields}
      <div className="compact">
        <Button variant="ghost" icon={BookPlus} onClick={onAttachContext}>
          Attach context
        </Button>
      </div>
    </SetupDialog>
  ) : (
    <Dialog title={title} size="medium" onClose={onClose}>
      {fields}
      <div className="dialog-actions">
        <Button variant="primary" onClick={onClose}>
          Done
        </Button>
      </div>
    </Dialog>
  );
}
