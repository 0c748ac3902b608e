"""Defines the API models of a race's state."""

from pydantic import Field

from abreast.core import limits
from abreast.core.schema import Output
from abreast.experiments.decision_settings import Goal
from abreast.statistics.models import StopReason


class RaceColumn(Output):
    cases: int = Field(ge=0)
    """The number of cases on which the race has evaluated the column, and compares it."""
    is_contender: bool
    """False once the column is ruled out. A gate may still keep it running."""
    reason: StopReason | None
    """Why the column stopped, or null if it has not."""
    text: str | None
    """The same as a phrase, such as `beaten after 48 cases`."""


class RaceStatus(Output):
    """Where each column stopped. Pass rates over different numbers of cases are not comparable."""

    baseline: int
    goal: Goal
    margin: float
    columns: list[RaceColumn] = Field(max_length=limits.CHATS_PER_SESSION)
    winner: int | None
    """The column that meets the goal, or null while it is undecided."""
    is_ended: bool
    """Whether the goal is decided, or the remaining columns have answered all cases."""
    text: str
