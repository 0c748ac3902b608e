"""The indexing steps. Each does a bounded amount of work, as the user who owns the rows."""

import asyncio
from dataclasses import dataclass
from typing import Literal
from uuid import UUID

import asyncpg

from abreast.auth.users import OWNER
from abreast.db.pool import Connection, Database
from abreast.db.queries import load_queries
from abreast.library import passages
from abreast.library.embedders import Embedder, EmbedderError
from abreast.library.models import SHARED_OWNER

_SQL = load_queries(__file__)
_TEXTS_PER_STEP = 512
_BYTES_PER_STEP = 128 * 1024
_TEXTS_PER_SAVE = 32
# Each worker alternates between embedding and updating the index, which take about equally long.
# Three workers saturate two cores.
_WORKER_COUNT = 3

EmbeddingJobKind = Literal["items", "suggestions", "history"]


@dataclass(frozen=True)
class PendingIndexWork:
    """For each kind of indexing job, one user or owner who has pending work, if any."""

    keyword_user_id: UUID | None
    item_owner: str | None
    history_user_id: UUID | None
    has_suggestions: bool
    is_streaming: bool
    """Whether any answer is streaming."""
    model_name: str | None
    """The model that produced the stored vectors."""


@dataclass(frozen=True)
class IndexBacklog:
    """Whether part of the user's history is missing from the keyword or the semantic index."""

    has_pending_keywords: bool | None
    has_pending_embeddings: bool | None


def create_embedder_replaced_error(embedder: Embedder) -> EmbedderError:
    """Build the error for a database in which another server has registered a different model."""
    return EmbedderError(
        f"Another server on this database has replaced the embedder {embedder.name}. "
        "Give all of them the same [embedder] settings, and restart this one."
    )


async def find_pending_work(database: Database) -> PendingIndexWork:
    """Return the pending indexing work across all users."""
    async with database.open_anonymous_transaction() as db:
        [row] = await db.fetch(_SQL["find_pending_work"])
    return PendingIndexWork(**row)


async def find_backlog(db: Connection) -> IndexBacklog:
    """Return the indexing backlog of the current user's history."""
    [row] = await db.fetch(_SQL["find_backlog"])
    return IndexBacklog(**row)


async def count_unembedded_items(db: Connection) -> int:
    count: int = await db.fetchval(_SQL["count_unembedded_items"])
    return count


async def index_keywords(db: Connection) -> None:
    """Add one batch of the current user's oldest unindexed history to the keyword index."""
    # The lock makes a search wait for a running background step, so that it sees that step's rows.
    await db.execute("select pg_advisory_xact_lock(hashtext('words of ' || auth.uid()))")
    await db.execute(_SQL["index_keywords"], _TEXTS_PER_STEP, _BYTES_PER_STEP)


async def index_embeddings(
    database: Database,
    embedder: Embedder,
    job_kind: EmbeddingJobKind,
    owner: str,
    *,
    single_worker: bool,
) -> None:
    """Embed and save one batch of the pending `job_kind` texts of `owner`.

    `_WORKER_COUNT` workers run concurrently, unless `single_worker` is true.
    """
    user_id = OWNER.id if owner == SHARED_OWNER else UUID(owner)
    texts, total_length = [], 0
    async with database.open_user_transaction(user_id) as db:
        arguments = [_TEXTS_PER_STEP, owner] if job_kind == "items" else [_TEXTS_PER_STEP]
        async for text in db.cursor(_SQL[f"list_unembedded_{job_kind}"], *arguments, prefetch=16):
            texts.append(text)
            if (total_length := total_length + len(text["content"])) > _BYTES_PER_STEP:
                break

    batches = (
        texts[start : start + _TEXTS_PER_SAVE] for start in range(0, len(texts), _TEXTS_PER_SAVE)
    )

    async def run_worker() -> None:
        for batch in batches:
            await _save_embeddings(
                database, user_id, embedder, job_kind, await _embed_passages(embedder, batch)
            )

    workers = [run_worker() for _ in range(1 if single_worker else _WORKER_COUNT)]
    for error in await asyncio.gather(*workers, return_exceptions=True):
        if error:
            raise error


async def _embed_passages(embedder: Embedder, texts: list[asyncpg.Record]) -> list[object]:
    """Embed the passages of `texts`, and return the column arrays for `_save_embeddings`."""
    rows, inputs = await asyncio.to_thread(_split_into_passages, texts)
    return [*zip(*rows, strict=True), await embedder.embed_documents(inputs)]


def _split_into_passages(
    texts: list[asyncpg.Record],
) -> tuple[list[tuple[UUID, UUID, int, int]], list[str]]:
    """Return each passage's (ID, version, start, length) row, and its input for the embedder.

    The title is prepended to a text's first passage, unless the passage already contains it.
    """
    rows, inputs = [], []
    for text in texts:
        # A blank text still needs a row, or it would stay pending forever.
        parts = list(passages.split_passages(text["content"])) or [(0, "")]
        rows += [(text["id"], text["version"], start, len(part)) for start, part in parts]
        first_passage, *remaining_passages = (part or "(blank)" for _, part in parts)
        contains_title = text["title"].rstrip("…") in first_passage
        inputs += [
            first_passage if contains_title else f"{text['title']}\n{first_passage}",
            *remaining_passages,
        ]
    return rows, inputs


async def _save_embeddings(
    database: Database,
    user_id: UUID,
    embedder: Embedder,
    job_kind: EmbeddingJobKind,
    columns: list[object],
) -> None:
    """Save the embeddings in `columns`, unless another server has replaced `embedder`."""
    async with database.open_user_transaction(user_id) as db:
        # A plan cached while the table was small would keep using a sequential scan.
        await db.execute("set local enable_seqscan = off")
        if not await db.fetchval("select abreast.is_embedder($1)", embedder.name):
            raise create_embedder_replaced_error(embedder)
        await db.execute(_SQL[f"save_embeddings_for_{job_kind}"], *columns)
