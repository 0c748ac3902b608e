// This script runs the AI SDK's chat state machine for tests/protocols. It reads one JSON command
// per line from stdin, and writes the current state of that command's chat as a line to stdout.

import { createInterface } from "node:readline";
import {
  AbstractChat,
  type ChatInit,
  type ChatState,
  DefaultChatTransport,
  lastAssistantMessageIsCompleteWithApprovalResponses,
  type UIMessage,
  validateUIMessages,
} from "ai";
import { forward } from "./forward.ts";
import { chatOptions } from "./options.ts";

/** Implements the chat state of `useChat` without React. */
class InMemoryChatState implements ChatState<UIMessage> {
  status: ChatState<UIMessage>["status"] = "ready";
  error: Error | undefined;
  messages: UIMessage[] = [];
  snapshot = <T>(value: T) => structuredClone(value);
  pushMessage = (message: UIMessage) => {
    this.messages = [...this.messages, structuredClone(message)];
  };
  popMessage = () => {
    this.messages = this.messages.slice(0, -1);
  };
  replaceMessage = (index: number, message: UIMessage) => {
    this.messages = this.messages.with(index, structuredClone(message));
  };
}

class Chat extends AbstractChat<UIMessage> {
  /** The finish reason of each response, in order. */
  finishes: (string | undefined)[] = [];

  constructor({ messages = [], ...options }: ChatInit<UIMessage>) {
    super({
      ...options,
      state: Object.assign(new InMemoryChatState(), { messages }),
      onFinish: ({ finishReason }) => this.finishes.push(finishReason),
      onToolCall: () => {
        throw new Error("Unexpected onToolCall: the server must execute all tools.");
      },
    });
  }
}

// Route relative URLs from the docs' example client (options.ts) to the docs' example server
// (forward.ts), authenticated as `userId`.
const originalFetch = fetch;
let userId = "";
globalThis.fetch = (url, init) =>
  String(url).startsWith("/")
    ? forward(new Request(`http://app.invalid${url}`, init), userId)
    : originalFetch(url, init);

async function openChat(id: string, body: object, messages: UIMessage[]): Promise<Chat> {
  if (messages.length) await validateUIMessages({ messages });
  const api = `${process.env.LAB_URL}/api/chat`;
  const headers = { authorization: `Bearer ${process.env.LAB_TOKEN}` };
  return new Chat({
    id,
    messages,
    transport: new DefaultChatTransport({ api, headers, body }),
    sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
  });
}

const chats = new Map<string, Chat>();
for await (const line of createInterface({ input: process.stdin })) {
  const { tab, command, args } = JSON.parse(line);
  if (command === "open") chats.set(tab, await openChat(args[0], args[1], args[2]));
  if (command === "openExample") {
    userId = args[1];
    chats.set(tab, new Chat(await chatOptions(args[0])));
  }
  const chat = chats.get(tab) as Chat;
  // The call is not awaited, so that a test can inspect the chat while it is streaming.
  if (command === "call") Reflect.get(chat, args[0])(...args.slice(1));
  const { status, error, messages, finishes } = chat;
  console.log(JSON.stringify({ status, error: error?.message ?? null, messages, finishes }));
}
