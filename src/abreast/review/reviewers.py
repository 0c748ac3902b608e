"""Stores an experiment's reviewers, and issues and revokes their links."""

from uuid import UUID

from abreast.auth.links import LINK_STATUS_SQL, LinkIssuer, revoke_link
from abreast.core import limits
from abreast.core.errors import ConflictError, NotFoundError
from abreast.db.pool import Connection
from abreast.review.models import InvitedReviewer, NewReviewer, Reviewer
from abreast.review.queues import resolve_options

_LIST_SQL = f"""select r.*, progress.done, progress."left", l.expires_at,
    {LINK_STATUS_SQL} as link_status
from reviewers r join abreast.count_reviewer_items($1) progress using (id)
left join abreast.links l on l.reviewer_id = r.id
where r.experiment_id = $1 order by r.created_at, r.name"""  # noqa: S608 - built from a constant


async def list_reviewers(db: Connection, experiment_id: UUID) -> list[Reviewer]:
    """Return the reviewers of the user's experiment with their progress, oldest first."""
    query = "select true from experiments where id = $1 and status <> 'deleted'"
    if not await db.fetchval(query, experiment_id):
        raise NotFoundError("experiment")
    return [Reviewer(**row) for row in await db.fetch(_LIST_SQL, experiment_id)]


async def create_reviewer(
    db: Connection, experiment_id: UUID, new_reviewer: NewReviewer, issuer: LinkIssuer
) -> InvitedReviewer:
    options = await resolve_options(db, experiment_id, new_reviewer)
    await db.execute(
        "select pg_advisory_xact_lock(hashtext('reviewers ' || $1::uuid))", experiment_id
    )
    query = "select count(*) from reviewers where experiment_id = $1"
    if await db.fetchval(query, experiment_id) >= limits.REVIEWERS_PER_EXPERIMENT:
        raise ConflictError(f"An experiment may have {limits.REVIEWERS_PER_EXPERIMENT} reviewers.")
    reviewer_id = await db.fetchval(
        "insert into reviewers (experiment_id, name, instructions, task, selection, check_index) "
        "values ($1, $2, $3, $4, $5, $6) returning id",
        *(experiment_id, new_reviewer.name, new_reviewer.instructions),
        *(options.task, options.selection, options.check_index),
    )
    return await renew_link(db, experiment_id, reviewer_id, new_reviewer.expires_in_days, issuer)


async def renew_link(
    db: Connection, experiment_id: UUID, reviewer_id: UUID, days: int, issuer: LinkIssuer
) -> InvitedReviewer:
    await _lock_reviewer(db, experiment_id, reviewer_id)
    link = await issuer.issue_link(db, "review", reviewer_id, days)
    reviewers = await list_reviewers(db, experiment_id)
    [reviewer] = (reviewer for reviewer in reviewers if reviewer.id == reviewer_id)
    return InvitedReviewer(**dict(reviewer), url=link.url, token=link.token)


async def revoke_reviewer(db: Connection, experiment_id: UUID, reviewer_id: UUID) -> None:
    await _lock_reviewer(db, experiment_id, reviewer_id)
    await revoke_link(db, reviewer_id)


async def delete_reviewer(db: Connection, experiment_id: UUID, reviewer_id: UUID) -> None:
    """Delete a reviewer with their link, votes and labels."""
    await _lock_reviewer(db, experiment_id, reviewer_id)
    await db.execute("delete from reviewers where id = $1", reviewer_id)


async def _lock_reviewer(db: Connection, experiment_id: UUID, reviewer_id: UUID) -> None:
    query = "select true from reviewers where (experiment_id, id) = ($1, $2) for no key update"
    if not await db.fetchval(query, experiment_id, reviewer_id):
        raise NotFoundError("reviewer")
