import { useCallback, useState } from "react";
import { api, unwrapResponse } from "../api/client";
import { getShortModelName } from "../models/catalogue";
import { Dialog } from "../ui/Dialog";
import { closeDialog } from "../ui/dialogs";
import { LoadingState } from "../ui/Notice";
import { SearchList } from "../ui/SearchList";
import { runWithErrorToast } from "../ui/toast";
import { Excerpt } from "./components";
import { type HistoryMatch, openMatch } from "./openMatch";
import { isRelevant, useDebouncedQuery, useSearch } from "./useSearch";

const dateFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });

async function fetchMatches(searchQuery: string) {
  const results = await unwrapResponse(
    api.GET("/api/search", { params: { query: { q: searchQuery } } }),
  );
  return { ...results, searchQuery, items: results.items.filter((match) => isRelevant(match)) };
}

export default function HistorySearchDialog() {
  const [searchText, setSearchText] = useState("");
  const searchQuery = useDebouncedQuery(searchText);
  const { data, error } = useSearch(useCallback(() => fetchMatches(searchQuery), [searchQuery]));
  function handleSelect(match: HistoryMatch) {
    closeDialog();
    runWithErrorToast(() => openMatch(match));
  }
  const emptyMessage = data?.searchQuery
    ? "Nothing matches. Try fewer words, or part of one."
    : "Find any prompt or answer of yours, by its words or its meaning.";
  return (
    <Dialog title="Search history" size="medium" hideHeader>
      <SearchList
        label="Search all your sessions"
        onQueryChange={setSearchText}
        getItems={() => data?.items ?? []}
        getKey={(match) => match.message_id ?? match.prompt_id}
        onSelect={handleSelect}
        emptyState={error ? <LoadingState error={error} /> : emptyMessage}
      >
        {(match) => (
          <span className="grow found">
            <span className="cluster">
              <bdi className="truncate found-title">{match.session_title}</bdi>
              {!match.shown && <span className="chip">Other version</span>}
              <span className="grow truncate quiet small found-labels">
                {match.message_id ? getShortModelName(match.model_name ?? "Answer") : "Prompt"} ·{" "}
                {dateFormat.format(new Date(match.created_at))}
              </span>
            </span>
            <Excerpt excerpt={match.excerpt} />
          </span>
        )}
      </SearchList>
      {data?.notice && <p className="search-foot">{data.notice}</p>}
    </Dialog>
  );
}
