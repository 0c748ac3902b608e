import { Download, FileCode, FileJson, FileSpreadsheet, FileText, Upload } from "lucide-react";
import { api, unwrapResponse, withFileBody } from "../api/client";
import type { SessionSummary } from "../api/types";
import { navigateToNewSession } from "../sessions/actions";
import type { Action } from "../ui/action";
import { downloadFile, openFilePicker } from "../ui/files";
import { formatPlural } from "../ui/format";
import { showToast } from "../ui/toast";

const FORMATS = [
  ["html", "a web page", FileCode],
  ["markdown", "Markdown", FileText],
  ["csv", "CSV", FileSpreadsheet],
  ["json", "JSON", FileJson],
] as const;

export const getExportActions = ({ id, sealed_prompt_id }: SessionSummary): Action[] =>
  FORMATS.map(([format, name, icon]) => ({
    label: `Export as ${name}`,
    icon,
    disabled: sealed_prompt_id !== null,
    run: () => downloadFile(`/api/sessions/${id}/export?format=${format}`),
  }));

async function importFile() {
  const [file] = await openFilePicker({ accept: ".json,application/json" });
  if (!file) return;
  const { items } = await unwrapResponse(
    api.POST("/api/import", withFileBody(file, "application/json")),
  );
  showToast(`Imported ${formatPlural(items.length, "session")}`);
  if (items[0]) navigateToNewSession(items[0]);
}

async function exportArchive() {
  const [sealedSession] = (await unwrapResponse(api.GET("/api/sealed-sessions"))).items;
  downloadFile("/api/export");
  if (!sealedSession) return;
  showToast(
    `“${sealedSession.title}” awaits a vote, so its last answers stay sealed in the file and after an import.`,
    {
      label: "Open it",
      run: () => navigateToNewSession(sealedSession),
    },
  );
}

export const archiveActions: Action[] = [
  { label: "Import from JSON", icon: Upload, run: importFile },
  { label: "Export everything", icon: Download, run: exportArchive },
];
