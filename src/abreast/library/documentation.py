"""The `library` tool source, which searches the calling user's context items."""

from itertools import chain, zip_longest
from typing import Annotated

from pydantic import Field

from abreast.db.pool import Connection, Database
from abreast.library import items, keywords
from abreast.library.indexer import Indexer
from abreast.library.passages import PASSAGE_LENGTH
from abreast.library.search import SearchHit, SearchQuery
from abreast.tools import read_only
from abreast.tools.functions import FunctionToolSource
from abreast.tools.plugin import Environment, calling_user

# A single passage is too little context for a model to answer from.
_SNIPPET_LENGTH = 2 * PASSAGE_LENGTH


class Documentation(FunctionToolSource):
    description = "Search the items in your library, by words and by meaning."

    def __init__(self, environment: Environment) -> None:
        self._database: Database = environment.services[Database]
        self._indexer: Indexer = environment.services[Indexer]
        super().__init__([self.search_documentation])

    @read_only
    async def search_documentation(
        self,
        query: Annotated[str, Field(pattern=r"\S", max_length=2000)],
        limit: Annotated[int, Field(ge=1, le=20)] = 5,
    ) -> dict[str, object]:
        """Search the user's documents. Returns the best passages, each with its source.

        Args:
            query: A question, or the words to look for.
            limit: How many passages to return.
        """
        user_id = calling_user.get()
        search = await SearchQuery.from_text(query, "both", self._indexer, user_id)
        async with self._database.open_user_transaction(user_id) as db:
            results = await items.load_hit_items(
                db, await _find_best_snippets(db, search, limit), []
            )
        passages = [
            {
                "title": item.title,
                "source": item.source,
                "text": "…" * (hit.start > 0) + text + "…" * (len(text) == hit.length),
            }
            for hit, item, text in results
        ]
        return {"passages": passages} | ({"notice": search.notice} if search.notice else {})


async def _find_best_snippets(db: Connection, search: SearchQuery, limit: int) -> list[SearchHit]:
    """Return up to `limit` snippets, alternating between keyword and semantic matches.

    Partial keyword matches come last. One item can contribute several snippets, unless a selected
    snippet already covers the matching passage.
    """
    full_matches, partial_matches = await _find_keyword_snippets(db, search, limit)
    semantic_hits = await items.find_semantic_hits(
        db, search, items.ItemFilter(), limit * 3, one_per_item=False
    )
    selected_hits: list[SearchHit] = []
    for hit in filter(None, chain(*zip_longest(full_matches, semantic_hits), partial_matches)):
        if not any(
            hit.id == selected_hit.id
            and 0 <= hit.start - selected_hit.start <= _SNIPPET_LENGTH - PASSAGE_LENGTH
            for selected_hit in selected_hits
        ):
            selected_hits.append(SearchHit(hit.id, hit.start, _SNIPPET_LENGTH))
    return selected_hits[:limit]


async def _find_keyword_snippets(
    db: Connection, search: SearchQuery, limit: int
) -> tuple[list[SearchHit], list[SearchHit]]:
    """Return the keyword snippets that contain all search terms, and those that do not.

    They are separated because a long text contains most terms somewhere, even if it is irrelevant.
    """
    full_matches: list[SearchHit] = []
    partial_matches: list[SearchHit] = []
    slice_hits = await items.find_keyword_hits(
        db, search, items.ItemFilter(), limit, one_per_item=False
    )
    for hit, item, text in await items.load_hit_items(db, slice_hits, []):
        start = keywords.find_excerpt_start(text, search.terms, _SNIPPET_LENGTH // 4)
        snippet = f"{item.title} {text[start : start + _SNIPPET_LENGTH]}"
        has_all_terms = all(keywords.find_longest_term([term], snippet) for term in search.terms)
        (full_matches if has_all_terms else partial_matches).append(
            SearchHit(hit.id, hit.start + start, _SNIPPET_LENGTH)
        )
    return full_matches, partial_matches
