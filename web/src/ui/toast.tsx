import { Undo2, X } from "lucide-react";
import { create } from "zustand";
import { getErrorMessage } from "../api/client";
import type { Action } from "./action";
import { Button, IconButton } from "./Button";

interface Toast {
  text: string;
  isError?: boolean;
  action?: Pick<Action, "label" | "run">;
  key: number;
}

const useToastStore = create<Toast[]>(() => []);
let lastKey = 0;

const dismissToast = (toast: Toast) =>
  useToastStore.setState((toasts) => toasts.filter((other) => other !== toast), true);

function addToast(content: Omit<Toast, "key">) {
  const toast = { ...content, key: ++lastKey };
  // Toasts with actions are not deduplicated: two with equal text may undo different changes.
  const isDuplicate = (other: Toast) => other.text === toast.text && !other.action;
  useToastStore.setState(
    (toasts) => [...toasts.filter((other) => !isDuplicate(other)), toast],
    true,
  );
  setTimeout(() => dismissToast(toast), toast.action || toast.isError ? 20_000 : 5000);
}

export const showToast = (text: string, action?: Toast["action"]) => addToast({ text, action });

/** Runs `task`, and shows an error toast if it throws or rejects. */
export async function runWithErrorToast(task: () => unknown): Promise<void> {
  try {
    await task();
  } catch (error) {
    addToast({ text: getErrorMessage(error), isError: true });
  }
}

function runToastAction(toast: Toast) {
  dismissToast(toast);
  return toast.action?.run();
}

/** Returns the most recent toast action as a keyboard command, or no commands if there is none. */
export function getToastCommands(): Action[] {
  const latestToast = useToastStore.getState().findLast(({ action }) => action);
  return latestToast?.action
    ? [
        {
          label: latestToast.action.label,
          icon: Undo2,
          shortcut: "u",
          run: () => runToastAction(latestToast),
        },
      ]
    : [];
}

export function Toasts() {
  return (
    <section className="toasts" aria-label="Notifications" aria-live="polite">
      {useToastStore().map((toast) => (
        <div key={toast.key} className={toast.isError ? "popup toast error" : "popup toast"}>
          <p className="grow">{toast.text}</p>
          {toast.action && (
            <Button onClick={() => runWithErrorToast(() => runToastAction(toast))}>
              {toast.action.label}
            </Button>
          )}
          <IconButton icon={X} label="Dismiss" onClick={() => dismissToast(toast)} />
        </div>
      ))}
    </section>
  );
}
