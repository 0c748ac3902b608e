"""Reads the experiment that generated a comparison's changed cases again."""

from dataclasses import dataclass
from uuid import UUID

import numpy as np

from abreast.db.pool import Connection
from abreast.db.queries import load_queries
from abreast.experiments.comparison import experiment_runs, wording
from abreast.experiments.comparison.context import ComparisonContext, find_run_source
from abreast.experiments.comparison.models import RecheckSummary
from abreast.experiments.comparison.pairing import Pairing, average_cells
from abreast.experiments.comparison.runs import Code, Codes, Indexes, Run
from abreast.statistics.mean_bounds import FloatArray

_SQL = load_queries(__file__)
_CONFIRMING_DIFFERENCE = 0.5
_TOLERANCE = 1e-12
_VALUES = np.array([np.nan, 1, np.nan, 0, np.nan, np.nan])
"""The value of each `Code`. An error says nothing about whether a change recurs."""


@dataclass(frozen=True)
class Recheck:
    """A recheck's results. Its last column is the candidate, and another one is the baseline."""

    run: Run
    parent_cases: Indexes
    """The index in the parent of each of its cases."""

    def label_changes(self, context: ComparisonContext, pairing: Pairing) -> FloatArray:
        """Return for each case of `pairing` 1 if its change recurred, 0 if not, or else NaN."""
        labels = np.full(pairing.case_count, np.nan)
        is_paired = np.isin(self.parent_cases, pairing.candidate.cases)
        ranks = pairing.find_cases(self.parent_cases)
        check_count = len(self.run.header.design.checks)
        checks = [index for index in context.match.checks if index < check_count]
        if not checks:
            return labels
        means = [
            _average_results(self.run.combine_checks(column, checks)[is_paired])
            for column in range(len(self.run.header.design.columns))
        ]
        baseline = means[0] if len(means) > 1 else pairing.baseline.means.mean[ranks]
        directions = np.sign(pairing.differences[ranks])
        changes = (means[-1] - baseline) * np.where(directions, directions, np.nan)
        is_confirmed = changes >= _CONFIRMING_DIFFERENCE - _TOLERANCE
        labels[ranks] = np.where(np.isnan(changes), np.nan, is_confirmed)
        return labels

    def summarize_labels(self, context: ComparisonContext, pairing: Pairing) -> RecheckSummary:
        labels, differences = self.label_changes(context, pairing), pairing.differences
        broken, fixed = labels[differences < 0], labels[differences > 0]
        parts = [
            f"{int(np.nansum(group)):,} of {wording.format_count(count, f'{change} case')}"
            for group, change in ((broken, "broken"), (fixed, "fixed"))
            if (count := int(np.count_nonzero(~np.isnan(group))))
        ]
        pending = int(np.isnan(broken).sum() + np.isnan(fixed).sum())
        repeats = wording.format_count(self.run.header.design.repeats, "new repeat")
        text = f"In {repeats}, the change recurred in {wording.join_names(parts)}."
        if not parts:
            text = "No changed case has a new result."
        elif pending:
            text += f" {pending:,} {'has' if pending == 1 else 'have'} no new result."
        if parts and len(self.run.header.design.columns) == 1:
            text += " They were compared with the baseline's saved answers, which have noise too."
        return RecheckSummary(
            experiment_id=self.run.header.id,
            confirmed_fixed=int(np.nansum(fixed)),
            confirmed_broken=int(np.nansum(broken)),
            noise=int(np.count_nonzero(labels == 0)),
            pending=pending,
            text=text,
        )


def _average_results(codes: Codes) -> FloatArray:
    is_ended = (codes != Code.PENDING).all(axis=1)
    return np.where(is_ended, average_cells(_VALUES[codes]).mean, np.nan)


async def link_recheck(db: Connection, recheck_id: UUID, pairing: Pairing) -> None:
    baseline = pairing.baseline
    await db.execute(
        _SQL["link_recheck"],
        *(recheck_id, pairing.candidate.column, baseline.run.header.id, baseline.column),
    )


async def load_rechecks(db: Connection, context: ComparisonContext) -> dict[int, Recheck]:
    """Return the newest recheck of each column against its present baseline."""
    rechecks, parent_plan = {}, context.plan
    for column, baseline_column, recheck_id in await db.fetch(
        _SQL["list_newest_rechecks"], context.experiment.id, context.match.other.header.id
    ):
        if context.baseline_columns.get(column) != baseline_column:
            continue
        source = await find_run_source(db, recheck_id)
        if (plan := source.plan) and plan.prompt_set.id == parent_plan.prompt_set.id:
            run = await experiment_runs.load_run(db, source.header, plan, with_checks=True)
            positions = plan.case_positions or range(plan.case_count)
            parent_positions = parent_plan.case_positions or range(parent_plan.case_count)
            if np.isin(positions, parent_positions).all():
                rechecks[column] = Recheck(run, np.searchsorted(parent_positions, positions))
    return rechecks
