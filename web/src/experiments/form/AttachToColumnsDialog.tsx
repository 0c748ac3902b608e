import { api, unwrapResponse } from "../../api/client";
import { ItemPickerDialog } from "../../library/ItemPickerDialog";
import type { ListedItem } from "../../library/items";
import { showToast } from "../../ui/toast";
import { type Column, getColumnKind, getColumnName } from "../columns";

interface AttachToColumnsDialogProps {
  columns: Column[];
  /** The index of the column that is selected initially. */
  position: number;
  onChange: (update: (columns: Column[]) => Column[]) => void;
  onClose: () => void;
}

/** Appends library items to the system prompt of one model column, or of all of them. */
export function AttachToColumnsDialog(props: AttachToColumnsDialogProps) {
  const { columns, position, onChange, onClose } = props;
  const modelColumns = [...columns.entries()].filter(
    ([, column]) => getColumnKind(column) === "model",
  );
  async function attachItems(items: ListedItem[], target: string) {
    const targets = modelColumns.filter(([index]) => !target || target === `${index}`);
    const body = {
      item_ids: items.map(({ id }) => id),
      system_prompts: targets.map(([, column]) => column.context_text),
    };
    const { items: texts } = await unwrapResponse(
      api.POST("/api/library/system-prompts", { body }),
    );
    const textsByIndex = new Map(targets.map(([index], order) => [index, texts[order]]));
    onChange((current) =>
      current.map((column, index) => ({
        ...column,
        context_text: textsByIndex.get(index) ?? column.context_text,
      })),
    );
    showToast(`Attached ${items.map(({ title }) => title).join(", ")}`);
  }
  return (
    <ItemPickerDialog
      targets={modelColumns.map(([index, column]) => [
        `${index}`,
        `Pane ${index + 1}, ${getColumnName(column, columns)}`,
      ])}
      initialTarget={`${position}`}
      onAttach={attachItems}
      onClose={onClose}
    />
  );
}
