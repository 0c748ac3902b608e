"""Loads people's votes and labels, and groups them by the item that they rate."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple
from uuid import UUID

from abreast.db.pool import Connection
from abreast.db.queries import load_queries
from abreast.experiments.comparison import turn_votes
from abreast.experiments.comparison.context import ComparisonContext
from abreast.experiments.comparison.turn_votes import TurnVote, Units
from abreast.votes.models import Selection

_SQL = load_queries(__file__)


class CellLabel(NamedTuple):
    row_index: int
    turn: int
    reviewer_id: UUID | None
    outcome: Literal["pass", "fail"]
    note: str
    blind: bool
    selection: Selection
    differing_check_count: int | None
    column: int
    check_index: int | None


@dataclass
class Item:
    """A voted turn, or the labelled cells of one row that have identical answers."""

    row_index: int
    turn: int
    cluster_id: int
    columns: set[int] = field(default_factory=set)
    ratings: dict[UUID | None, TurnVote | CellLabel] = field(default_factory=dict)
    """The ratings by reviewer. The owner's key is None."""

    @cached_property
    def choices(self) -> list[Hashable]:
        """The category of each rating. A tie and `all_bad` both prefer no column."""
        return [
            rating.outcome
            if isinstance(rating, CellLabel)
            else tuple(rating.winners) * (rating.outcome == "best")
            for rating in self.ratings.values()
        ]

    @property
    def is_split(self) -> bool:
        return len(set(self.choices)) > 1


@dataclass(frozen=True)
class Evidence:
    turns: Units
    votes: list[TurnVote]
    labels: list[CellLabel]
    reviewer_names: dict[UUID | None, str]

    @cached_property
    def rows(self) -> Units:
        return self.turns.merge_turns()

    @cached_property
    def voted_items(self) -> list[Item]:
        items: dict[int, Item] = {}
        for index, vote in zip(self.turns.find_indexes(self.votes), self.votes, strict=True):
            cluster_id = int(self.turns.cluster_ids[index])
            item = items.setdefault(index, Item(vote.row_index, vote.turn, cluster_id))
            item.columns.update(vote.columns)
            item.ratings[vote.reviewer_id] = vote
        return list(items.values())

    @cached_property
    def labelled_items(self) -> list[Item]:
        items: dict[Hashable, Item] = {}
        for index, label in zip(self.rows.find_indexes(self.labels), self.labels, strict=True):
            key = index, self.rows.hashes[index, label.column], label.check_index
            cluster_id = int(self.rows.cluster_ids[index])
            item = items.setdefault(key, Item(label.row_index, label.turn, cluster_id))
            item.columns.add(label.column)
            item.ratings[label.reviewer_id] = label
        return list(items.values())


async def load_evidence(db: Connection, context: ComparisonContext) -> Evidence | None:
    """Return the experiment's votes and labels, or None if it has neither."""
    experiment_id = context.experiment.id
    votes = await turn_votes.list_votes(db, experiment_id)
    labels = [CellLabel(*row) for row in await db.fetch(_SQL["list_labels"], experiment_id)]
    if not (votes or labels):
        return None
    names = await db.fetch(_SQL["list_reviewer_names"], experiment_id)
    turns = await turn_votes.load_turns(db, context, [*votes, *labels])
    return Evidence(turns, votes, labels, {row["id"]: row["name"] for row in names})
