"""HTTP routes for the ranking and its filters."""

import asyncio
import os
from typing import Annotated, Any

from fastapi import Query

from abreast.auth.users import CurrentUser
from abreast.core.routing import create_api_router
from abreast.db.pool import DatabaseDep
from abreast.db.queries import load_queries
from abreast.votes.ranking_models import Ranking, RankingFilters, RankingQuery

router = create_api_router("Ranking")
_SQL = load_queries(__file__)


@router.get("/ranking")
async def get_ranking(
    user: CurrentUser, database: DatabaseDep, query: Annotated[RankingQuery, Query()]
) -> Ranking:
    """Return Bradley-Terry ratings with 95% confidence intervals.

    The ratings are computed from your votes, or from the verdicts of `judge` under one rubric.
    """
    async with database.open_user_transaction(user.id) as db:
        # The best query plan depends on the filters, so a generic plan is not used. JIT compilation
        # would take longer than the query itself.
        await db.execute("set local plan_cache_mode = force_custom_plan; set local jit = off")
        [row] = await db.fetch(
            _SQL["get_evidence"],
            *(query.judge, query.rubric, query.blind, query.since, query.before),
            *(query.tag, query.experiment_id),
        )
    return await asyncio.to_thread(_build_ranking, dict(row), query)


@router.get("/ranking/filters")
async def get_ranking_filters(user: CurrentUser, database: DatabaseDep) -> RankingFilters:
    """Return the tags, judges and rubrics by which the ranking can be filtered."""
    async with database.open_user_transaction(user.id) as db:
        [row] = await db.fetch(_SQL["get_filters"])
    return RankingFilters(**row)


def _build_ranking(row: dict[str, Any], query: RankingQuery) -> Ranking:
    # The matrices are small, so OpenBLAS threads would cost more in synchronization than they save.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from abreast.votes.ratings import compute_ranking

    return compute_ranking(row, query)
