"""Client methods for an experiment's reviewers and review queues."""

from urllib.parse import quote
from uuid import UUID

from abreast.client.experiments import ExperimentRef
from abreast.client.http import HttpClient, extract_id
from abreast.core.schema import Items
from abreast.review.models import Invitation, InvitedReviewer, QueueItem, Reviewer, ReviewQueue

ReviewerRef = Reviewer | UUID | str


class ReviewersClient:
    """The reviewer and queue methods, available as `Client.reviewers`."""

    def __init__(self, http: HttpClient) -> None:
        self._http = http

    async def invite_reviewer(
        self, experiment: ExperimentRef, name: str, **options: object
    ) -> InvitedReviewer:
        """Create a reviewer, and return their link.

        `options` are `task`, `selection`, `check_index`, `instructions` and `expires_in_days`.
        """
        path, body = _build_path(experiment, "reviewers"), {"name": name, **options}
        return await self._http.request_model(InvitedReviewer, "POST", path, body)

    async def list_reviewers(self, experiment: ExperimentRef) -> list[Reviewer]:
        path = _build_path(experiment, "reviewers")
        return (await self._http.request_model(Items[Reviewer], "GET", path)).items

    async def renew_link(
        self, experiment: ExperimentRef, reviewer: ReviewerRef, **options: object
    ) -> InvitedReviewer:
        """Replace the link of `reviewer`. The only option is `expires_in_days`."""
        path = _build_path(experiment, f"reviewers/{extract_id(reviewer)}/link")
        return await self._http.request_model(InvitedReviewer, "POST", path, options)

    async def revoke_link(
        self, experiment: ExperimentRef, reviewer: ReviewerRef, *, delete_reviews: bool = False
    ) -> None:
        """Revoke the link of `reviewer`. `delete_reviews` also deletes their votes and labels."""
        path = _build_path(experiment, f"reviewers/{extract_id(reviewer)}")
        await self._http.request_json("DELETE", path, delete_reviews=delete_reviews)

    async def get_invitation(self) -> Invitation:
        """Return the experiment and task of the reviewer whose token this client has."""
        return await self._http.request_model(Invitation, "GET", "/api/invitation")

    async def get_queue(self, experiment: ExperimentRef, **options: object) -> ReviewQueue:
        """Return the caller's progress and next item.

        `options` are `skip` and, for the owner, `task`, `selection` and `check_index`.
        """
        path = _build_path(experiment, "queue")
        return await self._http.request_model(ReviewQueue, "GET", path, None, **options)

    async def review_item(
        self,
        experiment: ExperimentRef,
        item: QueueItem,
        outcome: str,
        *,
        best: UUID | None = None,
        note: str | None = None,
        **options: object,
    ) -> ReviewQueue:
        """Vote on or label `item`, and return the next item. `options` are as in `get_queue`."""
        path = _build_path(experiment, f"queue/{quote(item.id, safe='')}")
        keys = [answer.key for answer in item.answers]
        body = {"outcome": outcome, "best": best, "among": keys, "note": note}
        return await self._http.request_model(ReviewQueue, "PUT", path, body, **options)


def _build_path(experiment: ExperimentRef, suffix: str) -> str:
    return f"/api/experiments/{extract_id(experiment)}/{suffix}"
