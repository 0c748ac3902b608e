"""Defines the API models of the pooled evidence."""

from typing import Literal
from uuid import UUID

from pydantic import Field

from abreast.core.schema import Input, Items, Output
from abreast.experiments.comparison.models import Preference


class Estimate95(Output):
    value: float
    low: float
    """The lower bound of the 95% interval, which is clustered by conversation."""
    high: float


class ColumnStanding(Output):
    """A column's Bradley-Terry rating on the voted turns. Counts are of pairs of answers."""

    column: int
    rank: int
    """One plus the number of columns with a significantly higher rating."""
    group: int
    """Ratings are comparable only within a group, whose columns are connected by votes."""
    rating: Estimate95
    wins: int
    ties: int
    losses: int


class LabelledRate(Output):
    """A column's pass rate by people's labels. A cell that ended in an error has not passed."""

    column: int
    check_index: int | None
    """The judge check whose rubric the labels apply."""
    selection: Literal["all", "differing"]
    """The cases that `rate` describes. It is `differing` if no other case has a label."""
    labels: int
    cases: int
    rate: Estimate95


class PeopleAgreement(Output):
    """The agreement on the turns or answers that at least two people rated."""

    items: int
    splits: int
    """The number of items on which they did not all agree."""
    rate: float
    """The probability that two people agree on an item."""
    kappa: Estimate95 | None
    """Fleiss's kappa: 0 is chance agreement. It is null if all ratings are the same."""


class Voter(Output):
    reviewer_id: UUID | None
    """It is null for the owner, as is `name`."""
    name: str | None
    votes: int
    labels: int
    """The number of labelled answers. Identical answers in one row count once."""
    not_blind: int
    shared_items: int
    """The number of their items that someone else also rated."""
    agreement_rate: float | None
    """How often another person agreed with them on those items."""


class PooledReview(Output):
    """The evidence of all people's votes and labels. It links no answer to its column."""

    names: list[str]
    """The name of each of the experiment's columns."""
    voters: list[Voter]
    ranking: list[ColumnStanding]
    """The columns that have votes, best first."""
    preference: Preference | None
    pass_rates: list[LabelledRate]
    vote_agreement: PeopleAgreement | None
    label_agreement: PeopleAgreement | None


class SplitsQuery(Input):
    show: Literal["split", "noted"] = "split"
    """`split` lists the items on which people disagree, and `noted` those that have a note."""
    offset: int = Field(default=0, ge=0, lt=2**31)
    limit: int = Field(default=10, ge=1, le=100)


class PersonRating(Output):
    name: str | None
    """The reviewer's name, or null for the owner."""
    outcome: Literal["best", "tie", "all_bad", "pass", "fail"]
    winners: list[int]
    """The columns that won a vote."""
    note: str


class ColumnAnswer(Output):
    column: int
    text: str
    """The answer's tool calls and final text. It may be truncated."""


class RatedItem(Output):
    """A voted turn or a labelled answer, with each person's rating."""

    row: int
    case: int
    turn: int
    prompt: str
    answers: list[ColumnAnswer]
    ratings: list[PersonRating]


class RatedItems(Items[RatedItem]):
    total: int
