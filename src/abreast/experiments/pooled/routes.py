"""Defines the HTTP routes for the pooled votes and labels of an experiment."""

import asyncio
from typing import Annotated
from uuid import UUID

from fastapi import Query

from abreast.auth.users import CurrentUser
from abreast.core.routing import create_api_router
from abreast.db.pool import DatabaseDep
from abreast.experiments import results
from abreast.experiments.comparison import texts
from abreast.experiments.comparison.models import ComparisonQuery
from abreast.experiments.comparison.service import open_context
from abreast.experiments.pooled.items import CellLabel, Evidence, Item, load_evidence
from abreast.experiments.pooled.models import (
    ColumnAnswer,
    PersonRating,
    PooledReview,
    RatedItem,
    RatedItems,
    SplitsQuery,
)
from abreast.experiments.pooled.summary import summarize_evidence
from abreast.experiments.result_models import FullRow
from abreast.votes.blindness import mark_authors_shown

router = create_api_router("Experiments")


@router.get("/experiments/{experiment_id}/review")
async def get_pooled_review(
    experiment_id: UUID,
    user: CurrentUser,
    database: DatabaseDep,
    baseline: Annotated[str | None, Query(min_length=1, max_length=1000)] = None,
) -> PooledReview:
    """Pool all people's votes and labels into a ranking, a paired preference and their agreement.

    `baseline` is a column's zero-based index or name. The response links no answer to a column, so
    your own later votes stay blind.
    """
    query = ComparisonQuery(against=experiment_id, baseline=baseline)
    async with open_context(database, user.id, experiment_id, query) as (db, context):
        evidence = await load_evidence(db, context)
        return await asyncio.to_thread(summarize_evidence, context, evidence)


@router.get("/experiments/{experiment_id}/review/cases")
async def list_rated_items(
    experiment_id: UUID,
    query: Annotated[SplitsQuery, Query()],
    user: CurrentUser,
    database: DatabaseDep,
) -> RatedItems:
    """List the cases on which people split or left a note, with the answers and their columns."""
    own_columns = ComparisonQuery(against=experiment_id)
    async with open_context(database, user.id, experiment_id, own_columns) as (db, context):
        evidence = await load_evidence(db, context)
        if evidence is None:
            return RatedItems(items=[], total=0)
        items = await asyncio.to_thread(_select_items, evidence, query)
        page = []
        for item in items[query.offset : query.offset + query.limit]:
            [stored] = await results.load_rows(db, experiment_id, context.plan, [item.row_index])
            row = await asyncio.to_thread(stored.parse_row, context.plan.design.repeats)
            page.append(_describe_item(item, row, evidence, context.plan.design.repeats))
        if page:
            await mark_authors_shown(db, experiment_id)
    return RatedItems(items=page, total=len(items))


def _select_items(evidence: Evidence, query: SplitsQuery) -> list[Item]:
    return [
        item
        for item in (*evidence.voted_items, *evidence.labelled_items)
        if (item.is_split if query.show == "split" else any(r.note for r in item.ratings.values()))
    ]


def _describe_item(item: Item, row: FullRow, evidence: Evidence, repeats: int) -> RatedItem:
    return RatedItem(
        row=item.row_index,
        case=item.row_index // repeats,
        turn=item.turn,
        prompt=texts.truncate_text(row.turns[min(item.turn, len(row.turns) - 1)]),
        answers=[
            ColumnAnswer(column=column, text=texts.format_answer(cell.answers[item.turn]))
            for column in sorted(item.columns)
            if (cell := row.cells[column]) and item.turn < len(cell.answers)
        ],
        ratings=[
            PersonRating(
                name=evidence.reviewer_names.get(reviewer_id),
                outcome=rating.outcome,
                winners=[] if isinstance(rating, CellLabel) else rating.winners,
                note=rating.note,
            )
            for reviewer_id, rating in item.ratings.items()
        ],
    )
