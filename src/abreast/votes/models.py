"""Request and response models for ballots and votes."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self
from uuid import UUID

from pydantic import Field, StringConstraints, model_validator

from abreast.cases.messages import ChatMessage
from abreast.cases.models import CaseFile
from abreast.core import limits
from abreast.core.schema import Input, Output
from abreast.generation.models import MessageStatus
from abreast.providers.models import Telemetry
from abreast.tools.models import ToolCallState

VoteOutcome = Literal["best", "tie", "all_bad"]
Selection = Literal["all", "differing"]
BallotState = Literal["streaming", "waiting", "ended"]
VoteNote = Annotated[str, StringConstraints(strip_whitespace=True, max_length=10_000)]


class NewChoice[Outcome: str](Input):
    """The fields that a vote and a review of a queue's item share."""

    outcome: Outcome
    best: UUID | None = None
    """The key of the best answer."""
    among: list[UUID] | None = Field(default=None, max_length=limits.CHATS_PER_SESSION)
    """The answers that the voter read. The vote is rejected if the answers have since changed."""
    note: VoteNote | None = None
    """The voter's note. If it is omitted, a changed vote keeps its existing note."""

    @model_validator(mode="after")
    def _validate_best_field(self) -> Self:
        if (self.outcome == "best") != (self.best is not None):
            raise ValueError("Give `best` if, and only if, the outcome is best")
        return self


class NewVote(NewChoice[VoteOutcome]):
    """A vote to cast. It identifies answers by ballot key or, unless sealed, by message ID."""


class VoteChange(Input):
    note: VoteNote


class VotedAnswer(Output):
    message_id: UUID | None
    """The answer's ID, or null if an earlier release deleted it. A reviewer gets its `key`."""
    copy_ids: list[UUID]
    """The IDs of the answer's copies in duplicated chats."""
    model_name: str
    """The model that wrote the answer. It is empty for a reviewer."""
    won: bool
    """Whether the answer won. It is true for all in a `tie`, and false for all in `all_bad`.

    Answers with the same text as the best one also win.
    """


class Vote(Output):
    id: UUID
    prompt_id: UUID
    outcome: VoteOutcome
    answers: list[VotedAnswer]
    note: str
    blind: bool
    """Whether the vote was cast without the authors' names.

    This is true for a reviewer, for the first choice on a sealed prompt, and for a choice on an
    experiment's turn before the server sent anything that links its answers to its columns.
    """
    identical: bool
    """Whether all the answers have the same text."""
    created_at: datetime
    updated_at: datetime


class AnswerAuthor(Output):
    """The details that identify an answer's author, which a ballot hides."""

    message_id: UUID
    chat_id: UUID | None
    """Null for an experiment's answer, whose `position` is its column's index."""
    title: str | None
    colour: int
    position: int
    model_name: str
    telemetry: Telemetry | None


class BallotToolCall(Output):
    """A tool call of an answer, without the ids and timings that would identify its author."""

    tool_name: str
    args: dict[str, Any]
    state: ToolCallState
    result: str | None


class EarlierAnswer(Output):
    """An author's answer to an earlier turn of the conversation."""

    content: str
    tool_calls: list[BallotToolCall]


class BallotAnswer(Output):
    key: UUID
    content: str
    previous: str | None
    """The author's answer in the previous turn. It is set only in experiments."""
    tool_calls: list[BallotToolCall]
    """The answer's tool calls. The list is empty while the ballot is sealed."""
    status: MessageStatus
    """The answer's status. All answers report the ballot's state until all have ended."""
    counts: bool
    """Whether the answer can be voted on: it is complete, or was stopped with some text."""
    author: AnswerAuthor | None
    """The author, or null until the user votes or reveals the ballot. A reviewer never gets it."""


class PendingToolCall(Output):
    """A write tool call that one or more answers requested, and that awaits approval."""

    call: str
    tool_name: str
    source: str | None
    args: dict[str, Any]


class CallDecision(Input):
    """The approval or denial of a pending tool call."""

    call: str
    approved: bool = Field(strict=True)


class Ballot(Output):
    prompt_id: UUID
    session_id: UUID | None
    """Null for an experiment's turn."""
    turn: int | None
    """The zero-based index of an experiment's turn in its row, or null in a session."""
    prompt: str
    """If an experiment's columns have different templates, this is the set's own prompt."""
    messages: list[ChatMessage] = []
    """The logged prefix of an experiment's case, which includes the first turn's prompt."""
    files: list[CaseFile] = []
    """The files of an experiment's case."""
    sealed: bool
    """Whether the answers are hidden from every other route."""
    state: BallotState
    identical: bool
    """Whether the answers have ended and all have the same text, so that they can only tie."""
    answers: list[BallotAnswer]
    """The answers, in a random order that is stable across requests."""
    awaited: list[PendingToolCall]
    vote: Vote | None


class BallotText(Output):
    """The next chunk of text of each answer."""

    deltas: dict[UUID, str]
    """The new text, by answer key. The first event starts at the beginning of each answer."""
