"""Writes an experiment's comparison as Markdown for a pull request's comment.

Prompts and answers are only ever in code fences, and names and sentences are escaped. So no text
from a model or a prompt set becomes a mention, a link, HTML or a table's delimiter.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from abreast.experiments.comparison.models import (
    CaseSide,
    ChangedCase,
    ChangedCases,
    Comparison,
    ComparisonItem,
    Gate,
)
from abreast.experiments.models import Experiment
from abreast.experiments.result_models import Summary
from abreast.exports.ci.differences import (
    format_difference,
    iter_breakdown,
    list_other_failures,
    list_pass_rates,
    select_focus,
)
from abreast.exports.documents.formatting import UNKNOWN, format_duration, format_usd
from abreast.exports.documents.safe_markdown import escape_markdown, wrap_in_code_fence

SHOWN_CASE_COUNT = 20
MAX_BYTES = 60_000
"""GitHub rejects a comment of over 65,536 characters. The rest is left for the user's own lines."""
_LINE_LENGTH, _TEXT_LENGTH, _SHOWN_ROW_COUNT = 1500, 500, 20
_CONTROL_PATTERN = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
# GitHub finds these after it has parsed the Markdown, so a backslash does not prevent them:
# mentions and emails, issue references, addresses, emoji names and commit hashes.
_REFERENCE_PATTERN = re.compile(
    r"[@#](?=\S)|\bGH-(?=\d)|\bwww(?=\.)|:(?=//|[\w+-]+:)|(?<![\w.])[0-9a-f]{6}(?=[0-9a-f]+\b)",
    re.IGNORECASE,
)
_BLOCK_MARKER_PATTERN = re.compile(r"^(\d*)([-+=]|(?<=\d)[.)](?=\s|$))")
_WORD_JOINER = "\u2060"


def write_comment(
    experiment: Experiment, summary: Summary, comparison: Comparison, cases: ChangedCases | None
) -> str:
    """Return the comment. A block that would take it past `MAX_BYTES` is left out."""
    method = (
        f"<details><summary>Method</summary>\n\n{_escape_text(comparison.method)}\n\n</details>"
    )
    ending = [method] if comparison.items else []
    notice = "Some results are left out, to fit a comment. The HTML report has them."
    remaining_bytes = MAX_BYTES - len("\n\n".join([notice, *ending, ""]).encode()) - 1
    blocks, is_truncated = [], False
    for block in _render_blocks(experiment, summary, comparison, cases):
        if (size := len(block.encode()) + 2) > remaining_bytes:
            is_truncated = True
        else:
            blocks.append(block)
            remaining_bytes -= size
    return "\n\n".join([*blocks, *[notice] * is_truncated, *ending]) + "\n"


def _render_blocks(
    experiment: Experiment, summary: Summary, comparison: Comparison, cases: ChangedCases | None
) -> Iterator[str]:
    gate, items = comparison.gate, comparison.items
    status = "" if gate is None else ": gate passed" if gate.passed else ": gate failed"
    yield f"## {_escape_text(experiment.title)}{status}"
    yield f"**{_escape_text(comparison.recommendation)}**"
    if gate:
        yield from _render_gate(gate)
    yield _render_differences(items) if items else _render_summary(comparison, summary)
    focus = select_focus(comparison)
    noise = comparison.baseline and comparison.baseline.noise
    parts = (focus and focus.needed, focus and focus.recheck, noise)
    if notes := [*(part.text for part in parts if part), *comparison.notes]:
        yield _render_list(notes)
    if rows := [(item.name, *row) for item in items for row in iter_breakdown(item)]:
        labels = ("Column", "On", "Cases", "Difference (interval)", "Conclusion")
        yield _render_table(labels, rows[:_SHOWN_ROW_COUNT])
        if len(rows) > _SHOWN_ROW_COUNT:
            yield f"The HTML report has {len(rows) - _SHOWN_ROW_COUNT:,} more of these rows."
    if focus and cases and cases.items:
        shown = f"{len(cases.items)} of {cases.total:,}"
        yield f"### Changed cases of {_escape_text(focus.name)} ({shown})"
        yield from map(_render_case, cases.items)


