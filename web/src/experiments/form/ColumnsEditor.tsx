import { Bookmark, CopyPlus, Plus, ScrollText, SlidersHorizontal, X } from "lucide-react";
import { useState } from "react";
import { api, unwrapResponse } from "../../api/client";
import type { ChatChange, Schemas } from "../../api/types";
import { useAsyncData } from "../../api/useAsyncData";
import ModelPicker from "../../models/ModelPicker";
import { MAX_PANES } from "../../panes/actions";
import { useLastPanes } from "../../start/QuickStart";
import { Button, IconButton } from "../../ui/Button";
import { openDialog } from "../../ui/dialogs";
import { Menu } from "../../ui/Menu";
import {
  type Column,
  ColumnName,
  getColumnHueStyle,
  getColumnKind,
  isExternalColumn,
  LOGGED_MODEL_NAME,
  toColumn,
} from "../columns";
import { AttachToColumnsDialog } from "./AttachToColumnsDialog";
import { ColumnDialog } from "./ColumnDialog";

const loadPresets = () => unwrapResponse(api.GET("/api/presets"));

const applyColumnChange = (column: Column, change: ChatChange & Pick<Column, "prompts">) =>
  ({ ...column, ...change, settings: { ...column.settings, ...change.settings } }) as Column;

interface ColumnsEditorProps {
  columns: Column[];
  layout?: Schemas["Layout"];
  onChange: (update: (columns: Column[]) => Column[]) => void;
}

export function ColumnsEditor({ columns, layout, onChange }: ColumnsEditorProps) {
  const [editingIndex, setEditingIndex] = useState(-1);
  const [isAttaching, setIsAttaching] = useState(false);
  const lastPanes = useLastPanes();
  const presets = [
    ...(lastPanes ? [{ name: "The panes you used last", chats: lastPanes }] : []),
    ...(useAsyncData(loadPresets).data?.items ?? []),
  ];
  const isFull = columns.length >= MAX_PANES;
  const addColumn = (model_name: string) =>
    onChange((current) => [...current, toColumn({ model_name })]);
  const editingColumn = columns[editingIndex];
  return (
    <>
      {columns.length > 0 && (
        <ul className="draft-columns">
          {columns.map((item, position) => (
            // biome-ignore lint/suspicious/noArrayIndexKey: The index identifies the pane.
            <li key={position} className="cluster coloured" style={getColumnHueStyle(position)}>
              <div className="grow">
                <ColumnName columns={columns} position={position} />
              </div>
              <Button
                variant="ghost"
                icon={SlidersHorizontal}
                onClick={() => setEditingIndex(position)}
              >
                Set up
              </Button>
              <IconButton
                icon={CopyPlus}
                label={`Duplicate pane ${position + 1}`}
                disabled={isFull}
                onClick={() => onChange((current) => current.toSpliced(position, 0, item))}
              />
              <IconButton
                icon={X}
                label={`Remove pane ${position + 1}`}
                onClick={() => onChange((current) => current.toSpliced(position, 1))}
              />
            </li>
          ))}
        </ul>
      )}
      {columns.some(isExternalColumn) && (
        <p className="quiet small">
          For a Python or HTTP pane, the page can only reuse the earlier answers. To get new ones,
          export the original’s experiment file, and pass it to <code>abreast run</code>.
        </p>
      )}
      <div className="buttons">
        <Button
          icon={Plus}
          disabled={isFull}
          onClick={() => openDialog(<ModelPicker title="Add pane" onSelect={addColumn} />)}
        >
          Add pane
        </Button>
        {layout?.has_logged_answers &&
          !columns.some((column) => getColumnKind(column) === "logged") && (
            <Button
              icon={ScrollText}
              disabled={isFull}
              onClick={() => addColumn(LOGGED_MODEL_NAME)}
            >
              Add the logged answers
            </Button>
          )}
        {presets.length > 0 && (
          <Menu
            align="start"
            trigger={<Button icon={Bookmark}>Use a preset</Button>}
            groups={() => [
              presets.map(({ name, chats }) => ({
                label: name,
                icon: Bookmark,
                run: () => onChange(() => chats.map(toColumn)),
              })),
            ]}
          />
        )}
      </div>
      {isAttaching && (
        <AttachToColumnsDialog
          columns={columns}
          position={editingIndex}
          onChange={onChange}
          onClose={() => setIsAttaching(false)}
        />
      )}
      {editingColumn && !isAttaching && (
        <ColumnDialog
          position={editingIndex}
          column={editingColumn}
          variables={layout?.columns ?? []}
          onAttachContext={() => setIsAttaching(true)}
          onClose={() => setEditingIndex(-1)}
          onChange={(change) =>
            onChange((current) =>
              current.map((item, index) =>
                index === editingIndex ? applyColumnChange(item, change) : item,
              ),
            )
          }
          onChangeAll={
            columns.length > 1
              ? (change) =>
                  onChange((current) =>
                    current.map((item) =>
                      getColumnKind(item) === "model" ? applyColumnChange(item, change) : item,
                    ),
                  )
              : undefined
          }
        />
      )}
    </>
  );
}
