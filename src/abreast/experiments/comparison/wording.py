"""Formats the figures in a comparison's sentences."""

from collections.abc import Sequence
from math import ceil, floor, log10

_MAX_LISTED_NAMES = 4


def format_points(fraction: float, *, signed: bool = False) -> str:
    """Format `fraction` in percentage points, with a second decimal if one would round it to 0."""
    points = abs(fraction) * 100
    text = f"{points:.{2 if 1e-9 < points < 0.05 else 1}f}"
    sign = "" if points <= 1e-9 else "\N{MINUS SIGN}" if fraction < 0 else "+" * signed
    return sign + text


def format_margin(margin: float) -> str:
    points = f"{margin * 100:.6g}"
    return f"{points} point" + "s" * (points != "1")


def format_percent(fraction: float) -> str:
    """Format `fraction` with at most one decimal. Only 0 and 1 become 0% and 100%."""
    percent = min(max(fraction * 100, 0.1), 99.9) if 0 < fraction < 1 else fraction * 100
    return f"{round(percent, 1):g}%"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def round_estimate(count: int) -> int:
    """Round a positive `count` up to two significant digits."""
    step: int = 10 ** max(floor(log10(count)) - 1, 0)
    return ceil(count / step) * step


def format_cost(usd: float | None) -> str:
    """Return an estimated cost in parentheses after a space, or nothing if it is 0 or unknown."""
    if not usd:
        return ""
    return " (under $0.01)" if usd < 0.01 else f" (about ${usd:,.{2 if usd < 100 else 0}f})"


def format_cost_change(change: float) -> str:
    if change < 0:
        return "free" if change == -1 else f"{min(max(round(-change * 100), 1), 99)}% cheaper"
    if change >= 1:
        return f"{1 + change:,.1f} times as expensive"
    return f"{max(round(change * 100), 1)}% more expensive"


def join_names(names: Sequence[str]) -> str:
    if len(names) > _MAX_LISTED_NAMES:
        names = [*names[: _MAX_LISTED_NAMES - 1], f"{len(names) - _MAX_LISTED_NAMES + 1} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
