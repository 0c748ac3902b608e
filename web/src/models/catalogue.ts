import { useEffect } from "react";
import { create } from "zustand";
import { api, getErrorMessage, unwrapResponse } from "../api/client";
import { coalesceCalls } from "../api/coalesce";
import type { Schemas } from "../api/types";

const useModelStore = create<{ list?: Schemas["ModelList"]; error?: string }>(() => ({}));
let pollTimer: ReturnType<typeof setTimeout> | undefined;
let shouldBypassCache = false;

const loadModels = coalesceCalls(async () => {
  clearTimeout(pollTimer);
  const query = { cached: !shouldBypassCache };
  shouldBypassCache = false;
  try {
    const list = await unwrapResponse(api.GET("/api/models", { params: { query } }));
    useModelStore.setState({ list, error: undefined });
    if (list.refreshing) pollTimer = setTimeout(loadModels, 500);
  } catch (error) {
    useModelStore.setState({ error: getErrorMessage(error) });
  }
});

export function reloadModels() {
  shouldBypassCache = true;
  return loadModels();
}

/** Returns the available models. The cached list is returned immediately and reloaded on mount. */
export function useModels() {
  useEffect(() => void reloadModels(), []);
  return useModelStore();
}

/**
 * Removes the provider and path from `name`. For example,
 * `local:HuggingFaceTB/SmolLM2-135M-Instruct` becomes `SmolLM2-135M-Instruct`.
 */
export const getShortModelName = (name: string) =>
  name
    .slice(name.indexOf(":") + 1)
    .split("/")
    .findLast(Boolean) ?? name;

export const getProviderName = (name: string) => name.slice(0, name.indexOf(":"));