def _render_gate(gate: Gate) -> Iterator[str]:
    yield _escape_text(gate.text)
    if failures := list_other_failures(gate):
        yield _render_list(failures)
    if gate.reliability:
        yield _escape_text(gate.reliability)


def _render_differences(items: Sequence[ComparisonItem]) -> str:
    labels = ("Column", "Pass rate", "Baseline", "Difference (interval)", "Conclusion")
    rows = (
        (
            item.name,
            _format_number(item.results.rate, ".1%"),
            f"{_format_number(item.baseline_results.rate, '.1%')} ({item.baseline.name})",
            *format_difference(item.name, item, is_rate=True)[2:],
            *(f"{count:,}" for count in (item.cases, item.fixed, item.broken)),
            *(_format_number(value, "+z.0%") for value in (item.cost_change, item.latency_change)),
        )
        for item in items
    )
    return _render_table((*labels, "Cases", "Fixed", "Broken", "Cost", "Latency"), rows)


def _render_summary(comparison: Comparison, summary: Summary) -> str:
    rates = list_pass_rates(summary, comparison)
    rows = (
        (
            name,
            f"{rate.rate:.1%} ({rate.low:.1%} to {rate.high:.1%})" if rate else UNKNOWN,
            f"{sum(column.outcomes.values()):,}",
            f"{column.outcomes['error']:,}",
            UNKNOWN if column.cost_usd is None else format_usd(column.cost_usd),
            UNKNOWN
            if (duration := column.median_duration_ms) is None
            else format_duration(duration),
        )
        for name, rate, column in zip(comparison.names, rates, summary.columns, strict=True)
    )
    labels = ("Column", "Pass rate (95% interval)", "Cells", "Errors", "Cost", "Median latency")
    return _render_table(labels, rows)


def _render_case(case: ChangedCase) -> str:
    labels = filter(None, [case.change, case.recheck, "must pass" * case.must_pass])
    blocks = [f"<details><summary>Case {(case.case or 0) + 1}: {', '.join(labels)}</summary>"]
    texts = [
        ("Prompt", case.prompt),
        *([("Expected", case.expected)] if case.expected else []),
        *_list_side_texts("Baseline", case.baseline),
        *_list_side_texts("Answer", case.result),
    ]
    for label, text in texts:
        blocks += [f"**{label}**", wrap_in_code_fence(_clean_text(text, _TEXT_LENGTH))]
    return "\n\n".join([*blocks, "</details>"])


def _list_side_texts(label: str, side: CaseSide | None) -> list[tuple[str, str]]:
    if side is None:
        return []
    outcome = f"{side.passed} of {side.cells} passed" if side.cells > 1 else side.outcome
    return [
        (f"{label} ({outcome})", side.text),
        *([("Reason", side.detail)] if side.detail else []),
    ]


def _render_list(lines: Sequence[str]) -> str:
    omitted_count = len(lines) - _SHOWN_ROW_COUNT
    lines = [*lines[:_SHOWN_ROW_COUNT], *[f"And {omitted_count:,} more."] * (omitted_count > 0)]
    return "\n".join(f"- {_escape_text(line)}" for line in lines)


def _render_table(labels: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    cells = ([_escape_inline(cell, 120) for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (labels, ["---"] * len(labels), *cells))


def _format_number(value: float | None, format_spec: str) -> str:
    return UNKNOWN if value is None else format(value, format_spec)


def _escape_text(text: str) -> str:
    """Escape `text` as one line that may start a block."""
    return _BLOCK_MARKER_PATTERN.sub(r"\1\\\2", _escape_inline(text, _LINE_LENGTH))


def _escape_inline(text: str, max_length: int) -> str:
    line = _clean_text(" ".join(text.split()), max_length)
    return escape_markdown(_REFERENCE_PATTERN.sub(rf"\g<0>{_WORD_JOINER}", line))


def _clean_text(text: str, max_length: int) -> str:
    """Replace control characters, and omit the middle of `text` if it exceeds `max_length`."""
    if len(text) > max_length:
        text = f"{text[: max_length // 2]} […] {text[-max_length // 2 :]}"
    return _CONTROL_PATTERN.sub("\ufffd", text.replace("\r\n", "\n"))
