"""API models for usage and spending caps."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Literal, Self

from abreast.core.schema import Output


@dataclass(frozen=True)
class Month:
    """A calendar month in UTC."""

    start: datetime

    @classmethod
    def from_date(cls, day: date) -> Self:
        return cls(datetime(day.year, day.month, 1, tzinfo=UTC))

    @property
    def end(self) -> datetime:
        return (self.start + timedelta(days=31)).replace(day=1)


class UsageTotals(Output):
    name: str
    """The day, model, purpose or user that these totals are for."""
    requests: int
    """The number of provider requests. An answer that calls tools makes several."""
    input_tokens: int
    output_tokens: int
    cost_usd: float | None
    """The cost of the requests whose price is known, or null if no price is known."""
    unpriced_requests: int
    estimated: bool
    """True if some token counts are estimates, because the provider reported none."""


class CapStatus(Output):
    scope: Literal["user", "lab"]
    limit_usd: float
    spent_usd: float
    lifts_at: datetime


class Usage(Output):
    month: str
    total: UsageTotals
    days: list[UsageTotals]
    """The totals for each UTC day, most recent first."""
    models: list[UsageTotals]
    """The totals for each model, highest cost first. `users` is sorted the same way."""
    users: list[UsageTotals]
    purposes: list[UsageTotals]
    """The totals for `chat`, `experiment` and `judge`, highest cost first.

    Requests that an earlier release recorded have the purpose `unknown`.
    """
    caps: list[CapStatus]
    """The current state of each cap, regardless of `month`. Only admins see the lab's cap."""
