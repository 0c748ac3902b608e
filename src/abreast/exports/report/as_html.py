"""Renders a `Report` as one self-contained HTML page."""

import re
from difflib import SequenceMatcher
from pathlib import Path

from abreast.exports.documents.formatting import UNKNOWN
from abreast.exports.documents.templates import render_page
from abreast.exports.report import charts
from abreast.exports.report.models import Report

_WORD_PATTERN = re.compile(r"\S+\s*|\s+")
_MIN_DIFF_SIMILARITY = 0.5


def format_signed(value: float | None, format_spec: str = ".1f") -> str:
    if value is None:
        return UNKNOWN
    digits = format(abs(value), format_spec)
    return digits if float(digits) == 0 else f"{'+' if value > 0 else '−'}{digits}"


def format_points(fraction: float | None, format_spec: str = ".1f") -> str:
    return format_signed(None if fraction is None else 100 * fraction, format_spec)


def format_percent(fraction: float | None) -> str:
    return UNKNOWN if fraction is None else f"{fraction:.1%}"


def format_plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def diff_words(old_text: str, new_text: str) -> list[tuple[str, str]]:
    """Return `new_text` as (HTML tag, text) pairs, marked against `old_text` if it is similar."""
    old_words, new_words = _WORD_PATTERN.findall(old_text), _WORD_PATTERN.findall(new_text)
    matcher = SequenceMatcher(
        a=[word.strip() for word in old_words], b=[word.strip() for word in new_words]
    )
    if matcher.ratio() < _MIN_DIFF_SIMILARITY:
        return [("span", new_text)]
    parts = []
    for operation, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if operation != "equal":
            parts.append(("del", "".join(old_words[old_start:old_end])))
        tag = "span" if operation == "equal" else "ins"
        parts.append((tag, "".join(new_words[new_start:new_end])))
    return [part for part in parts if part[1]]


def render_html(report: Report) -> str:
    comparison = report.comparison
    sides = charts.list_sides(comparison)
    directory = Path(__file__).parent
    return "".join(
        render_page(
            directory / "report.html",
            directory / "report.css",
            title=report.title,
            report=report,
            comparison=comparison,
            focus=next((i for i in comparison.items if i.column == comparison.focus), None),
            sides=sides,
            cost_chart=charts.create_cost_chart(sides),
            charts=charts,
            diff_words=diff_words,
            format_percent=format_percent,
            format_plural=format_plural,
            format_points=format_points,
            format_signed=format_signed,
        )
    )
