import type { LucideIcon } from "lucide-react";

/** A command that the user can run from a menu, the command palette or a keyboard shortcut. */
export interface Action {
  label: string;
  icon: LucideIcon;
  /** Executes the action. If it throws, the error message is shown to the user. */
  run: () => unknown;
  /** A key combination such as `mod+k`. One without `mod` works only outside text fields. */
  shortcut?: string;
  /** The target of the action, which the command palette shows after the label. */
  scope?: string;
  /** Whether this action is the currently selected one of several options. */
  current?: boolean;
  disabled?: boolean;
  danger?: boolean;
}

const MODIFIER_LABELS: Record<string, string> = /Mac|iPhone|iPad/.test(navigator.userAgent)
  ? { mod: "⌘", shift: "⇧" }
  : { mod: "Ctrl", shift: "Shift" };

export const formatShortcut = (shortcut: string) =>
  shortcut
    .split("+")
    .map((key) => MODIFIER_LABELS[key] ?? key.toUpperCase())
    .join(" ");
