"""API models for sessions, chats, prompts and messages."""

from datetime import datetime
from typing import Annotated, Literal
from uuid import UUID

from pydantic import AfterValidator, Field

from abreast.core import limits
from abreast.core.errors import NotFoundError
from abreast.core.schema import Input, Output
from abreast.generation.models import MessageStatus, PromptText, Setup, Step, Title
from abreast.providers.models import ModelName, Settings, Telemetry
from abreast.tools.models import ToolInvocation

Tags = Annotated[list[Title], Field(max_length=50), AfterValidator(lambda tags: sorted(set(tags)))]
OPEN_STATUSES: tuple[MessageStatus, ...] = ("streaming", "waiting")


class NewChat(Setup):
    title: Title | None = None


NewChats = Annotated[list[NewChat], Field(min_length=1, max_length=limits.CHATS_PER_SESSION)]


class ChatChange(Input):
    """A partial update of a chat. Omitted fields are unchanged, including those in `settings`."""

    model_name: ModelName | None = None
    context_text: PromptText | None = None
    settings: Settings | None = None
    tools: list[Title] | None = Field(default=None, max_length=32)
    title: Title | None = None
    """Null clears the title, so that the model name is displayed."""
    muted: bool | None = None
    width: float | None = Field(default=None, ge=0.1, le=10)


class Chat(Output):
    id: UUID
    session_id: UUID
    position: int
    model_name: str
    context_text: str
    settings: Settings
    tools: list[str]
    title: str | None
    muted: bool
    """A muted chat receives only the prompts that list it in `chat_ids`."""
    colour: int
    """A colour index from 0 to 15, unique within the session."""
    width: float
    """The relative width of the chat's pane, where 1 is an equal share."""
    created_at: datetime

    def get_setup(self) -> Setup:
        return Setup.model_construct(**{name: getattr(self, name) for name in Setup.model_fields})


class NewSession(Input):
    title: Title | None = None
    """If omitted, the title is derived from the first prompt."""
    chats: NewChats
    master_chat_index: int = Field(default=0, ge=0)
    external_session_key: Title | None = None
    """A caller-defined key, unique among the user's sessions."""
    tags: Tags = []
    """Tags by which the ranking can be filtered."""
    blind: bool = False
    """Whether the answers to each prompt are sealed until the user votes on them."""


class SessionChange(Input):
    title: Title | None = None
    pinned: bool | None = None
    tags: Tags | None = None
    blind: bool | None = None
    """Enables or disables blind mode, starting with the next prompt."""
    chat_order: list[UUID] | None = None
    """The ids of all the session's chats, in their new order. The master chat is unchanged."""
    master_chat_index: int | None = Field(default=None, ge=0)


class SessionSummary(Output):
    id: UUID
    title: str
    pinned: bool
    tags: list[str]
    blind: bool
    sealed_prompt_id: UUID | None = None
    """The prompt that awaits a blind vote. Until then, its answers appear only on its ballot."""
    master_chat_index: int
    external_session_key: str | None
    created_at: datetime
    updated_at: datetime


class Session(SessionSummary):
    chats: list[Chat]
    experiment_id: UUID | None = None
    """The experiment whose row this session was copied from, if any."""
    experiment_row: int | None = None

    def get_chat(self, chat_id: UUID) -> Chat:
        for chat in self.chats:
            if chat.id == chat_id:
                return chat
        raise NotFoundError("chat in this session")


class Attachment(Output):
    id: UUID
    name: str
    media_type: str
    size: int


class Prompt(Output):
    id: UUID
    position: int
    content: str
    to_all: bool
    """True if the prompt was sent to all chats through the master chat, not to selected chats."""
    attachments: list[Attachment]
    versions: list[UUID]
    """The ids of all versions of this prompt, oldest first."""
    created_at: datetime


class Message(Output):
    id: UUID
    chat_id: UUID
    prompt_id: UUID
    position: int
    sequence_number: int
    role: Literal["system", "user", "assistant"]
    content: str
    """The text. While the answer streams, it lags the events by up to a second."""
    reasoning: str
    tool_invocations: list[ToolInvocation]
    steps: list[Step]
    """The answer's steps. The list is empty unless the answer called tools."""
    telemetry: Telemetry | None
    status: MessageStatus
    error: str | None
    model_name: str | None
    """The model that generated the answer, which may differ from the chat's current model."""
    setup_id: UUID | None
    versions: list[UUID]
    """The ids of all of this chat's answers to the prompt, oldest first."""
    created_at: datetime


class TranscriptRow(Output):
    """A prompt, and the active answer of each chat that has one."""

    prompt: Prompt
    answers: list[Message]


class ChatTotals(Output):
    """Aggregate telemetry of the answers on a chat's active branch."""

    chat_id: UUID
    answers: int
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    unpriced_answers: int
    """The number of answers excluded from `cost_usd` because their cost is unknown."""
    median_ttft_ms: float | None
    median_tokens_per_second: float | None
    estimated: bool
    missed_prompts: int
    """The number of prompts sent to all chats that this chat has yet to catch up on."""
