import { Bookmark, ChartBar, Diff, Plus, Square, TextCursorInput } from "lucide-react";
import { lazy } from "react";
import { getReviewAction } from "../agents/PendingApprovals";
import type { Session } from "../api/types";
import { focusComposer } from "../composer/draft";
import { getExportActions } from "../exports/actions";
import { getJudgeSessionAction, getLastPromptActions } from "../judge/actions";
import { getContextActions } from "../library/actions";
import {
  getPaneActions,
  MAX_PANES,
  openAddPaneDialog,
  openSavePresetDialog,
} from "../panes/actions";
import { getPaneLabel } from "../panes/identity";
import { toggleDiff } from "../panes/view";
import { getShareAction } from "../sharing/actions";
import type { Action } from "../ui/action";
import { openDialog } from "../ui/dialogs";
import { getBlindModeAction, getTagSessionAction } from "../votes/voteCommands";
import { getSessionActions } from "./actions";
import { getBusyChatIds, useSessionStore } from "./store";
import { stopAnswers } from "./turns";

const TotalsDialog = lazy(() => import("../metrics/TotalsDialog"));

/** Returns the actions of the buttons in the top bar. */
export const getToolbarActions = (session: Session) =>
  ({
    diff: {
      label: "Diff against the master",
      icon: Diff,
      shortcut: "d",
      disabled: session.chats.length < 2,
      run: toggleDiff,
    },
    blind: getBlindModeAction(session),
    totals: {
      label: "Totals for each pane",
      icon: ChartBar,
      shortcut: "t",
      run: () => openDialog(<TotalsDialog />),
    },
    add: {
      label: "Add pane",
      icon: Plus,
      shortcut: "a",
      disabled: session.chats.length >= MAX_PANES,
      run: () => openAddPaneDialog(session),
    },
  }) satisfies Record<string, Action>;

export const getSessionMenuGroups = (session: Session): Action[][] => [
  [
    { label: "Save panes as a preset", icon: Bookmark, run: () => openSavePresetDialog(session) },
    getTagSessionAction(session),
  ],
  [getJudgeSessionAction(session)],
  [
    getShareAction({ subject: { session_id: session.id } }, session.sealed_prompt_id !== null),
    ...getExportActions(session),
  ],
  ...getSessionActions(session),
];

export function getSessionCommands(): Action[] {
  const { session, rows } = useSessionStore.getState();
  if (!session) return [];
  return [
    { label: "Write a prompt", icon: TextCursorInput, shortcut: "/", run: focusComposer },
    {
      label: "Stop all answers",
      icon: Square,
      shortcut: "mod+.",
      disabled: getBusyChatIds().length === 0,
      run: () => stopAnswers(session.id),
    },
    getReviewAction(),
    ...getLastPromptActions(rows.at(-1)),
    ...Object.values(getToolbarActions(session)),
    ...getSessionMenuGroups(session).flat(),
    ...session.chats.flatMap((chat) =>
      getPaneActions(session, chat, getContextActions(chat))
        .flat()
        .map((action) => ({ ...action, scope: getPaneLabel(chat) })),
    ),
  ];
}
