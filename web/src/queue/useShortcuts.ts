import { useEffect, useEffectEvent } from "react";

/** Binds unmodified keys to `handlers`, except in a field or a popup, and ignores key repeat. */
export function useShortcuts(handlers: Record<string, (() => unknown) | undefined>) {
  const handleKeyDown = useEffectEvent((event: KeyboardEvent) => {
    if (event.repeat || event.isComposing || event.ctrlKey || event.metaKey || event.altKey) return;
    if ((event.target as Element).closest?.("input, textarea, select, .popup")) return;
    const { scrollWidth, clientWidth } = event.target as Element;
    if (event.key.startsWith("Arrow") && scrollWidth > clientWidth) return; // It scrolls code.
    const handler = handlers[event.key.toLowerCase()];
    if (!handler) return;
    event.preventDefault();
    handler();
  });
  useEffect(() => {
    addEventListener("keydown", handleKeyDown);
    return () => removeEventListener("keydown", handleKeyDown);
  }, []);
}
