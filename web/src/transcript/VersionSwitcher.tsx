import { ChevronLeft, ChevronRight } from "lucide-react";
import { IconButton } from "../ui/Button";
import { runWithErrorToast } from "../ui/toast";

interface VersionSwitcherProps {
  item: { id: string; versions: string[] };
  noun: string;
  onSelect: (id: string) => unknown;
}

/**
 * Switching versions remounts this component. This records which button should regain focus, so
 * that the user can keep switching with the keyboard.
 */
let pendingFocus: { targetId: string; offset: number } | undefined;

export function VersionSwitcher({ item: { id, versions }, noun, onSelect }: VersionSwitcherProps) {
  if (versions.length < 2) return null;
  const index = versions.indexOf(id);
  function getButtonProps(offset: number) {
    const targetId = versions[index + offset];
    return {
      "aria-disabled": !targetId,
      onClick() {
        if (!targetId) return;
        pendingFocus = { targetId, offset };
        runWithErrorToast(() => onSelect(targetId));
      },
      ref(button: HTMLButtonElement | null) {
        if (!button || pendingFocus?.targetId !== id || pendingFocus.offset !== offset) return;
        pendingFocus = undefined;
        if (document.activeElement === document.body) button.focus({ preventScroll: true });
      },
    };
  }
  return (
    <span className="versions numerals">
      <IconButton icon={ChevronLeft} label={`Earlier ${noun}`} {...getButtonProps(-1)} />
      {index + 1}/{versions.length}
      <IconButton icon={ChevronRight} label={`Later ${noun}`} {...getButtonProps(1)} />
    </span>
  );
}
