"""Determines the exit status of `abreast run` from the results."""

from enum import IntEnum

from abreast.experiments.comparison.models import Gate
from abreast.experiments.decision_settings import GateSettings
from abreast.experiments.models import Experiment


class ExitCode(IntEnum):
    PASSED = 0
    FAILED = 1
    REJECTED = 2
    INCOMPLETE = 3
    INTERRUPTED = 130


def has_gate_rules(settings: GateSettings, gate: Gate | None) -> bool:
    """Return whether there is a rule other than the minimum pass rate of each column.

    Only `gate` shows whether the set has its own must-pass cases.
    """
    return settings.model_copy(update={"min_pass_rate": None}).is_enabled or any(
        result.rule == "must_pass" for result in (gate.results if gate else ())
    )


def determine_exit_code(
    state: Experiment, gate: Gate | None, *, is_below_threshold: bool, is_interrupted: bool
) -> ExitCode:
    """Return the exit status. `is_below_threshold` counts only if there are no gate rules."""
    settings = state.decision.gate
    if is_interrupted:
        return ExitCode.INTERRUPTED
    if state.status != "finished":
        return ExitCode.INCOMPLETE
    # A comparison accounts for errors and unchecked cells itself.
    if not settings.needs_baseline and (state.progress.errors or state.progress.unchecked):
        return ExitCode.INCOMPLETE
    if not has_gate_rules(settings, gate):
        return ExitCode.FAILED if is_below_threshold else ExitCode.PASSED
    if not gate or any(item.rule == "complete" and not item.passed for item in gate.results):
        return ExitCode.INCOMPLETE
    return ExitCode.PASSED if gate.passed else ExitCode.FAILED
