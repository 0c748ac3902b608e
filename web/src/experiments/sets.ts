// Lists and deletes prompt sets, and opens the New experiment form with a derived one.
import { api, unwrapResponse, withPathParams } from "../api/client";
import type { Schemas } from "../api/types";
import { navigate } from "../app/router";

export const loadPromptSets = () => unwrapResponse(api.GET("/api/prompt-sets"));

export const loadPromptSet = (set_id: string) =>
  unwrapResponse(api.GET("/api/prompt-sets/{set_id}", withPathParams({ set_id })));

export const deletePromptSet = (set_id: string) =>
  unwrapResponse(api.DELETE("/api/prompt-sets/{set_id}", withPathParams({ set_id })));

export async function openFailureSet(body: Schemas["FailureSetOptions"]) {
  const { id } = await unwrapResponse(api.POST("/api/prompt-sets/from-failures", { body }));
  navigate(`/experiments/new?set=${id}&from=${body.experiment_id}`);
}

export async function openSessionSet(session_id: string) {
  const { id } = await unwrapResponse(
    api.POST("/api/prompt-sets/from-session", { body: { session_id } }),
  );
  navigate(`/experiments/new?set=${id}&session=${session_id}`);
}
