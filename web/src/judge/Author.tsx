import type { Schemas } from "../api/types";
import { getShortModelName } from "../models/catalogue";
import { PaneBadge } from "../panes/identity";
import { useSessionStore } from "../sessions/store";

export type JudgedAnswer = Schemas["OpinionAnswer"];
type AuthoredAnswer = Pick<JudgedAnswer, "chat_id" | "model_name">;

export const useAnswerChat = (answer?: AuthoredAnswer) =>
  useSessionStore(({ session }) => session?.chats.find(({ id }) => id === answer?.chat_id));

/**
 * Renders the badge and name of the author of `answer`. The model name comes from the answer,
 * because its pane may since have changed model or been deleted.
 */
export function Author({ answer, showName }: { answer?: AuthoredAnswer; showName?: boolean }) {
  const chat = useAnswerChat(answer);
  const name = answer?.model_name ? getShortModelName(answer.model_name) : "A deleted pane";
  return (
    <span className="opinion-author" title={name}>
      {chat && <PaneBadge chat={chat} />}
      {(showName || !chat) && <span className="truncate">{chat?.title ?? name}</span>}
    </span>
  );
}
