"""Compares a judge's pairwise verdicts on an experiment with people's votes.

A preference is 1 if a column is among the winners and the baseline is not, 0 in the reverse case,
and otherwise 0.5. Every vote and verdict on both answers has one, whatever else it compared.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from uuid import UUID

import numpy as np

from abreast.db.pool import Connection
from abreast.db.queries import load_queries
from abreast.experiments.comparison.judges import figures
from abreast.experiments.comparison.judges.labels import EXCERPT_LENGTH, load_prompts
from abreast.experiments.comparison.judges.models import (
    CalibratedRate,
    Disagreement,
    JudgeBias,
    JudgeCalibration,
)
from abreast.experiments.plan import ExperimentPlan
from abreast.statistics.prediction_powered import JudgedSample, estimate_bias

_SQL = load_queries(__file__)
_CLASSES = ("column", "tie", "baseline")


class _Verdict(NamedTuple):
    id: UUID
    row: int
    turn: int
    cluster_id: int
    columns: list[int]
    won: list[bool]
    lengths: list[int]
    request_count: int
    """It is 0 if the answers are identical."""
    first_advantage: int
    """The number of requests that favoured the first answer, less those for the second."""


class _Vote(NamedTuple):
    columns: list[int]
    won: list[bool]
    is_random: bool
    note: str


class _Pair(NamedTuple):
    """One column and the baseline on one turn."""

    verdict: _Verdict
    column: int
    judge: float
    people: float
    """The mean preference of all votes, or NaN. `random_people` is that of the random ones."""
    random_people: float
    length_sign: int
    notes: list[str]


def _get_preference(ballot: _Verdict | _Vote, column: int, baseline: int) -> float | None:
    won = dict(zip(ballot.columns, ballot.won, strict=True))
    return (1 + won[column] - won[baseline]) / 2 if column in won and baseline in won else None


def _classify_preference(preference: float) -> int:
    return 1 - int(np.sign(preference - 0.5))


@dataclass(frozen=True)
class JudgeVerdicts:
    """The verdicts of one judge under one rubric."""

    model_name: str
    rubric: str
    verdicts: Sequence[_Verdict]
    votes: dict[tuple[int, int], list[_Vote]]
    baseline: int
    names: Sequence[str]

    @cached_property
    def _pairs(self) -> list[_Pair]:
        return [
            self._build_pair(verdict, column)
            for verdict in self.verdicts
            for column in verdict.columns
            if column != self.baseline and self.baseline in verdict.columns
        ]

    def _build_pair(self, verdict: _Verdict, column: int) -> _Pair:
        votes = [
            (vote, preference)
            for vote in self.votes.get((verdict.row, verdict.turn), ())
            if (preference := _get_preference(vote, column, self.baseline)) is not None
        ]
        people, random_people = (
            sum(values) / len(values) if values else np.nan
            for values in ([p for _, p in votes], [p for vote, p in votes if vote.is_random])
        )
        lengths = dict(zip(verdict.columns, verdict.lengths, strict=True))
        return _Pair(
            *(verdict, column, _get_preference(verdict, column, self.baseline) or 0),
            *(people, random_people, int(np.sign(lengths[column] - lengths[self.baseline]))),
            [vote.note for vote, _ in votes if vote.note],
        )

    def build_rates(self) -> list[CalibratedRate]:
        rates = []
        for column, name in enumerate(self.names):
            if pairs := [pair for pair in self._pairs if pair.column == column]:
                sample = JudgedSample(
                    np.array([pair.judge for pair in pairs], np.float64),
                    # Identical answers tie by rule, and are not queued.
                    np.array([pair.verdict.request_count > 0 for pair in pairs]),
                    np.array([pair.random_people for pair in pairs]),
                    np.array([pair.verdict.cluster_id for pair in pairs]),
                )
                subject = f"The preference for {name} over {self.names[self.baseline]}"
                rates.append(figures.build_rate(column, sample, subject, "vote"))
        return rates

    def _measure_position_bias(self) -> JudgeBias | None:
        verdicts = [verdict for verdict in self.verdicts if verdict.request_count]
        estimate = estimate_bias(
            np.array([verdict.first_advantage / verdict.request_count for verdict in verdicts]),
            np.ones(len(verdicts)),
            np.empty((len(verdicts), 0)),
            np.array([verdict.cluster_id for verdict in verdicts]),
        )
        favoured = ("the first answer", "the second answer")
        return figures.describe_bias(estimate, "position", favoured)

    async def build_calibration(self, db: Connection, plan: ExperimentPlan) -> JudgeCalibration:
        pairs = [p for p in self._pairs if p.verdict.request_count and not np.isnan(p.people)]
        cluster_ids = np.array([pair.verdict.cluster_id for pair in pairs])
        people = np.array([_classify_preference(pair.people) for pair in pairs], np.intp)
        judge = np.array([_classify_preference(pair.judge) for pair in pairs], np.intp)
        confusion = figures.build_confusion_matrix(_CLASSES, people, judge, cluster_ids)
        length_bias = estimate_bias(
            np.array([2 * pair.judge - 1 for pair in pairs]),
            np.array([pair.length_sign for pair in pairs], np.float64),
            np.array([2 * pair.people - 1 for pair in pairs])[:, None],
            cluster_ids,
        )
        disagreements = [pairs[index] for index in np.flatnonzero(people != judge)]
        shown = disagreements[: figures.MAX_DISAGREEMENTS]
        return JudgeCalibration(
            kind="verdict",
            check=None,
            model_name=self.model_name,
            rubric=self.rubric,
            labels=len(pairs),
            confusion=confusion,
            length_bias=figures.describe_bias(
                length_bias, "length", ("the longer answer", "the shorter answer")
            ),
            position_bias=self._measure_position_bias(),
            rates=self.build_rates(),
            disagreement_count=len(disagreements),
            disagreements=await self._describe_disagreements(db, plan, shown),
            text=figures.describe_agreement(self.model_name, confusion, "vote"),
        )

    async def _describe_disagreements(
        self, db: Connection, plan: ExperimentPlan, pairs: Sequence[_Pair]
    ) -> list[Disagreement]:
        prompts = await load_prompts(db, plan, [(p.verdict.row, p.verdict.turn) for p in pairs])
        texts = await db.fetch(
            _SQL["list_disagreement_texts"],
            *([pair.verdict.id for pair in pairs], [pair.column for pair in pairs]),
            *(self.baseline, EXCERPT_LENGTH),
        )
        return [
            Disagreement(
                row=pair.verdict.row,
                column=pair.column,
                prompt=prompt,
                answer=answer,
                judge=_CLASSES[_classify_preference(pair.judge)],
                people=_CLASSES[_classify_preference(pair.people)],
                reasons=reasons,
                notes=pair.notes,
            )
            for pair, prompt, (answer, reasons) in zip(pairs, prompts, texts, strict=True)
        ]


async def load_verdicts(
    db: Connection, experiment_id: UUID, baseline: int, names: Sequence[str]
) -> list[JudgeVerdicts]:
    verdicts = defaultdict[tuple[str, str], list[_Verdict]](list)
    for model_name, rubric, *fields in await db.fetch(_SQL["list_verdicts"], experiment_id):
        verdicts[model_name, rubric].append(_Verdict(*fields))
    votes = defaultdict[tuple[int, int], list[_Vote]](list)
    for row, turn, *fields in await db.fetch(_SQL["list_votes"], experiment_id) if verdicts else ():
        votes[row, turn].append(_Vote(*fields))
    return [JudgeVerdicts(*key, items, votes, baseline, names) for key, items in verdicts.items()]


async def describe_corrected_verdicts(
    db: Connection, experiment_id: UUID, baseline: int, names: Sequence[str]
) -> list[str]:
    """Return a sentence for each preference of a judge that votes have corrected."""
    if not await db.fetchval(_SQL["has_random_votes"], experiment_id):
        return []
    return [
        f"Verdicts of {judge.model_name}: {rate.text}"
        for judge in await load_verdicts(db, experiment_id, baseline, names)
        for rate in judge.build_rates()
        if rate.corrected
    ]
