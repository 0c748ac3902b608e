"""Formats the output of `abreast run`: the progress and the results."""

from collections.abc import Callable, Iterator

from rich import box
from rich.table import Table

from abreast.checks.models import Outcome
from abreast.cli.columns import create_plain_text, format_heading
from abreast.experiments.comparison.judges.models import RateEstimate
from abreast.experiments.comparison.models import Comparison
from abreast.experiments.models import Experiment
from abreast.experiments.result_models import ColumnSummary, FullRow, Summary
from abreast.exports.ci.differences import list_pass_rates
from abreast.sessions.models import NewChat
from abreast.statistics.models import PassRate

_UNKNOWN = "–"
_ERROR_OUTCOME_LABELS: dict[Outcome, str] = {"error": "Errors", "unchecked": "Not checked"}


def format_progress(state: Experiment) -> str:
    """Return the progress bar's description, with the error count and the cost so far."""
    errors, spent = state.progress.errors, state.spent_usd
    parts = (
        "cells",
        f"{sum(not column.reason for column in state.race.columns)} racing" if state.race else "",
        format_count(errors, "error") if errors else "",
        format_usd(spent) if spent else "",
    )
    return ", ".join(filter(None, parts))


def build_summary_table(
    state: Experiment, summary: Summary, comparison: Comparison | None = None
) -> Table:
    """Build the results table, with a row for each metric and a column for each set-up.

    This orientation fits long model names into a narrow terminal.
    """
    design, columns = state.design, summary.columns
    summary_table = Table("", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    summary_table.columns[0].no_wrap = True
    for number, column in enumerate(design.columns, 1):
        name = get_column_name(column).replace(
            column.model_name, format_heading(column.model_name), 1
        )
        heading = f"{number}. {name}" if design.columns[1:] else name
        summary_table.add_column(create_plain_text(heading), justify="right", overflow="fold")

    def add_row(label: str, format_cell: Callable[[ColumnSummary], str]) -> None:
        summary_table.add_row(
            create_plain_text(label),
            *(create_plain_text(format_cell(column)) for column in columns),
        )

    def create_formatter(field_name: str, template: str) -> Callable[[ColumnSummary], str]:
        return lambda column: (
            _UNKNOWN if (value := getattr(column, field_name)) is None else template.format(value)
        )

    add_row("Cells", lambda column: f"{sum(column.outcomes.values()):,}")
    if state.race:
        add_row("Race", lambda column: column.race_stop or "not stopped")
    if design.checks:
        add_row("Pass rate", lambda column: _format_pass_rate(column.pass_rate))
        add_row("95% interval", lambda column: _format_interval(column.pass_rate))
    if comparison and any(item.corrected for item in comparison.calibrated_rates):
        corrected = [item.corrected for item in comparison.calibrated_rates]
        summary_table.add_row(
            "Corrected by labels",
            *(f"{rate.value:.1%}" if rate else _UNKNOWN for rate in corrected),
        )
        summary_table.add_row("95% interval", *map(_format_interval, corrected))
    for index, check in enumerate(design.checks if design.checks[1:] else ()):
        rates = (create_plain_text(_format_pass_rate(column.checks[index])) for column in columns)
        summary_table.add_row(create_plain_text(f"  {index + 1}. {check.label}"), *rates)
    for outcome, label in _ERROR_OUTCOME_LABELS.items():
        if any(counts := [column.outcomes[outcome] for column in columns]):
            summary_table.add_row(label, *(f"{count:,}" for count in counts))
    if any(column.reused for column in columns):
        add_row("Reused answers", create_formatter("reused", "{:,}"))
    add_row("Cost", lambda column: format_usd(column.cost_usd))
    add_row("Tokens in", create_formatter("input_tokens", "{:,}"))
    add_row("Tokens out", create_formatter("output_tokens", "{:,}"))
    add_row("First token, median", create_formatter("median_ttft_ms", "{:,.0f} ms"))
    add_row("Tokens/s, median", create_formatter("median_tokens_per_second", "{:,.0f}"))
    return summary_table


def format_run_outcome(
    state: Experiment, summary: Summary, error_row: FullRow | None = None
) -> Iterator[str]:
    """Yield lines about truncated answers, failed cells, and how to resume or retry the run."""
    counts = state.progress
    if truncated_count := sum(column.cut_short for column in summary.columns):
        yield f"{format_count(truncated_count, 'answer')} ended at the token limit."
    if any(column.reused for column in summary.columns):
        has_unpriced_answers = any(
            column.cost_usd is None and column.answers > column.reused for column in summary.columns
        )
        spent = "an unknown amount" if has_unpriced_answers else format_usd(state.spent_usd)
        yield (
            f"This run spent {spent}. The table has reused answers at their original cost and "
            "speed."
        )
    if error_row and counts.errors + counts.unchecked:
        causes = (
            cause
            for cell in filter(None, error_row.cells)
            for cause in (
                cell.error,
                *(
                    check_result.detail
                    for check_result in cell.checks
                    if check_result and check_result.passed is None
                ),
            )
        )
        cause = next(filter(None, causes), "A check is pending.")
        yield (
            f"{format_count(counts.errors + counts.unchecked, 'cell')} could not be answered or "
            f"checked. In case {error_row.case + 1}: {cause}"
        )
    if state.status != "finished":
        resume_hint = "with a higher --cap" if state.status == "capped" else "again"
        notice_suffix = f" {state.notice}" if state.notice else ""
        yield f"Stopped after {counts.done:,} of {counts.cells:,} cells.{notice_suffix}"
        yield f"Nothing is running. To resume, run the same command {resume_hint}."
    elif error_row:
        yield "To try only those again, add --retry."


def list_threshold_failures(
    state: Experiment,
    summary: Summary,
    min_pass_rate: float | None,
    comparison: Comparison | None = None,
) -> list[str]:
    """Return a message for each column whose pass rate is missing or below `min_pass_rate`.

    If `min_pass_rate` is None, every checked cell must pass, except in a race, which ranks the
    columns by their failures and accepts no `min_pass_rate`.
    """
    if not state.design.checks or state.status != "finished":
        return []
    default_rate, lines = 0 if state.race else 1, []
    required_rate = default_rate if min_pass_rate is None else min_pass_rate
    rates = list_pass_rates(summary, None if min_pass_rate is None else comparison)
    for column, pass_rate, column_summary in zip(
        state.design.columns, rates, summary.columns, strict=True
    ):
        if pass_rate is None:
            lines.append(f"{get_column_name(column)}: no cell was checked.")
        elif round(pass_rate.rate, 9) < required_rate:
            text = _format_pass_rate(pass_rate)
            if pass_rate is not column_summary.pass_rate:
                text = f"{pass_rate.rate:.1%} (corrected by labels)"
            lines.append(
                f"{get_column_name(column)}: {text} is below the {required_rate * 100:g}% required."
            )
    if lines and min_pass_rate is None and all(column.pass_rate for column in summary.columns):
        lines.append(
            "Without a gate, any failed cell gives exit status 1. To tolerate some, use "
            "--min-pass-rate, or --fail-on-regression with a baseline."
        )
    return lines


def get_column_name(column: NewChat) -> str:
    return column.title or column.model_name


def _format_pass_rate(pass_rate: PassRate | None) -> str:
    if pass_rate is None:
        return _UNKNOWN
    cell_count = pass_rate.passed + pass_rate.failed + pass_rate.errors
    error_suffix = f", {format_count(pass_rate.errors, 'error')}" if pass_rate.errors else ""
    return f"{pass_rate.rate:.1%} ({pass_rate.passed:,}/{cell_count:,}{error_suffix})"


def _format_interval(pass_rate: PassRate | RateEstimate | None) -> str:
    return f"{pass_rate.low:.1%} to {pass_rate.high:.1%}" if pass_rate else _UNKNOWN


def format_usd(usd: float | None) -> str:
    if usd is None:
        return "unknown"
    if 0 < usd < 0.0001:
        return "<$0.0001"
    return f"${usd:.4f}" if 0 < usd < 0.1 else f"${usd:,.2f}"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
