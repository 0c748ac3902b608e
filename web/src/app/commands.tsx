import {
  BookOpen,
  ChartColumn,
  Command,
  FlaskConical,
  Monitor,
  Moon,
  PanelLeft,
  Settings,
  SquarePen,
  Sun,
  Trophy,
} from "lucide-react";
import { lazy } from "react";
import { accountActions } from "../account/actions";
import { archiveActions } from "../exports/actions";
import { libraryCommands } from "../library/actions";
import { getSessionCommands } from "../sessions/commands";
import type { Action } from "../ui/action";
import { openDialog } from "../ui/dialogs";
import { getToastCommands, runWithErrorToast } from "../ui/toast";
import { getVoteCommands } from "../votes/voteCommands";
import { getTheme, setTheme, type Theme, toggleSidebar } from "./layout";
import { navigate } from "./router";

const CommandPalette = lazy(() => import("./CommandPalette"));

export const openPalette = () => openDialog(<CommandPalette commands={getAllCommands()} />);

const getThemeActionProps = (theme: Theme) => ({
  current: theme === getTheme(),
  run: () => setTheme(theme),
});

/** Returns the action groups of the sidebar's More menu. */
export const getMoreMenuGroups = (): Action[][] => [
  archiveActions,
  [
    { label: "Light theme", icon: Sun, ...getThemeActionProps("light") },
    { label: "Dark theme", icon: Moon, ...getThemeActionProps("dark") },
    { label: "System theme", icon: Monitor, ...getThemeActionProps("system") },
  ],
  [
    { label: "Usage", icon: ChartColumn, run: () => navigate("/usage") },
    { label: "API reference", icon: BookOpen, run: () => open("/docs") },
  ],
  accountActions,
];

/** Returns the currently enabled commands, for the command palette and keyboard shortcuts. */
const getAllCommands = (): Action[] =>
  [
    { label: "New session", icon: SquarePen, shortcut: "mod+shift+o", run: () => navigate("/") },
    ...getToastCommands(),
    ...getVoteCommands(),
    ...getSessionCommands(),
    ...libraryCommands,
    { label: "Experiments", icon: FlaskConical, run: () => navigate("/experiments") },
    { label: "New experiment", icon: FlaskConical, run: () => navigate("/experiments/new") },
    { label: "Ranking", icon: Trophy, run: () => navigate("/ranking") },
    { label: "Settings", icon: Settings, run: () => navigate("/settings") },
    { label: "Show or hide the sidebar", icon: PanelLeft, shortcut: "mod+b", run: toggleSidebar },
    { label: "Commands and shortcuts", icon: Command, shortcut: "mod+k", run: openPalette },
    ...getMoreMenuGroups().flat(),
  ].filter((command: Action) => !command.disabled);

export function registerShortcuts() {
  function handleKeyDown(event: KeyboardEvent) {
    const hasModifier = event.ctrlKey || event.metaKey;
    const ignoredSelector = hasModifier ? ".dialog" : "input, textarea, select, .popup";
    if (event.altKey || event.isComposing || (event.target as Element).closest?.(ignoredSelector))
      return;
    const shortcut =
      `${hasModifier ? "mod+" : ""}${hasModifier && event.shiftKey ? "shift+" : ""}${event.key}`.toLowerCase();
    // The character for Shift plus a digit depends on the keyboard layout, so these shortcuts are
    // matched by physical key (`event.code`).
    const physicalShortcut =
      !hasModifier && event.shiftKey && event.code.replace("Digit", "shift+");
    const commands = getAllCommands();
    const command =
      commands.find((candidate) => candidate.shortcut === shortcut) ??
      commands.find((candidate) => candidate.shortcut === physicalShortcut);
    if (!command) return;
    event.preventDefault();
    runWithErrorToast(command.run);
  }
  addEventListener("keydown", handleKeyDown);
  return () => removeEventListener("keydown", handleKeyDown);
}
