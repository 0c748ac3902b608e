// This module matches the answers that a vote or an opinion refers to with the visible messages.
import type { Message } from "../api/types";

interface AnswerReference {
  message_id: string | null;
  copy_ids: string[];
}

/** Returns whether `messageId` is the ID of `answer`, or of its copy in a duplicated pane. */
export const hasAnswerId = (answer: AnswerReference, messageId: string) =>
  answer.message_id === messageId || answer.copy_ids.includes(messageId);

/** Returns whether a person or a judge can evaluate the answer. */
export const isEligibleAnswer = ({ status, content }: Message) =>
  status === "complete" || (status === "stopped" && content !== "");
