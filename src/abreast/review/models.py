"""Request and response models for reviewers and their queues."""

from datetime import datetime
from typing import Annotated, Literal, Self
from uuid import UUID

from pydantic import Field, StringConstraints, model_validator

from abreast.auth.link_models import DEFAULT_LINK_DAYS, LinkDays, LinkStatus
from abreast.cases.messages import ChatMessage
from abreast.cases.models import CaseFile
from abreast.core import limits
from abreast.core.schema import Input, Output
from abreast.votes.models import (
    BallotToolCall,
    EarlierAnswer,
    NewChoice,
    Selection,
    VoteNote,
    VoteOutcome,
)

ReviewTask = Literal["vote", "label"]
ReviewOutcome = VoteOutcome | Literal["pass", "fail"]
ReviewerName = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)
]


class QueueOptions(Input):
    """What a queue offers. A reviewer's are fixed, and the owner sends them as query parameters."""

    task: ReviewTask = "vote"
    """`vote` compares the answers to a turn. `label` marks one answer as passed or failed."""
    selection: Selection = "all"
    """`differing` queues only the rows in which one column passed its checks and another failed."""
    check_index: int | None = Field(default=None, ge=0, lt=limits.CHECKS_PER_EXPERIMENT)
    """For labels: the judge check whose rubric the person applies. The default is the first."""

    @model_validator(mode="after")
    def _validate_check_index(self) -> Self:
        if self.check_index is not None and self.task != "label":
            raise ValueError("`check_index` requires the task label")
        return self


class LinkOptions(Input):
    expires_in_days: LinkDays = DEFAULT_LINK_DAYS


class NewReviewer(QueueOptions, LinkOptions):
    name: ReviewerName
    instructions: VoteNote = ""
    """Text that is shown above the reviewer's queue."""


class Reviewer(Output):
    id: UUID
    name: str
    task: ReviewTask
    selection: Selection
    check_index: int | None
    instructions: str
    link_status: LinkStatus
    """An imported reviewer has no link, and is `revoked`."""
    expires_at: datetime | None
    done: int
    """The number of the queue's items that have the reviewer's vote or label."""
    left: int
    created_at: datetime


class InvitedReviewer(Reviewer):
    url: str
    """The link. Its token is in the fragment, which a browser sends to no server or referrer."""
    token: str
    """The bearer token. Only its hash is stored, so it is returned once."""


class Invitation(Output):
    """What a reviewer's link grants."""

    experiment_id: UUID
    name: str
    task: ReviewTask
    instructions: str
    expires_at: datetime


class QueueAnswer(Output):
    key: UUID
    """An id that differs for each reviewer, and is independent of the column."""
    content: str
    tool_calls: list[BallotToolCall]
    earlier_answers: list[EarlierAnswer]
    """The same author's answer to each of the item's `earlier_prompts`."""


class NewReview(NewChoice[ReviewOutcome]):
    """A vote (`best`, `tie` or `all_bad`) or a label (`pass` or `fail`) on a queue's item."""


class SavedReview(Output):
    """The caller's own vote or label."""

    outcome: ReviewOutcome
    winners: list[UUID]
    """The keys of the answers that won a vote."""
    note: str
    blind: bool


class QueueItem(Output):
    """A turn's shuffled answers to vote on, or one answer to label. It names no author."""

    id: str
    prompt_id: UUID
    system: str | None
    """The case's own system prompt, if no column replaces it."""
    messages: list[ChatMessage]
    """The logged prefix of the case. If there is one, it includes the first turn's prompt."""
    files: list[CaseFile]
    """Each is served by `GET /api/prompts/{prompt_id}/ballot/files/{id}`."""
    earlier_prompts: list[str]
    prompt: str
    answers: list[QueueAnswer]
    rubric: str | None
    """For a label: the rubric of the judge check that it calibrates."""
    expected: str | None
    """For a label: the case's expected answer."""
    review: SavedReview | None


class ReviewQueue(Output):
    task: ReviewTask
    done: int
    left: int
    is_growing: bool
    """Whether the experiment is running, so that more items may come."""
    is_blind: bool
    """Whether new votes and labels are blind. It is false once the owner has seen the authors."""
    item: QueueItem | None
    """The next item, or null if none is left."""
    recent_ids: list[str]
    """The ids of the caller's last 20 reviewed items, newest first."""
