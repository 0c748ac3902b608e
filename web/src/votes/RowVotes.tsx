// This module renders voting in a session: a vote bar under each row, and a ballot that replaces
// the answers of a sealed row.
import { create } from "zustand";
import { api, unwrapResponse, withPathParams } from "../api/client";
import { coalesceCalls } from "../api/coalesce";
import type { Chat, Row, Schemas } from "../api/types";
import { useLayoutStore } from "../app/layout";
import { COMPOSER_ID, focusComposer } from "../composer/draft";
import { hasAnswerId, isEligibleAnswer } from "../judge/answers";
import { isInProgress } from "../live/answers";
import { getShortModelName } from "../models/catalogue";
import { getPaneLabel, getPaneName, PaneBadge } from "../panes/identity";
import { refreshSession, useSessionStore } from "../sessions/store";
import { getAnswerLetter } from "../ui/format";
import { showToast } from "../ui/toast";
import { Ballot } from "./Ballot";
import { VoteBar } from "./VoteBar";
import { useVoteShortcuts } from "./voteTarget";
import {
  type BallotData,
  buildVoteChoices,
  castVote,
  confirmIfBlind,
  describeVote,
  showUndoToast,
  type Vote,
} from "./voting";

/** The votes of the open session, keyed by prompt ID. */
const useVoteStore = create<Record<string, Vote>>(() => ({}));

const fetchVotes = coalesceCalls(async () => {
  const session_id = useSessionStore.getState().session?.id;
  if (!session_id) return;
  try {
    const { items } = await unwrapResponse(
      api.GET("/api/sessions/{session_id}/votes", withPathParams({ session_id })),
    );
    useVoteStore.setState(Object.fromEntries(items.map((vote) => [vote.prompt_id, vote])), true);
    loadedVersion = expectedVersion;
  } catch {
    // The error is ignored: the session store reports its own load errors, and its next update
    // calls `syncVotes`, which retries this request.
  }
});
let expectedVersion: string | undefined;
let loadedVersion: string | undefined;

function syncVotes() {
  const { session } = useSessionStore.getState();
  expectedVersion = session ? `${session.id} ${session.updated_at}` : undefined;
  if (expectedVersion !== loadedVersion) fetchVotes();
}
useSessionStore.subscribe(syncVotes);
syncVotes();

/** Makes a row without a vote bar the vote target, so that no shortcut reaches another row. */
function InertVoteTarget({ promptId }: { promptId: string }) {
  return <div ref={useVoteShortcuts(promptId, []).ref} hidden />;
}

export function RowVote({ row, chats }: { row: Row; chats: Chat[] }) {
  const promptId = row.prompt.id;
  const vote = useVoteStore((votes) => votes[promptId]) ?? null;
  const candidates = chats.flatMap((chat) => {
    const answer = row.answers.find(({ chat_id }) => chat_id === chat.id);
    if (!answer || !isEligibleAnswer(answer)) return [];
    // The pane's model may have changed since it wrote the answer.
    const author = { ...chat, model_name: answer.model_name ?? chat.model_name };
    const buttonContent = (
      <>
        <PaneBadge chat={chat} />{" "}
        <span className="vote-name truncate wide-only">{getPaneName(author)}</span>
      </>
    );
    const votedAnswer = vote?.answers.find((each) => hasAnswerId(each, answer.id));
    return {
      id: answer.id,
      number: chat.position + 1,
      name: getPaneLabel(author),
      buttonContent,
      won: votedAnswer?.won === true,
      votedAnswer,
      text: answer.content.trim(),
    };
  });
  if (row.answers.some(isInProgress) || (candidates.length < 2 && !vote))
    return <InertVoteTarget promptId={promptId} />;
  const votedAnswers = new Set(candidates.map(({ votedAnswer }) => votedAnswer));
  const matchesCurrentAnswers =
    votedAnswers.size === vote?.answers.length && !votedAnswers.has(undefined);
  const isIdentical = new Set(candidates.map(({ text }) => text)).size === 1;

  async function submitVote(newVote: Schemas["NewVote"]) {
    const savedVote = (await castVote(promptId, newVote)).vote;
    if (!savedVote) return;
    useVoteStore.setState({ [promptId]: savedVote });
    if (vote)
      return showUndoToast(`Vote changed: ${describeVote(savedVote)}`, promptId, fetchVotes);
    const voteBar = document.querySelector(`[data-prompt="${promptId}"] .vote-bar`);
    const scrollContainer = voteBar?.closest(".transcript");
    if (
      voteBar &&
      scrollContainer &&
      voteBar.getBoundingClientRect().top > scrollContainer.getBoundingClientRect().bottom
    )
      showToast(`Voted: ${describeVote(savedVote)}`);
  }
  const outcome = matchesCurrentAnswers ? vote?.outcome : undefined;
  const voteChoices = buildVoteChoices(candidates, isIdentical, outcome, (newVote) =>
    confirmIfBlind(vote, "Change", () => submitVote(newVote)),
  );
  return (
    <div className="across row-vote">
      <VoteBar
        promptId={promptId}
        isIdentical={isIdentical}
        choices={candidates.length > 1 ? voteChoices : []}
        vote={vote}
        onChange={fetchVotes}
      >
        {vote && !matchesCurrentAnswers && (
          <span className="quiet">
            You voted on a different set of answers: {describeVote(vote)}.
          </span>
        )}
      </VoteBar>
    </div>
  );
}

const getTranscriptElement = () => document.querySelector<HTMLElement>(".transcript");
let didMoveFocus = false;

/**
 * Moves the focus from an empty composer to the transcript, so that the voting shortcuts work. The
 * composer is not needed until then, because no prompt can be sent before the vote.
 */
function moveFocusToTranscript() {
  const composer = document.activeElement as HTMLTextAreaElement | null;
  didMoveFocus =
    composer?.id === COMPOSER_ID && !composer.value && !useLayoutStore.getState().isMobile;
  if (didMoveFocus) getTranscriptElement()?.focus();
}

function handleReveal({ vote, answers }: BallotData) {
  const winner = vote?.outcome === "best" && vote.answers.find(({ won }) => won);
  const paneDescriptions = answers.map(
    ({ author }, index) => author && `${getAnswerLetter(index)} was pane ${author.position + 1}`,
  );
  if (vote) useVoteStore.setState({ [vote.prompt_id]: vote });
  const choiceText = winner ? `You chose ${getShortModelName(winner.model_name)}. ` : "";
  showToast(
    vote?.identical
      ? "The answers are identical, so they tie."
      : `${choiceText}${paneDescriptions.join(", ")}.`,
  );
  // Move the focus, because the ballot is about to unmount and may contain the focused button.
  if (didMoveFocus) focusComposer();
  else if (document.activeElement?.closest(".ballot")) getTranscriptElement()?.focus();
  didMoveFocus = false;
  refreshSession();
}

export const SealedAnswers = ({ promptId }: { promptId: string }) => (
  <div className="across sealed">
    <Ballot promptId={promptId} onReady={moveFocusToTranscript} onReveal={handleReveal} />
  </div>
);
