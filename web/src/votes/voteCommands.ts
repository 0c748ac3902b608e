// This module contains the voting code that is part of the initial bundle.
import { EyeOff, Tags } from "lucide-react";
import { create } from "zustand";
import type { Session } from "../api/types";
import { updateSession } from "../sessions/actions";
import type { Action } from "../ui/action";
import { openConfirmDialog } from "../ui/dialogs";

/** The prompt that the voting shortcuts apply to, and a getter for its actions. */
export const useVoteTargetStore = create(() => ({
  promptId: null as string | null,
  getActions: (): Action[] => [],
}));

export const getVoteCommands = () => useVoteTargetStore.getState().getActions();

export const getBlindModeAction = ({ id, blind, chats }: Session): Action => ({
  label: "Blind mode",
  icon: EyeOff,
  shortcut: "b",
  current: blind,
  disabled: !blind && chats.length < 2,
  run: () => updateSession(id, { blind: !blind }),
});

export const getTagSessionAction = ({ id, tags }: Session): Action => ({
  label: "Tag session",
  icon: Tags,
  run: () =>
    openConfirmDialog({
      title: "Tag session",
      text: "Its votes get these tags, and the ranking can be filtered by them.",
      field: {
        label: "Tags, with commas between",
        value: tags.join(", "),
        placeholder: "code, German",
      },
      submitLabel: "Save",
      onSubmit: (text) => updateSession(id, { tags: text.split(",").filter((tag) => tag.trim()) }),
    }),
});
