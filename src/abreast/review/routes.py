"""HTTP routes for reviewers and their queues."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated
from uuid import UUID

from fastapi import Query
from pydantic import Field

from abreast.auth.links import LinkIssuerDep, allow_guests
from abreast.auth.users import CurrentPrincipal, CurrentUser, Guest, User
from abreast.core import limits
from abreast.core.routing import create_api_router
from abreast.core.schema import Items
from abreast.db.pool import Database, DatabaseDep
from abreast.review import queues, reviewers
from abreast.review.models import (
    Invitation,
    InvitedReviewer,
    LinkOptions,
    NewReview,
    NewReviewer,
    QueueItem,
    QueueOptions,
    Reviewer,
    ReviewQueue,
)

router = create_api_router("Reviewers")


class QueueQuery(QueueOptions):
    skip: int = Field(default=0, ge=0, le=limits.SKIPPED_QUEUE_ITEMS)
    """The number of unreviewed items to pass over. It wraps around at the end of the queue."""


@router.post("/experiments/{experiment_id}/reviewers", status_code=201)
async def invite_reviewer(
    experiment_id: UUID,
    new_reviewer: NewReviewer,
    user: CurrentUser,
    database: DatabaseDep,
    issuer: LinkIssuerDep,
) -> InvitedReviewer:
    """Create a reviewer, and return their link. It needs no account, and is returned once."""
    async with database.open_user_transaction(user.id) as db:
        return await reviewers.create_reviewer(db, experiment_id, new_reviewer, issuer)


@router.get("/experiments/{experiment_id}/reviewers")
async def list_reviewers(
    experiment_id: UUID, user: CurrentUser, database: DatabaseDep
) -> Items[Reviewer]:
    """List the experiment's reviewers with their progress, oldest first."""
    async with database.open_user_transaction(user.id) as db:
        return Items(items=await reviewers.list_reviewers(db, experiment_id))


@router.post("/experiments/{experiment_id}/reviewers/{reviewer_id}/link", status_code=201)
async def renew_reviewer_link(
    experiment_id: UUID,
    reviewer_id: UUID,
    user: CurrentUser,
    database: DatabaseDep,
    issuer: LinkIssuerDep,
    options: LinkOptions | None = None,
) -> InvitedReviewer:
    """Replace a reviewer's link. The new link resumes their queue, and the old one is invalid."""
    days = (options or LinkOptions()).expires_in_days
    async with database.open_user_transaction(user.id) as db:
        return await reviewers.renew_link(db, experiment_id, reviewer_id, days, issuer)


@router.delete("/experiments/{experiment_id}/reviewers/{reviewer_id}", status_code=204)
async def revoke_reviewer(
    experiment_id: UUID,
    reviewer_id: UUID,
    user: CurrentUser,
    database: DatabaseDep,
    *,
    delete_reviews: Annotated[
        bool, Query(description="Also delete the reviewer, with their votes and labels")
    ] = False,
) -> None:
    """Revoke a reviewer's link. Their votes and labels are kept."""
    remove_reviewer = reviewers.delete_reviewer if delete_reviews else reviewers.revoke_reviewer
    async with database.open_user_transaction(user.id) as db:
        await remove_reviewer(db, experiment_id, reviewer_id)


@router.get("/invitation")
@allow_guests("review")
async def get_invitation(principal: CurrentPrincipal, database: DatabaseDep) -> Invitation:
    """Return the experiment and the task of the reviewer whose token the request has."""
    async with database.open_user_transaction(principal.id) as db:
        return await queues.get_invitation(db)


@asynccontextmanager
async def _open_queue(
    database: Database, principal: User, experiment_id: UUID, options: QueueOptions
) -> AsyncIterator[queues.Queue]:
    async with database.open_user_transaction(principal.id) as db:
        owner_options = None
        if not isinstance(principal, Guest):
            owner_options = await queues.resolve_options(db, experiment_id, options)
        yield queues.Queue(db, experiment_id, owner_options)


@router.get("/experiments/{experiment_id}/queue")
@allow_guests("review")
async def get_queue(
    experiment_id: UUID,
    query: Annotated[QueueQuery, Query()],
    principal: CurrentPrincipal,
    database: DatabaseDep,
) -> ReviewQueue:
    """Return the caller's progress and next item. No queue route reveals an author."""
    async with _open_queue(database, principal, experiment_id, query) as queue:
        return await queue.get_progress(query.skip)


@router.get("/experiments/{experiment_id}/queue/{item_id}")
@allow_guests("review")
async def get_queue_item(
    experiment_id: UUID,
    item_id: str,
    query: Annotated[QueueQuery, Query()],
    principal: CurrentPrincipal,
    database: DatabaseDep,
) -> QueueItem:
    """Return an item with the caller's own vote or label."""
    async with _open_queue(database, principal, experiment_id, query) as queue:
        return await queue.get_item(item_id)


@router.put("/experiments/{experiment_id}/queue/{item_id}")
@allow_guests("review")
async def review_queue_item(
    experiment_id: UUID,
    item_id: str,
    review: NewReview,
    query: Annotated[QueueQuery, Query()],
    principal: CurrentPrincipal,
    database: DatabaseDep,
) -> ReviewQueue:
    """Save or replace the caller's vote or label on an item, and return the next item."""
    async with _open_queue(database, principal, experiment_id, query) as queue:
        await queue.save_review(item_id, review)
        return await queue.get_progress(query.skip)


@router.delete("/experiments/{experiment_id}/queue/{item_id}", status_code=204)
@allow_guests("review")
async def delete_queue_review(
    experiment_id: UUID,
    item_id: str,
    query: Annotated[QueueQuery, Query()],
    principal: CurrentPrincipal,
    database: DatabaseDep,
) -> None:
    """Delete the caller's vote or label on an item, which returns to the queue."""
    async with _open_queue(database, principal, experiment_id, query) as queue:
        await queue.delete_review(item_id)
