// Opens a session and scrolls to a history search match.
import type { Schemas } from "../api/types";
import { useLayoutStore } from "../app/layout";
import { navigate } from "../app/router";
import { useViewStore } from "../panes/view";
import { loadOlderRows, refreshSession, useSessionStore } from "../sessions/store";
import { selectAnswer, selectPrompt } from "../sessions/turns";
import { showToast } from "../ui/toast";

export type HistoryMatch = Schemas["HistoryMatch"];

const MAX_WAIT_FRAMES = 600;

/**
 * Polls `getValue` on each animation frame and returns its first truthy result, or undefined after
 * `MAX_WAIT_FRAMES` frames.
 */
async function waitForValue<T>(
  getValue: () => T | null | undefined | false,
): Promise<T | undefined> {
  for (let frame = 0; frame < MAX_WAIT_FRAMES; frame++) {
    await new Promise(requestAnimationFrame);
    const value = getValue();
    if (value) return value;
  }
}

export async function openMatch(match: HistoryMatch) {
  const { session_id, prompt_id, chat_id, message_id } = match;
  const getState = useSessionStore.getState;
  const isSessionOpen = () => getState().session?.id === session_id;
  const hasRow = () => getState().rows.some(({ prompt }) => prompt.id === prompt_id);
  navigate(`/s/${session_id}`);
  if (!(await waitForValue(isSessionOpen))) return;
  if (!match.shown) {
    await selectPrompt(prompt_id);
    if (message_id) await selectAnswer(message_id);
    await refreshSession();
    showToast("Switched to the version that matched. The arrows beside it lead to the others.");
  }
  while (isSessionOpen() && !hasRow() && getState().before !== null) await loadOlderRows();
  if (chat_id && (useLayoutStore.getState().isMobile || useViewStore.getState().maximizedChatId))
    useViewStore.setState({ maximizedChatId: chat_id });

  const selector = message_id
    ? `[data-answer="${message_id}"]`
    : `[data-prompt="${prompt_id}"] .prompt`;
  const element = await waitForValue(() => document.querySelector(selector));
  if (element) highlightMatch(element, match.excerpt);
}

function highlightMatch(element: Element, { text, marks }: HistoryMatch["excerpt"]) {
  const characters = [...text];
  const words = marks.map(({ start, end }) => characters.slice(start, end).join(""));
  // A semantic match has no marked words, so the start of its excerpt is used to locate it.
  const leadingText = text.match(/[\p{L}\p{N}][\p{L}\p{N} ]{10,30}/u)?.[0];
  const ranges = findTextRanges(
    element,
    words.length > 0 ? words : leadingText ? [leadingText] : [],
  );
  CSS.highlights?.set("match", new Highlight(...(words.length > 0 ? ranges : [])));
  const scrollTarget = ranges[0]?.startContainer.parentElement ?? element;
  const isTall = scrollTarget.getBoundingClientRect().height > innerHeight / 2;
  scrollTarget.scrollIntoView({ block: isTall ? "start" : "center", inline: "nearest" });
  const scrollContainer = element.closest(".transcript");
  if (isTall && scrollContainer) {
    const top = (ranges[0] ?? scrollTarget).getBoundingClientRect().top;
    scrollContainer.scrollTop += top - innerHeight / 3;
  }
  element.animate({ backgroundColor: ["#f5c54233", "transparent"] }, 2500);
}

function findTextRanges(element: Element, words: string[]): Range[] {
  const ranges = [];
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  for (let node = walker.nextNode(); node; node = walker.nextNode())
    for (const word of new Set(words)) {
      const start = node.textContent?.indexOf(word) ?? -1;
      if (start < 0) continue;
      const range = new Range();
      range.setStart(node, start);
      range.setEnd(node, start + word.length);
      ranges.push(range);
    }
  return ranges;
}
