"""Selects and formats the differences that a terminal and a comment both show."""

from collections.abc import Iterator
from typing import NamedTuple

from abreast.experiments.comparison.models import Comparison, ComparisonItem, Difference, Gate
from abreast.experiments.result_models import Summary
from abreast.statistics.models import PassRate


class FormattedDifference(NamedTuple):
    label: str
    cases: str
    interval: str
    """The difference with its interval, such as `-7.7 points (-13.0 to -2.4)`."""
    conclusion: str


def select_focus(comparison: Comparison) -> ComparisonItem | None:
    """Return the item to show in detail: the first that fails the gate, or else the focus."""
    results = comparison.gate.results if comparison.gate else []
    columns = [*(result.column for result in results if not result.passed), comparison.focus]
    items = {item.column: item for item in comparison.items}
    return next((items[column] for column in columns if column in items), None)


def list_pass_rates(summary: Summary, comparison: Comparison | None) -> list[PassRate | None]:
    """Return each column's pass rate, with the corrected rate and interval where it has one."""
    rates = [column.pass_rate for column in summary.columns]
    for item in comparison.calibrated_rates if comparison else ():
        if (corrected := item.corrected) and (rate := rates[item.column]):
            rates[item.column] = rate.model_copy(
                update={"rate": corrected.value, "low": corrected.low, "high": corrected.high}
            )
    return rates


def list_other_failures(gate: Gate) -> list[str]:
    """Return the reasons of the failed rules after the first, which `gate.text` has."""
    return [result.reason for result in gate.results if not result.passed][1:]


def format_difference(label: str, result: Difference, *, is_rate: bool) -> FormattedDifference:
    interval = "not compared"
    if result.difference is not None and result.low is not None and result.high is not None:
        scale, decimals = (100, 1) if is_rate else (1, result.count_decimals())
        mean, low, high = (
            f"{value * scale:+z,.{decimals}f}".replace("-", "−")
            for value in (result.difference, result.low, result.high)
        )
        interval = f"{mean}{' points' * is_rate} ({low} to {high})"
    conclusion = result.conclusion.replace("_", " ")
    if conclusion == "undecided" and isinstance(result, ComparisonItem) and result.is_beaten:
        conclusion = "beaten"
    return FormattedDifference(label, f"{result.cases:,}", interval, conclusion)


def iter_breakdown(item: ComparisonItem) -> Iterator[FormattedDifference]:
    """Yield the difference on each tag that is gated or differs, and on each numeric score."""
    for tag in item.tags:
        if tag.is_gated or tag.conclusion in ("better", "worse"):
            yield format_difference(f"tag {tag.tag}{' (gated)' * tag.is_gated}", tag, is_rate=True)
    for score in item.scores:
        yield format_difference(f"score {score.name}", score, is_rate=False)
