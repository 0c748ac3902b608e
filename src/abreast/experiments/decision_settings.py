"""Defines the settings by which an experiment's columns are compared and gated."""

from typing import Annotated, Literal
from uuid import UUID

from pydantic import Field

from abreast.core import limits
from abreast.core.schema import Input
from abreast.generation.models import Title

Goal = Literal["best", "cheapest"]
Margin = Annotated[float, Field(ge=0, lt=1)]
_Rate = Annotated[float, Field(ge=0, le=1)]
_ColumnIndex = Annotated[int, Field(ge=0, lt=limits.CHATS_PER_SESSION)]
_ColumnName = Annotated[str, Field(min_length=1, max_length=1000)]


class GateSettings(Input):
    """The conditions under which a comparison fails."""

    fail_on_regression: bool = False
    """Whether a column fails if its conclusion is `worse`."""
    require_no_worse: bool = False
    """Whether a column fails unless its conclusion is `better` or `no_worse`."""
    tags: list[Title] = Field(default=[], max_length=limits.GATED_TAGS)
    """A column also fails if it is `worse` on the cases of one of these tags."""
    must_pass_tags: list[Title] = Field(default=[], max_length=limits.GATED_TAGS)
    """The tags whose cases must pass in every repeat.

    Under any gate, so must the cases whose `must_pass` field is true.
    """
    min_pass_rate: _Rate | None = None
    min_tag_pass_rates: dict[Title, _Rate] = Field(default={}, max_length=limits.GATED_TAGS)

    @property
    def needs_baseline(self) -> bool:
        return self.fail_on_regression or self.require_no_worse or bool(self.tags)

    @property
    def is_enabled(self) -> bool:
        return (
            self.needs_baseline
            or bool(self.must_pass_tags or self.min_tag_pass_rates)
            or self.min_pass_rate is not None
        )


class DecisionSettings(Input):
    """The baseline, goal and gate of an experiment's comparison."""

    baseline: _ColumnIndex | _ColumnName | None = None
    """The baseline column, by zero-based index or by name. With `against`, it is a column there.

    The default is the first column that can be a baseline. With `against`, each column is compared
    with the column of the same name by default.
    """
    against: UUID | None = None
    """The id of the experiment or uploaded results file that has the baseline."""
    goal: Goal = "best"
    """`best` recommends a column that is shown to be better than the baseline.

    `cheapest` recommends the cheapest column that is shown to be no worse.
    """
    margin: Margin = 0
    """The largest drop in the pass rate, as a fraction, that counts as `no_worse`."""
    gate: GateSettings = Field(default_factory=GateSettings)
    race: bool = False
    """Whether a beaten column gets no more requests, and the run ends once the goal is decided."""
