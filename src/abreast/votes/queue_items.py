"""Loads and reviews the items of a review queue: an experiment's answers without their authors.

Every query calls a security-definer function that verifies the caller, who is the experiment's
owner or the reviewer of a live link.
"""

from dataclasses import dataclass
from datetime import datetime
from functools import cache, cached_property, partial
from typing import Any, Literal, NamedTuple
from uuid import UUID

import asyncpg
from pydantic import BaseModel, SkipValidation

from abreast.cases import parsing
from abreast.cases.messages import ChatMessage
from abreast.cases.models import FILES_KEY, Case, Cells, Layout
from abreast.cases.templates import find_variable_names
from abreast.core.errors import ConflictError, NotFoundError
from abreast.db.pool import Connection
from abreast.tools.models import identify_answer
from abreast.turns.experiment_turns import compute_turn_hashes, select_shared_case
from abreast.votes.models import (
    Ballot,
    BallotAnswer,
    BallotToolCall,
    NewVote,
    Vote,
    VotedAnswer,
    VoteOutcome,
)
from abreast.votes.winners import CHANGED_ANSWERS_MESSAGE, compute_winners

# A log's other fields, such as `model` or `usage`, could identify an author.
_MESSAGE_FIELDS = ("role", "content", "name", "tool_calls", "tool_call_id", "refusal")


class ItemAddress(NamedTuple):
    """The arguments with which the SQL functions find an item."""

    prompt_id: UUID
    answer_key: UUID | None = None
    """The answer to label. It is None for a vote."""
    options: dict[str, Any] | None = None
    """The owner's queue options. The database ignores them for a reviewer."""


class AnonymousAnswer(BaseModel):
    key: UUID
    content: str
    calls: list[BallotToolCall]


class StoredReview(BaseModel):
    id: UUID
    outcome: VoteOutcome | Literal["pass", "fail"]
    note: str
    blind: bool
    identical: bool = False
    won_by_key: dict[UUID, bool] = {}
    created_at: datetime
    updated_at: datetime


class _ColumnTemplates(BaseModel):
    prompts: list[str] | None
    context_text: str


class StoredItem(BaseModel):
    """The result of `abreast.get_queue_item`."""

    experiment_id: UUID
    turn: int
    layout: Layout
    cells: SkipValidation[Cells]
    case_key: UUID | None
    cluster_key: UUID | None
    prompts: list[str]
    templates: list[_ColumnTemplates]
    first_column: int
    is_generating: bool
    check_kind: str | None
    rubric: str | None
    answers: list[list[AnonymousAnswer]]
    """Each author's answers to all turns up to `turn`. The authors are shuffled."""
    review: StoredReview | None


class Conversation(NamedTuple):
    """The input of a case, without anything that only some columns were sent."""

    system: str | None
    messages: list[ChatMessage]
    prompts: list[str]
    """The prompts up to and including the item's turn."""


