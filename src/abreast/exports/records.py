"""Defines the records of the JSON archive. Each field maps to the column of the same name.

To export a new column, add it here with a default, so that older files can still be imported.
"""

from datetime import UTC, datetime
from typing import Annotated, Literal, Self
from uuid import UUID, uuid4

from pydantic import AfterValidator, AwareDatetime, Base64Bytes, Field, JsonValue, model_validator
from pydantic_ai.messages import ModelResponse

from abreast.cases.models import Cells, Layout
from abreast.checks.models import CheckResult, Outcome
from abreast.core import limits
from abreast.core.schema import Input
from abreast.experiments import models as experiments
from abreast.experiments.decision_settings import DecisionSettings
from abreast.experiments.race_models import RaceStatus
from abreast.files.media_types import detect_media_type
from abreast.generation.models import PromptText, Setup, Step, Title
from abreast.generation.reply import load_replay
from abreast.judge import models as opinions
from abreast.library import models as library
from abreast.providers.models import ModelName, Telemetry
from abreast.review.models import QueueOptions, ReviewerName
from abreast.sessions.models import NewChat, Tags
from abreast.sessions.presets import NewPreset
from abreast.tools.models import ToolInvocation
from abreast.votes.models import Selection, VoteNote, VoteOutcome


def _validate_telemetry(telemetry: Telemetry) -> Telemetry:
    for name, value in telemetry:
        if isinstance(value, int | float) and not abs(value) < 2**63:
            raise ValueError(f"{name} is out of range")
    return telemetry


def _validate_replay(replay: str) -> str:
    """Require `replay` to contain only model responses.

    It is sent to a provider without being displayed, so it must not contain prompts or URLs to
    download.
    """
    if not all(isinstance(message, ModelResponse) for message in load_replay(replay)):
        raise ValueError("It may hold only answers")
    return replay


Timestamp = Annotated[
    AwareDatetime, Field(ge=datetime(1970, 1, 1, tzinfo=UTC), lt=datetime(9000, 1, 1, tzinfo=UTC))
]
# The limit is half of the column's range, so that an imported session can still be continued.
Position = Annotated[int, Field(ge=0, lt=2**30)]
MetricValue = Annotated[float, Field(ge=0, lt=2**63)] | None
RowIndex = Annotated[int, Field(ge=0, lt=limits.EXPERIMENT_ROWS)]
TurnIndex = Annotated[int, Field(ge=0, lt=limits.TURNS_PER_CASE)]
_ColumnIndex = Annotated[int, Field(ge=0, lt=limits.CHATS_PER_SESSION)]
# Unlike an id, a key is written without hyphens and is not remapped on import.
Key = Annotated[str, Field(pattern="^[0-9a-f]{32}$")]


class ArchiveRecord(Input):
    id: UUID
    created_at: Timestamp


class ProfileRecord(ArchiveRecord):
    display_name: str | None
    email: str | None
    avatar_url: str | None


class PresetRecord(NewPreset, ArchiveRecord):
    pass


class ContextItemRecord(ArchiveRecord):
    title: library.Title
    category: library.Label | None
    tags: library.Tags
    content: library.Content
    source: Annotated[str, Field(max_length=1000)] | None = None


class PromptSetRecord(ArchiveRecord):
    name: Annotated[str, Field(min_length=1, max_length=1000)]
    digest: Title
    layout: Layout
    cases: int = Field(ge=1, le=limits.EXPERIMENT_ROWS)


class PromptCaseRecord(Input):
    set_id: UUID
    position: RowIndex
    cells: Cells
    case_key: Key | None = None
    cluster_key: Key | None = None


class PromptSetFileRecord(Input):
    set_id: UUID
    attachment_id: UUID


