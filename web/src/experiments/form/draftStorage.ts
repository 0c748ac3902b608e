// Loads the draft that the form opens with, and saves it across navigation and reloads.
import { ApiError, api, unwrapResponse, withPathParams } from "../../api/client";
import { parseJson } from "../../api/json";
import { createStorageItem } from "../../ui/storage";
import { loadExperiment } from "../actions";
import { toColumn } from "../columns";
import { loadPromptSet } from "../sets";
import { applyPromptSet, createDraft, type Draft, EMPTY_DRAFT } from "./draft";

/** `search` is the query string that the draft was opened with. `json` keeps long integers. */
const storage = createStorageItem<{ search: string; json: string }>("experiment-draft");

export const saveDraft = (search: string, draft: Draft) =>
  storage.write({ search, json: JSON.stringify(draft) });

export const clearSavedDraft = () => storage.write(null);

/** Returns the saved draft if it was opened with `search` or if that is empty, or else a new one. */
export async function loadDraft(search: string): Promise<{ draft: Draft; isRestored: boolean }> {
  const saved = storage.read();
  if (saved && (!search || saved.search === search))
    return { draft: await removeDeletedReferences(parseJson(saved.json)), isRestored: true };
  return { draft: await buildDraft(new URLSearchParams(search)), isRestored: false };
}

function ignoreNotFound(error: unknown): undefined {
  if (!(error instanceof ApiError && error.status === 404)) throw error;
}

async function removeDeletedReferences(draft: Draft): Promise<Draft> {
  const [set, parent, against] = await Promise.all([
    draft.set && loadPromptSet(draft.set.id).catch(ignoreNotFound),
    ...[draft.parentId, draft.against].map((id) =>
      id ? loadExperiment(id).catch(ignoreNotFound) : undefined,
    ),
  ]);
  return { ...EMPTY_DRAFT, ...draft, set, parentId: parent?.id, against: against?.id };
}

/** Builds a draft from the experiment `from`, the chats of `session`, and the prompt set `set`. */
async function buildDraft(parameters: URLSearchParams): Promise<Draft> {
  const [sourceId, session_id, setId] = ["from", "session", "set"].map((name) =>
    parameters.get(name),
  );
  let draft = EMPTY_DRAFT;
  if (sourceId) {
    const source = await loadExperiment(sourceId);
    draft = createDraft(source, await loadPromptSet(source.set_id));
  }
  if (session_id) {
    const { chats } = await unwrapResponse(
      api.GET("/api/sessions/{session_id}", withPathParams({ session_id })),
    );
    const columns = chats.map(({ model_name, context_text, settings, tools, title }) =>
      toColumn({ model_name, context_text, settings, tools, title }),
    );
    draft = { ...draft, columns };
  }
  if (!setId) return draft;
  // The source's answers failed on a set of its failures by selection, so they would bias the run
  // both as a baseline and as reused answers.
  const overrides = { against: undefined, reuse: false, title: "", limit: "", seed: "" };
  return applyPromptSet({ ...draft, ...overrides }, await loadPromptSet(setId));
}
