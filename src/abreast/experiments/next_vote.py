"""Finds the next turns of an experiment that need a person's vote."""

from uuid import UUID

from abreast.core.errors import ForbiddenError
from abreast.db.pool import Connection
from abreast.db.queries import load_queries
from abreast.experiments.plan import ExperimentPlan
from abreast.experiments.result_models import NextVote
from abreast.review.queues import read_queue

_SQL = load_queries(__file__)


async def find_next_vote(
    db: Connection, experiment_id: UUID, plan: ExperimentPlan, after: int | None
) -> NextVote:
    """Find the first row after index `after` that needs a vote, wrapping around at the end.

    Turns with identical answers are never offered.
    """
    await db.execute("set local enable_seqscan = off; set local jit = off")
    [(voted_count, left_count, next_turns)] = await db.fetch(
        _SQL["list_unvoted_turns"], experiment_id, after, len(plan.design.columns)
    )
    next_row = next_turns[0][0] if next_turns else None
    prompt_ids = [prompt_id for _, prompt_id in next_turns or ()]
    return NextVote(row=next_row, prompt_ids=prompt_ids, voted=voted_count, left=left_count)


async def find_next_queued_vote(db: Connection, experiment_id: UUID, after: int | None) -> NextVote:
    """Find the row that follows row `after` in the queue of the calling reviewer."""
    state = await read_queue(db, experiment_id, None, after_row=after)
    if state.task != "vote":
        raise ForbiddenError("This link's task is label. Use the route `queue` instead.")
    return NextVote(
        row=state.next_row,
        prompt_ids=[UUID(item_id) for item_id in state.item_ids],
        voted=state.done_rows,
        left=state.left_rows,
    )
