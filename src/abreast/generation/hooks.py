"""The interfaces through which a caller observes and controls the generation of an answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol
from uuid import UUID

from abreast.generation.answer import Answer
from abreast.generation.models import Step
from abreast.generation.replay import ToolReplay
from abreast.providers.exchange import StreamListener
from abreast.providers.models import Phase
from abreast.tools.models import ToolInvocation
from abreast.tools.toolset import BoundTool, ToolRunResult


class AnswerListener(StreamListener, Protocol):
    """Receives an answer's events, after each has been applied to the `Answer`."""

    def on_step(self, step: Step) -> None: ...
    def on_tool_call(self, call: ToolInvocation) -> None: ...


class ApprovalPolicy(Protocol):
    async def decide_writes(self, calls: Sequence[ToolInvocation]) -> bool:
        """Set `approved` on `calls`. Return False if one is undecided, so that the answer waits."""


class ToolRunner(Protocol):
    async def run_call(
        self, tool: BoundTool, call: ToolInvocation, user_id: UUID
    ) -> tuple[ToolRunResult, bool]:
        """Return the outcome of `call`, and whether it was reused from another answer's call."""


class CheckpointWriter(Protocol):
    async def save_checkpoint(self, answer: Answer) -> None:
        """Save the steps of `answer`. This precedes and follows each execution of tools."""


class NullListener:
    def on_text(self, delta: str) -> None: ...
    def on_reasoning(self, delta: str) -> None: ...
    def on_phase(self, phase: Phase) -> None: ...
    def on_step(self, step: Step) -> None: ...
    def on_tool_call(self, call: ToolInvocation) -> None: ...


class DenyWritesPolicy:
    async def decide_writes(self, calls: Sequence[ToolInvocation]) -> bool:
        for call in calls:
            call.approved = False
        return True


class DirectToolRunner:
    async def run_call(
        self, tool: BoundTool, call: ToolInvocation, user_id: UUID
    ) -> tuple[ToolRunResult, bool]:
        return await tool.run_tool(call.args, user_id), False


@dataclass(frozen=True, slots=True)
class GenerationHooks:
    """The defaults suit an unattended answer: no events, no writes and no checkpoints."""

    listener: AnswerListener = NullListener()  # noqa: RUF009 - stateless
    approvals: ApprovalPolicy = DenyWritesPolicy()  # noqa: RUF009 - stateless
    tool_runner: ToolRunner = DirectToolRunner()  # noqa: RUF009 - stateless
    checkpoints: CheckpointWriter | None = None
    replay: ToolReplay | None = None
    """If set, it adds the tools of a log, and answers or skips each write without `approvals`."""


DEFAULT_HOOKS = GenerationHooks()
