"""Compares the results of a check's judge with people's labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from abreast.db.pool import Connection
from abreast.experiments.comparison.corrections import build_judged_sample
from abreast.experiments.comparison.judges import figures
from abreast.experiments.comparison.judges.labels import (
    Label,
    LabelledAnswer,
    get_rubric,
    load_answers,
    load_prompts,
)
from abreast.experiments.comparison.judges.models import (
    ConfusionMatrix,
    Disagreement,
    JudgeBias,
    JudgeCalibration,
)
from abreast.experiments.comparison.runs import Code, Mask, Run
from abreast.experiments.plan import ExperimentPlan
from abreast.statistics.mean_bounds import FloatArray
from abreast.statistics.prediction_powered import estimate_bias

_CLASSES = ("pass", "fail")


@dataclass(frozen=True)
class GradedCell:
    answer: LabelledAnswer
    labels: Sequence[Label]
    passed: bool
    """The judge's result."""
    cluster_id: int

    def replace_grade(self, passed: bool, reasons: str) -> GradedCell:
        return replace(self, passed=passed, answer=self.answer._replace(reasons=reasons))


@dataclass(frozen=True)
class GradedCells:
    """The cells that both a judge and people have rated."""

    cells: Sequence[GradedCell]

    @cached_property
    def cluster_ids(self) -> NDArray[Any]:
        return np.array([cell.cluster_id for cell in self.cells], np.uint64)

    @cached_property
    def label_means(self) -> FloatArray:
        return np.array(
            [sum(label.passed for label in cell.labels) / len(cell.labels) for cell in self.cells]
        )

    @cached_property
    def grades(self) -> Mask:
        return np.array([cell.passed for cell in self.cells], np.bool_)

    @property
    def is_disagreement(self) -> Mask:
        """Whether a majority of each cell's labels contradicts the judge."""
        is_disagreement: Mask = np.abs(self.label_means - self.grades) > 0.5
        return is_disagreement

    def build_confusion_matrix(self) -> ConfusionMatrix:
        people = np.where(self.label_means == 0.5, -1, self.label_means < 0.5)
        judge = (~self.grades).astype(np.intp)
        return figures.build_confusion_matrix(_CLASSES, people, judge, self.cluster_ids)

    def measure_length_bias(self) -> JudgeBias | None:
        """Regress the judge's result on the rank of the length, with the labels held constant.

        The unit is half of the ranks: the distance between the shorter and the longer half.
        """
        lengths = np.array([cell.answer.length for cell in self.cells])
        ranks = sum(np.searchsorted(np.sort(lengths), lengths, side) for side in ("left", "right"))
        estimate = estimate_bias(
            self.grades.astype(np.float64),
            np.divide(ranks, len(lengths)),
            np.column_stack([np.ones(len(lengths)), self.label_means]),
            self.cluster_ids,
        )
        return figures.describe_bias(estimate, "length", ("longer answers", "shorter answers"))

    async def list_disagreements(self, db: Connection, plan: ExperimentPlan) -> list[Disagreement]:
        indexes = np.flatnonzero(self.is_disagreement)[: figures.MAX_DISAGREEMENTS]
        cells = [self.cells[index] for index in indexes.tolist()]
        prompts = await load_prompts(db, plan, [(cell.answer.row, -1) for cell in cells])
        return [
            Disagreement(
                row=cell.answer.row,
                column=cell.answer.column,
                prompt=prompt,
                answer=cell.answer.excerpt,
                judge=_CLASSES[not cell.passed],
                people=_CLASSES[cell.passed],
                reasons=cell.answer.reasons,
                notes=[label.note for label in cell.labels if label.note],
            )
            for cell, prompt in zip(cells, prompts, strict=True)
        ]


async def load_graded_cells(db: Connection, run: Run, check_index: int) -> GradedCells:
    """Return the labelled cells that the judge of the check decided, in row order."""
    if not (labels := run.labels.get(check_index)):
        return GradedCells([])
    column_count, repeats = len(run.outcomes), run.header.design.repeats
    codes = np.where(labels.uses_judge, run.check_codes[check_index], Code.ANSWERED)
    codes = codes.reshape(column_count, -1).T
    cells = sorted(cell for cell in labels.by_cell if codes[cell] in (Code.PASSED, Code.FAILED))
    return GradedCells(
        [
            GradedCell(
                answer,
                labels.by_cell[answer.row, answer.column],
                bool(codes[answer.row, answer.column] == Code.PASSED),
                int(run.cluster_ids[answer.row // repeats]),
            )
            for answer in await load_answers(db, run.header.id, cells, check_index)
        ]
    )


async def calibrate_check(
    db: Connection, plan: ExperimentPlan, run: Run, check_index: int
) -> JudgeCalibration:
    """Measure the judge of one check. `run` must have the results of each check."""
    check, graded = plan.design.checks[check_index], await load_graded_cells(db, run, check_index)
    model_name, confusion = check.model_name or "", graded.build_confusion_matrix()
    samples = (
        build_judged_sample(run, column, [check_index], [check_index])
        for column in range(len(run.outcomes))
    )
    return JudgeCalibration(
        kind="check",
        check=check_index,
        model_name=model_name,
        rubric=get_rubric(check),
        labels=len(graded.cells),
        confusion=confusion,
        length_bias=graded.measure_length_bias(),
        position_bias=None,
        rates=[
            figures.build_rate(column, sample, f"The pass rate of {name}", "label")
            for column, (name, sample) in enumerate(zip(run.header.names, samples, strict=True))
        ],
        disagreement_count=int(np.count_nonzero(graded.is_disagreement)),
        disagreements=await graded.list_disagreements(db, plan),
        text=figures.describe_agreement(model_name, confusion, "label"),
    )
