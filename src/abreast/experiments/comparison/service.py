"""Computes an experiment's comparison, and lists its changed cases."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from uuid import UUID

from abreast.core.errors import InvalidInputError
from abreast.core.user_queue import UserQueue
from abreast.db.pool import Connection, Database
from abreast.experiments.comparison import changed_cases, judge_notes, notes
from abreast.experiments.comparison.context import ComparisonContext, load_context
from abreast.experiments.comparison.gate import evaluate_gate
from abreast.experiments.comparison.items import build_item
from abreast.experiments.comparison.judges.verdicts import describe_corrected_verdicts
from abreast.experiments.comparison.models import (
    ChangedCases,
    ChangedCasesQuery,
    Comparison,
    ComparisonQuery,
)
from abreast.experiments.comparison.preference import build_preference, recommend_by_preference
from abreast.experiments.comparison.rechecks import Recheck, load_rechecks
from abreast.experiments.comparison.recommendation import recommend_column
from abreast.experiments.comparison.turn_votes import TurnVotes, load_turn_votes

_comparison_queue = UserQueue(2)
"""Limits the pooled connections and the memory of requests that read all cells of a run."""


@asynccontextmanager
async def open_context(
    database: Database, user_id: UUID, experiment_id: UUID, query: ComparisonQuery
) -> AsyncIterator[tuple[Connection, ComparisonContext]]:
    """Yield a transaction, and the context of a comparison that was loaded in it."""
    async with (
        _comparison_queue.acquire_slot(user_id),
        database.allow_long_transactions().open_user_transaction(user_id) as db,
    ):
        yield db, await load_context(db, experiment_id, query)


async def compare_experiment(
    database: Database, user_id: UUID, experiment_id: UUID, query: ComparisonQuery | None = None
) -> Comparison:
    """Compare the experiment's columns by its stored settings, with the overrides in `query`."""
    query = query or ComparisonQuery()
    async with open_context(database, user_id, experiment_id, query) as (db, context):
        rechecks, votes = await load_rechecks(db, context), await load_turn_votes(db, context)
        comparison = await asyncio.to_thread(build_comparison, context, rechecks, votes)
        comparison.notes += await describe_corrected_verdicts(
            db, experiment_id, context.own_baseline, comparison.names
        )
        return comparison


async def list_changed_cases(
    database: Database, user_id: UUID, experiment_id: UUID, query: ChangedCasesQuery
) -> ChangedCases:
    async with open_context(database, user_id, experiment_id, query) as (db, context):
        column = await resolve_column(context, query.column)
        recheck = (await load_rechecks(db, context)).get(column)
        return await changed_cases.list_cases(db, context, column, recheck, query)


async def resolve_column(context: ComparisonContext, column: int | None) -> int:
    """Validate `column`, or return the column that the recommendation is about."""
    if column is None:
        if len(context.baseline_columns) < 2:
            return next(iter(context.baseline_columns), 0)
        return (await asyncio.to_thread(build_comparison, context, {})).focus or 0
    if column >= (column_count := len(context.plan.design.columns)):
        raise InvalidInputError(f"column is {column}, but must be below {column_count}.")
    return column


def build_comparison(
    context: ComparisonContext, rechecks: dict[int, Recheck], votes: TurnVotes | None = None
) -> Comparison:
    items = [build_item(context, column) for column in context.pairings]
    for item in items:
        if recheck := rechecks.get(item.column):
            item.recheck = recheck.summarize_labels(context, context.pairings[item.column])
    recommendation = recommend_column(context, items)
    focus, preference = recommendation.focus, build_preference(context, votes)
    recommended, text = recommendation.column, recommendation.text
    if preference and not context.plan.design.checks:
        recommended, text = recommend_by_preference(context, preference)
    rates = judge_notes.build_calibrated_rates(context.run)
    return Comparison(
        items=items,
        settings=context.settings,
        names=context.run.header.names,
        baseline=focus and focus.baseline,
        recommended=recommended,
        focus=focus and focus.column,
        recommendation=text,
        notes=[
            *notes.iter_notes(context, items, recommendation),
            *judge_notes.iter_judge_notes(context, items, rates),
        ],
        calibrated_rates=rates,
        method=notes.describe_method(context),
        is_complete=context.is_complete,
        gate=evaluate_gate(context, items, recommendation.text),
        preference=preference,
    )
