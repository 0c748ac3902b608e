import { useRef, useState } from "react";
import { api, getErrorMessage, unwrapResponse, withFileBody } from "../../api/client";
import type { Schemas } from "../../api/types";
import { previewImport } from "../../library/fileImport";
import { deletePromptSet, loadPromptSets } from "../sets";
import { applyPromptSet, type UpdateDraft } from "./draft";
import type { Mapping } from "./roles";
import { buildSetArchive, findMissingPath } from "./setArchive";

/** The state of an upload that cannot be serialized, and is therefore not part of the draft. */
export interface Upload {
  file: File;
  /** The images and PDFs that the user selected for the rows of `file`. */
  mediaFiles: File[];
  columns: string[];
  /** The last set that `file` gave. It keeps the mapping visible while a change is uploaded. */
  lastSet?: Schemas["SetPreview"];
  /** The IDs of the sets that did not exist before `file` was uploaded. */
  createdSetIds: Set<string>;
  error?: string;
  isBusy?: boolean;
}

const postFile = (file: File, mapping: Mapping) =>
  unwrapResponse(
    api.POST("/api/prompt-sets", {
      params: { query: { ...mapping, name: file.name } },
      ...withFileBody(file, "application/octet-stream"),
    }),
  );

async function createPromptSet({ file, mediaFiles }: Upload, mapping: Mapping) {
  try {
    return await postFile(file, mapping);
  } catch (error) {
    const namedPath = findMissingPath(getErrorMessage(error));
    if (!namedPath || mediaFiles.length === 0) throw error;
    return postFile(await buildSetArchive(file, mediaFiles, namedPath), {
      ...mapping,
      table: file.name,
    });
  }
}

/** Returns the columns of a rejected `file`, because a different mapping may fix the error. */
async function loadColumns(file: File, { sheet, header_row }: Mapping) {
  // The library would read a `.txt` file as a document.
  const table = new File([file], file.name.replace(/\.txt(?=(\.gz)?$)/i, ".tsv"));
  return (await previewImport(table, { sheet, header_row })).columns;
}

/** The last successful upload. It keeps the mapping editable when the user returns to the form. */
let retainedUpload: Upload | undefined;

/** Uploads run in sequence, so that none returns a set that an earlier one is about to delete. */
let uploadQueue: Promise<void> = Promise.resolve();

/** Creates the set, and deletes those that earlier mappings of the same file created. */
async function replacePromptSet(upload: Upload, mapping: Mapping) {
  const existingSets = (await loadPromptSets()).items;
  const set = await createPromptSet(upload, mapping);
  if (!existingSets.some(({ id }) => id === set.id)) upload.createdSetIds.add(set.id);
  for (const id of upload.createdSetIds) {
    if (id === set.id) continue;
    upload.createdSetIds.delete(id);
    // The server refuses to delete a set that an experiment has used in the meantime.
    await deletePromptSet(id).catch(() => {});
  }
  return set;
}

/** Uploads a file as the draft's prompt set. Only the latest upload changes the draft. */
export function useSetUpload(setId: string | undefined, updateDraft: UpdateDraft) {
  const [upload, setUpload] = useState(
    setId && retainedUpload?.lastSet?.id === setId ? retainedUpload : undefined,
  );
  const latestUploadRef = useRef<Upload>(null);

  function uploadFile(file: File, mapping: Mapping, mediaFiles?: File[]) {
    const previous = upload?.file === file ? upload : undefined;
    const current: Upload = {
      file,
      mediaFiles: mediaFiles ?? previous?.mediaFiles ?? [],
      columns: previous?.columns ?? [],
      lastSet: previous?.lastSet,
      createdSetIds: previous?.createdSetIds ?? new Set(),
    };
    latestUploadRef.current = current;
    setUpload({ ...current, isBusy: true });
    updateDraft({ set: undefined, mapping });
    uploadQueue = uploadQueue.then(() => runUpload(current, mapping));
  }
  async function runUpload(current: Upload, mapping: Mapping) {
    if (latestUploadRef.current !== current) return;
    try {
      const set = await replacePromptSet(current, mapping);
      if (latestUploadRef.current !== current) return;
      retainedUpload = { ...current, columns: set.layout.columns, lastSet: set };
      setUpload(retainedUpload);
      updateDraft((draft) => applyPromptSet(draft, set));
    } catch (error) {
      const columns = await loadColumns(current.file, mapping).catch(() => current.columns);
      if (latestUploadRef.current === current)
        setUpload({ ...current, columns, error: getErrorMessage(error) });
    }
  }
  function clearUpload() {
    latestUploadRef.current = null;
    setUpload(undefined);
  }
  return { upload, uploadFile, clearUpload };
}
