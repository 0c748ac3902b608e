"""Formats the comparison that `abreast run` prints, and the commands that follow it up."""

import re
import shlex
from collections.abc import Iterator, Sequence

from abreast.cli.columns import sanitize_terminal_text
from abreast.experiments.comparison.models import (
    CaseSide,
    ChangedCases,
    Comparison,
    ComparisonItem,
    Gate,
)
from abreast.experiments.models import Experiment
from abreast.exports.ci.differences import iter_breakdown, list_other_failures, select_focus

SHOWN_CASE_COUNT = 5
_TEXT_LENGTH, _COMMAND_LENGTH, _SHOWN_FAILURE_COUNT = 100, 500, 20
_FOLLOW_UP_PATTERN = re.compile(r"--(fresh|retry|recheck|add-(repeats|cases)(=.*)?)")
# A header, a body, or a URL's query or user information may hold a credential.
_SECRET_PATTERN = re.compile(r"--http-(header|body)|https?://\S*[?@]")


def format_comparison(
    state: Experiment, comparison: Comparison, cases: ChangedCases | None, arguments: Sequence[str]
) -> Iterator[str]:
    """Yield the recommendation, the differences, the first changed `cases` and the next steps.

    `arguments` are those of the command, without the program's name.
    """
    yield ""
    yield comparison.recommendation
    is_repetition = [item.text for item in comparison.items] == [comparison.recommendation]
    for item in comparison.items:
        if not is_repetition:
            yield from ("", item.text)
        yield from _format_item_details(item)
    if preference := comparison.preference:
        texts = [*(item.text for item in preference.items), *preference.notes]
        yield from (text for text in texts if text not in comparison.recommendation)
    noise = comparison.baseline and comparison.baseline.noise
    yield from (text for text in (noise and noise.text, *comparison.notes) if text)
    focus = select_focus(comparison)
    if focus and cases and cases.items:
        yield ""
        yield from _format_cases(focus, cases)
        if focus.recheck:
            yield focus.recheck.text
        elif comparison.is_complete:
            yield f"To tell a real change from noise, {build_follow_up(arguments, ['--recheck'])}"
    if focus and focus.needed and comparison.is_complete:
        yield ""
        yield focus.needed.text
        if action := focus.needed.action:
            design, options = state.design, []
            if (repeat_count := (action.repeats or 0) - design.repeats) > 0:
                options += ["--add-repeats", str(repeat_count)]
            if (case_count := (action.limit or 0) - state.progress.rows // design.repeats) > 0:
                options += ["--add-cases", str(case_count)]
            if options:
                yield f"To pay for only the new answers, {build_follow_up(arguments, options)}"


def format_gate(gate: Gate) -> Iterator[str]:
    yield ""
    yield gate.text
    failures = list_other_failures(gate)
    yield from (f"  {reason}" for reason in failures[:_SHOWN_FAILURE_COUNT])
    if (omitted_count := len(failures) - _SHOWN_FAILURE_COUNT) > 0:
        yield f"  {omitted_count:,} more rules failed."
    if gate.reliability:
        yield gate.reliability


def build_follow_up(arguments: Sequence[str], options: Sequence[str]) -> str:
    """Return the instruction to run the command with `options`, in place of its own follow-ups.

    The command is spelled out unless it is long or may hold a credential.
    """
    kept, removed = [], []
    remaining = iter(arguments)
    for argument in remaining:
        if not _FOLLOW_UP_PATTERN.fullmatch(argument):
            kept.append(argument)
            continue
        removed.append(argument.partition("=")[0])
        if argument in ("--add-repeats", "--add-cases"):
            next(remaining, None)
    command = shlex.join(["abreast", *kept, *options])
    is_readable = len(command) <= _COMMAND_LENGTH and command.isprintable()
    if is_readable and not _SECRET_PATTERN.search(command):
        return f"run:\n  {command}"
    replacement = f" in place of {' and '.join(removed)}" if removed else ""
    return f"run the same command with {shlex.join(options)}{replacement}."


def _format_item_details(item: ComparisonItem) -> Iterator[str]:
    changes = {"cost": item.cost_change, "median latency": item.latency_change}
    counts = {"added": item.added, "removed": item.removed, "incomparable": item.incomparable}
    parts = [
        f"{item.fixed:,} fixed, {item.broken:,} broken",
        *(f"{count:,} {label}" for label, count in counts.items() if count),
        *(
            f"{label} {change:+z.0%}".replace("-", "−")
            for label, change in changes.items()
            if change is not None
        ),
    ]
    yield f"  {', '.join(parts)}"
    for row in iter_breakdown(item):
        yield f"  {_shorten_text(row.label)}: {row.interval}, {row.conclusion}"


def _format_cases(item: ComparisonItem, cases: ChangedCases) -> Iterator[str]:
    shown = (
        f"The first {len(cases.items)} of {cases.total:,}"
        if cases.total > len(cases.items)
        else "The"
    )
    yield f"{shown} changed cases of {item.name}:"
    for case in cases.items:
        label = f", {case.recheck}" if case.recheck else ""
        yield f"  Case {(case.case or 0) + 1} ({case.change}{label}): {_shorten_text(case.prompt)}"
        if case.expected:
            yield f"    expected: {_shorten_text(case.expected)}"
        yield from _format_side("baseline", case.baseline)
        yield from _format_side("answer", case.result)


def _format_side(label: str, side: CaseSide | None) -> Iterator[str]:
    if side:
        repeats = f" ({side.passed} of {side.cells} passed)" if side.cells > 1 else ""
        yield f"    {label + ':':<9} {_shorten_text(side.text)}{repeats}"


def _shorten_text(text: str) -> str:
    """Return `text` as one printable line, with its middle omitted if it is long."""
    line = " ".join(sanitize_terminal_text(text).split())
    if len(line) > _TEXT_LENGTH:
        line = f"{line[: _TEXT_LENGTH // 2]} […] {line[-_TEXT_LENGTH // 2 :]}"
    # GitHub's runner executes `##[command]` anywhere in a line of a step's output.
    return line.replace("##[", "## [")
