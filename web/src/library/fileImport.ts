import { api, unwrapResponse, withFileBody } from "../api/client";
import type { operations } from "../api/schema";
import type { Schemas } from "../api/types";

export type ImportOptions = Omit<operations["import_file"]["parameters"]["query"], "name">;
export type ImportProgress = Schemas["ImportProgress"];

export const TABLE_EXTENSIONS = [".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".ndjson", ".parquet"];
const DOCUMENT_EXTENSIONS = [".md", ".markdown", ".mdx", ".rst", ".adoc", ".txt", ".docx", ".pdf"];
export const SUPPORTED_EXTENSIONS = [...DOCUMENT_EXTENSIONS, ...TABLE_EXTENSIONS, ".gz"];

export const getRelativePath = (file: File) =>
  file.webkitRelativePath.replace(/^[^/]*\//, "") || file.name;
/** Returns whether the name of `file`, without a final `.gz`, ends in one of `extensions`. */
export const hasExtension = (file: File, extensions: string[]) =>
  extensions.some((extension) => file.name.toLowerCase().replace(/\.gz$/, "").endsWith(extension));
export const isTableFile = (file: File) => hasExtension(file, TABLE_EXTENSIONS);

/**
 * Returns why `file`, from a selected directory, is not imported, or undefined if it is. The files
 * of a hidden directory share one message, and Microsoft Office lock files count as hidden.
 */
export function getSkipMessage(file: File) {
  const path = getRelativePath(file);
  const hiddenPath = /^(?:.*?\/)??(?:\.|~\$)[^/]*/.exec(path)?.[0];
  if (hiddenPath) return `${hiddenPath}: It is hidden.`;
  if (hasExtension(file, [".json"]))
    return `${path}: A JSON file is usually configuration. Choose the file itself to import it.`;
  if (!hasExtension(file, SUPPORTED_EXTENSIONS)) return `${path}: Its format is not supported.`;
  return undefined;
}

const buildUploadRequest = (file: File, options: ImportOptions) => ({
  params: { query: { ...options, name: getRelativePath(file) } },
  ...withFileBody(file, "application/octet-stream"),
});

export const previewImport = (file: File, options: ImportOptions) =>
  unwrapResponse(api.POST("/api/library/import/preview", buildUploadRequest(file, options)));

/**
 * Imports `file`, and calls `onProgress` for each line of the streamed response. Throws unless the
 * server read the whole file.
 */
export async function importFile(
  file: File,
  options: ImportOptions,
  signal: AbortSignal,
  onProgress: (progress: ImportProgress) => void,
) {
  const body = await unwrapResponse(
    api.POST("/api/library/import", {
      ...buildUploadRequest(file, options),
      signal,
      parseAs: "stream",
    }),
  );
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  let partialLine = "";
  let lastProgress: ImportProgress | undefined;
  for (let chunk = await reader?.read(); chunk?.value; chunk = await reader?.read()) {
    const lines = (partialLine + chunk.value).split("\n");
    partialLine = lines.pop() ?? "";
    for (const line of lines) {
      lastProgress = JSON.parse(line) as ImportProgress;
      onProgress(lastProgress);
    }
  }
  if (!lastProgress || lastProgress.read < lastProgress.total)
    throw new Error(
      lastProgress?.error ?? "The import was cut short. Run it again to add the rest.",
    );
}
