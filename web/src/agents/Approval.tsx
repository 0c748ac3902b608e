import { Check } from "lucide-react";
import type { MouseEvent } from "react";
import { api, unwrapResponse, withPathParams } from "../api/client";
import type { Message } from "../api/types";
import { refreshSession, useSessionStore } from "../sessions/store";
import { Button } from "../ui/Button";
import { runWithErrorToast } from "../ui/toast";
import { getCardRenderer, type ToolCallRequest } from "./cards";
import type { ToolCall } from "./trace";

/** Matches characters that are invisible or that change the direction of the surrounding text. */
const INVISIBLE_CHARACTERS = /(?![\n\t])[\p{Cc}\p{Cf}\p{Default_Ignorable_Code_Point}]/gu;

const escapeInvisibleCharacters = (text: string) =>
  text.replace(
    INVISIBLE_CHARACTERS,
    (character) => `‹U+${character.codePointAt(0)?.toString(16).toUpperCase()}›`,
  );

const formatArgument = (value: unknown) =>
  typeof value === "string" && value.trim()
    ? value
    : JSON.stringify(value, null, 1).replace(/\n */g, " ");

/**
 * Returns the other panes in which an identical call awaits approval, such as "panes 2 and 3", or
 * an empty string if there are none.
 */
function useDuplicateCallPanes(call: ToolCall, message: Message): string {
  return useSessionStore(({ session, rows }) => {
    const answers = rows.find((row) => row.prompt.id === message.prompt_id)?.answers ?? [];
    const paneNumbers = (session?.chats ?? [])
      .filter(({ id }) => id !== message.chat_id)
      .filter(({ id }) =>
        answers
          .find((answer) => answer.chat_id === id)
          ?.tool_invocations.some(
            (invocation) => invocation.state === "waiting" && invocation.run_key === call.run_key,
          ),
      )
      .map((chat) => String(chat.position + 1));
    const numberList = new Intl.ListFormat("en").format(paneNumbers);
    return numberList && `${paneNumbers.length > 1 ? "panes" : "pane"} ${numberList}`;
  });
}

interface ApprovalProps {
  call: ToolCall;
  message: Message;
  onDecide: () => void;
}

export function Approval({ call, message, onDecide }: ApprovalProps) {
  const duplicatePanes = useDuplicateCallPanes(call, message);
  function submitDecision(approved: boolean) {
    onDecide();
    const body = { tool_call_id: call.tool_call_id, approved };
    const path = withPathParams({ message_id: message.id });
    return unwrapResponse(
      api.POST("/api/messages/{message_id}/approvals", { ...path, body }),
    ).finally(refreshSession);
  }
  return <ApprovalForm call={call} duplicatePanes={duplicatePanes} onDecide={submitDecision} />;
}

interface ApprovalFormProps {
  call: ToolCallRequest;
  duplicatePanes?: string;
  onDecide: (approved: boolean) => unknown;
}

/**
 * Renders the Approve and Deny buttons. Every argument is shown in full and as plain text, so that
 * the user sees exactly what they approve.
 */
export function ApprovalForm({ call, duplicatePanes, onDecide }: ApprovalFormProps) {
  const warning = getCardRenderer(call).getWarning?.(call);
  function handleDecision(event: MouseEvent, approved: boolean) {
    // Ignore the second click of a double click, because another call's button may have moved under
    // the pointer after the first.
    if (event.detail <= 1) runWithErrorToast(() => onDecide(approved));
  }
  return (
    <div className="call-body">
      <dl className="value-fields">
        {Object.entries(call.args).map(([name, value]) => (
          <div key={name}>
            <dt>{escapeInvisibleCharacters(name)}</dt>
            <dd className="plain">{escapeInvisibleCharacters(formatArgument(value))}</dd>
          </div>
        ))}
      </dl>
      <p className="quiet">
        {warning && (
          <>
            {warning}
            <br />
          </>
        )}
        {duplicatePanes
          ? `Also asked by ${duplicatePanes}. It runs once.`
          : "It runs only if you approve."}
      </p>
      <div className="cluster">
        <Button variant="primary" icon={Check} onClick={(event) => handleDecision(event, true)}>
          Approve
        </Button>
        <Button onClick={(event) => handleDecision(event, false)}>Deny</Button>
      </div>
    </div>
  );
}
