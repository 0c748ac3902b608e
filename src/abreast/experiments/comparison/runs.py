"""Holds the results of an experiment or of a results file as arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Literal
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from abreast.experiments.baselines import name_columns
from abreast.experiments.comparison.judges.labels import CheckLabels
from abreast.experiments.models import Design
from abreast.experiments.race_models import RaceStatus
from abreast.statistics.mean_bounds import FloatArray

type Codes = NDArray[np.int8]
type Indexes = NDArray[np.intp]
type Mask = NDArray[np.bool_]

_OCCURRENCE_STRIDE = np.uint64(0x9E3779B97F4A7C15)


class Code(IntEnum):
    """The outcome of a cell or of one of its checks. The combination of several is the highest."""

    ANSWERED = 0
    """No check applies."""
    PASSED = 1
    UNCHECKED = 2
    FAILED = 3
    ERROR = 4
    PENDING = 5


_PASS_VALUES = np.array([np.nan, 1, np.nan, 0, 0, np.nan])


def get_pass_values(codes: Codes) -> FloatArray:
    """Return 1 for a pass, 0 for a failure or an error, and NaN for any other code."""
    return _PASS_VALUES[codes]


@dataclass(frozen=True)
class RunHeader:
    source: Literal["experiment", "file"]
    id: UUID
    title: str
    design: Design
    is_complete: bool
    race: RaceStatus | None = None

    @cached_property
    def names(self) -> list[str]:
        return name_columns(self.design)


@dataclass
class Run:
    """A run's results. The axes of a cell array are the column, the case and the repeat."""

    header: RunHeader
    case_keys: NDArray[np.uint64]
    """The first 64 bits of each case's key."""
    outcomes: Codes
    costs: FloatArray
    """NaN if a cost is unknown. So are `durations` and `scores`."""
    durations: FloatArray
    scores: Mapping[int, FloatArray]
    """The cell arrays of the checks that gave numeric scores, by check index."""
    check_codes: Mapping[int, Codes]
    """The cell arrays of each check's own results. They may be omitted if no check is left out."""
    cluster_keys: NDArray[np.uint64] | None = None
    tags: Mapping[str, Indexes] = field(default_factory=dict)
    """The indexes of each tag's cases, among those that have an ended cell."""
    paid_usd: float = 0
    """The cost of the answers that were not reused. `paid_cell_count` is the number of cells."""
    paid_cell_count: int = 0
    race_cluster_size: int = 0
    """The number of cases in the largest cluster if the run is a race, and otherwise 0."""
    labels: Mapping[int, CheckLabels] = field(default_factory=dict)
    """People's labels for each check with a judge. If there are any, `check_codes` is complete."""

    @property
    def cluster_ids(self) -> NDArray[np.uint64]:
        return self.case_keys if self.cluster_keys is None else self.cluster_keys

    @cached_property
    def match_keys(self) -> NDArray[np.uint64]:
        """Unique keys, by which the nth duplicate of a case matches the nth in another run."""
        order = np.argsort(self.case_keys, kind="stable")
        sorted_keys = self.case_keys[order]
        occurrences = np.empty(len(order), np.uint64)
        occurrences[order] = np.arange(len(order)) - np.searchsorted(sorted_keys, sorted_keys)
        return self.case_keys + occurrences * _OCCURRENCE_STRIDE

    def combine_checks(self, column: int, check_indexes: list[int]) -> Codes:
        """Return the outcomes that `column` would have with only the checks at `check_indexes`."""
        outcomes: Codes = self.outcomes[column]
        if len(set(check_indexes)) == len(self.header.design.checks):
            return outcomes
        combined = np.max([self.check_codes[index][column] for index in check_indexes], axis=0)
        return np.where(outcomes >= Code.ERROR, outcomes, combined)

    def mask_tags(self, tags: list[str]) -> Mask:
        """Return which cases have any of `tags`."""
        mask = np.zeros(len(self.case_keys), np.bool_)
        for tag in self.tags.keys() & tags:
            mask[self.tags[tag]] = True
        return mask
