"""Loads people's votes on an experiment, and the turns that they are a sample of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from abreast.db.pool import Connection
from abreast.db.queries import load_queries
from abreast.experiments.comparison.context import ComparisonContext
from abreast.experiments.comparison.runs import Indexes, Mask
from abreast.statistics.stratified import StratifiedSample
from abreast.votes.models import Selection, VoteOutcome

_SQL = load_queries(__file__)
_HASH_RECORD = np.dtype([("position", ">i8"), ("hash", ">i8")])
_TURN_STRIDE, _COLUMN_STRIDE = 256, 16


class Rating(Protocol):
    """A vote or a label."""

    @property
    def row_index(self) -> int: ...
    @property
    def turn(self) -> int: ...
    @property
    def selection(self) -> Selection | None: ...
    @property
    def differing_check_count(self) -> int | None: ...


class TurnVote(NamedTuple):
    row_index: int
    turn: int
    reviewer_id: UUID | None
    outcome: VoteOutcome
    note: str
    blind: bool
    selection: Selection | None
    differing_check_count: int | None
    columns: list[int]
    winners: list[int]
    pairs: list[list[int]]


@dataclass(frozen=True)
class Units:
    """The turns or the rows that people can rate, as parallel arrays."""

    keys: NDArray[np.int64]
    """Ascending. A key is the row index times `stride`, plus the turn if the units are turns."""
    stride: int
    is_answered: Mask
    """Whether each column has a complete answer. The second axis is the column, as in `hashes`."""
    hashes: NDArray[np.int64]
    differing_masks: Mapping[int, Mask]
    """Whether the row is in the selection `differing`, by the number of checks that define it."""
    case_ids: Indexes
    cluster_ids: NDArray[Any]

    def find_indexes(self, ratings: Sequence[Rating]) -> Indexes:
        """Return the index of each rating's unit, which must have a complete answer."""
        keys = [rating.row_index * self.stride + rating.turn % self.stride for rating in ratings]
        return np.searchsorted(self.keys, keys)

    def merge_turns(self) -> Units:
        """Return one unit for each row. Its hashes cover all turns."""
        rows, starts = np.unique(self.keys // self.stride, return_index=True)
        multipliers = 2 * (self.keys % self.stride)[:, None] + 1
        return Units(
            *(rows, 1, np.logical_and.reduceat(self.is_answered, starts)),
            np.add.reduceat(self.hashes * multipliers, starts),
            {count: mask[starts] for count, mask in self.differing_masks.items()},
            *(self.case_ids[starts], self.cluster_ids[starts]),
        )

    def compute_strata(self, ratings: Sequence[Rating]) -> Indexes:
        """Return a bit set for each unit, of the `differing` selections of `ratings` that have it.

        An added check defines another selection. If `ratings` have none, the current one is used.
        """
        strata = np.zeros(len(self.keys), np.intp)
        for count in _list_check_counts(ratings) or {max(self.differing_masks)}:
            strata[self.differing_masks[count]] |= 1 << count
        return strata

    def build_sample(
        self, is_eligible: Mask, ratings: Sequence[Rating], values: Sequence[float]
    ) -> StratifiedSample:
        """Average the `values` of `ratings` by unit. Units of unequal probability form strata.

        A unit that no queue offered is left out, unless all eligible ones of its stratum are rated.
        """
        indexes, unit_count = self.find_indexes(ratings), len(self.keys)
        counts = np.bincount(indexes, minlength=unit_count)
        is_sampled = np.zeros(unit_count, np.bool_)
        for index, rating in zip(indexes, ratings, strict=True):
            count = rating.differing_check_count
            is_sampled[index] |= (
                self.differing_masks[count][index] if count else rating.selection == "all"
            )
        strata, is_stratified = self.compute_strata(ratings), bool(_list_check_counts(ratings))
        for stratum in (is_eligible & (strata == value) for value in np.unique(strata)):
            if counts[stratum].all() and not is_sampled[stratum].all():
                is_sampled[stratum], is_stratified = True, True
        sums = np.bincount(indexes, np.array(values, np.float64), unit_count)
        means = sums / np.where(is_sampled & is_eligible, counts, np.nan)
        return StratifiedSample(means, strata * is_stratified, self.case_ids, self.cluster_ids)


def _list_check_counts(ratings: Sequence[Rating]) -> set[int]:
    return {count for rating in ratings if (count := rating.differing_check_count)}


class TurnVotes(NamedTuple):
    turns: Units
    votes: list[TurnVote]


async def list_votes(db: Connection, experiment_id: UUID) -> list[TurnVote]:
    return [TurnVote(*row) for row in await db.fetch(_SQL["list_votes"], experiment_id)]


async def load_turns(
    db: Connection, context: ComparisonContext, ratings: Sequence[Rating]
) -> Units:
    """Load the turns that have a complete answer, with the selections of `ratings`."""
    experiment_id, design = context.experiment.id, context.plan.design
    packed = await db.fetchval(_SQL["pack_answer_hashes"], experiment_id)
    records = np.frombuffer(packed or b"", _HASH_RECORD)
    answer_keys, columns = np.divmod(records["position"].astype(np.int64), _COLUMN_STRIDE)
    keys, indexes = np.unique(answer_keys, return_inverse=True)
    shape = len(keys), len(design.columns)
    is_answered, hashes = np.zeros(shape, np.bool_), np.zeros(shape, np.int64)
    is_answered[indexes, columns], hashes[indexes, columns] = True, records["hash"]
    rows = keys // _TURN_STRIDE
    differing_masks = {
        count: np.isin(rows, await db.fetchval(_SQL["list_differing_rows"], experiment_id, count))
        for count in {*_list_check_counts(ratings), len(design.checks)}
    }
    case_ids, cluster_keys = rows // design.repeats, context.run.cluster_keys
    return Units(
        *(keys, _TURN_STRIDE, is_answered, hashes, differing_masks, case_ids),
        case_ids if cluster_keys is None else cluster_keys[case_ids],
    )


async def load_turn_votes(db: Connection, context: ComparisonContext) -> TurnVotes | None:
    """Return the votes with their turns, or None if nobody has voted."""
    votes = await list_votes(db, context.experiment.id)
    return TurnVotes(await load_turns(db, context, votes), votes) if votes else None
