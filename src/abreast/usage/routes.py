"""The route that reports tokens and cost by day, model, purpose and user."""

from datetime import UTC, date, datetime
from typing import Annotated

from fastapi import Query

from abreast.auth.users import CurrentUser
from abreast.core.routing import create_api_router
from abreast.db.pool import DatabaseDep
from abreast.usage import ledger
from abreast.usage.caps import SpendingCapsDep
from abreast.usage.models import Month, Usage

router = create_api_router("Usage")


@router.get("/usage")
async def get_usage(
    user: CurrentUser,
    database: DatabaseDep,
    caps: SpendingCapsDep,
    month: Annotated[str | None, Query(pattern=r"^2[0-9]{3}-(0[1-9]|1[0-2])$")] = None,
) -> Usage:
    """Return the caller's usage, or all users' usage for an admin.

    `month` has the format YYYY-MM, and defaults to the current month.
    """
    selected_month = Month.from_date(
        date.fromisoformat(f"{month}-01") if month else datetime.now(UTC)
    )
    async with database.open_user_transaction(user.id) as db:
        totals = await ledger.aggregate_usage(db, selected_month)
        cap_statuses = await caps.get_statuses(db)
    return Usage(
        month=f"{selected_month.start:%Y-%m}",
        total=totals["total"][0],
        days=totals["days"],
        models=totals["models"],
        users=totals["users"],
        purposes=totals["purposes"],
        caps=[cap for cap in cap_statuses if user.is_admin or cap.scope == "user"],
    )
