import { FastForward } from "lucide-react";
import { memo } from "react";
import type { Chat, Row } from "../api/types";
import { useOpinionStore } from "../judge/store";
import { isInProgress } from "../live/answers";
import { getPaneLabel } from "../panes/identity";
import { useViewStore } from "../panes/view";
import { useBusyChatIds } from "../sessions/store";
import { answerMissedPrompts } from "../sessions/turns";
import { Button } from "../ui/Button";
import { runWithErrorToast } from "../ui/toast";
import { useLazyModule } from "../ui/useLazyModule";
import { Answer } from "./Answer";
import { PromptView } from "./PromptView";

const loadVotes = () => import("../votes/RowVotes");
const loadOpinions = () => import("../judge/Opinions");

interface RowViewProps {
  row: Row;
  /** The visible chats. */
  chats: Chat[];
  allChats: Chat[];
  master?: Chat;
  /** Whether the row awaits a blind vote, in which case its answers appear only in the ballot. */
  isSealed: boolean;
}

export const RowView = memo(({ row, chats, allChats, master, isSealed }: RowViewProps) => {
  const isDiffVisible = useViewStore((view) => view.isDiffVisible);
  const opinions = useOpinionStore((opinionsByPrompt) => opinionsByPrompt[row.prompt.id]);
  const Opinions = useLazyModule(opinions && loadOpinions)?.default;
  const findAnswer = (chat?: Chat) => row.answers.find((answer) => answer.chat_id === chat?.id);
  const masterAnswer = findAnswer(master);
  const baseline =
    isDiffVisible && masterAnswer && !isInProgress(masterAnswer) ? masterAnswer.content : "";
  const votesModule = useLazyModule(isSealed || allChats.length > 1 ? loadVotes : undefined);
  if (isSealed)
    return (
      <div data-prompt={row.prompt.id} className="row sealed-row">
        <PromptView prompt={row.prompt} recipients={[]} />
        {votesModule && <votesModule.SealedAnswers promptId={row.prompt.id} />}
      </div>
    );
  return (
    <div data-prompt={row.prompt.id} className="row">
      <PromptView prompt={row.prompt} recipients={allChats.filter(findAnswer)} />
      <div className="columns">
        {chats.map((chat) => {
          const answer = findAnswer(chat);
          return (
            <article
              key={chat.id}
              className="cell"
              data-answer={answer?.id}
              aria-label={getPaneLabel(chat)}
              aria-busy={answer && isInProgress(answer)}
            >
              {answer && (
                <Answer
                  key={answer.id}
                  message={answer}
                  chat={chat}
                  rowAnswers={row.answers}
                  baseline={answer === masterAnswer ? "" : baseline}
                />
              )}
              {!answer && row.prompt.to_all && <MissingAnswer chat={chat} />}
            </article>
          );
        })}
      </div>
      {votesModule && <votesModule.RowVote row={row} chats={allChats} />}
      {opinions && Opinions && <Opinions opinions={opinions} row={row} />}
    </div>
  );
});

function MissingAnswer({ chat }: { chat: Chat }) {
  const isBusy = useBusyChatIds().includes(chat.id);
  return (
    <div className="cluster compact quiet">
      Not answered
      <Button
        icon={FastForward}
        disabled={isBusy}
        title="Answer, in order, the prompts from the first that this pane missed"
        onClick={() => runWithErrorToast(() => answerMissedPrompts(chat.id))}
      >
        Catch up
      </Button>
    </div>
  );
}
