import { FileUp, FolderUp, History, Images, Table2 } from "lucide-react";
import type { Schemas } from "../../api/types";
import { useAsyncData } from "../../api/useAsyncData";
import { useDroppedFiles } from "../../composer/useDroppedFiles";
import { hasExtension, TABLE_EXTENSIONS } from "../../library/fileImport";
import { Button } from "../../ui/Button";
import { openDialog } from "../../ui/dialogs";
import { openFilePicker } from "../../ui/files";
import { formatPlural } from "../../ui/format";
import { Notice } from "../../ui/Notice";
import { loadPromptSets } from "../sets";
import { applyPromptSet, type Draft, type UpdateDraft } from "./draft";
import { EarlierSetsDialog } from "./EarlierSetsDialog";
import { PromptHistoryDialog } from "./PromptHistoryDialog";
import { RoleMapping } from "./RoleMapping";
import { describeUploadError } from "./roles";
import { findMissingPath } from "./setArchive";
import { TemplatesEditor } from "./TemplatesEditor";
import { useSetUpload } from "./useSetUpload";

type PromptSet = Schemas["SetPreview"];

const SET_EXTENSIONS = [...TABLE_EXTENSIONS, ".txt", ".zip"];

export function PromptSetEditor({ draft, onChange }: { draft: Draft; onChange: UpdateDraft }) {
  const { set, mapping, templates } = draft;
  const existingSets = useAsyncData(loadPromptSets).data?.items ?? [];
  const { upload, uploadFile, clearUpload } = useSetUpload(set?.id, onChange);
  const missingPath = findMissingPath(upload?.error);

  function selectPromptSet(set: PromptSet) {
    clearUpload();
    onChange((previous) => ({ ...applyPromptSet(previous, set), mapping: {} }));
  }
  function removePromptSet(id: string) {
    if (id !== set?.id) return;
    clearUpload();
    onChange({ set: undefined, mapping: {} });
  }
  function addMediaFiles(files: File[]) {
    if (!upload || files.length === 0) return;
    // A directory replaces the selection. Single files are added to it.
    const names = new Set(files.map(({ name }) => name));
    const keptFiles = files[0]?.webkitRelativePath
      ? []
      : upload.mediaFiles.filter((file) => !file.webkitRelativePath && !names.has(file.name));
    uploadFile(upload.file, mapping, [...keptFiles, ...files]);
  }
  function selectFiles(files: File[]) {
    const table = files.find((file) => hasExtension(file, SET_EXTENSIONS));
    if (!table && missingPath) return addMediaFiles(files);
    const file = table ?? files[0];
    if (file)
      uploadFile(
        file,
        {},
        files.filter((other) => other !== file),
      );
  }
  const selectFile = () =>
    openFilePicker({ accept: [...SET_EXTENSIONS, ".gz"].join() }).then(selectFiles);
  useDroppedFiles(selectFiles);
  return (
    <>
      <p className="quiet">
        A table of cases or a log of conversations, in CSV, xlsx, JSON, JSON Lines, Parquet or text.
      </p>
      <div className="buttons">
        <Button icon={FileUp} onClick={selectFile}>
          Choose a file
        </Button>
        <Button
          icon={History}
          onClick={() => openDialog(<PromptHistoryDialog onCreated={selectPromptSet} />)}
        >
          Past prompts
        </Button>
        {(existingSets.length > 0 || set) && (
          <Button
            icon={Table2}
            onClick={() =>
              openDialog(
                <EarlierSetsDialog onSelect={selectPromptSet} onDeleted={removePromptSet} />,
              )
            }
          >
            An earlier set
          </Button>
        )}
      </div>
      {(set || upload) && (
        <div className="stack chosen-set">
          <h3 className="truncate">
            <bdi>{set?.name ?? upload?.file.name}</bdi>{" "}
            <span className="quiet">{set && formatPlural(set.cases, "case")}</span>
          </h3>
          {upload && (
            <RoleMapping
              upload={upload}
              mapping={mapping}
              onChange={(mapping) => uploadFile(upload.file, mapping)}
            />
          )}
          {upload?.isBusy && <Notice tone="busy">Reading it</Notice>}
          {missingPath && (
            <MissingFiles
              path={missingPath}
              hasSelection={!!upload?.mediaFiles.length}
              onSelect={addMediaFiles}
            />
          )}
          {upload?.error && !missingPath && (
            <Notice tone="danger">{describeUploadError(upload.error)}</Notice>
          )}
          {set && <CasePreview set={set} />}
          {set && (
            <TemplatesEditor
              templates={templates}
              columns={set.layout.columns}
              addLabel="Ask from a template instead"
              onChange={(templates) => onChange({ templates })}
            />
          )}
        </div>
      )}
    </>
  );
}

interface MissingFilesProps {
  path: string;
  hasSelection: boolean;
  onSelect: (files: File[]) => void;
}

function MissingFiles({ path, hasSelection, onSelect }: MissingFilesProps) {
  return (
    <>
      <Notice tone={hasSelection ? "danger" : "warning"}>
        {hasSelection
          ? `${path} is not among the chosen files. Add it, or choose the directory that contains all of them.`
          : `Its rows name files, such as ${path}. Choose them, or drop them here.`}
      </Notice>
      <div className="buttons">
        <Button icon={Images} onClick={() => openFilePicker({ multiple: true }).then(onSelect)}>
          Choose the files
        </Button>
        <Button
          icon={FolderUp}
          onClick={() => openFilePicker({ webkitdirectory: true }).then(onSelect)}
        >
          Choose their directory
        </Button>
      </div>
    </>
  );
}

function CasePreview({ set }: { set: PromptSet }) {
  return (
    <ol className="first-cases small quiet" aria-label="The first cases">
      {set.first_cases.slice(0, 3).map((item, index) => {
        const { turns, variables, messages = [], files = [], choices = [] } = item;
        const chips = [
          turns.length > 1 && formatPlural(turns.length, "turn"),
          messages.length > 1 && formatPlural(messages.length, "message"),
          choices.length > 0 && formatPlural(choices.length, "choice"),
          files.length > 0 && formatPlural(files.length, "file"),
        ];
        const expected = describeExpected(item);
        return (
          // biome-ignore lint/suspicious/noArrayIndexKey: Cases may be equal and never reorder.
          <li key={index} className="cluster">
            <bdi className="grow truncate">{turns[0] ?? Object.values(variables).join(" · ")}</bdi>
            {chips.map(
              (chip) =>
                chip && (
                  <span key={chip} className="chip wide-only">
                    {chip}
                  </span>
                ),
            )}
            {expected && <bdi className="truncate">→ {expected}</bdi>}
          </li>
        );
      })}
    </ol>
  );
}

const describeExpected = ({ expected, expected_calls, accepted }: Schemas["Case"]) =>
  expected_calls?.map(({ name }) => `${name}()`).join(", ") ||
  accepted?.join(" or ") ||
  expected.findLast(Boolean);
