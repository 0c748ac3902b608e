"""The state of an experiment's rows and cells while they are generated and scored."""

from dataclasses import dataclass, field
from typing import Any, Self
from uuid import UUID, uuid4

from pydantic import JsonValue

from abreast.cases.models import Case
from abreast.checks.models import CheckResult
from abreast.experiments.shared_tools import SharedToolRunner
from abreast.generation.answer import Answer
from abreast.generation.models import Setup, Step
from abreast.generation.reply import ModelReply
from abreast.providers.models import Telemetry
from abreast.tools.models import ToolInvocation


@dataclass(slots=True)
class CellTurn:
    """One answer of a cell. Each field is the column of `cell_answers` with the same name."""

    row_index: int
    column_index: int
    turn: int
    id: UUID
    ballot_key: UUID
    content: str
    text_offset: int
    tool_invocations: list[ToolInvocation]
    steps: list[Step]
    replay: str | None
    telemetry: Telemetry | None = None
    metadata: dict[str, JsonValue] | None = None
    # The remaining fields are written, but are not loaded.
    status: str = "complete"
    reasoning: str = ""
    setup_id: UUID | None = None
    reuse_key: str | None = None

    @classmethod
    def from_answer(cls, cell: PendingCell, answer: Answer) -> Self:
        """Return `answer`, which has ended, as the next turn of `cell`."""
        content = answer.content
        for call in answer.tool_calls:
            if call.is_open:
                call.state = "cancelled"
        return cls(
            cell.row.index,
            cell.column_index,
            len(cell.turns),
            answer.id,
            uuid4(),
            content,
            len(content) - len(answer.text) if answer.steps else 0,
            answer.tool_calls,
            answer.steps,
            answer.reply.serialize_replay(),
            answer.telemetry,
            status=answer.status,
            reasoning=answer.reasoning,
        )

    @classmethod
    def from_record(cls, record: Any) -> Self:
        turn = cls(*record)
        turn.tool_invocations = [ToolInvocation(**call) for call in record[7] or ()]
        turn.steps = [Step(**step) for step in record[8] or ()]
        turn.telemetry = record[10] and Telemetry.model_validate_json(record[10])
        return turn

    @property
    def text(self) -> str:
        """Return the final text, without that of the steps that called tools."""
        return self.content[self.text_offset :]

    def build_reply(self) -> ModelReply:
        steps_end_offset = self.steps[-1].content_end if self.steps else None
        return ModelReply.from_saved_message(
            self.content, self.replay, self.tool_invocations, steps_end_offset
        )


@dataclass(slots=True)
class PendingRow:
    """What the cells of one row share."""

    index: int
    cases: list[Case]
    """The row's case, as rendered for each column."""
    setups: list[Setup]
    """The set-up of each column, with the system prompt that it sends for this case."""
    rank: int = 0
    """The row's position in the execution order."""
    answer_keys: list[list[str]] = field(default_factory=list)
    """The reuse key of each column's answer to each turn. A column without reuse has none."""
    admitted_turns: set[int] = field(default_factory=set)
    """The turns that have been counted against the user's `prompts_per_minute`."""
    tool_runners: dict[int, SharedToolRunner] = field(default_factory=dict)


@dataclass(slots=True)
class PendingCell:
    """A cell that lacks answers or scores."""

    row: PendingRow
    column_index: int
    turns: list[CellTurn] = field(default_factory=list)
    """Its complete answers so far."""
    scored_checks: int = 0
    """A bit mask of the checks that have been evaluated."""
    reusable_scores: dict[int, CheckResult] | None = None
    """The results that another experiment has for the same answers, by check index."""

    @property
    def case(self) -> Case:
        return self.row.cases[self.column_index]

    @property
    def setup(self) -> Setup:
        return self.row.setups[self.column_index]

    @property
    def is_answered(self) -> bool:
        return len(self.turns) >= len(self.case.turns)

    def append_turn(self, turn: CellTurn, setup_id: UUID) -> None:
        """Append the complete answer `turn`, and set its `setup_id` and `reuse_key`."""
        turn.setup_id = setup_id
        if self.row.answer_keys and (keys := self.row.answer_keys[self.column_index]):
            turn.reuse_key = keys[len(self.turns)]
        self.turns.append(turn)
