import type { CSSProperties } from "react";
import type { Chat } from "../api/types";
import { getShortModelName } from "../models/catalogue";

/** The hues are ordered so that consecutive panes have clearly different colours. */
const HUES = [262, 55, 165, 330, 95, 215, 20, 295, 135, 240, 355, 190, 75, 310, 115, 38];

/**
 * Returns a style that sets `--hue`. The `coloured` class derives `--pane`, `--pane-text` and
 * `--pane-tint` from it.
 */
export const getHueStyle = (chat: Pick<Chat, "colour">) =>
  ({ "--hue": HUES[chat.colour % HUES.length] }) as CSSProperties;

export const getPaneName = (chat: Chat) => chat.title ?? getShortModelName(chat.model_name);

/** Returns a label that is unique within the session, unlike the pane's name. */
export const getPaneLabel = (chat: Chat) => `Pane ${chat.position + 1}, ${getPaneName(chat)}`;

export function PaneBadge({ chat }: { chat: Pick<Chat, "colour" | "position"> }) {
  return (
    <span className="pane-badge coloured" style={getHueStyle(chat)}>
      {chat.position + 1}
    </span>
  );
}
