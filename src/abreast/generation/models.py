"""API models for a set-up, and for the status and steps of its answer."""

from typing import Annotated, Literal
from uuid import UUID, uuid5

from pydantic import Field, StringConstraints

from abreast.core.fields import PromptText as PromptText
from abreast.core.schema import Input, Output
from abreast.providers.models import ModelName, Settings, Telemetry

DEFAULT_MAX_STEPS = 10


Title = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
MessageStatus = Literal["streaming", "waiting", "complete", "stopped", "error", "interrupted"]


class Setup(Input):
    """A model with its system prompt, settings and tools."""

    model_name: ModelName
    context_text: PromptText = ""
    """The system prompt."""
    settings: Settings = Settings()
    tools: list[Title] = Field(default=[], max_length=32)
    """The names of the enabled tool sources."""

    def compute_id(self, user_id: UUID) -> UUID:
        """Return a deterministic id, which is the same for equal set-ups of one user."""
        fields = set(Setup.model_fields)
        return uuid5(user_id, self.model_dump_json(include=fields, exclude_defaults=True))


class Step(Output):
    """One model request in an answer. Its output is ordered as reasoning, text, then tool calls."""

    index: int
    content_end: int
    """The offset in the message's `content` at which this step's text ends, in code points."""
    reasoning_end: int
    telemetry: Telemetry
