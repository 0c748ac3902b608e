"""Defines the statistics in the API's models. The client imports them without NumPy."""

from typing import Literal

from abreast.core.schema import Output

StopReason = Literal["beaten", "within_margin", "no_worse", "worse", "costs_more", "decided"]
"""Why a race stopped a column."""


class PassRate(Output):
    """A pass rate in which cases have equal weight.

    A cell that ended in an error has not passed. Unchecked cells are excluded.
    """

    rate: float
    low: float
    """The lower bound of the 95% confidence interval. `high` is the upper bound.

    The interval is clustered, so neither repeats nor a conversation's turns count as independent.
    """
    high: float
    cases: int
    passed: int
    failed: int
    errors: int
    """The number of cells that ended in an error. `failed` does not include them."""
