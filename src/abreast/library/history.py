"""Searches a user's prompts and answers, across all sessions and versions."""

from abreast.db.pool import Connection
from abreast.db.queries import load_queries
from abreast.library import indexing
from abreast.library.indexer import Indexer
from abreast.library.models import HistoryMatch, SearchResults, Suggestion
from abreast.library.search import (
    SLICE_LENGTH,
    SearchHit,
    SearchQuery,
    fuse_rankings,
    get_hit_columns,
    parse_hits,
)

_SQL = load_queries(__file__)
# Fetch extra hits, because duplicates are removed after the search.
_OVERFETCH_FACTOR = 2


async def search_history(
    db: Connection, search: SearchQuery, indexer: Indexer, limit: int
) -> SearchResults[HistoryMatch]:
    """Return up to `limit` distinct prompts and answers that match `search`."""
    backlog = await _index_recent_history(db, search, indexer)
    hits = await _find_hits(db, search, limit * _OVERFETCH_FACTOR, prompts_only=False)
    matches: dict[object, HistoryMatch] = {}
    for row in await db.fetch(_SQL["load_matches"], *get_hit_columns(hits)):
        # A duplicated chat contains copies of the same answers.
        deduplication_key = row["prompt_id"], row["model_name"], row["text"]
        if len(matches) < limit and deduplication_key not in matches:
            hit = hits[row["ordinality"] - 1]
            matches[deduplication_key] = HistoryMatch(
                **row, **hit.build_match_fields(row["text"], search.terms)
            )
    is_index_stale = (search.terms and backlog.has_pending_keywords) or (
        search.vector and backlog.has_pending_embeddings
    )
    notice = "Some of your history is still being indexed." if is_index_stale else None
    return SearchResults[HistoryMatch](items=list(matches.values()), notice=search.notice or notice)


async def search_previous_prompts(
    db: Connection, search: SearchQuery, indexer: Indexer, limit: int
) -> list[Suggestion]:
    """Return the user's earlier prompts that match `search`, as suggestions."""
    if search.terms:
        await _index_recent_history(db, search, indexer)
    hits = await _find_hits(db, search, limit * _OVERFETCH_FACTOR, prompts_only=True)
    return [
        Suggestion(**row, own=True, similarity=hits[row["ordinality"] - 1].similarity)
        for row in await db.fetch(_SQL["load_prompts"], [hit.id for hit in hits])
    ]


async def _index_recent_history(
    db: Connection, search: SearchQuery, indexer: Indexer
) -> indexing.IndexBacklog:
    """Index one batch of keywords for a keyword search, and return the remaining backlog.

    This makes recent messages searchable immediately. The background indexer handles the rest.
    """
    backlog = await indexing.find_backlog(db)
    if search.terms and backlog.has_pending_keywords:
        await indexing.index_keywords(db)
        backlog = await indexing.find_backlog(db)
        if backlog.has_pending_keywords:
            indexer.request_keyword_indexing()
    return backlog


async def _find_hits(
    db: Connection, search: SearchQuery, limit: int, *, prompts_only: bool
) -> list[SearchHit]:
    """Run the keyword and semantic searches, and return the top `limit` hits of both."""
    keyword_rows, semantic_rows = [], []
    if search.terms:
        keyword_rows = await db.fetch(
            _SQL["search_by_keywords"], search.terms, limit, prompts_only, SLICE_LENGTH
        )
    if search.vector:
        arguments = search.vector, limit, prompts_only, search.model_name
        semantic_rows = await db.fetch(_SQL["search_by_embedding"], *arguments)
    return fuse_rankings(parse_hits(keyword_rows), parse_hits(semantic_rows))[:limit]
