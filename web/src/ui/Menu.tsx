import { Check } from "lucide-react";
import { cloneElement, type ReactElement, useState } from "react";
import { type Action, formatShortcut } from "./action";
import type MenuPopup from "./MenuPopup";
import { runWithErrorToast } from "./toast";

export interface MenuProps {
  trigger: ReactElement<Record<string, unknown>>;
  /** Returns the action groups when the menu opens. A separator is rendered between groups. */
  groups: () => Action[][];
  align?: "start" | "end";
}

/**
 * Renders only `trigger` until the first click, then loads `MenuPopup`. The menu code is loaded
 * lazily because it is a quarter of the page's JavaScript.
 */
export function Menu(props: MenuProps) {
  const [LoadedMenu, setLoadedMenu] = useState<typeof MenuPopup>();
  if (LoadedMenu) return <LoadedMenu {...props} />;
  async function openMenu() {
    const module = await import("./MenuPopup");
    setLoadedMenu(() => module.default);
  }
  return cloneElement(props.trigger, {
    "aria-haspopup": "menu",
    "aria-expanded": false,
    onClick: () => runWithErrorToast(openMenu),
  });
}

export function ActionLabel({ action }: { action: Action }) {
  return (
    <>
      <action.icon />
      <span className="grow truncate">
        {action.label} {action.scope && <span className="quiet">· {action.scope}</span>}
      </span>
      {action.current && <Check role="img" aria-label="(current)" />}
      {action.shortcut && <kbd aria-hidden>{formatShortcut(action.shortcut)}</kbd>}
    </>
  );
}
