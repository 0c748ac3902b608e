// Actions that open the library's page and dialogs, which are loaded on first use.
import { BookPlus, Library, Save, Search } from "lucide-react";
import { lazy } from "react";
import type { Chat } from "../api/types";
import { navigate } from "../app/router";
import type { Action } from "../ui/action";
import { openDialog } from "../ui/dialogs";

const AttachContextDialog = lazy(() => import("./AttachContextDialog"));
const HistorySearchDialog = lazy(() => import("./HistorySearchDialog"));
const ItemEditor = lazy(() => import("./ItemEditor"));

export const searchHistoryAction = {
  label: "Search history",
  icon: Search,
  shortcut: "mod+shift+f",
  run: () => openDialog(<HistorySearchDialog />),
} satisfies Action;

export const libraryCommands: Action[] = [
  searchHistoryAction,
  { label: "Open the library", icon: Library, run: () => navigate("/library") },
];

/** Returns the action that attaches items to `chat`, or to all panes if `chat` is omitted. */
export const getAttachContextAction = (chat?: Chat): Action => ({
  label: "Attach context",
  icon: BookPlus,
  run: () => openDialog(<AttachContextDialog chatId={chat?.id} />),
});

export const getContextActions = (chat: Chat): Action[] => [
  getAttachContextAction(chat),
  {
    label: "Save system prompt to library",
    icon: Save,
    disabled: !chat.context_text.trim(),
    run: () => openDialog(<ItemEditor item={{ content: chat.context_text }} />),
  },
];
