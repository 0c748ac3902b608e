"""The query and hit types that all searches share, and the fusion of their rankings."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self
from uuid import UUID

import asyncpg

from abreast.library.embedders import Vector
from abreast.library.indexer import Indexer
from abreast.library.keywords import build_excerpt, parse_search_terms
from abreast.library.models import SearchMode

SLICE_LENGTH = 20_500
"""The length of a keyword index slice. It must match the SQL function `slices`."""


@dataclass(frozen=True)
class SearchQuery:
    """A search in both forms: `terms` for keyword search, and `vector` for semantic search."""

    terms: list[str]
    """The keyword terms. The list is empty for a purely semantic search."""
    vector: Vector | None
    model_name: str | None
    notice: str | None

    @classmethod
    async def from_text(cls, text: str, mode: SearchMode, indexer: Indexer, user_id: UUID) -> Self:
        """Build the query for `text`, falling back to keywords if no embedding is available."""
        vector = None if mode == "words" else await indexer.embed_query(text, user_id)
        return cls(
            terms=[] if mode == "meaning" and vector else parse_search_terms(text),
            vector=vector,
            model_name=indexer.model_name,
            notice=None if mode == "words" or vector else indexer.get_fallback_notice(),
        )


@dataclass(frozen=True)
class SearchHit:
    """A matching character range of an item, a prompt or an answer."""

    id: UUID
    start: int
    length: int
    similarity: float | None = None
    has_words: bool = False

    def build_match_fields(self, text: str, terms: Sequence[str]) -> dict[str, Any]:
        """Return the fields of a `SearchMatch`, given the `text` of this hit's range."""
        match_fields = {"similarity": self.similarity, "has_words": self.has_words}
        return match_fields | {"excerpt": build_excerpt(text, terms)}


def parse_hits(rows: Iterable[asyncpg.Record]) -> list[SearchHit]:
    return [SearchHit(*row) for row in rows]


def fuse_rankings(
    keyword_hits: Sequence[SearchHit], semantic_hits: Sequence[SearchHit]
) -> list[SearchHit]:
    """Merge both rankings by reciprocal rank fusion, keeping one hit for each ID.

    A keyword hit's range is preferred, because its terms show best why the text matched.
    """
    scores: dict[UUID, float] = defaultdict(float)
    best_hits: dict[UUID, SearchHit] = {}
    for ranking in ([replace(hit, has_words=True) for hit in keyword_hits], semantic_hits):
        top_hits_by_id = {hit.id: hit for hit in reversed(ranking)}
        for rank, hit_id in enumerate(dict.fromkeys(hit.id for hit in ranking)):
            scores[hit_id] += 1 / (60 + rank)
            best_hits[hit_id] = replace(
                best_hits.get(hit_id, top_hits_by_id[hit_id]),
                similarity=top_hits_by_id[hit_id].similarity,
            )
    return sorted(best_hits.values(), key=lambda hit: -scores[hit.id])


def get_hit_columns(hits: Sequence[SearchHit]) -> tuple[list[UUID], list[int], list[int]]:
    """Return the IDs, start offsets and lengths of `hits` as parallel lists for SQL `unnest`."""
    return [hit.id for hit in hits], [hit.start for hit in hits], [hit.length for hit in hits]
