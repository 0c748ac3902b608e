import type { KeyboardEvent } from "react";
import type { Attachment } from "../api/types";
import { createStorageItem } from "../ui/storage";

export interface Draft {
  /**
   * The prompt's ID and idempotency key. It is regenerated on each edit, so the server treats only
   * an unchanged draft as a retry.
   */
  id: string;
  content: string;
  files: Attachment[];
}

export const getDraftStorage = (sessionId: string) =>
  createStorageItem<Draft>(`draft.${sessionId}`);

export const COMPOSER_ID = "composer";

export const focusComposer = () => document.getElementById(COMPOSER_ID)?.focus();

/** Virtual keyboards have no Shift+Enter, so on touch devices Enter inserts a newline. */
const touchQuery = matchMedia("(pointer: coarse)");

/**
 * Returns whether a key event should send the prompt. Safari identifies the Enter key that ends an
 * IME composition only by `keyCode` 229.
 */
export const isSendKey = ({ key, shiftKey, ctrlKey, metaKey, nativeEvent }: KeyboardEvent) =>
  key === "Enter" &&
  (touchQuery.matches ? ctrlKey || metaKey : !shiftKey) &&
  !nativeEvent.isComposing &&
  nativeEvent.keyCode !== 229;
