"""Computes the geometry of a report's charts.

Coordinates are percentages, so that a chart takes any width while its text keeps its size.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from abreast.experiments.comparison.models import (
    Comparison,
    ComparisonItem,
    Difference,
    SideSummary,
)

_MIN_LOG_RATIO = 30


@dataclass(frozen=True)
class Axis:
    ticks: Sequence[float]
    """Evenly spaced values. The first and the last are the ends of the axis."""
    is_log: bool = False

    def to_offset(self, value: float, is_reversed: bool = False) -> str:
        """Return the coordinate of `value`. On a log axis, zero is at the first tick."""
        low, high = self.ticks[0], self.ticks[-1]
        if self.is_log:
            low = low or self.ticks[1] ** 2 / self.ticks[2]
            low, high, value = math.log(low), math.log(high), math.log(value or low)
        fraction = min(1, max(0, (value - low) / (high - low)))
        return f"{100 * (1 - fraction if is_reversed else fraction):.2f}%"


def create_linear_axis(values: Iterable[float], min_span: float = 0.02) -> Axis:
    """Create an axis of at most seven round ticks that spans `values`."""
    low, *_, high = sorted([*values] * 2)
    high = max(high, low + min_span)
    magnitude = 10 ** math.floor(math.log10((high - low) / 5))
    step = next(n * magnitude for n in (1, 2, 5, 10) if n * magnitude * 5.001 >= high - low)
    indexes = range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)
    return Axis([index * step for index in indexes])


def create_difference_axis(differences: Iterable[Difference], margin: float = 0) -> Axis:
    bounds = [bound for d in differences for bound in (d.low, d.high) if bound is not None]
    return create_linear_axis([*bounds, -margin, 0])


def _create_cost_axis(costs: Sequence[float]) -> Axis:
    paid_costs = [cost for cost in costs if cost > 0]
    if max(paid_costs) < _MIN_LOG_RATIO * min(paid_costs):
        return create_linear_axis([0, max(paid_costs) * 1.05], min_span=0)
    low, high = math.floor(math.log10(min(paid_costs))), math.ceil(math.log10(max(paid_costs)))
    step = math.ceil((high - low) / 4)
    powers = [10.0**exponent for exponent in range(low, high + step, step)]
    return Axis([*[0.0] * (0 in costs), *powers], is_log=True)


@dataclass(frozen=True)
class Side:
    """A compared column or a baseline, with its results."""

    name: str
    column: int | None
    """It is None for a baseline from another run."""
    results: SideSummary
    cases: int
    item: ComparisonItem | None
    """It is None for a baseline."""


def get_baseline_column(item: ComparisonItem) -> int | None:
    return item.baseline.column if item.baseline.source == "column" else None


def list_sides(comparison: Comparison) -> list[Side]:
    """List each baseline before its columns, with its results on the most cases it is paired on."""
    items_by_baseline: dict[str, list[ComparisonItem]] = {}
    for item in comparison.items:
        items_by_baseline.setdefault(item.baseline.name, []).append(item)
    sides = []
    for name, items in items_by_baseline.items():
        largest = max(items, key=lambda item: item.cases)
        column = get_baseline_column(largest)
        sides.append(Side(name, column, largest.baseline_results, largest.cases, None))
        sides += [Side(item.name, item.column, item.results, item.cases, item) for item in items]
    return sides


@dataclass(frozen=True)
class CostChart:
    points: list[Side]
    omitted: list[Side]
    """The sides without a price, or with fewer cases, whose rates are therefore not comparable."""
    cost_axis: Axis
    rate_axis: Axis


def create_cost_chart(sides: Sequence[Side]) -> CostChart | None:
    """Return the chart of pass rate against cost, or None if fewer than two sides have a price."""
    case_count = max((side.cases for side in sides), default=0)
    points = [
        side
        for side in sides
        if side.cases == case_count and None not in (side.results.cost_usd, side.results.rate)
    ]
    costs = [point.results.cost_usd or 0 for point in points]
    if len(points) < 2 or not any(costs):
        return None
    lowest_rate = min(point.results.low or 0 for point in points)
    highest_rate = max(point.results.high or 0 for point in points)
    return CostChart(
        points,
        [side for side in sides if side not in points],
        _create_cost_axis(costs),
        create_linear_axis([lowest_rate, highest_rate]),
    )
