import { useEffect, useState } from "react";
import { useAsyncData } from "../api/useAsyncData";

const DEBOUNCE_MS = 150;
const RETRY_MS = 2000;
const MAX_QUERY_LENGTH = 1000;

/**
 * Returns whether `result` is a keyword match or reaches `minSimilarity`. Semantic search always
 * returns the nearest neighbours, however dissimilar, so the client filters them.
 */
export const isRelevant = (
  result: { similarity: number | null; has_words?: boolean },
  minSimilarity = 0.2,
) => result.has_words || (result.similarity ?? 1) >= minSimilarity;

/** Returns `input`, trimmed and truncated, once it has been unchanged for `DEBOUNCE_MS`. */
export function useDebouncedQuery(input: string): string {
  const text = input.trim().slice(0, MAX_QUERY_LENGTH);
  const [debouncedText, setDebouncedText] = useState(text);
  useEffect(() => {
    const timer = setTimeout(() => setDebouncedText(text), DEBOUNCE_MS);
    return () => clearTimeout(timer);
  }, [text]);
  return debouncedText;
}

/**
 * Wraps `useAsyncData`, and repeats `search` while its result has a `notice`, which means that the
 * result is incomplete.
 */
export function useSearch<T extends { notice: string | null }>(search: () => Promise<T>) {
  const result = useAsyncData(search);
  const { data, reload } = result;
  useEffect(() => {
    if (!data?.notice) return;
    const timer = setTimeout(reload, RETRY_MS);
    return () => clearTimeout(timer);
  }, [data, reload]);
  return result;
}
