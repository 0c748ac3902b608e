"""Implements `abreast run`, which starts or continues an experiment and reports its results."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import uvloop
from rich.console import Console

from abreast.cli.columns import create_plain_text
from abreast.cli.connection import open_client
from abreast.cli.run import (
    baseline,
    decision_report,
    launch,
    outputs,
    plan_report,
    preparation,
    report,
)
from abreast.cli.run.checkpoint import Checkpoint, build_checkpoint_path, compute_file_digest
from abreast.cli.run.exit_status import ExitCode, determine_exit_code, has_gate_rules
from abreast.cli.run.launch import Launcher, RunOptions
from abreast.cli.run.monitor import monitor_progress
from abreast.client import ApiError, Client, NewExperiment, UserCode
from abreast.core.config import load_config
from abreast.core.errors import InvalidInputError
from abreast.core.server_discovery import find_server_url
from abreast.experiment_files.loaded import LoadedExperiment
from abreast.experiments.comparison.models import Comparison
from abreast.experiments.models import Estimate, Experiment
from abreast.experiments.result_models import Summary
from abreast.exports.ci.differences import select_focus


def run_experiment(experiment: LoadedExperiment, options: RunOptions) -> ExitCode:
    """Run `experiment`, and return the command's exit code."""
    definition = experiment.definition
    input_paths = [options.file, *map(Path, filter(None, [definition.set.path]))]
    outputs.validate_output_paths(map(Path, definition.out), input_paths)
    return uvloop.run(_open_and_run(experiment, options))


async def _open_and_run(experiment: LoadedExperiment, options: RunOptions) -> ExitCode:
    definition = experiment.definition
    endpoints = {item.http.build_label(): item.http for item in definition.columns if item.http}
    code = UserCode(
        experiment.functions | endpoints,
        base_directory=experiment.directory,
        timeout_seconds=definition.timeout,
        data_dir=options.data_dir,
    )
    console = Console(stderr=True, highlight=False, soft_wrap=True)
    async with open_client(options.data_dir) as client, code:
        return await _RunCommand(client, code, experiment, options, console).execute_run()


