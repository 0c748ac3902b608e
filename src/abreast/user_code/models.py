"""Defines what a user's function receives and returns, and the tasks that carry those values."""

import hashlib
from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, field_validator, model_validator
from pydantic_core import to_json

from abreast.cases.messages import parse_arguments
from abreast.cases.models import Case
from abreast.core import limits
from abreast.core.schema import Input, Output

_TokenCount = Annotated[int, Field(ge=0, le=10**9)]
_AnswerText = Annotated[str, Field(max_length=limits.ANSWER_CHARACTERS)]
_ErrorText = Annotated[str, Field(min_length=1, max_length=limits.ERROR_CHARACTERS)]


class AnswerUsage(Input):
    input_tokens: _TokenCount | None = None
    output_tokens: _TokenCount | None = None
    reasoning_tokens: _TokenCount | None = None
    cached_tokens: _TokenCount | None = None


class AnswerToolCall(Input):
    name: str
    arguments: dict[str, JsonValue] | str = {}
    """A JSON object. It is a string only if that string is not the text of a JSON object."""
    result: str | None = None
    """The tool's result, or null if the call was not executed."""

    @field_validator("arguments", mode="before")
    @classmethod
    def _parse_arguments(cls, value: object) -> object:
        parsed = parse_arguments({} if value is None else value)
        return value if parsed is None else parsed


class Answer(Input):
    """An answer of an external system."""

    text: _AnswerText = ""
    """The final text, which checks read."""
    reasoning: _AnswerText = ""
    tool_calls: list[AnswerToolCall] = Field(default=[], max_length=limits.TOOL_CALLS_PER_UPLOAD)
    needs_results: bool = False
    """Whether the system expects the results of `tool_calls`, as a model does.

    If the log or the canned results have them, it is called again with those results.
    """
    metadata: dict[str, JsonValue] = {}
    """Any JSON object, such as the retrieved context. Python checks and judges receive it."""
    usage: AnswerUsage = Field(default_factory=AnswerUsage)
    cost_usd: float | None = Field(default=None, ge=0, le=1e6)
    """The cost that the system reports. It counts against no spending cap."""

    @field_validator("metadata")
    @classmethod
    def _validate_metadata_size(cls, value: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if value and len(to_json(value)) > limits.METADATA_BYTES:
            raise ValueError(f"It exceeds the limit of {limits.METADATA_BYTES:,} bytes")
        return value


class SavedAnswer(Output):
    """The last answer of a cell of any column, as a check's function receives it."""

    text: str
    """The final text, without reasoning or the text of earlier steps."""
    tool_calls: list[AnswerToolCall]
    metadata: dict[str, JsonValue]
    usage: AnswerUsage
    cost_usd: float | None
    duration_ms: float | None
    messages: list[dict[str, Any]]
    """The conversation that it replied to, in OpenAI's format."""


class Score(Input):
    """The result of a check's function."""

    passed: bool | None = None
    """If it is omitted, `score` must reach the check's `minimum`, which is 0.5 by default."""
    score: float | None = Field(default=None, ge=-1e15, le=1e15)
    reason: str | None = Field(default=None, max_length=limits.ERROR_CHARACTERS)

    @model_validator(mode="after")
    def _require_result(self) -> Self:
        if self.passed is None and self.score is None:
            raise ValueError("A score needs `passed` or `score`")
        return self


class TaskRequest(Output):
    kind: Literal["answer", "score"]
    name: str
    """The column's `model_name`, or the check's `value`."""
    version: str | None
    case: Case
    messages: list[dict[str, Any]] = []
    """The conversation to answer, in OpenAI's format."""
    conversation_id: str = ""
    """An ID that the turns of one cell share."""
    answer: SavedAnswer | None = None
    """The answer to score."""


class Task(TaskRequest):
    """A request for one answer of an external column, or for one score of a `python` check."""

    id: int


class _TaskResult(Input):
    task_id: int = Field(ge=0, lt=2**63)
    error: _ErrorText | None = None
    """The reason why there is no result, followed by the traceback if there is one."""


class UploadedAnswer(_TaskResult):
    answer: Answer | None = None
    duration_ms: float | None = Field(default=None, ge=0, le=1e10)
    is_reusable: bool = True
    """False if the column's `version` does not identify all the code that gave this answer."""

    @model_validator(mode="after")
    def _require_result(self) -> Self:
        if (self.answer is None) == (self.error is None):
            raise ValueError("Give either `answer` or `error`")
        return self


class UploadedScore(_TaskResult):
    score: Score | None = None

    @model_validator(mode="after")
    def _require_result(self) -> Self:
        if (self.score is None) == (self.error is None):
            raise ValueError("Give either `score` or `error`")
        return self


def compute_handler_key(kind: str, name: str, version: str | None) -> str:
    """Return the short key by which a client asks for the tasks of one function or endpoint."""
    return hashlib.sha256(f"{kind}\n{name}\n{version or ''}".encode()).hexdigest()[:16]