class ExperimentRecord(ArchiveRecord):
    set_id: UUID
    title: Annotated[str, Field(min_length=1, max_length=200)]
    design: experiments.Design
    concurrency: experiments.Concurrency
    cap_usd: experiments.Dollars | None
    spent_usd: experiments.Dollars
    reuse: bool = False
    case_positions: list[Position] | None = None
    status: Literal["finished", "cancelled", "capped", "halted"]
    notice: str | None
    ended_at: Timestamp | None
    decision: DecisionSettings = Field(default_factory=DecisionSettings)
    race: RaceStatus | None = None
    parent_id: UUID | None = None
    origin: experiments.Origin | None = None
    recheck_column: _ColumnIndex | None = None
    recheck_baseline_id: UUID | None = None
    recheck_baseline_column: _ColumnIndex | None = None
    authors_shown_at: Timestamp = Field(default_factory=lambda: datetime.now(UTC))


class ResultsFileRecord(ArchiveRecord):
    name: Annotated[str, Field(min_length=1, max_length=1000)]
    digest: Title
    design: experiments.Design
    is_complete: bool
    cases: int = Field(ge=1, le=limits.EXPERIMENT_ROWS)


class ResultsFileRowRecord(Input):
    file_id: UUID
    row_index: RowIndex
    case_key: Key
    prompt: str
    expected: str | None
    tags: list[str]
    numbers: list[float | None]
    texts: list[str | None]


class SessionRecord(ArchiveRecord):
    title: Annotated[str, Field(min_length=1, max_length=200)]
    pinned: bool
    tags: Tags = []
    blind: bool = False
    sealed_prompt_id: UUID | None = None
    master_chat_index: int = Field(ge=0, lt=limits.CHATS_PER_SESSION)
    external_session_key: Title | None
    experiment_id: UUID | None = None
    experiment_row: RowIndex | None = None
    updated_at: Timestamp


class ChatRecord(NewChat, ArchiveRecord):
    session_id: UUID
    position: Annotated[int, Field(ge=0, lt=limits.CHATS_PER_SESSION)] | None
    removed_at: Timestamp | None = None
    muted: bool
    colour: int = Field(ge=0, lt=limits.CHATS_PER_SESSION)
    width: float = Field(ge=0.1, le=10)


class SetupRecord(Setup):
    id: UUID


class AttachmentRecord(ArchiveRecord):
    name: Annotated[str, Field(min_length=1, max_length=255)]
    media_type: str
    data: Base64Bytes

    @model_validator(mode="after")
    def _validate_size_and_media_type(self) -> Self:
        if len(self.data) > limits.ATTACHMENT_BYTES:
            limit = limits.ATTACHMENT_BYTES // limits.MEGABYTE
            raise ValueError(f"An attachment may hold {limit} MB")
        if detect_media_type(self.name, self.data) != self.media_type:
            raise ValueError("Its data is not of its media_type")
        return self


class PromptRecord(ArchiveRecord):
    session_id: UUID
    position: Position
    parent_id: UUID | None
    active: bool
    to_all: bool
    content: PromptText
    external_key: Title | None = None
    revealed: bool = False


class PromptAttachmentRecord(Input):
    prompt_id: UUID
    position: int = Field(ge=0, lt=limits.ATTACHMENTS_PER_PROMPT)
    attachment_id: UUID


class MessageRecord(ArchiveRecord):
    chat_id: UUID
    prompt_id: UUID
    position: Position
    parent_id: UUID | None
    turn: Position
    active: bool
    role: Literal["user", "assistant"]
    status: Literal["complete", "stopped", "error", "interrupted"]
    content: str
    reasoning: str
    error: str | None
    setup_id: UUID | None
    tool_invocations: list[ToolInvocation]
    steps: list[Step]
    telemetry: Annotated[Telemetry, AfterValidator(_validate_telemetry)] | None
    replay: Annotated[str, AfterValidator(_validate_replay)] | None
    ballot_key: Key = Field(default_factory=lambda: uuid4().hex)


class CellPartRecord(Input):
    experiment_id: UUID
    row_index: RowIndex
    column_index: int = Field(ge=0)
    created_at: Timestamp


