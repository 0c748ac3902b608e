import "../agents/agents.css";
import "./conversation.css";
import { type ReactNode, useState } from "react";
import { LineClamp } from "../agents/components";
import { type JsonObject, toText } from "../agents/json";
import { formatPlural } from "../ui/format";
import {
  type FunctionCall,
  formatArguments,
  getMessageText,
  getToolName,
  listMessageCalls,
} from "./messages";

const VISIBLE_MESSAGE_COUNT = 5;

interface ConversationProps {
  messages: JsonObject[];
  tools?: JsonObject[];
  /** The prompts that follow the answer to `messages`. */
  laterTurns?: string[];
}

/** Renders OpenAI-style messages as plain text. The middle of a long conversation is collapsed. */
export function Conversation({ messages, tools = [], laterTurns = [] }: ConversationProps) {
  const [isExpanded, setIsExpanded] = useState(false);
  const hiddenCount =
    isExpanded || messages.length <= VISIBLE_MESSAGE_COUNT + 1
      ? 0
      : messages.length - VISIBLE_MESSAGE_COUNT;
  // biome-ignore lint/suspicious/noArrayIndexKey: Messages are never reordered.
  const items = messages.map((message, index) => <MessageItem key={index} message={message} />);
  return (
    <dl className="conversation">
      {tools.length > 0 && (
        <Entry label="tools">
          <LineClamp>
            <code>{tools.map(getToolName).join(", ")}</code>
          </LineClamp>
        </Entry>
      )}
      {items[0]}
      {hiddenCount > 0 && (
        <Entry label="…">
          <button type="button" className="show-more" onClick={() => setIsExpanded(true)}>
            Show {formatPlural(hiddenCount, "more message")}
          </button>
        </Entry>
      )}
      {items.slice(1 + hiddenCount)}
      {laterTurns.map((content, index) => (
        // biome-ignore lint/suspicious/noArrayIndexKey: The index identifies the turn.
        <MessageItem key={index} message={{ role: `turn ${index + 2}`, content }} />
      ))}
    </dl>
  );
}

export function Entry({ label, children }: { label: string; children: ReactNode }) {
  return (
    <div>
      <dt>{label}</dt>
      <dd>{children}</dd>
    </div>
  );
}

function MessageItem({ message }: { message: JsonObject }) {
  const role = toText(message.role);
  const text = getMessageText(message);
  return (
    <Entry label={role}>
      <LineClamp>
        {text && (
          <p dir="auto">{role === "tool" || role === "function" ? <code>{text}</code> : text}</p>
        )}
        <CallList calls={listMessageCalls(message)} />
      </LineClamp>
    </Entry>
  );
}

export function CallList({ calls }: { calls: FunctionCall[] }) {
  return calls.map((call, index) => (
    // biome-ignore lint/suspicious/noArrayIndexKey: Calls can be equal and are never reordered.
    <code key={index} className="function-call">
      <b>{call.name}</b>({formatArguments(call)})
    </code>
  ));
}
