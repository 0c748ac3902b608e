import "./library.css";
import { BookPlus, Columns2, History, Lightbulb, Shuffle, X } from "lucide-react";
import { useCallback, useState } from "react";
import { api, unwrapResponse } from "../api/client";
import type { Chat, Session } from "../api/types";
import { useAsyncData } from "../api/useAsyncData";
import { focusComposer } from "../composer/draft";
import { useSessionStore } from "../sessions/store";
import { IconButton } from "../ui/Button";
import { runWithErrorToast } from "../ui/toast";
import { attachItems, compareWithItems, type ListedItem, listItems } from "./items";
import { isRelevant, useDebouncedQuery } from "./useSearch";

const MIN_QUERY_LENGTH = 3;
/** No replacement prompts are suggested for longer input, which is already a specific request. */
const MAX_REPLACEABLE_LENGTH = 120;
/** This threshold is higher than that of a search, because suggestions are unsolicited. */
const MIN_SIMILARITY = 0.32;

export interface SuggestionsProps {
  session: Session;
  /** The only recipient of the prompt, if one is selected. */
  target?: Chat;
  text: string;
  setText: (text: string) => void;
}

const filterRelevant = <T extends { similarity: number | null }>(results: T[]) =>
  results.filter((result) => isRelevant(result, MIN_SIMILARITY));

async function fetchSuggestions(searchQuery: string, isNewSession: boolean) {
  const isTyping = searchQuery.length >= MIN_QUERY_LENGTH;
  const shouldSuggestPrompts = isTyping
    ? searchQuery.length <= MAX_REPLACEABLE_LENGTH
    : isNewSession && !searchQuery;
  const query = { q: searchQuery, limit: searchQuery ? 3 : 4 };
  const [prompts, items] = await Promise.all([
    shouldSuggestPrompts
      ? unwrapResponse(api.GET("/api/suggestions", { params: { query } }))
      : null,
    isTyping ? listItems({ q: searchQuery, mode: "meaning", limit: 2 }) : null,
  ]);
  return {
    searchQuery,
    prompts: filterRelevant(prompts?.items ?? []),
    items: filterRelevant(items?.items ?? []),
  };
}

/** Shows suggested prompts and library items relevant to `text`, above the composer. */
export default function Suggestions({ session, target, text, setText }: SuggestionsProps) {
  const isNewSession = useSessionStore(({ rows }) => rows.length === 0);
  const searchQuery = useDebouncedQuery(text);
  // Suggestions are optional, so request errors are not displayed.
  const { data, reload } = useAsyncData(
    useCallback(() => fetchSuggestions(searchQuery, isNewSession), [searchQuery, isNewSession]),
  );
  const [isDismissed, setIsDismissed] = useState(false);
  const [attachedIds, setAttachedIds] = useState<string[]>([]);
  const isBlank = !text.trim();
  if (isDismissed && isBlank) setIsDismissed(false);
  if (!data || isDismissed || (isBlank ? !isNewSession || data.searchQuery : !data.searchQuery))
    return null;

  const prompts = data.prompts.filter(({ query }) => query.trim() !== text.trim());
  const recipients = target ? [target] : session.chats;
  const isAttached = ({ id, content }: ListedItem) =>
    attachedIds.includes(id) ||
    (content && recipients.some(({ context_text }) => context_text.includes(content.trim())));
  const items = data.items.filter((item) => !isAttached(item));
  if (prompts.length + items.length === 0) return null;

  const createItemHandler = (action: typeof attachItems, item: ListedItem) => () => {
    focusComposer();
    runWithErrorToast(() =>
      action(session, [item], target).then(() => setAttachedIds([...attachedIds, item.id])),
    );
  };
  function acceptSuggestion(query: string) {
    setText(query);
    setIsDismissed(true);
    focusComposer();
  }
  function dismissSuggestions() {
    setIsDismissed(true);
    focusComposer();
  }

  return (
    <div className="hints compact">
      <ul className="grow" aria-label="Suggestions">
        {prompts.map(({ id, query, own }) => (
          <li key={id}>
            <button type="button" title={query} onClick={() => acceptSuggestion(query)}>
              {own ? <History /> : <Lightbulb />}
              <bdi className="truncate">{query}</bdi>
            </button>
          </li>
        ))}
        {items.map((item) => (
          <li key={item.id}>
            <button
              type="button"
              title={item.excerpt.text}
              onClick={createItemHandler(attachItems, item)}
            >
              <BookPlus /> Attach <bdi className="truncate found-title">{item.title}</bdi>
            </button>
            <button
              type="button"
              className="hint-compare"
              onClick={createItemHandler(compareWithItems, item)}
            >
              <Columns2 /> Compare with and without
            </button>
          </li>
        ))}
      </ul>
      {isBlank ? (
        <IconButton icon={Shuffle} label="Suggest others" onClick={reload} />
      ) : (
        <IconButton icon={X} label="Hide suggestions" onClick={dismissSuggestions} />
      )}
    </div>
  );
}
