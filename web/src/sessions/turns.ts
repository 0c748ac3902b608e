// API requests that start, stop and select answers.
import { api, unwrapResponse, withPathParams } from "../api/client";
import type { Schemas } from "../api/types";
import { refreshSession, waitForPendingEdits } from "./store";

async function runTurnRequest(request: () => Promise<unknown>) {
  await waitForPendingEdits();
  await request();
  refreshSession();
}

export const sendPrompt = (session_id: string, body: Schemas["NewPrompt"]) =>
  runTurnRequest(() =>
    unwrapResponse(
      api.POST("/api/sessions/{session_id}/prompts", { ...withPathParams({ session_id }), body }),
    ),
  );

export const regenerateAnswers = (prompt_id: string, chat_ids?: string[]) =>
  runTurnRequest(() =>
    unwrapResponse(
      api.POST("/api/prompts/{prompt_id}/answers", {
        ...withPathParams({ prompt_id }),
        body: { chat_ids },
      }),
    ),
  );

export const stopAnswers = (session_id: string, chat_ids?: string[]) =>
  runTurnRequest(() =>
    unwrapResponse(
      api.POST("/api/sessions/{session_id}/stop", {
        ...withPathParams({ session_id }),
        body: { chat_ids },
      }),
    ),
  );

export const answerMissedPrompts = (chat_id: string) =>
  runTurnRequest(() =>
    unwrapResponse(api.POST("/api/chats/{chat_id}/catch-up", withPathParams({ chat_id }))),
  );

export const selectAnswer = (message_id: string) =>
  runTurnRequest(() =>
    unwrapResponse(api.POST("/api/messages/{message_id}/select", withPathParams({ message_id }))),
  );

export const selectPrompt = (prompt_id: string) =>
  runTurnRequest(() =>
    unwrapResponse(api.POST("/api/prompts/{prompt_id}/select", withPathParams({ prompt_id }))),
  );
