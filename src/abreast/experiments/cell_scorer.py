"""Evaluates the pending checks of a cell that has all its answers."""

from abreast.checks.models import CheckResult
from abreast.checks.runner import CheckRunner, compute_outcome
from abreast.experiments.cell_writer import CellWriter
from abreast.experiments.cells import PendingCell
from abreast.experiments.plan import ExperimentPlan
from abreast.experiments.reuse import compute_score_key


class CellScorer:
    def __init__(self, plan: ExperimentPlan, runner: CheckRunner, writer: CellWriter) -> None:
        self._plan = plan
        self._runner = runner
        self._writer = writer

    async def score_cell(self, cell: PendingCell) -> None:
        """Score `cell` and add it to the writer.

        If the run stops during a judge's request, the cell is saved with its other checks pending.
        """
        case, writer = cell.case, self._writer
        system_prompt = cell.row.setups[cell.column_index].context_text
        scores: list[tuple[int, CheckResult, str | None]] = []
        scored_checks = 0
        try:
            for index, check in enumerate(self._plan.design.checks):
                if cell.scored_checks >> index & 1:
                    continue
                result = cell.reusable_scores.get(index) if cell.reusable_scores else None
                if (check.model_name or check.kind == "python") and not result:
                    await writer.submit_results()  # The answers must not wait for a slow check.
                if result := result or await self._runner.run_check(
                    check, case, system_prompt, cell.turns
                ):
                    reuse_key = None
                    if check.model_name and result.passed is not None:
                        reuse_key = compute_score_key(check, case, cell.turns[-1].ballot_key)
                    scores.append((index, result, reuse_key))
                scored_checks |= 1 << index
        finally:
            # A cell and its scores must be in one batch.
            for score in scores:
                writer.add_score(cell, *score)
            writer.add_cell(cell, compute_outcome([score[1] for score in scores]), scored_checks)
