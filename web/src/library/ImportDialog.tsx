import { FileUp, FolderUp } from "lucide-react";
import { useEffect, useEffectEvent, useState } from "react";
import { bootData } from "../api/boot";
import { getErrorMessage } from "../api/client";
import { Button } from "../ui/Button";
import { Dialog } from "../ui/Dialog";
import { closeDialog } from "../ui/dialogs";
import { openFilePicker } from "../ui/files";
import { formatCount, formatPlural } from "../ui/format";
import { Notice } from "../ui/Notice";
import { ColumnMapping } from "./ColumnMapping";
import { splitTags, TextField } from "./components";
import {
  getRelativePath,
  getSkipMessage,
  type ImportOptions,
  importFile,
  isTableFile,
  SUPPORTED_EXTENSIONS,
} from "./fileImport";

/** With more tables than this, the mapping form is hidden and default column names are used. */
const MAX_MAPPED_TABLES = 10;

interface ImportReport {
  /** The number of processed files. The fractional part is the progress within the current file. */
  processedFileCount: number;
  added: number;
  duplicates: number;
  skipped: number;
  failed: number;
  messages: string[];
}

export default function ImportDialog({ onImported }: { onImported: () => unknown }) {
  const [files, setFiles] = useState<File[]>();
  const [skipMessages, setSkipMessages] = useState<string[]>([]);
  const [mappings, setMappings] = useState(new Map<File, ImportOptions>());
  const [form, setForm] = useState({ category: "", tags: "", shared: false });
  const [report, setReport] = useState<ImportReport>();
  const [abortController] = useState(() => new AbortController());
  const handleClose = useEffectEvent(() => {
    if (!report) return;
    abortController.abort();
    onImported();
  });
  useEffect(() => () => handleClose(), []);

  async function importFiles(files: File[]) {
    const { category, tags, shared } = form;
    const commonOptions = { category: category.trim() || undefined, tag: splitTags(tags), shared };
    let currentReport: ImportReport = {
      processedFileCount: 0,
      added: 0,
      duplicates: 0,
      skipped: skipMessages.length,
      failed: 0,
      messages: skipMessages,
    };
    const updateReport = (change: Partial<ImportReport>) => {
      currentReport = { ...currentReport, ...change };
      setReport(currentReport);
    };
    updateReport({});
    for (const [index, file] of files.entries()) {
      const previousReport = currentReport;
      try {
        await importFile(
          file,
          { ...commonOptions, ...mappings.get(file) },
          abortController.signal,
          (progress) =>
            updateReport({
              processedFileCount: index + progress.read / (progress.total + 1),
              added: previousReport.added + progress.added,
              duplicates: previousReport.duplicates + progress.duplicates,
              skipped: currentReport.skipped + progress.skipped.length,
              messages: currentReport.messages.concat(
                progress.skipped.map(
                  ({ place, reason }) => `${getRelativePath(file)}, ${place}: ${reason}`,
                ),
              ),
            }),
        );
      } catch (error) {
        if (abortController.signal.aborted) return;
        const message = `${getRelativePath(file)}: ${getErrorMessage(error)}`;
        updateReport({
          failed: currentReport.failed + 1,
          messages: [...currentReport.messages, message],
        });
      }
      updateReport({ processedFileCount: index + 1 });
    }
    onImported();
  }

  const tables = files?.filter(isTableFile) ?? [];
  async function selectFiles(
    selection: Promise<File[]>,
    getMessage: (file: File) => string | undefined = () => undefined,
  ) {
    const selectedFiles = await selection;
    if (selectedFiles.length === 0) return;
    setFiles(selectedFiles.filter((file) => !getMessage(file)));
    setSkipMessages([...new Set(selectedFiles.flatMap((file) => getMessage(file) ?? []))].sort());
  }
  if (files && report) return <ImportProgressDialog report={report} fileCount={files.length} />;
  return (
    <Dialog title="Import" size="medium">
      <p className="quiet">
        A Markdown, text, Word or PDF file becomes one item, and so does each row of a CSV, TSV,
        xlsx, JSON or Parquet table. What the library already has is left out.
      </p>
      <div className="attachments">
        <Button
          icon={FileUp}
          onClick={() =>
            selectFiles(openFilePicker({ accept: SUPPORTED_EXTENSIONS.join(), multiple: true }))
          }
        >
          Choose files
        </Button>
        <Button
          icon={FolderUp}
          onClick={() => selectFiles(openFilePicker({ webkitdirectory: true }), getSkipMessage)}
        >
          Choose a folder
        </Button>
        <span className="quiet">{files && formatPlural(files.length, "file")}</span>
      </div>
      {tables.length > MAX_MAPPED_TABLES ? (
        <Notice>So many tables are read by their columns title, content, category and tags.</Notice>
      ) : (
        tables.map((file) => (
          <ColumnMapping
            key={`${getRelativePath(file)} ${file.lastModified}`}
            file={file}
            options={mappings.get(file)}
            onChange={(options) => setMappings(new Map(mappings).set(file, options))}
          />
        ))
      )}
      <div className="library-grid">
        <TextField
          label="Category"
          placeholder="For items that have none"
          maxLength={100}
          onChange={(event) => setForm({ ...form, category: event.target.value })}
        />
        <TextField
          label="Tags"
          placeholder="Added to every item"
          onChange={(event) => setForm({ ...form, tags: event.target.value })}
        />
      </div>
      {bootData.is_admin && (
        <label className="cluster">
          <input
            type="checkbox"
            onChange={(event) => setForm({ ...form, shared: event.target.checked })}
          />
          Share with everyone
        </label>
      )}
      <div className="dialog-actions">
        <Button onClick={closeDialog}>Cancel</Button>
        <Button
          variant="primary"
          disabled={!files?.length}
          onClick={() => files && importFiles(files)}
        >
          Import
        </Button>
      </div>
    </Dialog>
  );
}

function ImportProgressDialog({ report, fileCount }: { report: ImportReport; fileCount: number }) {
  const { processedFileCount, added, duplicates, skipped, failed, messages } = report;
  const isComplete = processedFileCount === fileCount;
  return (
    <Dialog title="Import" size="medium">
      <progress aria-label="Import" value={processedFileCount} max={fileCount} />
      <p role="status" className="numerals">
        Added {formatCount(added)}, already there {formatCount(duplicates)}, skipped{" "}
        {formatCount(skipped)}.
      </p>
      {failed > 0 && (
        <Notice tone="danger">{formatPlural(failed, "file")} could not be imported.</Notice>
      )}
      {messages.length > 0 && (
        <textarea
          className="input mono"
          aria-label="What was left out"
          readOnly
          value={messages.join("\n")}
        />
      )}
      <div className="dialog-actions">
        <Button variant={isComplete ? "primary" : "plain"} onClick={closeDialog}>
          {isComplete ? "Done" : "Stop"}
        </Button>
      </div>
    </Dialog>
  );
}
