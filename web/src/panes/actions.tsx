import {
  ArrowLeft,
  ArrowRight,
  Box,
  CopyPlus,
  Crown,
  FastForward,
  Maximize2,
  MessageSquare,
  Minimize2,
  Pencil,
  SlidersHorizontal,
  Split,
  Square,
  Volume2,
  VolumeOff,
  X,
} from "lucide-react";
import { lazy } from "react";
import { api, unwrapResponse, withPathParams } from "../api/client";
import type { Chat, ChatChange, NewChat, Session } from "../api/types";
import { useLayoutStore } from "../app/layout";
import { focusComposer } from "../composer/draft";
import { getShortModelName } from "../models/catalogue";
import { updateSession } from "../sessions/actions";
import {
  enqueueSessionEdit,
  getBusyChatIds,
  refreshSession,
  useSessionStore,
} from "../sessions/store";
import { answerMissedPrompts, stopAnswers } from "../sessions/turns";
import type { Action } from "../ui/action";
import { openConfirmDialog, openDialog } from "../ui/dialogs";
import { showToast } from "../ui/toast";
import { getPaneName } from "./identity";
import { useViewStore } from "./view";

const ModelPicker = lazy(() => import("../models/ModelPicker"));
const PaneSetupDialog = lazy(() => import("./SetupDialog"));
const SweepDialog = lazy(() => import("./SweepDialog"));

/** The server enforces this limit. The client uses it only to disable buttons. */
export const MAX_PANES = 16;

export const updatePane = (chat_id: string, body: ChatChange) =>
  enqueueSessionEdit(() =>
    unwrapResponse(api.PATCH("/api/chats/{chat_id}", { ...withPathParams({ chat_id }), body })),
  );

export const updateAllPanes = (session_id: string, body: ChatChange) =>
  enqueueSessionEdit(() =>
    unwrapResponse(
      api.PATCH("/api/sessions/{session_id}/chats", { ...withPathParams({ session_id }), body }),
    ),
  );

export const addPanes = (session_id: string, chats: NewChat[], position?: number) =>
  enqueueSessionEdit(() =>
    unwrapResponse(
      api.POST("/api/sessions/{session_id}/chats", {
        ...withPathParams({ session_id }),
        body: { chats, position },
      }),
    ),
  );

export function movePane(session: Session, id: string, position: number) {
  const otherIds = session.chats.map((chat) => chat.id).filter((otherId) => otherId !== id);
  return updateSession(session.id, { chat_order: otherIds.toSpliced(position, 0, id) });
}

/** Returns a pane's setup without its history. */
export const toNewChat = ({ model_name, context_text, settings, tools, title }: Chat): NewChat => ({
  model_name,
  context_text,
  settings,
  tools,
  title,
});

async function removePane(chat: Chat) {
  const path = withPathParams({ chat_id: chat.id });
  await enqueueSessionEdit(() => unwrapResponse(api.DELETE("/api/chats/{chat_id}", path)));
  const body = { position: chat.position };
  showToast(`Removed ${getPaneName(chat)}`, {
    label: "Undo",
    run: () =>
      enqueueSessionEdit(() =>
        unwrapResponse(api.POST("/api/chats/{chat_id}/restore", { ...path, body })),
      ),
  });
}

export function openAddPaneDialog(session: Session) {
  async function addPane(model_name: string) {
    const { chats } = await addPanes(session.id, [{ model_name }]);
    useViewStore.setState({
      maximizedChatId: useLayoutStore.getState().isMobile ? chats.at(-1)?.id : null,
    });
    requestAnimationFrame(() =>
      document
        .querySelector(".pane-header:last-child")
        ?.scrollIntoView({ block: "nearest", inline: "end" }),
    );
  }
  openDialog(<ModelPicker title="Add pane" onSelect={addPane} />);
}

export function openSavePresetDialog(session: Session) {
  openConfirmDialog({
    title: "Save panes as a preset",
    text: "New sessions can start from these models, system prompts and settings. A preset of the same name is replaced.",
    field: { label: "Name", required: true },
    submitLabel: "Save",
    async onSubmit(name) {
      await unwrapResponse(
        api.POST("/api/presets", { body: { name, chats: session.chats.map(toNewChat) } }),
      );
      showToast(`Saved the preset ${name}`);
    },
  });
}

