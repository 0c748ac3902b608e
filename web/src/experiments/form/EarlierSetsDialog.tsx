import { Trash2 } from "lucide-react";
import { useState } from "react";
import { getErrorMessage } from "../../api/client";
import type { Schemas } from "../../api/types";
import { useAsyncData } from "../../api/useAsyncData";
import { Button, IconButton } from "../../ui/Button";
import { Dialog } from "../../ui/Dialog";
import { closeDialog } from "../../ui/dialogs";
import { formatPlural } from "../../ui/format";
import { LoadingState, Notice } from "../../ui/Notice";
import { formatRunTime } from "../history/entries";
import { deletePromptSet, loadPromptSet, loadPromptSets } from "../sets";

interface EarlierSetsDialogProps {
  onSelect: (set: Schemas["SetPreview"]) => void;
  onDeleted: (id: string) => void;
}

export function EarlierSetsDialog({ onSelect, onDeleted }: EarlierSetsDialogProps) {
  const { data, error: loadError } = useAsyncData(loadPromptSets);
  const [deletedIds, setDeletedIds] = useState<string[]>([]);
  const [confirmingId, setConfirmingId] = useState<string>();
  const [error, setError] = useState<string>();
  const sets = data?.items.filter(({ id }) => !deletedIds.includes(id));
  const showError = (cause: unknown) => setError(getErrorMessage(cause));

  async function selectSet(id: string) {
    onSelect(await loadPromptSet(id));
    closeDialog();
  }
  async function deleteSet(id: string) {
    setConfirmingId(undefined);
    setError(undefined);
    await deletePromptSet(id);
    setDeletedIds((ids) => [...ids, id]);
    onDeleted(id);
  }
  return (
    <Dialog title="Earlier sets" size="medium">
      {!sets && <LoadingState error={loadError} />}
      {sets?.length === 0 && <Notice>There are no sets. Choose a file to create one.</Notice>}
      {error && <Notice tone="danger">{error}</Notice>}
      <ul className="earlier-sets">
        {sets?.map(({ id, name, cases, created_at }) => (
          <li key={id} className="cluster">
            <button type="button" className="grow" onClick={() => selectSet(id).catch(showError)}>
              <bdi className="truncate">{name}</bdi>
              <span className="quiet small numerals">
                {formatPlural(cases, "case")} · {formatRunTime(created_at)}
              </span>
            </button>
            {confirmingId === id ? (
              <>
                <Button autoFocus onClick={() => setConfirmingId(undefined)}>
                  Keep
                </Button>
                <Button variant="danger" onClick={() => deleteSet(id).catch(showError)}>
                  Delete
                </Button>
              </>
            ) : (
              <IconButton
                icon={Trash2}
                label={`Delete ${name}`}
                onClick={() => setConfirmingId(id)}
              />
            )}
          </li>
        ))}
      </ul>
    </Dialog>
  );
}
