import { Eye, Square } from "lucide-react";
import { lazy, memo, Suspense, useEffect, useEffectEvent } from "react";
import { api, unwrapResponse, withPathParams } from "../api/client";
import type { Schemas } from "../api/types";
import { hasAnswerId } from "../judge/answers";
import { getShortModelName } from "../models/catalogue";
import { PaneBadge } from "../panes/identity";
import { AnswerContent } from "../transcript/AnswerBody";
import { getAnswerLetter } from "../ui/format";
import { LoadingState, Notice } from "../ui/Notice";
import { useBallot } from "./useBallot";
import { VoteBar } from "./VoteBar";
import {
  type BallotData,
  buildVoteChoices,
  castVote,
  confirmIfBlind,
  describeVote,
  showUndoToast,
  type VoteChoice,
} from "./voting";

const BallotApprovals = lazy(() => import("./BallotApprovals"));

type BallotAnswer = Schemas["BallotAnswer"];

interface BallotProps {
  promptId: string;
  /** Called when all answers have ended and voting is possible. */
  onReady?: () => void;
  /** Called after a vote, or after a reveal without a vote. `ballot` includes the authors. */
  onReveal?: (ballot: BallotData) => void;
}

/**
 * Renders the answers to a prompt, shuffled and anonymous until the user votes. Its keyboard
 * shortcuts do not work inside a dialog.
 */
export const Ballot = (props: BallotProps) => <BallotContent key={props.promptId} {...props} />;

function BallotContent({ promptId, onReady, onReveal }: BallotProps) {
  const { ballot, error, setBallot, reload } = useBallot(promptId);
  const isReady = ballot?.state === "ended";
  useEffect(() => void (isReady && onReady?.()), [isReady, onReady]);
  // A sealed prompt blocks its session, and identical answers leave nothing to ask about. If this
  // vote fails, the buttons remain.
  const needsTie = !!ballot?.sealed && ballot.identical;
  const castTie = useEffectEvent(() =>
    castVote(promptId, { outcome: "tie" }).then(handleReveal, () => {}),
  );
  useEffect(() => void (needsTie && castTie()), [needsTie]);
  if (!ballot)
    return (
      <div className="ballot">
        <LoadingState error={error} />
      </div>
    );

  function handleReveal(revealedBallot: BallotData) {
    setBallot(revealedBallot);
    onReveal?.(revealedBallot);
  }
  const { vote, answers, identical: isIdentical } = ballot;
  const candidates = answers.flatMap(({ key, counts: isEligible, author }, index) => {
    const won = vote?.answers.some(
      (votedAnswer) => votedAnswer.won && author && hasAnswerId(votedAnswer, author.message_id),
    );
    const buttonContent = getAnswerLetter(index);
    return isEligible
      ? {
          id: key,
          number: index + 1,
          name: `answer ${buttonContent}`,
          buttonContent,
          won: !!won,
        }
      : [];
  });
  async function saveVote(newVote: Schemas["NewVote"]) {
    const savedBallot = await castVote(promptId, newVote);
    if (vote && savedBallot.vote)
      showUndoToast(`Vote changed: ${describeVote(savedBallot.vote)}`, promptId, reload);
    handleReveal(savedBallot);
  }
  const submitVote = (newVote: Schemas["NewVote"]) =>
    confirmIfBlind(vote, "Change", () => saveVote(newVote));

  return (
    <section className="ballot" aria-label="Ballot">
      {error && <Notice tone="warning">{error}</Notice>}
      {ballot.awaited.length > 0 && (
        <Suspense>
          <BallotApprovals ballot={ballot} onDecided={reload} />
        </Suspense>
      )}
      <div className="ballot-answers">
        {answers.map((answer, index) => (
          <BallotCard key={answer.key} answer={answer} letter={getAnswerLetter(index)} />
        ))}
      </div>
      <VoteBar
        promptId={promptId}
        isIdentical={isIdentical}
        choices={
          candidates.length > 1
            ? buildVoteChoices(candidates, isIdentical, vote?.outcome, submitVote)
            : []
        }
        vote={vote}
        onChange={reload}
        extraActions={getExitActions(ballot, handleReveal, reload)}
      >
        {!isReady && (
          <span className="quiet">The answers come in step, so speed gives none away.</span>
        )}
        {isReady && candidates.length < 2 && (
          <span className="quiet">A vote needs two answers that did not fail.</span>
        )}
      </VoteBar>
    </section>
  );
}

function getExitActions(
  ballot: BallotData,
  onReveal: (ballot: BallotData) => void,
  reload: () => void,
) {
  const { prompt_id, session_id } = ballot;
  const stopAction: VoteChoice = {
    label: "Stop",
    icon: Square,
    shortcut: "mod+.",
    buttonContent: "Stop",
    run: () =>
      unwrapResponse(
        api.POST(
          "/api/sessions/{session_id}/stop",
          withPathParams({ session_id: session_id ?? "" }),
        ),
      ).then(reload),
  };
  const revealAction: VoteChoice = {
    label: "Reveal without a vote",
    icon: Eye,
    shortcut: "r",
    buttonContent: (
      <span>
        Reveal<span className="wide-only"> without a vote</span>
      </span>
    ),
    run: () =>
      unwrapResponse(
        api.POST("/api/prompts/{prompt_id}/reveal", withPathParams({ prompt_id })),
      ).then(onReveal),
  };
  if (ballot.state !== "ended") return session_id ? [stopAction] : [];
  return ballot.answers.some(({ author }) => !author) ? [revealAction] : [];
}

const STATUS_MESSAGES: Partial<Record<BallotAnswer["status"], string>> = {
  waiting: "Waiting for your decision.",
  stopped: "Stopped.",
  error: "This answer failed, so it is not in the vote.",
  interrupted: "This answer was interrupted, so it is not in the vote.",
};

interface BallotCardProps {
  answer: BallotAnswer;
  letter: string;
}

const BallotCard = memo(({ answer, letter }: BallotCardProps) => {
  const { key, content, status, author } = answer;
  const isStreaming = status === "streaming";
  const statusMessage =
    STATUS_MESSAGES[status] ?? (!isStreaming && !content && "The model gave no text.");
  return (
    <article className="ballot-card" aria-label={`Answer ${letter}`} aria-busy={isStreaming}>
      <header className="cluster">
        <span className="pane-badge">{letter}</span>
        {author ? (
          <>
            <PaneBadge chat={author} />
            <span className="truncate" title={author.model_name}>
              {author.title ?? getShortModelName(author.model_name)}
            </span>
          </>
        ) : (
          <span className="quiet">Hidden until you vote</span>
        )}
      </header>
      {content && <AnswerContent messageId={key} content={content} isStreaming={isStreaming} />}
      {isStreaming && !content && <Notice tone="busy">Waiting until all have begun</Notice>}
      {statusMessage && <Notice>{statusMessage}</Notice>}
    </article>
  );
});
