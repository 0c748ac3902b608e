// The view state of the session in this browser tab. Only `targetChatId` persists across reloads,
// as the draft does.
import { useMemo } from "react";
import { create } from "zustand";
import type { Chat, Session } from "../api/types";
import { useLayoutStore } from "../app/layout";
import { createStorageItem } from "../ui/storage";

interface ViewState {
  /** The maximized pane or, on mobile, the active tab. */
  maximizedChatId: string | null;
  /** The only recipient of the next prompt, or null to send it to all panes. */
  targetChatId: string | null;
  isDiffVisible: boolean;
  /** The unsaved pane widths during a resize, by chat ID. */
  widths: Record<string, number>;
}

export const useViewStore = create<ViewState>(() => ({
  maximizedChatId: null,
  targetChatId: null,
  isDiffVisible: false,
  widths: {},
}));

export const getTargetStorage = (sessionId: string) =>
  createStorageItem<string>(`target.${sessionId}`);

/**
 * Restores the stored `targetChatId` of `sessionId` and persists changes to it. Returns a cleanup
 * function that resets the view state.
 */
export function initializeView(sessionId: string) {
  const storage = getTargetStorage(sessionId);
  useViewStore.setState({ targetChatId: storage.read() });
  const unsubscribe = useViewStore.subscribe(
    ({ targetChatId }, previous) =>
      targetChatId !== previous.targetChatId && storage.write(targetChatId),
  );
  return () => {
    unsubscribe();
    useViewStore.setState(useViewStore.getInitialState());
  };
}

export const toggleDiff = () =>
  useViewStore.setState(({ isDiffVisible }) => ({ isDiffVisible: !isDiffVisible }));

export function useVisibleChats({ chats }: Session): Chat[] {
  const id = useViewStore((view) => view.maximizedChatId);
  const isMobile = useLayoutStore((layout) => layout.isMobile);
  return useMemo(() => {
    const maximizedChat = chats.find((chat) => chat.id === id) ?? (isMobile ? chats[0] : undefined);
    return maximizedChat ? [maximizedChat] : chats;
  }, [chats, id, isMobile]);
}
