// This module defines the voting actions that blind and non-blind voting share.
import { Equal, ThumbsDown, Trophy } from "lucide-react";
import type { ReactNode } from "react";
import { api, unwrapResponse, withPathParams } from "../api/client";
import type { Schemas } from "../api/types";
import { getShortModelName } from "../models/catalogue";
import type { Action } from "../ui/action";
import { openConfirmDialog } from "../ui/dialogs";
import { showToast } from "../ui/toast";

export type Vote = Schemas["Vote"];
export type BallotData = Schemas["Ballot"];
type NewVote = Schemas["NewVote"];

/** An answer that can be voted on. */
export interface Candidate {
  /** The answer's ballot key in a blind vote, or otherwise its message ID. */
  id: string;
  /** The one-based position of the answer, which is also its digit shortcut. */
  number: number;
  name: string;
  buttonContent: ReactNode;
  won: boolean;
}

export interface VoteChoice extends Action {
  buttonContent: ReactNode;
}

export const castVote = (prompt_id: string, body: NewVote) =>
  unwrapResponse(
    api.PUT("/api/prompts/{prompt_id}/vote", { ...withPathParams({ prompt_id }), body }),
  );

export function describeVote({ outcome, answers }: Vote): string {
  const winnerNames = answers.flatMap(({ won, model_name }) =>
    won ? getShortModelName(model_name) : [],
  );
  const best = `${winnerNames.join(" and ")} ${winnerNames.length > 1 ? "were" : "was"} best`;
  return { best, tie: "a tie", all_bad: "all were bad" }[outcome];
}

/** Shows `text` in a toast whose Undo restores the previous vote, and then calls `onUndo`. */
export const showUndoToast = (text: string, prompt_id: string, onUndo: () => unknown) =>
  showToast(text, {
    label: "Undo",
    run: () =>
      unwrapResponse(
        api.POST("/api/prompts/{prompt_id}/vote/undo", withPathParams({ prompt_id })),
      ).then(onUndo),
  });

/**
 * Calls `applyChange` immediately, unless `vote` is blind. In that case it asks for confirmation
 * first, because a replacement vote would not count as blind. `verb` labels the dialog.
 */
export function confirmIfBlind(
  vote: Vote | null,
  verb: string,
  applyChange: () => Promise<unknown>,
) {
  if (!vote?.blind) return applyChange();
  openConfirmDialog({
    title: `${verb} a blind vote`,
    text: "You have seen the names by now, so no new vote on this prompt counts as blind.",
    submitLabel: verb,
    onSubmit: applyChange,
  });
}

/**
 * Builds a choice for each of `candidates`, plus the tie and all-bad choices. `outcome` is the
 * outcome of the existing vote on exactly these candidates, or undefined if there is none. If the
 * candidates are identical, none can be best, and the tie choice only adds the tie to the ranking.
 */
export function buildVoteChoices(
  candidates: Candidate[],
  isIdentical: boolean,
  outcome: Vote["outcome"] | undefined,
  onVote: (vote: NewVote) => unknown,
): VoteChoice[] {
  const among = candidates.map(({ id }) => id);
  const getChoiceProps = (vote: NewVote, current: boolean) => ({
    current,
    run: () => current || onVote({ ...vote, among }),
  });
  return [
    ...(isIdentical ? [] : candidates).map(({ id, number, name, buttonContent, won }) => ({
      label: `Vote for ${name}`,
      icon: Trophy,
      shortcut: number < 10 ? String(number) : undefined,
      buttonContent,
      ...getChoiceProps({ outcome: "best", best: id }, outcome === "best" && won),
    })),
    {
      label: "Vote: a tie",
      icon: Equal,
      shortcut: "=",
      buttonContent: isIdentical && outcome !== "tie" ? "Count it" : "Tie",
      ...getChoiceProps({ outcome: "tie" }, outcome === "tie"),
    },
    {
      label: "Vote: all bad",
      icon: ThumbsDown,
      shortcut: "0",
      buttonContent: "All bad",
      ...getChoiceProps({ outcome: "all_bad" }, outcome === "all_bad"),
    },
  ];
}
