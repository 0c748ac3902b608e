import { api, unwrapResponse, withPathParams } from "../api/client";
import type { Chat, Schemas, Session } from "../api/types";
import { updatePane } from "../panes/actions";
import { getPaneLabel, getPaneName } from "../panes/identity";
import { enqueueSessionEdit } from "../sessions/store";
import { showToast } from "../ui/toast";
import { isRelevant } from "./useSearch";

export type Item = Schemas["Item"];
export type ListedItem = Schemas["ListedItem"];

export interface ItemQuery {
  q?: string;
  mode?: "meaning";
  category?: string;
  tag?: string[];
  before?: number;
  limit?: number;
}

export const isShared = ({ owner }: { owner?: string }) => owner === "all";

export async function listItems(query: ItemQuery) {
  const list = await unwrapResponse(api.GET("/api/context-items", { params: { query } }));
  return { ...list, items: list.items.filter((item) => isRelevant(item)) };
}

export const getItem = (item_id: string) =>
  unwrapResponse(api.GET("/api/context-items/{item_id}", withPathParams({ item_id })));

const joinTitles = (items: ListedItem[]) => items.map(({ title }) => title).join(", ");

const copyItemsToChats = (session_id: string, items: ListedItem[], chat?: Chat) =>
  enqueueSessionEdit(async () => {
    const path = withPathParams({ session_id });
    const body = { item_ids: items.map(({ id }) => id), chat_ids: chat && [chat.id] };
    await unwrapResponse(api.POST("/api/sessions/{session_id}/context-items", { ...path, body }));
    return unwrapResponse(api.GET("/api/sessions/{session_id}", path));
  });

export async function attachItems(session: Session, items: ListedItem[], chat?: Chat) {
  await copyItemsToChats(session.id, items, chat);
  showToast(`Attached ${joinTitles(items)} to ${chat ? getPaneLabel(chat) : "all panes"}`);
}

/**
 * Duplicates `chat`, or the master pane if `chat` is omitted, and attaches `items` to the duplicate
 * only.
 */
export async function compareWithItems(session: Session, items: ListedItem[], chat?: Chat) {
  const baselineChat = chat ?? session.chats[session.master_chat_index];
  if (!baselineChat) return;
  for (const { title, content } of await Promise.all(items.map(({ id }) => getItem(id))))
    if (baselineChat.context_text.includes(content.trim()))
      throw new Error(
        `${getPaneLabel(baselineChat)} already has ${title}. Choose a pane without it.`,
      );
  const { chats } = await enqueueSessionEdit(() =>
    unwrapResponse(
      api.POST("/api/chats/{chat_id}/duplicate", withPathParams({ chat_id: baselineChat.id })),
    ),
  );
  const duplicateChat = chats[chats.findIndex(({ id }) => id === baselineChat.id) + 1];
  if (!duplicateChat) return;
  const title = [...`${getPaneName(baselineChat)} with ${joinTitles(items)}`]
    .slice(0, 200)
    .join("");
  // Enqueue both edits together, so that no prompt can be sent between them.
  await Promise.all([
    copyItemsToChats(session.id, items, duplicateChat),
    updatePane(duplicateChat.id, { title }),
  ]);
}
