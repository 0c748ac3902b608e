import { DefaultChatTransport, lastAssistantMessageIsCompleteWithApprovalResponses } from "ai";

/** Await it before the chat is shown, and pass the result to `useChat`. */
export async function chatOptions(id: string) {
  const history = await fetch(`/api/chat/${id}/messages`);
  if (!history.ok) throw new Error(await history.text());
  return {
    id,
    messages: (await history.json()).items,
    resume: true,
    sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
    transport: new DefaultChatTransport({
      // Abreast has the history, so one message is enough.
      prepareSendMessagesRequest: ({ messages, trigger, messageId }) => {
        const message = messages.find((item) => item.id === messageId) ?? messages.at(-1);
        return { body: { id, messages: [message], trigger, messageId } };
      },
    }),
  };
}
