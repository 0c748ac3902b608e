"""Starts, resumes, extends or rechecks an experiment, once its cost is confirmed."""

import signal
import sys
from dataclasses import dataclass
from pathlib import Path

import typer
from rich.console import Console

from abreast.cli.connection import validate_options
from abreast.cli.run import report
from abreast.cli.run.checkpoint import RUNTIME_FIELDS, Checkpoint
from abreast.client import ApiError, Client, ExperimentChange, NewExperiment
from abreast.core.errors import InvalidInputError
from abreast.experiments.comparison.models import Comparison, MoreEvidence, RecheckOptions
from abreast.experiments.models import Estimate, Experiment, PromptSet
from abreast.exports.ci.differences import select_focus

_CONFIRMATION_THRESHOLD_USD = 1


@dataclass(frozen=True)
class RunOptions:
    data_dir: Path
    file: Path
    preview_case: int
    """The zero-based index of the case whose request is printed."""
    fresh: bool
    retry: bool
    added_repeats: int
    added_cases: int
    recheck: bool
    dry_run: bool
    skip_confirmation: bool

    @property
    def is_extension(self) -> bool:
        return bool(self.added_repeats or self.added_cases)


async def find_earlier_run(
    client: Client, options: RunOptions, checkpoint: Checkpoint
) -> Experiment | None:
    """Return the experiment in `checkpoint` if it exists and the command continues it."""
    is_follow_up = options.retry or options.recheck or options.is_extension
    if checkpoint.id is None or options.fresh or (checkpoint.reported and not is_follow_up):
        return None
    try:
        return await client.experiments.get(checkpoint.id)
    except ApiError as error:
        if error.status != 404:
            raise
        return None


def plan_extension(
    earlier_run: Experiment | None, prompt_set: PromptSet, options: RunOptions, is_reported: bool
) -> MoreEvidence | None:
    """Return the totals that `--add-repeats` and `--add-cases` ask for.

    Return None without those options, or if `earlier_run` is an extension to resume or retry.
    """
    if not options.is_extension:
        return None
    if earlier_run is None:
        raise InvalidInputError(
            "--add-repeats and --add-cases extend the last run of the same command, so they need "
            "that run's data directory, and no --fresh. For a new run, raise --repeats or --limit."
        )
    if (options.retry or not is_reported) and earlier_run.origin == "repeats":
        return None
    if earlier_run.status != "finished":
        raise InvalidInputError(
            "The last run has not finished. Resume it first, without --add-repeats or --add-cases."
        )
    repeats = earlier_run.design.repeats
    case_count = earlier_run.progress.rows // repeats
    if options.added_cases and case_count == prompt_set.cases:
        raise InvalidInputError(f"--add-cases: The last run has all {case_count:,} of the cases.")
    limit = case_count + options.added_cases if options.added_cases else None
    return validate_options(
        MoreEvidence, {"repeats": repeats + options.added_repeats, "limit": limit}
    )


@dataclass(frozen=True)
class Launcher:
    """Sends the requests that spend money."""

    client: Client
    request: NewExperiment
    options: RunOptions
    console: Console

    async def start_run(self, estimate: Estimate) -> Experiment:
        self._confirm_cost(estimate)
        return await self.client.experiments.start(self.request)

    async def resume_run(self, state: Experiment, estimate: Estimate) -> Experiment:
        counts = state.progress
        self.console.print(
            f"Going on with the earlier run: {counts.done:,} of {counts.cells:,} cells "
            "have ended. To start a new run, use --fresh."
        )
        # Confirm again, because the run may have started under a cap that this command removes.
        # With `reuse`, the estimate already excludes the earlier run's answers.
        pending_count = 0 if state.status == "finished" else counts.cells - counts.done
        remaining_fraction = (pending_count + counts.errors) / estimate.cells
        self._confirm_cost(estimate, 1 if self.request.reuse else remaining_fraction)
        await self.update_settings(state)
        await self.client.experiments.resume(state, retry=True)
        return await self.client.experiments.resume(state)

    async def extend_run(
        self, state: Experiment, extension: MoreEvidence, estimate: Estimate
    ) -> Experiment:
        self._confirm_cost(estimate)
        await self.update_settings(state)
        return await self.client.experiments.add_evidence(state, extension)

    async def update_settings(self, state: Experiment) -> Experiment:
        change = ExperimentChange(**self.request.model_dump(include=RUNTIME_FIELDS))
        return await self.client.experiments.change(state, change)

    async def start_recheck(self, state: Experiment, comparison: Comparison) -> Experiment | None:
        """Start or resume the recheck of the changed cases. Return None if there are none."""
        experiments = self.client.experiments
        focus = select_focus(comparison)
        if not focus or not focus.fixed + focus.broken:
            self.console.print("No case changed, so there is nothing to recheck.")
            return None
        options = RecheckOptions(column=focus.column, cap_usd=self.request.cap_usd)
        estimate = await experiments.estimate_recheck(state, options)
        self.console.print(
            f"Rechecking {report.format_count(estimate.cases, 'changed case')}: "
            f"{report.format_count(estimate.answers, 'answer')}. "
            f"Likely cost: {report.format_usd(estimate.likely_usd)}."
        )
        self._confirm_cost(estimate)
        if focus.recheck and focus.recheck.pending:
            recheck = await experiments.get(focus.recheck.experiment_id)
            if recheck.status != "finished":
                await experiments.change(recheck, ExperimentChange(cap_usd=options.cap_usd))
                return await experiments.resume(recheck)
        return await experiments.recheck_changes(state, options)

    def _confirm_cost(self, estimate: Estimate, remaining_fraction: float = 1) -> None:
        """Ask on a terminal if the remaining estimated cost reaches the threshold.

        Declining raises `InvalidInputError`.
        """
        if self.options.skip_confirmation or self.request.cap_usd is not None:
            return
        estimated_usd = remaining_fraction * sum(
            part.likely_usd or 0 for part in estimate.columns + estimate.judges
        )
        if estimated_usd >= _CONFIRMATION_THRESHOLD_USD and sys.stdin.isatty():
            # The event loop's SIGINT handler would not run until the user pressed Enter.
            signal.signal(signal.SIGINT, signal.default_int_handler)
            try:
                typer.confirm("Start?", err=True, abort=True)
            # `Abort` exits with 1, which is the exit code for a pass rate that is too low.
            except typer.Abort:
                raise InvalidInputError("Nothing was started.") from None
