"""Loads the labels that apply to each check with a judge, and finds the cells that it decided."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from abreast.cases.checks import Check
from abreast.cases.models import Case
from abreast.checks.auto import JUDGE_FALLBACK_DETAIL, choose_kinds
from abreast.checks.models import describe_outcome
from abreast.checks.registry import CHECK_KINDS
from abreast.db.pool import Connection
from abreast.db.queries import load_queries
from abreast.experiments.plan import ExperimentPlan
from abreast.statistics.mean_bounds import FloatArray

_SQL = load_queries(__file__)
EXCERPT_LENGTH = 600

type CellPosition = tuple[int, int]
"""A row index and a column index."""


class Label(NamedTuple):
    passed: bool
    """The result that the check should have had, after any negation."""
    is_random: bool
    """Whether it came from the queue of all cases."""
    note: str


class LabelledAnswer(NamedTuple):
    row: int
    column: int
    length: int
    excerpt: str
    reasons: str


@dataclass(frozen=True)
class CheckLabels:
    """The labels of one check. The axes of its arrays are the column, the case and the repeat."""

    by_cell: dict[CellPosition, list[Label]]
    random_means: FloatArray
    """The mean of each cell's random labels, or NaN."""
    uses_judge: NDArray[np.bool_]
    """False for a cell whose result of this check does not depend on the judge."""


def get_rubric(check: Check) -> str | None:
    return check.value if check.kind == "judge" else None


def _identify_rubric(check: Check | None) -> tuple[bool, str | None]:
    """Return whether `check` takes its rubrics from the cases, and its own rubric."""
    return (check.kind == "case", get_rubric(check)) if check else (False, None)


async def load_labels(
    db: Connection, experiment_id: UUID, plan: ExperimentPlan
) -> dict[int, CheckLabels]:
    """Return the labels of each check that has a judge and at least one label, by check index.

    A label applies to each check with the rubric that its author read. One that was made without a
    check applies to the default rubric.
    """
    design = plan.design
    checks = {index: check for index, check in enumerate(design.checks) if check.model_name}
    records = await db.fetch(_SQL["list_labels"], experiment_id) if checks else []
    shape, results = (len(design.columns), plan.case_count, design.repeats), {}
    for index, check in checks.items():
        by_cell = defaultdict[CellPosition, list[Label]](list)
        for row, column, check_index, foreign_check, passed, is_random, note in records:
            label_check = foreign_check and Check(**foreign_check)
            if check_index is not None:
                label_check = design.checks[check_index]
            if _identify_rubric(label_check) == _identify_rubric(check):
                by_cell[row, column].append(Label(passed != check.negate, is_random, note))
        if not by_cell:
            continue
        means = np.full((shape[0], plan.row_count), np.nan)
        for (row, column), labels in by_cell.items():
            if values := [label.passed for label in labels if label.is_random]:
                means[column, row] = sum(values) / len(values)
        uses_judge = await _mask_judged_cells(db, experiment_id, plan, index)
        results[index] = CheckLabels(dict(by_cell), means.reshape(shape), uses_judge.reshape(shape))
    return results


async def _mask_judged_cells(
    db: Connection, experiment_id: UUID, plan: ExperimentPlan, check_index: int
) -> NDArray[np.bool_]:
    """Return, by column and row, whether the judge decided the check's result."""
    check, repeats = plan.design.checks[check_index], plan.design.repeats
    mask = np.full((len(plan.design.columns), plan.row_count), check.kind == "judge")
    if check.kind == "judge":
        return mask
    rows = range(0, plan.row_count, repeats)
    parts = await plan.map_cases(
        db, rows, lambda case: _CheckParts.from_case(check, case), [plan.main_column]
    )
    for row, column, passed, detail in await db.fetch(
        _SQL["list_scores"], experiment_id, check_index
    ):
        mask[column, row] = parts[row // repeats][0].is_judged(passed != check.negate, detail)
    return mask


class _CheckParts(NamedTuple):
    """The parts of an `auto` or `case` check on one case."""

    may_ask_judge: bool
    always_asks_judge: bool
    other_labels: Sequence[str]
    """The labels of the parts that are not a judge."""

    @classmethod
    def from_case(cls, check: Check, case: Case) -> _CheckParts:
        kind = CHECK_KINDS[check.kind]
        request_count = len(kind.list_judge_requests(check, case))
        if check.kind == "case":
            labels = [own.label for own in case.checks if own.kind != "judge"]
            has_judge = len(labels) < len(case.checks)
            return cls(request_count > 0, has_judge, labels)
        turns = kind.get_checked_turns(check, case)
        kinds = {name for turn in turns for name in choose_kinds(check, case, turn)}
        # A result has only the reasons of one turn, so the fallback of another cannot be seen.
        return cls(request_count > 0, "judge" in kinds or len(turns) > 1, [*kinds - {"judge"}])

    def is_judged(self, passed: bool, detail: str) -> bool:
        if not self.may_ask_judge:
            return False
        detail, fallback_count = _remove_fallbacks(detail)
        has_other_failure = not passed and any(
            f"{describe_outcome(label, passed=False)} " in detail for label in self.other_labels
        )
        return not has_other_failure and (self.always_asks_judge or fallback_count > 0)


def _remove_fallbacks(detail: str) -> tuple[str, int]:
    """Return `detail` without the short answers that the judge decided, and their count."""
    lines = detail.splitlines()
    other_lines = [line for line in lines if JUDGE_FALLBACK_DETAIL not in line]
    return "\n".join(other_lines), len(lines) - len(other_lines)


async def load_answers(
    db: Connection, experiment_id: UUID, cells: Sequence[CellPosition], check_index: int | None
) -> list[LabelledAnswer]:
    rows, columns = [row for row, _ in cells], [column for _, column in cells]
    records = await db.fetch(
        _SQL["list_answers"], experiment_id, rows, columns, check_index, EXCERPT_LENGTH
    )
    return [LabelledAnswer(*record) for record in records]


async def load_prompts(
    db: Connection, plan: ExperimentPlan, turns: Sequence[tuple[int, int]]
) -> list[str]:
    """Return an excerpt of the prompt at each (row, turn) of `turns`. Turn -1 is the last."""
    rows = [row for row, _ in turns]
    cases = await plan.map_cases(db, rows, lambda case: case.turns, [plan.main_column])
    return [
        prompts[min(turn, len(prompts) - 1)][:EXCERPT_LENGTH]
        for (prompts,), (_, turn) in zip(cases, turns, strict=True)
    ]