class CellAnswerRecord(CellPartRecord):
    turn: TurnIndex
    id: UUID
    ballot_key: Key
    setup_id: UUID | None
    status: Literal["complete", "stopped", "error", "interrupted"]
    content: str
    text_offset: Position
    reasoning: str
    tool_invocations: list[ToolInvocation]
    steps: list[Step]
    telemetry: Annotated[Telemetry, AfterValidator(_validate_telemetry)] | None
    replay: Annotated[str, AfterValidator(_validate_replay)] | None
    reuse_key: Key | None
    reused: bool
    metadata: dict[str, JsonValue] | None = None


class CellRecord(CellPartRecord):
    outcome: Outcome
    scored_checks: int = Field(ge=0)
    error: str | None
    tags: Annotated[list[Title], Field(max_length=50)]


class CellScoreRecord(CellPartRecord):
    check_index: int = Field(ge=0)
    passed: bool | None
    score: Annotated[float, Field(allow_inf_nan=False)] | None
    detail: str | None
    extracted: str | None = None
    reuse_key: Key | None


class RevealedTurnRecord(Input):
    experiment_id: UUID
    row_index: RowIndex
    turn: TurnIndex
    created_at: Timestamp


class ReviewerRecord(QueueOptions, ArchiveRecord):
    experiment_id: UUID
    name: ReviewerName
    instructions: VoteNote


class LabelRecord(CellPartRecord):
    id: UUID
    turn: TurnIndex
    ballot_key: Key
    reviewer_id: UUID | None
    check_index: int | None = Field(ge=0)
    passed: bool
    note: VoteNote
    selection: Selection
    differing_check_count: int | None = None
    blind: bool
    updated_at: Timestamp


class Version1CellRecord(CellPartRecord):
    """A cell whose answers are the messages of its row's session."""

    message_ids: list[UUID] = Field(max_length=limits.TURNS_PER_CASE)
    outcome: Outcome
    checks: list[CheckResult | None]
    error: str | None


class EvaluationRecord(ArchiveRecord):
    """A vote or an opinion. Its subject is a session's prompt, or a turn of an experiment's row."""

    prompt_id: UUID | None
    experiment_id: UUID | None = None
    row_index: RowIndex | None = None
    turn: TurnIndex | None = None

    @model_validator(mode="after")
    def _validate_subject(self) -> Self:
        turn_fields = self.experiment_id, self.row_index, self.turn
        if any((value is None) == (self.prompt_id is None) for value in turn_fields):
            raise ValueError("Give either prompt_id, or experiment_id, row_index and turn")
        return self


class VoteRecord(EvaluationRecord):
    outcome: VoteOutcome
    note: VoteNote
    blind: bool
    judge: ModelName | None
    opinion_id: UUID | None = None
    reviewer_id: UUID | None = None
    selection: Selection | None = None
    differing_check_count: int | None = None
    identical: bool = False
    fingerprint: Title
    prompt_hash: Key | None = None
    cluster: Key | None = None
    updated_at: Timestamp


class VoteAnswerRecord(Input):
    vote_id: UUID
    message_id: UUID | None
    ballot_key: Key | None = None
    answer_index: opinions.AnswerIndex | None = None
    setup_id: UUID
    won: bool
    cost_usd: MetricValue
    ttft_ms: MetricValue
    tokens_per_second: MetricValue


class OpinionRecord(EvaluationRecord):
    kind: opinions.OpinionKind
    model_name: ModelName
    rubric: opinions.Rubric | None
    message_ids: list[UUID] = Field(min_length=2, max_length=limits.CHATS_PER_SESSION)
    status: Literal["complete", "error"]
    result: opinions.OpinionResult | None
    error: str | None
    cost_usd: MetricValue

    @model_validator(mode="after")
    def _validate_result(self) -> Self:
        if (self.kind == "verdict") != (self.rubric is not None):
            raise ValueError("Give a rubric if, and only if, the kind is verdict")
        if self.result and self.result.kind != self.kind:
            raise ValueError(f"Its result is not of the kind {self.kind}")
        if isinstance(self.result, opinions.Verdict) and len(self.result.standings) != len(
            self.message_ids
        ):
            raise ValueError("Its result needs one standing for each of its message_ids")
        return self
