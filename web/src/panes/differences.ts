import type { Setup } from "../api/types";
import { SETUP_FIELDS } from "./fields";

export interface SetupDifference {
  name: string;
  value: string;
  fullText: string;
}

/**
 * Returns up to 80 characters of `text`. If `allTexts` share a long prefix, the excerpt starts at
 * the first word that differs, because the prefix does not distinguish them.
 */
function getDistinctExcerpt(text: string, allTexts: string[]): string {
  const otherTexts = allTexts.filter((other) => other && other !== text);
  let prefixLength = 0;
  while (
    otherTexts.length > 0 &&
    prefixLength < text.length &&
    otherTexts.every((other) => other[prefixLength] === text[prefixLength])
  )
    prefixLength++;
  const start = prefixLength < 16 ? 0 : text.lastIndexOf(" ", prefixLength - 1) + 1;
  return (start ? "…" : "") + text.slice(start, start + 80).replace(/\s+/g, " ");
}

/**
 * Returns the fields that are set in `chat` and differ among `chats`. If there is only one chat,
 * returns all fields that are set.
 */
export function getSetupDifferences(chat: Setup, chats: Setup[]): SetupDifference[] {
  return SETUP_FIELDS.flatMap((field) => {
    const text = field.getText(chat);
    const allTexts = chats.map(field.getText);
    if (!text || (chats.length > 1 && allTexts.every((other) => other === text))) return [];
    return {
      name: field.shortLabel,
      value: getDistinctExcerpt(text, allTexts),
      fullText: `${field.label}: ${text.slice(0, 500)}`,
    };
  });
}