@dataclass(frozen=True)
class AnonymousItem:
    address: ItemAddress
    stored: StoredItem

    @cached_property
    def _column_prompts(self) -> list[tuple[str, ...]]:
        return [tuple(column.prompts or self.stored.prompts) for column in self.stored.templates]

    @cached_property
    def case(self) -> Case:
        """Return the case of the owner's ballot, so that all votes on a turn have equal hashes."""
        stored, column = self.stored, self.stored.first_column
        parse_case = cache(partial(parsing.parse_case, stored.layout, stored.cells))
        first_case = parse_case(self._column_prompts[column], stored.templates[column].context_text)
        case = select_shared_case(first_case, parse_case, self._column_prompts, stored.turn)
        case.case_key, case.cluster_key = stored.case_key, stored.cluster_key
        return case

    @cached_property
    def identities(self) -> dict[UUID, str]:
        return {
            answer.key: identify_answer(answer.content, answer.calls)
            for *_, answer in self.stored.answers
        }

    @property
    def is_identical(self) -> bool:
        return len(self.identities) > 1 and len(set(self.identities.values())) == 1

    def build_conversation(self) -> Conversation:
        case, stored = self.case, self.stored
        has_own_system = not any(column.context_text for column in stored.templates)
        system = case.system if has_own_system else None
        if len(set(self._column_prompts)) > 1:
            own_case = parsing.parse_case(stored.layout, stored.cells)
            if len(own_case.turns) <= stored.turn:
                prompts = [self._describe_prompt(index) for index in range(stored.turn + 1)]
                return Conversation(system, [], prompts)
        messages = [
            ChatMessage({name: root[name] for name in _MESSAGE_FIELDS if name in root})
            for root in (message.root for message in case.messages)
        ]
        return Conversation(system, messages, case.turns[: stored.turn + 1])

    def _describe_prompt(self, index: int) -> str:
        """Return the prompt of turn `index` if all columns share it, or else its variables."""
        templates = {prompts[index] for prompts in self._column_prompts if index < len(prompts)}
        if len(templates) == 1 and all(index < len(prompts) for prompts in self._column_prompts):
            return self.case.turns[index]
        names = {name for template in templates for name in find_variable_names(template)}
        lines = [f"{name}: {text}" for name, text in self.case.variables.items() if name in names]
        return "\n\n".join(lines) or "(This prompt differs for each answer.)"

    def to_ballot(self) -> Ballot:
        stored, conversation = self.stored, self.build_conversation()
        has_ended = not stored.is_generating
        return Ballot(
            prompt_id=self.address.prompt_id,
            session_id=None,
            turn=stored.turn,
            prompt=conversation.prompts[-1],
            messages=conversation.messages,
            files=self.case.files,
            sealed=False,
            state="ended" if has_ended else "streaming",
            identical=has_ended and self.is_identical,
            answers=[
                BallotAnswer(
                    key=answer.key,
                    content=answer.content,
                    previous=earlier_answers[-1].content if earlier_answers else None,
                    tool_calls=answer.calls,
                    status="complete" if has_ended else "streaming",
                    counts=has_ended,
                    author=None,
                )
                for *earlier_answers, answer in stored.answers
            ],
            awaited=[],
            vote=self._build_vote(stored.review) if stored.review else None,
        )

    def _build_vote(self, review: StoredReview) -> Vote:
        answers = [
            VotedAnswer(message_id=key, copy_ids=[], model_name="", won=won)
            for key, won in sorted(review.won_by_key.items())
        ]
        return Vote(**dict(review), prompt_id=self.address.prompt_id, answers=answers)


async def load_item(db: Connection, address: ItemAddress) -> AnonymousItem:
    """Return the item at `address`, or raise `NotFoundError` if the caller may not review it."""
    fields = await db.fetchval("select abreast.get_queue_item($1, $2, $3)", *address)
    if fields is None:
        raise NotFoundError("item in this queue")
    return AnonymousItem(address, StoredItem(**fields))


async def find_file(db: Connection, prompt_id: UUID, file_id: UUID) -> asyncpg.Record | None:
    query = "select * from abreast.get_queue_file($1, $2, $3)"
    return await db.fetchrow(query, prompt_id, file_id, FILES_KEY)


async def save_vote(db: Connection, item: AnonymousItem, new_vote: NewVote) -> None:
    """Save `new_vote`, replacing the caller's earlier vote on `item`. It reveals no author."""
    if item.stored.is_generating:
        raise ConflictError("The answers have not ended. Wait for them.")
    won_by_key = compute_winners(new_vote, item.identities, {key: key for key in item.identities})
    try:
        is_saved = await db.fetchval(
            "select abreast.save_queue_vote($1, $2, $3, $4, $5, $6, $7, $8, $9)",
            *(item.address.prompt_id, item.address.options),
            "tie" if all(won_by_key.values()) else new_vote.outcome,
            new_vote.note,
            list(won_by_key),
            [key for key, won in won_by_key.items() if won],
            item.is_identical,
            *compute_turn_hashes(item.case, item.stored.turn),
        )
    except asyncpg.UniqueViolationError:
        raise ConflictError("You have voted on these same answers elsewhere.") from None
    if not is_saved:
        raise ConflictError(CHANGED_ANSWERS_MESSAGE)


async def save_label(
    db: Connection, item: AnonymousItem, note: str | None, *, passed: bool
) -> None:
    query = "select abreast.save_queue_label($1, $2, $3, $4, $5)"
    await db.execute(query, *item.address, passed, note)


async def set_vote_note(db: Connection, item: AnonymousItem, note: str) -> None:
    query = "select abreast.set_queue_note($1, $2, $3)"
    await db.execute(query, item.address.prompt_id, item.address.options, note)


async def delete_review(db: Connection, item: AnonymousItem) -> None:
    await db.execute("select abreast.delete_queue_review($1, $2, $3)", *item.address)
