"""API models for tool calls and tool sources."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal, Protocol

from abreast.core.schema import Output

ToolCallState = Literal["running", "waiting", "result", "error", "denied", "cancelled", "skipped"]


class ToolInvocation(Output):
    """The current state of one tool call by a model."""

    tool_call_id: str
    """The id of the call, unique within its message."""
    tool_name: str
    source: str | None = None
    """The name of the tool source. Null if the model called a tool that it was not given."""
    args: dict[str, Any]
    result: str | None = None
    """The text returned to the model, often JSON. For a failed call, it is the error message."""
    state: ToolCallState
    """It is `skipped` if an experiment neither executed the call nor had a result for it."""
    step: int
    """The index in the message's `steps` of the request that made the call."""
    read_only: bool = False
    approved: bool | None = None
    """The user's decision. The answer resumes when each of its waiting calls has one."""
    shared: bool = False
    """True if the result was reused from an identical call in another answer to this prompt."""
    outcome_unknown: bool = False
    """True if a write was interrupted and may have taken effect. It is not run again."""
    started_at: datetime | None = None
    duration_ms: float | None = None
    run_key: str | None = None
    """Calls with the same key, in answers to the same prompt, share one run."""

    @property
    def is_open(self) -> bool:
        return self.state in ("running", "waiting")


class ToolCallLike(Protocol):
    tool_name: str
    args: dict[str, Any]
    state: ToolCallState


def identify_answer(content: str, calls: Sequence[ToolCallLike]) -> str:
    """Return the text by which answers are identical, as `abreast.hash_answer` compares them."""
    skipped_calls = [[call.tool_name, call.args] for call in calls if call.state == "skipped"]
    suffix = json.dumps(skipped_calls, sort_keys=True) if skipped_calls else ""
    return content.strip(" \t\r\n") + suffix


class ToolInfo(Output):
    name: str
    description: str
    read_only: bool


class ToolSourceInfo(Output):
    name: str
    """The name by which a chat's `tools` field refers to the source."""
    description: str