export const openModelPicker = (chat: Chat) =>
  openDialog(
    <ModelPicker
      title="Change model"
      onSelect={(model_name) => updatePane(chat.id, { model_name })}
    />,
  );

export const openSetupDialog = (chat: Chat) => openDialog(<PaneSetupDialog chatId={chat.id} />);

const openRenameDialog = (chat: Chat) =>
  openConfirmDialog({
    title: "Rename pane",
    field: {
      label: "Name",
      value: chat.title ?? "",
      placeholder: getShortModelName(chat.model_name),
    },
    submitLabel: "Rename",
    onSubmit: (title) => updatePane(chat.id, { title: title || null }),
  });

async function handleCatchUp(chat: Chat) {
  const { rows } = useSessionStore.getState();
  await answerMissedPrompts(chat.id);
  await refreshSession();
  if (useSessionStore.getState().rows === rows && !getBusyChatIds().includes(chat.id))
    showToast(`${getPaneName(chat)} has missed no prompt`);
}

function setPromptTarget(chat: Chat) {
  useViewStore.setState({ targetChatId: chat.id });
  // Wait until the closing menu has restored focus to its trigger.
  setTimeout(focusComposer, 50);
}

/**
 * Returns the action groups of a pane's menu. The caller supplies `contextActions` from library/,
 * which imports this module and therefore cannot be imported here.
 */
export function getPaneActions(session: Session, chat: Chat, contextActions: Action[]): Action[][] {
  const { id, position, muted } = chat;
  const paneCount = session.chats.length;
  const { isMobile } = useLayoutStore.getState();
  const isMaximized = !isMobile && useViewStore.getState().maximizedChatId === id;
  return [
    [
      { label: "Change model", icon: Box, run: () => openModelPicker(chat) },
      { label: "Set up", icon: SlidersHorizontal, run: () => openSetupDialog(chat) },
      ...contextActions,
      {
        label: "Sweep a setting",
        icon: Split,
        disabled: paneCount >= MAX_PANES,
        run: () => openDialog(<SweepDialog chat={chat} />),
      },
    ],
    [
      { label: "Talk to this pane only", icon: MessageSquare, run: () => setPromptTarget(chat) },
      getBusyChatIds().includes(id)
        ? { label: "Stop", icon: Square, run: () => stopAnswers(session.id, [id]) }
        : { label: "Catch up", icon: FastForward, run: () => handleCatchUp(chat) },
      {
        label: muted ? "Unmute" : "Mute",
        icon: muted ? Volume2 : VolumeOff,
        run: () => updatePane(id, { muted: !muted }),
      },
      {
        label: "Make master",
        icon: Crown,
        disabled: position === session.master_chat_index,
        run: () => updateSession(session.id, { master_chat_index: position }),
      },
    ],
    [
      { label: "Rename", icon: Pencil, run: () => openRenameDialog(chat) },
      {
        label: "Duplicate",
        icon: CopyPlus,
        disabled: paneCount >= MAX_PANES,
        run: () =>
          enqueueSessionEdit(() =>
            unwrapResponse(
              api.POST("/api/chats/{chat_id}/duplicate", withPathParams({ chat_id: id })),
            ),
          ),
      },
      {
        label: isMaximized ? "Show all panes" : "Maximise",
        icon: isMaximized ? Minimize2 : Maximize2,
        shortcut: position < 9 ? `shift+${position + 1}` : undefined,
        disabled: paneCount === 1 || isMobile,
        run: () => useViewStore.setState({ maximizedChatId: isMaximized ? null : id }),
      },
      {
        label: "Move left",
        icon: ArrowLeft,
        disabled: position === 0,
        run: () => movePane(session, id, position - 1),
      },
      {
        label: "Move right",
        icon: ArrowRight,
        disabled: position === paneCount - 1,
        run: () => movePane(session, id, position + 1),
      },
    ],
    [
      {
        label: "Remove",
        icon: X,
        danger: true,
        disabled: paneCount === 1,
        run: () => removePane(chat),
      },
    ],
  ];
}
