"""Reads an experiment's results as a `Run`."""

import asyncio
from collections.abc import Sequence
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from abreast.db.pool import Connection
from abreast.db.queries import load_queries
from abreast.experiments.comparison.judges.labels import load_labels
from abreast.experiments.comparison.races import restrict_to_race
from abreast.experiments.comparison.runs import Code, Codes, Indexes, Run, RunHeader
from abreast.experiments.ordering import load_execution_order
from abreast.experiments.plan import ExperimentPlan
from abreast.statistics.mean_bounds import FloatArray

_SQL = load_queries(__file__)
_KEY_RECORD = np.dtype([("position", ">i4"), ("case", ">u8", 2), ("cluster", ">u8", 2)])
_DIGEST_RECORD = np.dtype([("position", ">i4"), ("digest", ">i8")])
_CELL_RECORD = np.dtype([("position", ">i4"), ("scored_checks", ">u2"), ("code", ">i2")])
_ANSWER_RECORD = np.dtype([("position_and_reused", ">i4"), ("cost", ">f8"), ("duration", ">f8")])
_SCORE_RECORD = np.dtype([("position", ">i4"), ("check", "i1"), ("code", "i1"), ("score", ">f8")])
SCORED_KINDS = ("judge", "similarity", "python")
"""The kinds of check whose numeric scores have one scale in all cases."""

type _Records = NDArray[np.void]


async def load_run(
    db: Connection, header: RunHeader, plan: ExperimentPlan, *, with_checks: bool
) -> Run:
    """Load the results of an experiment. `with_checks` adds the results of each check."""
    design, experiment_id = plan.design, header.id
    await db.execute("set local jit = off")
    labels = await load_labels(db, experiment_id, plan)
    with_checks = with_checks or bool(labels)
    keys = await _fetch_records(db, "pack_case_keys", _KEY_RECORD, plan.prompt_set.id)
    # The cells are read first. A cell's answers and scores are saved no later than the cell.
    cells = await _fetch_records(db, "pack_cells", _CELL_RECORD, experiment_id, len(design.checks))
    answers = await _fetch_records(db, "pack_answers", _ANSWER_RECORD, experiment_id)
    scores = np.empty(0, _SCORE_RECORD)
    if with_checks or any(check.kind in SCORED_KINDS for check in design.checks):
        scores = await _fetch_records(db, "pack_scores", _SCORE_RECORD, experiment_id, with_checks)
    tags = await db.fetch(_SQL["pack_tags"], experiment_id, design.repeats)

    def build_run() -> Run:
        grid, case_keys = _Grid(plan), _select_cases(keys, plan)
        outcomes = grid.fill_codes(Code.PENDING, cells)
        positions, is_reused = np.divmod(answers["position_and_reused"], 2)
        is_paid = is_reused == 0
        return Run(
            header,
            case_keys["case"][:, 0].astype(np.uint64),
            outcomes,
            grid.sum_values(positions, answers["cost"]),
            grid.sum_values(positions, answers["duration"]),
            scores={
                index: grid.sum_values(records["position"], records["score"])
                for index, check in enumerate(design.checks)
                if check.kind in SCORED_KINDS and len(records := scores[scores["check"] == index])
            },
            check_codes={
                index: grid.build_check_codes(index, cells, scores)
                for index in range(len(design.checks) * with_checks)
            },
            cluster_keys=case_keys["cluster"][:, 0].astype(np.uint64),
            tags={tag: _parse_indexes(packed) for tag, packed in tags},
            paid_usd=float(np.nansum(answers["cost"][is_paid])),
            paid_cell_count=int(np.count_nonzero(np.bincount(positions[is_paid]))),
            labels=labels,
        )

    run = await asyncio.to_thread(build_run)
    return restrict_to_race(run, await load_execution_order(db, plan)) if plan.is_race else run


async def load_case_digests(db: Connection, plan: ExperimentPlan) -> NDArray[np.int64]:
    """Return a hash of the stored row of each of the plan's cases."""
    records = await _fetch_records(db, "pack_case_digests", _DIGEST_RECORD, plan.prompt_set.id)
    return _select_cases(records, plan)["digest"].astype(np.int64)


async def _fetch_records(
    db: Connection, query_name: str, record_type: np.dtype[np.void], *arguments: UUID | int
) -> _Records:
    return np.frombuffer(await db.fetchval(_SQL[query_name], *arguments) or b"", record_type)


def _select_cases(records: _Records, plan: ExperimentPlan) -> _Records:
    """Return the record of each of the plan's cases, given those of all cases of its set."""
    positions: Sequence[int] | Indexes = plan.case_positions or np.arange(plan.case_count)
    return records[np.argsort(records["position"])[positions]]


def _parse_indexes(packed: bytes) -> Indexes:
    indexes = np.sort(np.frombuffer(packed, ">i4").astype(np.intp))
    return indexes[np.diff(indexes, prepend=-1) > 0]


class _Grid:
    """Converts records that have a position to cell arrays."""

    def __init__(self, plan: ExperimentPlan) -> None:
        self._row_count = plan.row_count
        self._shape = len(plan.design.columns), plan.case_count, plan.design.repeats
        self._size = self._shape[0] * plan.row_count

    def _to_flat_indexes(self, positions: NDArray[np.integer]) -> Indexes:
        rows, columns = np.divmod(positions.astype(np.intp), 16)
        return columns * self._row_count + rows

    def fill_codes(self, default: Code, records: _Records) -> Codes:
        codes = np.full(self._size, default, np.int8)
        codes[self._to_flat_indexes(records["position"])] = records["code"]
        return codes.reshape(self._shape)

    def sum_values(self, positions: NDArray[np.integer], values: FloatArray) -> FloatArray:
        """Return the sum of each cell's `values`, or NaN for a cell that has none."""
        indexes = self._to_flat_indexes(positions)
        sums = np.bincount(indexes, values.astype(np.float64), self._size)
        has_values = np.bincount(indexes, minlength=self._size) > 0
        return np.where(has_values, sums, np.nan).reshape(self._shape)

    def build_check_codes(self, check_index: int, cells: _Records, scores: _Records) -> Codes:
        codes = self.fill_codes(Code.ANSWERED, scores[scores["check"] == check_index])
        pending_cells = cells[cells["scored_checks"] >> check_index & 1 == 0]
        codes.flat[self._to_flat_indexes(pending_cells["position"])] = Code.UNCHECKED
        return codes