@dataclass(frozen=True)
class _RunCommand:
    client: Client
    code: UserCode
    experiment: LoadedExperiment
    options: RunOptions
    console: Console
    """The console of standard error. Only the results go to standard output."""

    async def execute_run(self) -> ExitCode:
        """Upload the inputs, start or continue the experiment, and report its results."""
        client, experiment, options = self.client, self.experiment, self.options
        definition = experiment.definition
        prompt_set = await preparation.upload_prompt_set(client, experiment)
        request = await self.code.prepare_design(preparation.build_request(definition, prompt_set))
        checkpoint_path = build_checkpoint_path(options.data_dir, request, is_race=definition.race)
        checkpoint = Checkpoint.load_file(checkpoint_path)
        earlier_run = await launch.find_earlier_run(client, options, checkpoint)
        if earlier_run and baseline.is_baseline_run(
            definition, earlier_run, checkpoint.baseline_digest
        ):
            if options.is_extension:
                raise InvalidInputError(
                    "The last run of this command is the baseline itself, so --add-repeats and "
                    "--add-cases have nothing to extend. Run the command without them first."
                )
            earlier_run = None
        extension = launch.plan_extension(earlier_run, prompt_set, options, checkpoint.reported)
        request.decision, baseline_name = await baseline.resolve_decision(
            client, definition, request, prompt_set, earlier_run, checkpoint.baseline_digest
        )
        estimate, notes = await self._connect_and_estimate(request)
        notes += [f"The baseline is {baseline_name}."] if baseline_name else []
        is_recheck_only = options.recheck and checkpoint.reported and not options.retry
        if earlier_run and extension:
            estimate = await client.experiments.estimate_evidence(earlier_run, extension)
            design = request.model_copy(update={"repeats": extension.repeats})
            plan = plan_report.format_size_and_cost(design, estimate)
            _print_lines(self.console, [*notes, "Extending this command's last run.", *plan])
        elif earlier_run and is_recheck_only:
            _print_lines(
                self.console, [*notes, "Using this command's last run, as --fresh is not given."]
            )
        else:
            plan = plan_report.format_run_plan(
                prompt_set, request, estimate, notes, is_brief=not options.dry_run
            )
            _print_lines(self.console, plan)
        if options.dry_run:
            return ExitCode.PASSED

        launcher = Launcher(client, request, options, self.console)
        if earlier_run is None:
            state, checkpoint = await launcher.start_run(estimate), Checkpoint()
        elif extension:
            state = await launcher.extend_run(earlier_run, extension, estimate)
        elif is_recheck_only:
            state = await launcher.update_settings(earlier_run)
        else:
            state = await launcher.resume_run(earlier_run, estimate)
        checkpoint.id, checkpoint.reported = state.id, False
        checkpoint.save_file(checkpoint_path)
        state, is_interrupted = await self._wait_for_end(state)
        if options.recheck and state.status == "finished":
            is_interrupted = await self._recheck_changes(launcher, state)

        summary, comparison = await self._print_results(state)
        gate = comparison.gate if comparison else None
        await self._save_outputs(state, checkpoint, checkpoint_path)
        failures = await self._print_outcome(state, summary, comparison)
        checkpoint.reported = state.status == "finished"
        checkpoint.save_file(checkpoint_path)
        return determine_exit_code(
            state,
            gate,
            is_below_threshold=bool(failures),
            is_interrupted=is_interrupted,
        )

    async def _connect_and_estimate(self, request: NewExperiment) -> tuple[Estimate, list[str]]:
        """Connect the file's providers, and return the estimate with the notes to print."""
        client, experiment, case = self.client, self.experiment, self.options.preview_case
        if self.options.dry_run and experiment.providers:
            notes = ["A dry run connects no provider."]
            estimate = await preparation.estimate_without_connecting(
                client, request, experiment.providers, case
            )
        else:
            notes = await preparation.connect_providers(client, experiment.providers)
            estimate = await client.experiments.estimate(request, case=case)
        if experiment.unused_variables is not None:
            estimate.unused_columns = experiment.unused_variables
        return estimate, [*experiment.notes, *notes]

    async def _wait_for_end(self, state: Experiment) -> tuple[Experiment, bool]:
        async with self.client.experiments.serve(state, self.code):
            return await monitor_progress(self.client, state, self.console)

    async def _recheck_changes(self, launcher: Launcher, state: Experiment) -> bool:
        """Generate the changed cases again, and return whether a signal stopped that.

        A recheck only labels cases, so the results are reported even if it is refused.
        """
        try:
            comparison = await self.client.experiments.compare(state)
            recheck = await launcher.start_recheck(state, comparison)
        except (ApiError, InvalidInputError) as error:
            _print_lines(self.console, [f"The changed cases were not rechecked: {error}"])
            return False
        if recheck is None:
            return False
        recheck, is_interrupted = await self._wait_for_end(recheck)
        if recheck.status != "finished":
            _print_lines(self.console, [f"The recheck stopped early. {recheck.notice or ''}"])
        return is_interrupted

    async def _print_results(self, state: Experiment) -> tuple[Summary, Comparison | None]:
        """Print the table, the comparison and the gate to standard output."""
        experiments, settings = self.client.experiments, state.decision
        summary = await experiments.summary(state)
        has_baseline = bool(state.design.checks and (state.design.columns[1:] or settings.against))
        has_judge = any(check.model_name for check in state.design.checks)
        is_compared = has_baseline or settings.gate.is_enabled or has_judge
        comparison = await experiments.compare(state) if is_compared else None
        Console(highlight=False).print(report.build_summary_table(state, summary, comparison))
        if not comparison:
            return summary, None
        lines = [] if has_baseline else [*comparison.notes]
        if has_baseline:
            cases = None
            if (focus := select_focus(comparison)) and focus.fixed + focus.broken:
                limit = decision_report.SHOWN_CASE_COUNT
                cases = await experiments.list_changed_cases(
                    state, column=focus.column, limit=limit
                )
            lines += decision_report.format_comparison(state, comparison, cases, sys.argv[1:])
        if comparison.gate and has_gate_rules(settings.gate, comparison.gate):
            lines += decision_report.format_gate(comparison.gate)
        _print_lines(Console(highlight=False, soft_wrap=True), lines)
        return summary, comparison

    async def _save_outputs(
        self, state: Experiment, checkpoint: Checkpoint, checkpoint_path: Path
    ) -> None:
        definition = self.experiment.definition
        for path in map(Path, definition.out):
            is_baseline = outputs.is_same_file(path, definition.baseline.file)
            if is_baseline and state.status != "finished":
                _print_lines(self.console, [f"The baseline {path} is kept until the run finishes."])
                continue
            await outputs.save_results(self.client, state, path)
            if is_baseline:
                checkpoint.baseline_digest = compute_file_digest(path)
                checkpoint.save_file(checkpoint_path)

    async def _print_outcome(
        self, state: Experiment, summary: Summary, comparison: Comparison | None
    ) -> list[str]:
        """Print the warnings and the page's address, and return the pass rates that are too low."""
        experiments, settings = self.client.experiments, state.decision.gate
        error_grid = await experiments.grid(state, "errors", limit=1)
        rows = [await experiments.row(state, grid_row.index) for grid_row in error_grid.items]
        failures = (
            []
            if has_gate_rules(settings, comparison.gate if comparison else None)
            else report.list_threshold_failures(state, summary, settings.min_pass_rate, comparison)
        )
        lines = [
            *self.code.list_warnings(),
            *report.format_run_outcome(state, summary, *rows),
            *failures,
        ]
        if server_url := find_server_url(self.options.data_dir):
            site_url = load_config(self.options.data_dir).public_url or server_url
            lines.append(f"Results: {site_url.rstrip('/')}/experiments/{state.id}")
        _print_lines(self.console, lines)
        return failures


def _print_lines(console: Console, lines: Iterable[str]) -> None:
    for line in lines:
        console.print(create_plain_text(line))
