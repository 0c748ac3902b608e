import { GitCompareArrows, Merge, Scale } from "lucide-react";
import { lazy } from "react";
import type { Row, Session } from "../api/types";
import type { Action } from "../ui/action";
import { openDialog } from "../ui/dialogs";
import type { OpinionDialogProps } from "./OpinionDialog";

const OpinionDialog = lazy(() => import("./OpinionDialog"));

export const OPINION_KINDS = {
  verdict: { name: "Judge", label: "Judge the answers", icon: Scale },
  differences: { name: "Differences", label: "List the differences", icon: GitCompareArrows },
  merge: { name: "Merged", label: "Merge into one answer", icon: Merge },
};

export const openOpinionDialog = (props: OpinionDialogProps) =>
  openDialog(<OpinionDialog {...props} />);

export const getOpinionActions = (promptId: string): Action[] =>
  (["verdict", "differences", "merge"] as const).map((kind) => ({
    ...OPINION_KINDS[kind],
    run: () =>
      openOpinionDialog({
        title: OPINION_KINDS[kind].label,
        kind,
        scope: { prompt_ids: [promptId], again: true },
      }),
  }));

export const getLastPromptActions = (row?: Row): Action[] =>
  row && row.answers.length > 1
    ? getOpinionActions(row.prompt.id).map((action) => ({ ...action, scope: "Last prompt" }))
    : [];

export const getJudgeSessionAction = (session: Session): Action => ({
  label: "Judge every prompt",
  icon: Scale,
  disabled: session.chats.length < 2,
  run: () =>
    openOpinionDialog({ title: "Judge every prompt", scope: { session_ids: [session.id] } }),
});
