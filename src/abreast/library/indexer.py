"""Updates the search indexes in the background, and embeds search queries.

Only a saved item or a search starts the embedder, so a server that has neither never downloads or
loads a model.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Annotated
from uuid import UUID

from abreast.core import periodic_tasks
from abreast.core.config import EmbedderConfig
from abreast.core.routing import inject_service
from abreast.db.pool import Database
from abreast.library import indexing
from abreast.library.embedders import Embedder, EmbedderError, Vector, create_embedder
from abreast.library.models import SHARED_OWNER
from abreast.library.passages import PASSAGE_LENGTH

_log = logging.getLogger(__name__)
_POLL_INTERVAL_SECONDS = 15
_MIN_WAKE_INTERVAL_SECONDS = 2
_EMBED_TIMEOUT_SECONDS = 3
_TEST_TIMEOUT_SECONDS = 50
_PROBE_TEXT = "Does it work?"


class _IndexingLoop:
    """Repeats `step` until it returns False, both on request and at a fixed interval."""

    def __init__(self, step: Callable[[], Awaitable[bool]]) -> None:
        self._step = step
        self._wake_event = asyncio.Event()
        self._last_step_time = -float("inf")
        self.idle_event = asyncio.Event()

    async def throttle_step(self, pending_work: indexing.PendingIndexWork) -> None:
        """Sleep until the next step may start: 1 s after the last while an answer streams."""
        # Without a minimum interval, a locked row would cause a busy loop.
        interval_seconds = 1 if pending_work.is_streaming else 0.005
        await asyncio.sleep(self._last_step_time + interval_seconds - time.monotonic())

    def request_run(self) -> None:
        self._wake_event.set()
        self.idle_event.clear()

    async def run_loop(self) -> None:
        await periodic_tasks.run_periodically(
            "index", self._run_until_idle, _POLL_INTERVAL_SECONDS, self._wake_event
        )

    async def _run_until_idle(self) -> None:
        try:
            while await self._step():
                self._last_step_time = time.monotonic()
        finally:
            if not self._wake_event.is_set():
                self.idle_event.set()


class Indexer:
    """Runs the keyword and semantic indexing loops, and tracks the embedder's errors."""

    def __init__(self, database: Database, config: EmbedderConfig) -> None:
        self._database = database
        self.embedder = create_embedder(config)
        self.error: str | None = None
        self._retry_at = self._last_wake_time = -float("inf")
        self._last_save_times: dict[UUID, float] = {}
        self._is_embedder_registered = False
        self._semantic_indexing_requested = self._keyword_indexing_requested = False
        self._keyword_loop = _IndexingLoop(self._run_keyword_step)
        self._semantic_loop = _IndexingLoop(self._run_semantic_step)

    @asynccontextmanager
    async def manage_lifespan(self) -> AsyncIterator[None]:
        """Run both indexing loops while the context is open, then close the embedder."""
        tasks = [
            asyncio.create_task(indexing_loop.run_loop())
            for indexing_loop in (self._keyword_loop, self._semantic_loop)
        ]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            if self.embedder:
                await self.embedder.close_embedder()

    def notify_item_saved(self, user_id: UUID, *, is_bulk: bool = False) -> None:
        """Request the embedding of a newly saved item or suggestion.

        Unless `is_bulk` is true, searches by `user_id` wait briefly for it to be indexed.
        """
        if not is_bulk:
            self._last_save_times[user_id] = time.monotonic()
        self._semantic_loop.request_run()

    def request_keyword_indexing(self) -> None:
        """Request keyword indexing now, even if an answer is streaming."""
        self._keyword_indexing_requested = True
        self._keyword_loop.request_run()

    async def embed_query(self, query: str, user_id: UUID) -> Vector | None:
        """Return the embedding of `query`, or None if semantic search is unavailable.

        In that case, `get_fallback_notice` returns the reason.
        """
        now = time.monotonic()
        if self.embedder is None or now < self._retry_at:
            return None
        if now > self._last_wake_time + _MIN_WAKE_INTERVAL_SECONDS:
            self._last_wake_time, self._semantic_indexing_requested = now, True
            self._semantic_loop.request_run()
        if self.embedder.download_progress is not None:
            return None
        last_save_time = (
            self._last_save_times.get(user_id, -float("inf"))
            if self._is_embedder_registered
            else now
        )
        if (timeout_seconds := last_save_time + _EMBED_TIMEOUT_SECONDS - now) > 0:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._semantic_loop.idle_event.wait(), timeout_seconds)
        if self._is_embedder_registered:
            with suppress(TimeoutError, EmbedderError):
                async with self._track_embedder_errors(), asyncio.timeout(_EMBED_TIMEOUT_SECONDS):
                    return await self.embedder.embed_query(query[: PASSAGE_LENGTH * 2])
        return None

    async def probe_embedder(self) -> str | None:
        """Embed a test sentence, and return an error message, or None on success.

        The message includes the endpoint's response, so only admins may see it.
        """
        try:
            if self.embedder:
                await asyncio.wait_for(
                    self.embedder.embed_query(_PROBE_TEXT), _TEST_TIMEOUT_SECONDS
                )
                self._retry_at = 0
                self._semantic_loop.request_run()
        except EmbedderError as error:
            return " ".join([str(error), *getattr(error, "__notes__", [])])
        except TimeoutError:
            return (
                f"The embedder did not respond within {_TEST_TIMEOUT_SECONDS} seconds. "
                "If the model is still downloading, try again."
            )
        return None

    @property
    def model_name(self) -> str | None:
        return self.embedder.name if self.embedder else None

    def get_fallback_notice(self) -> str | None:
        """Return the reason that `embed_query` returned None, unless the embedder is disabled."""
        if self.embedder is None:
            return None
        if self.embedder.download_progress is not None:
            cause = f"The embedding model is downloading ({self.embedder.download_progress:.0%})."
        else:
            cause = self.error or "The embedding model is starting."
        return f"Searching by words only. {cause}"

    @asynccontextmanager
    async def _track_embedder_errors(self) -> AsyncIterator[None]:
        """Record an `EmbedderError` and its retry time, or clear the recorded error on success."""
        try:
            yield
        except EmbedderError as error:
            if str(error) != self.error:
                _log.warning("%s", error)
            self.error, self._retry_at = str(error), time.monotonic() + error.retry_seconds
            raise
        # Keep the error if a concurrent request has failed in the meantime.
        if time.monotonic() >= self._retry_at:
            self.error = None

    async def _run_keyword_step(self) -> bool:
        """Index one batch of history for keyword search, and return whether to continue."""
        pending_work = await indexing.find_pending_work(self._database)
        if pending_work.keyword_user_id is None or (
            pending_work.is_streaming and not self._keyword_indexing_requested
        ):
            self._keyword_indexing_requested = False
            return False
        await self._keyword_loop.throttle_step(pending_work)
        async with self._database.open_user_transaction(pending_work.keyword_user_id) as db:
            await indexing.index_keywords(db)
        return True

    async def _run_semantic_step(self) -> bool:
        """Register the embedder or embed one batch of texts, and return whether to continue."""
        if self.embedder is None or time.monotonic() < self._retry_at:
            return False
        was_requested, self._semantic_indexing_requested = self._semantic_indexing_requested, False
        pending_work = await indexing.find_pending_work(self._database)
        has_model_changed = (
            pending_work.model_name not in (None, self.embedder.name)
            and not self._is_embedder_registered
        )
        if not (was_requested or pending_work.item_owner or has_model_changed):
            return False
        job: tuple[indexing.EmbeddingJobKind, str] | None = None
        if pending_work.has_suggestions:
            job = "suggestions", SHARED_OWNER
        elif pending_work.item_owner:
            job = "items", pending_work.item_owner
        elif pending_work.history_user_id:
            job = "history", str(pending_work.history_user_id)
        if self._is_embedder_registered and pending_work.model_name != self.embedder.name:
            self.error, self._retry_at = (
                str(indexing.create_embedder_replaced_error(self.embedder)),
                float("inf"),
            )
            return False
        if self._is_embedder_registered and job is None:
            return False
        await self._semantic_loop.throttle_step(pending_work)
        async with self._track_embedder_errors():
            if not self._is_embedder_registered:
                await self._register_embedder(self.embedder)
            elif job:
                await indexing.index_embeddings(
                    self._database, self.embedder, *job, single_worker=pending_work.is_streaming
                )
        self._semantic_indexing_requested |= was_requested or has_model_changed
        return True

    async def _register_embedder(self, embedder: Embedder) -> None:
        """Record `embedder` as the database's model, which deletes another model's vectors.

        The model is tested first, so that a configuration mistake deletes no vectors.
        """
        await embedder.embed_query(_PROBE_TEXT)
        async with self._database.open_anonymous_transaction() as db:
            await db.execute("select abreast.use_embedder($1)", embedder.name)
        self._is_embedder_registered = True


IndexerDep = Annotated[Indexer, inject_service(Indexer)]
