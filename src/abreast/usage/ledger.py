"""Records and aggregates the token usage and cost of model requests."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal
from uuid import UUID

from abreast.db.pool import Connection
from abreast.db.queries import load_queries
from abreast.usage.models import Month, UsageTotals

_SQL = load_queries(__file__)

type Purpose = Literal["chat", "experiment", "judge"]


@dataclass(slots=True, eq=False)
class UsageEntry:
    """The usage of one provider request."""

    message_id: UUID
    step: int
    user_id: UUID
    experiment_id: UUID | None
    purpose: Purpose
    model_name: str
    input_tokens: int | None = None
    """None if the request was never sent or was refused. It then gets no row in the ledger."""
    output_tokens: int | None = None
    cost_usd: float | None = None
    estimated: bool = False


async def settle_entries(db: Connection, entries: Sequence[UsageEntry]) -> None:
    """Append `entries` to the ledger and delete their reservations, in one idempotent statement.

    They may belong to any number of answers and users. Make this the transaction's last statement,
    because it locks the rows of their totals. After the commit, call `Reservations.mark_settled`.
    """
    if entries:
        await db.execute("select abreast.settle_requests($1)", entries)


async def aggregate_usage(db: Connection, month: Month) -> dict[str, list[UsageTotals]]:
    """Return the totals for `month` that the transaction's user is allowed to see.

    The keys are `days`, `models`, `purposes`, `users` and `total`.
    """
    totals = defaultdict(list)
    for row in await db.fetch(_SQL["aggregate_usage"], month.start, month.end):
        totals[row["kind"]].append(UsageTotals(**row))
    return totals
