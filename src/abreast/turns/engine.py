"""The service that starts and stops turns.

The engine owns each turn, so a turn continues after the client that requested it disconnects.
"""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated
from uuid import UUID

from abreast.core.errors import (
    AbreastError,
    ConflictError,
    NotFoundError,
    SealedError,
    TooManyRequestsError,
)
from abreast.core.routing import inject_service
from abreast.generation.models import MessageStatus
from abreast.generation.request_builder import PromptContent
from abreast.sessions import branches, chats
from abreast.sessions.models import ChatChange
from abreast.sessions.store import get_session, lock_session
from abreast.turns import approvals, history_loader, store, tool_runs
from abreast.turns.draft import replay_events
from abreast.turns.models import AcceptedPrompt, AnswerRef, ApprovalDecision, NewPrompt
from abreast.turns.quota import UserQuota
from abreast.turns.runner import AnswerRunner, TurnTransaction
from abreast.turns.services import TurnServices

_log = logging.getLogger(__name__)


class TurnEngine:
    def __init__(self, services: TurnServices, quota: UserQuota) -> None:
        self._database = services.database.include_sealed()
        self.runner = AnswerRunner(replace(services, database=self._database))
        self.services = services
        self._live_log = services.live_log
        self._catch_up_tasks: dict[UUID, asyncio.Task[None]] = {}
        self.quota = quota
        self._live_log.notification_handlers["stop"] = self._handle_stop_notification

    async def send_prompt(
        self,
        user_id: UUID,
        session_id: UUID,
        prompt: NewPrompt,
        *,
        target_chat_ids: Sequence[UUID] | None = None,
        external_key: str | None = None,
        chat_change: ChatChange | None = None,
        allow_sealing: bool = False,
    ) -> AcceptedPrompt:
        """Save `prompt` and start its answers. Idempotent for an explicit `prompt.id`.

        If `target_chat_ids` is given, only those chats answer. The prompt's other chats miss it,
        and can catch up later.

        A session in blind mode rejects the prompt unless `allow_sealing` is set. Only a caller that
        does not read the answers afterwards may set it.
        """
        async with self.runner.begin_transaction(user_id) as transaction:
            db = transaction.db
            blind, sealed_prompt_id = await lock_session(db, session_id, allow_sealed=True)
            if not allow_sealing and (blind or sealed_prompt_id):
                raise ConflictError(
                    "This session is in blind mode, where answers come only on the ballot. "
                    "Send the prompt without asking for a stream, or turn blind mode off."
                )
            has_explicit_id = "id" in prompt.model_fields_set
            if has_explicit_id and (existing_prompt := await branches.find_prompt(db, prompt.id)):
                if (existing_prompt.session_id, existing_prompt.content) != (
                    session_id,
                    prompt.content,
                ):
                    raise ConflictError(f"The id {prompt.id} belongs to another prompt.")
                answer_refs = await store.get_first_answer_refs(db, prompt.id)
                return AcceptedPrompt(id=prompt.id, session_id=session_id, answers=answer_refs)
            if sealed_prompt_id:
                raise SealedError
            if prompt.replaces:
                replaced_prompt = await branches.find_prompt(db, prompt.replaces)
                if replaced_prompt is None or replaced_prompt.session_id != session_id:
                    raise NotFoundError("prompt in this session")
                await branches.rewind_to_prompt(db, replaced_prompt, None)
            prompt_context = store.PromptContext(
                user_id,
                session_id,
                prompt.id,
                PromptContent(
                    prompt.content, await store.load_attachment_files(db, prompt.attachment_ids)
                ),
                to_all=prompt.chat_ids is None,
                attachment_ids=prompt.attachment_ids,
                external_key=external_key,
                sealed=blind,
            )
            accepted_prompt = await self._start_turns(
                transaction, prompt_context, target_chat_ids or prompt.chat_ids, chat_change
            )
        if prompt.replaces or chat_change or blind:
            self._live_log.publish_change(session_id)
        return accepted_prompt

    async def regenerate_answers(
        self,
        user_id: UUID,
        prompt_id: UUID,
        chat_ids: Sequence[UUID] | None,
        chat_change: ChatChange | None = None,
    ) -> AcceptedPrompt:
        """Generate new answers to a saved prompt from the history that precedes it.

        Earlier answers are kept as versions. `chat_ids` defaults to the unmuted chats if the prompt
        was sent to all, and otherwise to the chats that have answered it.
        """
        async with self.runner.begin_transaction(user_id) as transaction:
            db = transaction.db
            prompt = await branches.lock_prompt(db, prompt_id)
            if chat_ids is None and prompt.to_all:
                session = await get_session(db, prompt.session_id)
                chat_ids = [chat.id for chat in session.chats if not chat.muted]
            elif chat_ids is None:
                chat_ids = [
                    answer.chat_id for answer in await store.get_first_answer_refs(db, prompt_id)
                ]
            await branches.rewind_to_prompt(db, prompt, chat_ids)
            await tool_runs.clear_runs_for_retry(db, prompt_id, chat_ids)
            files_by_prompt_id = await history_loader.load_prompt_files(db, [prompt_id])
            prompt_content = PromptContent(prompt.content, files_by_prompt_id[prompt_id])
            prompt_context = store.PromptContext(
                user_id, prompt.session_id, prompt_id, prompt_content
            )
            accepted_prompt = await self._start_turns(
                transaction, prompt_context, chat_ids, chat_change
            )
        self._live_log.publish_change(prompt.session_id)
        return accepted_prompt

    async def submit_decisions(
        self, user_id: UUID, message_id: UUID, decisions: Sequence[ApprovalDecision]
    ) -> list[AnswerRef]:
        """Approve or deny tool calls, and return the answers that resume as a result.

        Each decision also applies to identical calls in other chats.
        """
        async with self.runner.begin_transaction(user_id) as transaction:
            prompt_id = await approvals.record_decisions(transaction.db, message_id, decisions)
            resume_result = await self.runner.resume_waiting_answers(
                transaction, user_id, prompt_id
            )
        if resume_result.has_partial_decisions:
            self._live_log.publish_change(resume_result.session_id)
        return [answer.ref for answer in transaction.answers]

    async def answer_missed_prompts(self, user_id: UUID, chat_id: UUID) -> None:
        """Start answering a chat's missed prompts in order, until an answer does not complete."""

        async def answer_next_prompt() -> asyncio.Task[MessageStatus] | None:
            async with self._database.open_user_transaction(user_id) as db:
                session_id = await chats.get_session_id(db, chat_id)
                prompt_id = await store.find_next_missed_prompt(db, session_id, chat_id)
            if prompt_id is None:
                return None
            [ref] = (await self.regenerate_answers(user_id, prompt_id, [chat_id])).answers
            return self.runner.get_answer_tasks([ref.message_id])[0]

        async def answer_next_prompt_with_retry() -> asyncio.Task[MessageStatus] | None:
            while True:
                try:
                    return await answer_next_prompt()
                except TooManyRequestsError as error:
                    await asyncio.sleep(error.retry_after)

        async def answer_remaining_prompts(answer_task: asyncio.Task[MessageStatus] | None) -> None:
            try:
                while answer_task and await asyncio.shield(answer_task) == "complete":
                    answer_task = await answer_next_prompt_with_retry()
            except AbreastError as error:
                _log.info("Chat %s stopped catching up: %s", chat_id, type(error).__name__)
            finally:
                if self._catch_up_tasks.get(chat_id) is asyncio.current_task():
                    del self._catch_up_tasks[chat_id]

        if first_task := await answer_next_prompt():
            # An earlier catch-up task may still be waiting to retry after a rate limit.
            self._cancel_catch_up_tasks([chat_id])
            self._catch_up_tasks[chat_id] = asyncio.create_task(
                answer_remaining_prompts(first_task)
            )

    async def stop_chats(
        self, user_id: UUID, session_id: UUID, chat_ids: Sequence[UUID] | None
    ) -> None:
        """Stop the running and waiting answers of `chat_ids`, or of all chats if it is None.

        Returns once the stopped answers are saved, so that their chats can accept a new prompt.
        """
        async with self._database.open_user_transaction(user_id) as db:
            session = await get_session(db, session_id)
            sealed = session.sealed_prompt_id is not None
            # Stopping individual chats would reveal which ballot answer belongs to which chat.
            if sealed and chat_ids:
                raise SealedError
            selected_chats = (
                [session.get_chat(chat_id) for chat_id in chat_ids] if chat_ids else session.chats
            )
            selected_chat_ids = [chat.id for chat in selected_chats]
            running_message_ids = await store.request_stop(db, session_id, selected_chat_ids)
        self._live_log.notify_peers("stop", selected_chat_ids)
        self._cancel_catch_up_tasks(selected_chat_ids)
        await self.runner.stop_answers(selected_chat_ids, "stopped")
        await self.runner.wait_until_stopped(user_id, running_message_ids)
        async with self._database.open_user_transaction(user_id) as db:
            await lock_session(db, session_id, allow_sealed=True)
            stopped_messages = await approvals.stop_waiting_answers(db, selected_chat_ids)
        channel = store.get_event_channel(session_id, sealed=sealed)
        for message in stopped_messages:
            for name, event in replay_events(message):
                self._live_log.publish_event(
                    channel, message.id, name, event.model_dump_json().encode()
                )

    def _handle_stop_notification(self, chat_ids: Sequence[UUID]) -> None:
        self._cancel_catch_up_tasks(chat_ids)
        self.runner.schedule_stop_check(chat_ids)

    def _cancel_catch_up_tasks(self, chat_ids: Sequence[UUID]) -> None:
        for chat_id in chat_ids:
            if task := self._catch_up_tasks.get(chat_id):
                task.cancel()

    async def _start_turns(
        self,
        transaction: TurnTransaction,
        prompt_context: store.PromptContext,
        chat_ids: Sequence[UUID] | None,
        chat_change: ChatChange | None,
    ) -> AcceptedPrompt:
        """Enforce the user's limits, then start and save a turn for each selected chat.

        `chat_change` is first applied to `chat_ids`, and is rolled back if the prompt is rejected.
        """
        if chat_change and chat_ids:
            session = await get_session(transaction.db, prompt_context.session_id)
            await chats.update_chats(
                transaction.db, list(map(session.get_chat, chat_ids)), chat_change
            )
        turns = await store.prepare_next_turns(transaction.db, prompt_context.session_id, chat_ids)
        model_names = [turn.setup.model_name for turn in turns]
        await self.services.spending_caps.enforce_caps(transaction.db, model_names)
        await self.quota.admit_prompt(transaction.db, prompt_context.user_id, len(turns))
        # A single answer cannot be anonymous, so it is not sealed.
        if prompt_context.sealed and len(turns) < 2:
            prompt_context = replace(prompt_context, sealed=False)
        if prompt_context.sealed:
            await store.seal_prompt(transaction.db, prompt_context)
        for turn in turns:
            transaction.start_answer(prompt_context, turn)
        leases = self.services.leases
        await store.save_turns(
            transaction.db, prompt_context, turns, leases.runner_name, leases.timing.lease
        )
        answer_refs = [answer.ref for answer in transaction.answers]
        return AcceptedPrompt(
            id=prompt_context.prompt_id, session_id=prompt_context.session_id, answers=answer_refs
        )


TurnEngineDep = Annotated[TurnEngine, inject_service(TurnEngine)]
