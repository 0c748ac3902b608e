import {
  CircleDollarSign,
  CopyPlus,
  FileCode,
  FileJson,
  FileSpreadsheet,
  ListX,
  Pencil,
  RotateCw,
  Scale,
  Trash2,
  Trophy,
} from "lucide-react";
import { api, unwrapResponse, withPathParams } from "../api/client";
import type { Schemas } from "../api/types";
import { navigate } from "../app/router";
import { readQuery } from "../decision/comparison";
import { openOpinionDialog } from "../judge/actions";
import { getShareAction } from "../sharing/actions";
import type { Action } from "../ui/action";
import { openConfirmDialog } from "../ui/dialogs";
import { downloadBlob, downloadFile } from "../ui/files";
import { formatDollars } from "../ui/format";
import { type Experiment, isRunning } from "./components";
import { openFailureSet } from "./sets";

const getExperimentPathParams = ({ id }: Experiment) => withPathParams({ experiment_id: id });

export const cancelExperiment = (experiment: Experiment) =>
  unwrapResponse(
    api.POST("/api/experiments/{experiment_id}/cancel", getExperimentPathParams(experiment)),
  );

export const resumeExperiment = (experiment: Experiment, retry = false) =>
  unwrapResponse(
    api.POST("/api/experiments/{experiment_id}/resume", {
      ...getExperimentPathParams(experiment),
      body: { retry },
    }),
  );

export const addCheck = (experiment: Experiment, body: Schemas["Check"]) =>
  unwrapResponse(
    api.POST("/api/experiments/{experiment_id}/checks", {
      ...getExperimentPathParams(experiment),
      body,
    }),
  );

export const loadExperiment = (experiment_id: string) =>
  unwrapResponse(api.GET("/api/experiments/{experiment_id}", withPathParams({ experiment_id })));

export const loadRow = (experiment_id: string, index: number) =>
  unwrapResponse(
    api.GET(
      "/api/experiments/{experiment_id}/rows/{index}",
      withPathParams({ experiment_id, index }),
    ),
  );

export const openRowSession = (experiment_id: string, index: number) =>
  unwrapResponse(
    api.POST(
      "/api/experiments/{experiment_id}/rows/{index}/session",
      withPathParams({ experiment_id, index }),
    ),
  ).then((session) => navigate(`/s/${session.id}`));

/** Returns a file name that needs no quoting in a shell. */
export const getExperimentFileName = ({ title }: Experiment) =>
  `${
    title
      .replace(/\.\w+(\.gz)?$/, "")
      .match(/[\p{L}\p{N}]+/gu)
      ?.join("-")
      .slice(0, 40) ?? "experiment"
  }.yaml`;

export async function exportExperimentFile(experiment: Experiment) {
  const file = await unwrapResponse(
    api.GET("/api/experiments/{experiment_id}/export", {
      params: { path: { experiment_id: experiment.id }, query: { format: "yaml" } },
      parseAs: "blob",
    }),
  );
  downloadBlob(file as Blob, getExperimentFileName(experiment));
}

const updateExperiment = (experiment: Experiment, body: Schemas["ExperimentChange"]) =>
  unwrapResponse(
    api.PATCH("/api/experiments/{experiment_id}", { ...getExperimentPathParams(experiment), body }),
  );

/**
 * Parses `text` as a number, or returns undefined if it is blank. Invalid text throws an error that
 * names `label`, because treating a typo as a blank field would remove a spending cap.
 */
export function parseOptionalNumber(label: string, text: string): number | undefined {
  if (!text.trim()) return undefined;
  if (!Number.isFinite(Number(text))) throw new Error(`${label}: “${text}” is not a number.`);
  return Number(text);
}

/**
 * Opens a dialog that edits the spending cap of `experiment`. If the experiment stopped at its cap,
 * saving also resumes it under the new cap.
 */
export function openSpendingCapDialog(experiment: Experiment, reload: () => void) {
  const isCapped = experiment.status === "capped";
  openConfirmDialog({
    title: "Spending cap",
    text: `It has spent ${formatDollars(experiment.spent_usd)}.`,
    field: {
      label: "Cap in US dollars",
      value: `${experiment.cap_usd ?? ""}`,
      placeholder: "None",
    },
    submitLabel: isCapped ? "Save and go on" : "Save",
    async onSubmit(text) {
      await updateExperiment(experiment, { cap_usd: parseOptionalNumber("Cap", text) ?? null });
      if (isCapped) await resumeExperiment(experiment);
      reload();
    },
  });
}

export function getExperimentMenuGroups(experiment: Experiment, reload: () => void): Action[][] {
  const { id, title, progress, design } = experiment;
  const isSingleColumn = design.columns.length < 2;
  const openRanking = (filters: Record<string, string>) =>
    navigate(`/ranking?${new URLSearchParams({ experiment: id, ...filters })}`);
  const exportExperiment = (format: string) =>
    downloadFile(`/api/experiments/${id}/export?format=${format}`);
  return [
    [
      {
        label: "Rename",
        icon: Pencil,
        run: () =>
          openConfirmDialog({
            title: "Rename experiment",
            field: { label: "Title", value: title, required: true },
            submitLabel: "Save",
            onSubmit: (title) => updateExperiment(experiment, { title }).then(reload),
          }),
      },
      {
        label: "Change the cap",
        icon: CircleDollarSign,
        run: () => openSpendingCapDialog(experiment, reload),
      },
      {
        label: "Retry the errors",
        icon: RotateCw,
        disabled: isRunning(experiment) || progress.errors + progress.unchecked === 0,
        run: () => resumeExperiment(experiment, true).then(reload),
      },
      { label: "Edit a copy", icon: CopyPlus, run: () => navigate(`/experiments/new?from=${id}`) },
      {
        label: "Make a set from the failures",
        icon: ListX,
        disabled: !design.checks?.length,
        run: () => openFailureSet({ experiment_id: id }),
      },
    ],
    [
      {
        label: "Judge every row",
        icon: Scale,
        disabled: isSingleColumn || isRunning(experiment),
        run: () =>
          openOpinionDialog({
            title: "Judge every row",
            scope: { experiment_id: id },
            onRequested: (judge) => openRanking({ judge }),
          }),
      },
      {
        label: "See its ranking",
        icon: Trophy,
        disabled: isSingleColumn,
        run: () => openRanking({}),
      },
    ],
    [
      getShareAction({ subject: { experiment_id: id }, comparison: readQuery() }),
      { label: "Export as CSV", icon: FileSpreadsheet, run: () => exportExperiment("csv") },
      { label: "Export as JSON", icon: FileJson, run: () => exportExperiment("json") },
      {
        label: "Export as experiment file",
        icon: FileCode,
        run: () => exportExperimentFile(experiment),
      },
    ],
    [
      {
        label: "Delete",
        icon: Trash2,
        danger: true,
        run: () =>
          openConfirmDialog({
            title: "Delete experiment",
            text: `This deletes “${title}” for good, with its answers and their votes.`,
            submitLabel: "Delete",
            danger: true,
            onSubmit: () =>
              unwrapResponse(
                api.DELETE("/api/experiments/{experiment_id}", getExperimentPathParams(experiment)),
              ).then(() => navigate("/experiments")),
          }),
      },
    ],
  ];
}
