"""Defines the API models of an experiment's results: its summary, grid, rows and next vote."""

from collections.abc import Sequence
from uuid import UUID

from pydantic import JsonValue

from abreast.cases.models import Case
from abreast.checks.models import CheckResult, Outcome
from abreast.core.schema import Items, Output
from abreast.generation.models import MessageStatus, Step
from abreast.providers.models import Telemetry
from abreast.statistics.models import PassRate
from abreast.tools.models import ToolInvocation


class ColumnSummary(Output):
    outcomes: dict[Outcome, int]
    pass_rate: PassRate | None
    checks: list[PassRate | None]
    """The pass rate of each check, in the order of the design's checks."""
    cost_usd: float | None
    """The total cost of the column's answers, or null if any answer has no known price.

    A reused answer counts with its original cost, so that columns stay comparable.
    """
    input_tokens: int | None
    output_tokens: int | None
    median_ttft_ms: float | None
    median_duration_ms: float | None
    median_tokens_per_second: float | None
    answers: int
    """The number of answers in the cost and token totals. Rejected requests are not counted."""
    cut_short: int
    """The number of answers that were truncated by the token limit."""
    reused: int
    """The number of answers that were taken from another experiment, and not paid for again."""
    race_stop: str | None = None
    """Where a race stopped the column. Rates over different cases do not rank the columns."""


class TagSummary(Output):
    tag: str
    pass_rates: list[PassRate | None]
    """The pass rate of each column on the cases with this tag."""


class Summary(Output):
    columns: list[ColumnSummary]
    tags: list[TagSummary]
    """The summaries of the 50 most frequent tags."""


class GridCell(Output):
    outcome: Outcome
    text: str
    """The beginning of the final text of the cell's last answer, or of its error message."""
    checks: list[bool | None]
    """Whether each check passed. An item is null if the check could not run or does not apply."""
    extracted: list[str | None] = []
    """The beginning of the value that each check extracted from the answer."""
    cost_usd: float | None
    duration_ms: float | None
    tool_names: list[str]
    """The tool of each call in the cell's answers, in order."""
    reused: bool
    """Whether all of the cell's answers were taken from another experiment."""


class _RowBase(Output):
    index: int
    """The row index, `case * repeats + repeat`. `index`, `case` and `repeat` are zero-based."""
    case: int
    repeat: int
    position: int = 0
    """The zero-based index of the case in the set. It differs from `case` only in a sample."""
    session_id: UUID | None
    """The session that the row was copied to, or null if it has not been opened as one."""
    tags: list[str]


class GridRow(_RowBase):
    case_key: UUID | None = None
    """A hash of the case's input, which identifies it in any set and experiment."""
    message_count: int = 0
    """The number of messages in the case's logged prefix."""
    prompt: str
    """The beginning of the first turn's prompt."""
    last_prompt: str
    """The beginning of the last turn's prompt, whose answers the cells show."""
    turn_count: int
    cells: list[GridCell | None]
    """One item for each column, which is null until the cell is complete."""


class Grid(Items[GridRow]):
    total: int
    """The number of rows that match the filter."""


class CellAnswer(Output):
    id: UUID
    prompt_id: UUID
    """The id of the turn, for its ballot and its opinions. All columns share it."""
    chat_id: UUID | None
    """The chat that has a copy of this answer, if the row has a session."""
    content: str
    """The text of all steps."""
    text: str
    """The final text, which checks read. It equals `content` unless the answer called tools."""
    reasoning: str
    tool_invocations: list[ToolInvocation]
    steps: list[Step]
    status: MessageStatus
    reused: bool
    """Whether the answer, with its telemetry, was taken from another experiment."""
    telemetry: Telemetry | None
    metadata: dict[str, JsonValue] | None = None
    """What an external system returned with the answer, such as the retrieved context."""


def sum_telemetry_field(answers: Sequence[CellAnswer], field_name: str) -> float | None:
    """Sum `field_name` over the telemetry of `answers`, or return None if any is unknown."""
    values = [getattr(answer.telemetry, field_name, None) for answer in answers]
    return None if None in values or not values else sum(filter(None, values), 0.0)


class Cell(Output):
    outcome: Outcome
    answers: list[CellAnswer]
    """The answer to each turn, up to the first one that failed."""
    checks: list[CheckResult | None]
    """The result of each check, or null for a check that does not apply or is pending."""
    error: str | None


class FullRow(_RowBase, Case):
    column_turns: list[list[str] | None] = []
    """For each column, its prompts if they differ from `turns`, and otherwise null."""
    cells: list[Cell | None]


class NextVote(Output):
    row: int | None
    """The index of the next row to vote on, or null if there is none."""
    prompt_ids: list[UUID]
    """The prompt id of each of its turns that needs a vote. Each prompt has a ballot."""
    voted: int
    """The number of rows on which every turn has a vote or identical answers."""
    left: int
