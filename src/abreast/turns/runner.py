"""Management of the answers that run in this process."""

import asyncio
import time
from collections.abc import AsyncIterator, Collection
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from uuid import UUID

from abreast.core.errors import AbreastError, UnavailableError
from abreast.db.pool import Connection
from abreast.generation.models import MessageStatus
from abreast.turns import approvals, progress, store
from abreast.turns.answer import RunningAnswer
from abreast.turns.completion_writer import CompletionWriter
from abreast.turns.services import TurnServices

_SAVE_TIMEOUT_SECONDS = 10
_POLL_INTERVAL_SECONDS = 0.05
# This is less than the pool's size. A burst of prompts would otherwise queue for every connection,
# and the reservation that precedes its first provider request would wait behind all of them.
_MAX_OPEN_TRANSACTIONS = 6
_QUEUE_TIMEOUT_SECONDS = 15


@dataclass
class TurnTransaction:
    """A transaction and the answers started in it, which are cancelled unless it commits."""

    db: Connection
    services: TurnServices
    answers: list[RunningAnswer] = field(default_factory=list)

    def start_answer(self, prompt_context: store.PromptContext, turn: store.Turn) -> None:
        self.answers.append(RunningAnswer(self.services, prompt_context, turn))


class AnswerRunner:
    """Tracks this process's running answers, holds their leases and saves them when they end."""

    def __init__(self, services: TurnServices) -> None:
        self._services = services
        self._answer_tasks: dict[RunningAnswer, asyncio.Task[MessageStatus]] = {}
        self._completion_writer = CompletionWriter(services.database)
        self._open_transaction_count = 0
        self._transaction_slots = asyncio.Semaphore(_MAX_OPEN_TRANSACTIONS)
        self._progress_wake_event = asyncio.Event()
        self._draining = self._closed = False

    @asynccontextmanager
    async def manage_lifespan(self) -> AsyncIterator[None]:
        """Interrupt abandoned answers, and save the progress of running ones until exit."""
        services = self._services
        await services.leases.register_recovery(
            partial(progress.interrupt_abandoned_answers, services.live_log)
        )
        progress_task = asyncio.create_task(
            progress.run_progress_saves(
                services.database,
                services.live_log,
                self._answer_tasks,
                self._progress_wake_event,
                services.leases.timing.renewal_seconds,
            )
        )
        try:
            yield
        finally:
            await self.close_runner()
            progress_task.cancel()

    def require_not_draining(self) -> None:
        if self._draining:
            raise UnavailableError("The server is shutting down. Try again.")

    async def drain_answers(self, timeout_seconds: float) -> None:
        """Reject new prompts, and wait up to `timeout_seconds` for running answers to end."""
        self._draining = True
        deadline = time.monotonic() + timeout_seconds
        while (self._answer_tasks or self._open_transaction_count) and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)

    async def close_runner(self) -> None:
        """Stop starting answers, and save the running ones as `interrupted`."""
        self._draining = self._closed = True
        await self.stop_answers(
            {answer.ref.chat_id for answer in self._answer_tasks}, "interrupted"
        )

    def begin_transaction(self, user_id: UUID) -> AbstractAsyncContextManager[TurnTransaction]:
        """Open a `TurnTransaction`, or raise `UnavailableError` if the server is shutting down."""
        self.require_not_draining()
        return self._begin_transaction(user_id)

    @asynccontextmanager
    async def _begin_transaction(self, user_id: UUID) -> AsyncIterator[TurnTransaction]:
        self._open_transaction_count += 1
        answers: list[RunningAnswer] = []
        try:
            async with (
                self._acquire_transaction_slot(),
                self._services.database.open_user_transaction(user_id) as db,
            ):
                yield TurnTransaction(db, self._services, answers)
        except BaseException:
            for answer in answers:
                answer.request_stop()
            raise
        finally:
            self._open_transaction_count -= 1
        for answer in answers:
            self._services.leases.hold_id(answer.ref.message_id)
            answer.draft.enable_publishing()
            self._answer_tasks[answer] = asyncio.create_task(self._finish_answer(answer))
            if self._closed:
                answer.request_stop("interrupted")

    @asynccontextmanager
    async def _acquire_transaction_slot(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(_QUEUE_TIMEOUT_SECONDS):
                await self._transaction_slots.acquire()
        except TimeoutError:
            raise UnavailableError(
                "The database is not available (no response). Try again."
            ) from None
        try:
            yield
        finally:
            self._transaction_slots.release()

    async def resume_waiting_answers(
        self, transaction: TurnTransaction, user_id: UUID, prompt_id: UUID
    ) -> approvals.ResumeResult:
        """Resume the waiting answers of `prompt_id` whose calls all have a decision."""
        leases = self._services.leases
        resume_result = await approvals.resume_waiting_answers(
            transaction.db, user_id, prompt_id, leases.runner_name, leases.timing.lease
        )
        for prompt_context, turn in resume_result.resumed_turns:
            transaction.start_answer(prompt_context, turn)
        return resume_result

    def get_answer_tasks(self, message_ids: Collection[UUID]) -> list[asyncio.Task[MessageStatus]]:
        """Return the tasks of the answers in `message_ids` that run in this process."""
        return [
            task
            for answer, task in self._answer_tasks.items()
            if answer.ref.message_id in message_ids
        ]

    async def stop_answers(self, chat_ids: Collection[UUID], status: MessageStatus) -> None:
        """Stop the local answers in `chat_ids` with `status`, and wait until they are saved."""
        stopped_tasks = []
        for answer, task in self._answer_tasks.items():
            if answer.ref.chat_id in chat_ids:
                answer.request_stop(status)
                stopped_tasks.append(task)
        if stopped_tasks:
            await asyncio.wait(stopped_tasks, timeout=_SAVE_TIMEOUT_SECONDS)

    def schedule_stop_check(self, chat_ids: Collection[UUID]) -> None:
        """Save progress early, which detects stop requests, if any of `chat_ids` is running here.

        The database determines which answers stop, because a chat may have started its next answer
        by the time the notification arrives.
        """
        if any(answer.ref.chat_id in chat_ids for answer in self._answer_tasks):
            self._progress_wake_event.set()

    async def wait_until_stopped(self, user_id: UUID, message_ids: Collection[UUID]) -> None:
        """Poll until the answers in `message_ids` are saved by any process, or until a timeout."""
        deadline = time.monotonic() + _SAVE_TIMEOUT_SECONDS
        while message_ids and time.monotonic() < deadline:
            async with self._services.database.open_user_transaction(user_id) as db:
                if not await store.is_any_streaming(db, message_ids):
                    return
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)

    async def _finish_answer(self, answer: RunningAnswer) -> MessageStatus:
        try:
            status = await answer.wait_and_save(self._completion_writer)
            if status == "waiting" and not self._closed:
                # The user may have decided on an identical call while this answer was being saved.
                with suppress(AbreastError):
                    async with self._begin_transaction(
                        answer.prompt_context.user_id
                    ) as transaction:
                        await self.resume_waiting_answers(
                            transaction,
                            answer.prompt_context.user_id,
                            answer.prompt_context.prompt_id,
                        )
            return status
        finally:
            self._services.leases.release_id(answer.ref.message_id)
            del self._answer_tasks[answer]
