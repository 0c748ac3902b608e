"""API models for starting and stopping turns, and for the events of an answer."""

from typing import Annotated, Self
from uuid import UUID, uuid4

from pydantic import Field, model_validator

from abreast.core import limits
from abreast.core.schema import Input, Output
from abreast.generation.models import MessageStatus, PromptText, Setup, Step
from abreast.providers.models import Phase, SentRequest, Telemetry
from abreast.tools.models import ToolInvocation

ChatIds = Annotated[list[UUID], Field(min_length=1, max_length=limits.CHATS_PER_SESSION)]


class NewPrompt(Input):
    content: PromptText
    chat_ids: ChatIds | None = None
    """The chats that receive the prompt. By default, all chats that are not muted."""
    id: UUID = Field(default_factory=uuid4)
    """An idempotency key: resending a prompt with the same id starts no new answers."""
    attachment_ids: list[UUID] = Field(default=[], max_length=limits.ATTACHMENTS_PER_PROMPT)
    replaces: UUID | None = None
    """The prompt that this one edits. It and the later turns are kept as a version."""

    @model_validator(mode="after")
    def _validate_not_empty(self) -> Self:
        if not self.content.strip() and not self.attachment_ids:
            raise ValueError("The prompt is empty")
        return self


class ChatSelection(Input):
    chat_ids: ChatIds | None = None
    """The selected chats. By default, all chats."""


class ApprovalDecision(Input):
    tool_call_id: str
    approved: bool = Field(strict=True)


class AnswerRef(Output):
    chat_id: UUID
    message_id: UUID


class AcceptedPrompt(Output):
    """A saved prompt, and the answers that were started for it."""

    id: UUID
    session_id: UUID
    answers: list[AnswerRef]


class RequestInspection(Output):
    """An answer's set-up and its rebuilt provider request."""

    setup: Setup
    request: SentRequest | None
    gaps: list[str]
    """Descriptions of the parts that could not be rebuilt, with the reasons."""


class StartEvent(AnswerRef):
    """Sent when an answer starts, or is replayed from its beginning."""

    prompt_id: UUID
    model_name: str | None


class DeltaEvent(AnswerRef):
    """The data of a `text` or `reasoning` event."""

    delta: str


class PhaseEvent(AnswerRef, Phase):
    """Reports what the answer is waiting for."""


class StepEvent(AnswerRef, Step):
    """Sent when a model request ends, in an answer that calls tools."""


class ToolEvent(AnswerRef, ToolInvocation):
    """The current state of a tool call."""


class TextRevision(Output):
    content: str
    reasoning: str


class DoneEvent(AnswerRef):
    """Sent once the answer is saved. The answer has ended unless its status is `waiting`."""

    status: MessageStatus
    telemetry: Telemetry | None = None
    error: str | None = None
    revision: TextRevision | None = Field(default=None, exclude_if=lambda value: value is None)
    """The texts that replace the deltas, if streamed text turned out to be reasoning."""
