import { type KeyboardEvent, type PointerEvent, useRef } from "react";
import type { Chat } from "../api/types";
import { runWithErrorToast } from "../ui/toast";
import { updatePane } from "./actions";
import { useViewStore } from "./view";

const MIN_WIDTH = 0.6;
const KEY_STEPS: Record<string, number> = { ArrowLeft: -0.1, ArrowRight: 0.1 };

/** Renders the drag handle between two panes. Resizing keeps their combined width constant. */
export function Resizer({ left, right }: { left: Chat; right: Chat }) {
  const dragRef = useRef<{ x: number; pixelsPerUnit: number }>(null);
  const width = useViewStore((view) => view.widths[left.id] ?? left.width);
  const combinedWidth = left.width + right.width;

  function resizePanes(requestedWidth: number) {
    const leftWidth = Math.max(MIN_WIDTH, Math.min(combinedWidth - MIN_WIDTH, requestedWidth));
    useViewStore.setState({
      widths: { [left.id]: leftWidth, [right.id]: combinedWidth - leftWidth },
    });
  }

  async function saveWidths() {
    dragRef.current = null;
    const { widths } = useViewStore.getState();
    await runWithErrorToast(() =>
      Promise.all(Object.entries(widths).map(([id, width]) => updatePane(id, { width }))),
    );
    if (useViewStore.getState().widths === widths) useViewStore.setState({ widths: {} });
  }

  function handlePointerDown(event: PointerEvent<HTMLElement>) {
    event.preventDefault();
    event.currentTarget.setPointerCapture(event.pointerId);
    const headerWidthPx = event.currentTarget.parentElement?.offsetWidth ?? 1;
    dragRef.current = { x: event.clientX, pixelsPerUnit: headerWidthPx / left.width };
  }

  function handlePointerMove({ clientX }: PointerEvent) {
    if (dragRef.current)
      resizePanes(left.width + (clientX - dragRef.current.x) / dragRef.current.pixelsPerUnit);
  }

  function handleKeyDown(event: KeyboardEvent) {
    const delta = KEY_STEPS[event.key];
    if (!delta) return;
    event.preventDefault();
    resizePanes(width + delta);
  }

  function equalizeWidths() {
    resizePanes(combinedWidth / 2);
    saveWidths();
  }

  return (
    <hr
      className="resizer"
      tabIndex={0}
      aria-label="Pane width"
      aria-orientation="vertical"
      aria-valuenow={Math.round((100 * width) / combinedWidth)}
      onPointerDown={handlePointerDown}
      onPointerMove={handlePointerMove}
      onLostPointerCapture={saveWidths}
      onKeyDown={handleKeyDown}
      onKeyUp={saveWidths}
      onDoubleClick={equalizeWidths}
    />
  );
}
