import { FlaskConical, Pencil, Pin, PinOff, Trash2 } from "lucide-react";
import { api, unwrapResponse, withPathParams } from "../api/client";
import type { NewChat, Prompt, Schemas, SessionSummary } from "../api/types";
import { navigate } from "../app/router";
import { getDraftStorage } from "../composer/draft";
import { getTargetStorage } from "../panes/view";
import type { Action } from "../ui/action";
import { openConfirmDialog } from "../ui/dialogs";
import { invalidateSessionList } from "./list";
import { enqueueSessionEdit, useSessionStore } from "./store";

export function navigateToNewSession({ id }: SessionSummary) {
  invalidateSessionList();
  navigate(`/s/${id}`);
}

export async function createSession(chats: NewChat[]) {
  navigateToNewSession(await unwrapResponse(api.POST("/api/sessions", { body: { chats } })));
}

export async function forkSession({ id }: Prompt) {
  navigateToNewSession(
    await unwrapResponse(
      api.POST("/api/prompts/{prompt_id}/fork", withPathParams({ prompt_id: id })),
    ),
  );
}

export const updateSession = (session_id: string, body: Schemas["SessionChange"]) =>
  enqueueSessionEdit(() =>
    unwrapResponse(
      api.PATCH("/api/sessions/{session_id}", { ...withPathParams({ session_id }), body }),
    ),
  );

async function deleteSession(session_id: string) {
  await unwrapResponse(api.DELETE("/api/sessions/{session_id}", withPathParams({ session_id })));
  getDraftStorage(session_id).write(null);
  getTargetStorage(session_id).write(null);
  if (useSessionStore.getState().id === session_id) navigate("/");
  await invalidateSessionList();
}

export const getSessionActions = ({ id, title, pinned }: SessionSummary): Action[][] => [
  [
    {
      label: "Rename session",
      icon: Pencil,
      run: () =>
        openConfirmDialog({
          title: "Rename session",
          field: { label: "Title", value: title, required: true },
          submitLabel: "Rename",
          onSubmit: (title) => updateSession(id, { title }),
        }),
    },
    {
      label: pinned ? "Unpin session" : "Pin session",
      icon: pinned ? PinOff : Pin,
      run: () => updateSession(id, { pinned: !pinned }),
    },
    {
      label: "Make a set from this session",
      icon: FlaskConical,
      run: async () => (await import("../experiments/sets")).openSessionSet(id),
    },
  ],
  [
    {
      label: "Delete session",
      icon: Trash2,
      danger: true,
      run: () =>
        openConfirmDialog({
          title: "Delete session",
          text: `“${title}” and all its answers will be deleted. This cannot be undone.`,
          submitLabel: "Delete",
          danger: true,
          onSubmit: () => deleteSession(id),
        }),
    },
  ],
];
