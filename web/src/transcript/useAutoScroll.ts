import { useCallback, useLayoutEffect, useRef, useState } from "react";

const BOTTOM_THRESHOLD_PX = 24;

/**
 * `latestPrompt` scrolls with new text until the latest prompt reaches the top, so that one long
 * answer does not push the others out of view. `bottom` stays scrolled to the bottom. `manual`
 * disables automatic scrolling.
 */
type ScrollMode = "latestPrompt" | "bottom" | "manual";

const getDistanceToBottom = (container: HTMLElement) =>
  container.scrollHeight - container.clientHeight - container.scrollTop;

export function useAutoScroll(oldestPromptId?: string, newestPromptId?: string) {
  const scrollRef = useRef<HTMLElement>(null);
  const contentRef = useRef<HTMLDivElement>(null);
  const modeRef = useRef<ScrollMode>("latestPrompt");
  /** The last recorded `scrollTop`, which distinguishes user scrolling from automatic scrolling. */
  const lastScrollTopRef = useRef(0);
  const anchorRef = useRef<{ row: HTMLElement; top: number }>(null);
  const [isScrolledUp, setIsScrolledUp] = useState(false);

  const updateScrollPosition = useCallback(() => {
    const container = scrollRef.current;
    if (!container) return;
    const selection = getSelection();
    const isSelecting = selection?.type === "Range" && container.contains(selection.anchorNode);
    const shouldAutoScroll = modeRef.current !== "manual" && !isSelecting;
    // Disable scroll anchoring during automatic scrolling, because its adjustments would be
    // misinterpreted as user scrolling.
    container.style.overflowAnchor = shouldAutoScroll ? "none" : "auto";
    if (shouldAutoScroll) {
      const headers = contentRef.current?.firstElementChild as HTMLElement;
      const lastRow = contentRef.current?.lastElementChild as HTMLElement;
      container.scrollTop =
        modeRef.current === "bottom"
          ? container.scrollHeight
          : lastRow.offsetTop - headers.offsetHeight;
    }
    lastScrollTopRef.current = container.scrollTop;
    if (anchorRef.current)
      anchorRef.current.top = anchorRef.current.row.offsetTop - container.scrollTop;
    setIsScrolledUp(getDistanceToBottom(container) > container.clientHeight / 4);
  }, []);

  useLayoutEffect(() => {
    const container = scrollRef.current;
    if (!container || !contentRef.current) return;
    function updateScrollMode(container: HTMLElement) {
      const scrollDelta = container.scrollTop - lastScrollTopRef.current;
      const isAtBottom =
        getDistanceToBottom(container) < (scrollDelta > 0 ? BOTTOM_THRESHOLD_PX : 1);
      if (Math.abs(scrollDelta) < 1) return;
      if (!isAtBottom) modeRef.current = "manual";
      else if (scrollDelta > 0) modeRef.current = "bottom";
    }
    // A scroll event may arrive after the content has grown again, so a resize also checks for user
    // scrolling before it updates the position.
    const handleScrollOrResize = () => {
      updateScrollMode(container);
      updateScrollPosition();
    };
    const observer = new ResizeObserver(handleScrollOrResize);
    observer.observe(contentRef.current);
    observer.observe(container);
    container.addEventListener("scroll", handleScrollOrResize, { passive: true });
    return () => {
      observer.disconnect();
      container.removeEventListener("scroll", handleScrollOrResize);
    };
  }, [updateScrollPosition]);

  // biome-ignore lint/correctness/useExhaustiveDependencies: Run when older rows are prepended.
  useLayoutEffect(() => {
    const container = scrollRef.current;
    if (container && anchorRef.current?.row.isConnected)
      container.scrollTop = anchorRef.current.row.offsetTop - anchorRef.current.top;
    const row = container?.querySelector<HTMLElement>(".row");
    anchorRef.current = row ? { row, top: 0 } : null;
    updateScrollPosition();
  }, [oldestPromptId, updateScrollPosition]);

  // biome-ignore lint/correctness/useExhaustiveDependencies: Run when a prompt is appended.
  useLayoutEffect(() => {
    modeRef.current = "latestPrompt";
    updateScrollPosition();
  }, [newestPromptId, updateScrollPosition]);

  function scrollToBottom() {
    getSelection()?.removeAllRanges();
    modeRef.current = "bottom";
    updateScrollPosition();
  }

  return { scrollRef, contentRef, isScrolledUp, scrollToBottom };
}
