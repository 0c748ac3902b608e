import "./votes.css";
import { Check, EyeOff, StickyNote, X } from "lucide-react";
import type { ReactNode } from "react";
import { api, unwrapResponse, withPathParams } from "../api/client";
import { type Action, formatShortcut } from "../ui/action";
import { Button, IconButton } from "../ui/Button";
import { openConfirmDialog } from "../ui/dialogs";
import { runWithErrorToast } from "../ui/toast";
import { useVoteShortcuts } from "./voteTarget";
import { confirmIfBlind, showUndoToast, type Vote, type VoteChoice } from "./voting";

interface VoteBarProps {
  promptId: string;
  /** Whether all the answers have the same text. */
  isIdentical: boolean;
  choices: VoteChoice[];
  vote: Vote | null;
  /** Called after the vote's note is changed, or the vote is removed or restored. */
  onChange: () => unknown;
  /** Additional actions, which are rendered as buttons at the end of the bar. */
  extraActions?: VoteChoice[];
  children?: ReactNode;
}

function getVoteEditActions(vote: Vote, onChange: () => unknown): Action[] {
  const pathParams = withPathParams({ prompt_id: vote.prompt_id });
  const saveNote = (note: string) =>
    unwrapResponse(
      api.PATCH("/api/prompts/{prompt_id}/vote", { ...pathParams, body: { note } }),
    ).then(onChange);
  async function removeVote() {
    await unwrapResponse(api.DELETE("/api/prompts/{prompt_id}/vote", pathParams));
    showUndoToast("Vote removed", vote.prompt_id, onChange);
    return onChange();
  }
  return [
    {
      label: "Note on the vote",
      icon: StickyNote,
      shortcut: "n",
      run: () =>
        openConfirmDialog({
          title: "Note on the vote",
          field: { label: "Note", value: vote.note, placeholder: "What decided it?" },
          submitLabel: "Save",
          onSubmit: saveNote,
        }),
    },
    {
      label: "Remove the vote",
      icon: X,
      shortcut: "x",
      run: () => confirmIfBlind(vote, "Remove", removeVote),
    },
  ];
}

export function VoteBar({
  promptId,
  isIdentical,
  choices,
  vote,
  onChange,
  extraActions = [],
  children,
}: VoteBarProps) {
  const editActions = vote ? getVoteEditActions(vote, onChange) : [];
  const { ref, isVoteTarget } = useVoteShortcuts(promptId, [
    ...choices,
    ...editActions,
    ...extraActions,
  ]);
  const renderChoice = (choice: VoteChoice) => (
    <ChoiceButton key={choice.label} choice={choice} showShortcut={isVoteTarget} />
  );
  return (
    // biome-ignore lint/a11y/useSemanticElements: The group contains buttons, not form fields.
    <div ref={ref} role="group" aria-label="Vote" className="vote-bar compact">
      {choices.length > 0 && (
        <span className="quiet">{isIdentical ? "Identical answers: a tie" : "Best"}</span>
      )}
      {choices.map(renderChoice)}
      {editActions.map(({ label, icon, shortcut = "", run }) => (
        <IconButton
          key={label}
          icon={icon}
          label={label}
          title={`${label} (${formatShortcut(shortcut)})`}
          onClick={() => runWithErrorToast(run)}
        />
      ))}
      {vote?.blind && (
        <span className="vote-mark quiet" title="Cast before the names were shown">
          <EyeOff /> Blind vote
        </span>
      )}
      {vote?.note && (
        <q className="vote-note quiet truncate" dir="auto" title={vote.note}>
          {vote.note}
        </q>
      )}
      {children}
      {extraActions.length > 0 && (
        <span className="vote-more">{extraActions.map(renderChoice)}</span>
      )}
    </div>
  );
}

function ChoiceButton({ choice, showShortcut }: { choice: VoteChoice; showShortcut: boolean }) {
  const { label, buttonContent, shortcut, current, run } = choice;
  return (
    <Button
      aria-label={label}
      title={label}
      aria-pressed={current}
      onClick={() => runWithErrorToast(run)}
    >
      {buttonContent}
      {/* The check mark and the shortcut share one slot, which prevents layout shift. */}
      <span className="vote-slot" aria-hidden>
        {current ? (
          <Check />
        ) : (
          showShortcut && shortcut && <kbd data-keys={formatShortcut(shortcut)} />
        )}
      </span>
    </Button>
  );
}
