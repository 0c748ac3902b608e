"""Formats what `abreast run` prints before it starts: the set, a request, the size and the cost."""

from collections.abc import Iterator, Sequence
from textwrap import indent
from typing import Any

from abreast.cases.conversation import list_content_parts
from abreast.cli.run.report import format_count, format_usd, get_column_name
from abreast.experiments.models import CasePreview, Design, Estimate, PromptSet, RequestPreview
from abreast.files.values import render_value

_BRIEF_TEXT_LENGTH, _BRIEF_MESSAGE_COUNT = 300, 6


def format_run_plan(
    prompt_set: PromptSet,
    design: Design,
    estimate: Estimate,
    notes: Sequence[str],
    *,
    is_brief: bool,
) -> Iterator[str]:
    """Yield the lines of the plan. `is_brief` shortens the messages of the shown request."""
    yield from _format_set(prompt_set, design, estimate)
    yield from notes
    if estimate.preview:
        yield ""
        yield from _format_preview(estimate.preview, design, is_brief)
        yield ""
    yield from format_size_and_cost(design, estimate)
    if estimate.detectable_text:
        yield estimate.detectable_text


def _format_set(prompt_set: PromptSet, design: Design, estimate: Estimate) -> Iterator[str]:
    layout = prompt_set.layout
    sends_own_prompts = not design.prompts and not all(item.prompts for item in design.columns)
    roles: dict[str, Sequence[str | None]] = {
        "prompts": layout.prompts if sends_own_prompts else [],
        "context": layout.context if sends_own_prompts else [],
        "system prompts": [layout.system],
        "history": [layout.history],
        "choices": layout.choices,
        "tools": [layout.tools],
        "files": layout.files,
        "expected answers": layout.expected,
        "expected calls": [layout.expected_calls],
        "logged answers": [layout.logged],
        "checks": layout.checks,
        "tags": layout.tags,
    }
    mapping = "; ".join(
        f"{role} from {', '.join(filter(None, names))}"
        for role, names in roles.items()
        if any(names)
    )
    mapping_suffix = f" ({mapping})" if mapping else ""
    yield f"{prompt_set.name}: {format_count(prompt_set.cases, 'case')}{mapping_suffix}."
    if estimate.unused_columns:
        yield f"Not used: {', '.join(estimate.unused_columns)}."
    if layout.is_expected_from_log and any(check.needs_expected for check in design.checks):
        yield "The expected values are the log's own, so a pass means agreement with the log."
    if estimate.cases < prompt_set.cases:
        yield f"A random sample of {estimate.cases:,} is run, with --seed {design.seed}."
    if estimate.auto_checks:
        choices = (
            f"{kind.replace('_', '-')} for {format_count(count, 'case')}"
            for kind, count in estimate.auto_checks.items()
        )
        yield f"auto chose {', '.join(choices)}."
    has_judge = all(check.model_name for check in design.checks if check.kind == "auto")
    if not has_judge and (unchecked_count := estimate.auto_checks.get("judge")):
        yield (
            f"Warning: {format_count(unchecked_count, 'case')} will be paid for but left "
            "unchecked, because free text needs a judge. Name one with --judge."
        )


def _format_preview(preview: CasePreview, design: Design, is_brief: bool) -> Iterator[str]:
    """Yield each different request once, under the names of the columns that send it."""
    names_by_request: dict[str, list[str]] = {}
    for column, request in zip(design.columns, preview.columns, strict=True):
        text = "\n".join(_format_request(request, is_brief))
        names_by_request.setdefault(text, []).append(get_column_name(column))
    for text, names in names_by_request.items():
        recipients = f" to {'; '.join(names)}" if len(names_by_request) > 1 else ""
        yield f"Case {preview.case + 1} sends{recipients}:"
        yield text
    if preview.expected_calls:
        yield _format_field("Expected calls", preview.expected_calls, is_brief)
    for expected in filter(None, preview.expected):
        yield _format_field("Expected", expected, is_brief)


def _format_request(request: RequestPreview, is_brief: bool) -> Iterator[str]:
    lines = [
        _format_field(f"  {message.get('role')}", _describe_message(message), is_brief)
        for message in request.messages
    ]
    if is_brief and (omitted_count := len(lines) - _BRIEF_MESSAGE_COUNT) > 1:
        lines[1 : 1 + omitted_count] = [f"  ({omitted_count:,} more messages; see --dry-run)"]
    yield from lines
    yield from (_format_field("  user, later", turn, is_brief) for turn in request.later_turns)
    if request.tools:
        yield _format_field("  tools", ", ".join(map(_get_tool_name, request.tools)), is_brief)


def _describe_message(message: dict[str, Any]) -> str:
    parts = [str(part.get("text", f"[{part.get('type')}]")) for part in list_content_parts(message)]
    for call in message.get("tool_calls") or ():
        arguments = (call.get("function") or call).get("arguments")
        parts.append(f"{_get_tool_name(call)}({render_value(arguments)})")
    return "\n".join(parts)


def _get_tool_name(tool: dict[str, Any]) -> str:
    return str((tool.get("function") or tool).get("name") or tool.get("type"))


def _format_field(label: str, text: str, is_brief: bool) -> str:
    if is_brief and len(text) > _BRIEF_TEXT_LENGTH:
        text = f"{text[: _BRIEF_TEXT_LENGTH // 2]} […] {text[-_BRIEF_TEXT_LENGTH // 2 :]}"
    return f"{label}: {indent(text, '    ').removeprefix('    ')}"


def format_size_and_cost(design: Design, estimate: Estimate) -> Iterator[str]:
    factors = {"case": estimate.cases, "repeat": design.repeats}
    size = " × ".join(
        format_count(count, noun) for noun, count in factors.items() if count > 1 or noun == "case"
    )
    yield (
        f"{size} × {format_count(len(design.columns), 'column')}: "
        f"{format_count(estimate.cells, 'cell')}, {format_count(estimate.answers, 'answer')}"
        + (f" to generate, {estimate.reused_answers:,} reused." if estimate.reused_answers else ".")
    )
    cost_estimates = estimate.columns + estimate.judges
    if unpriced := dict.fromkeys(
        item.model_name for item in cost_estimates if item.likely_usd is None
    ):
        priced_usd = sum(item.likely_usd or 0 for item in cost_estimates)
        priced_suffix = f" The rest: about {format_usd(priced_usd)}." if priced_usd else ""
        unpriced_names = ", ".join(unpriced)
        yield f"Likely cost: unknown, as there is no price for {unpriced_names}.{priced_suffix}"
    elif estimate.likely_usd:
        max_cost_suffix = f", at most {format_usd(estimate.most_usd)}" if estimate.most_usd else ""
        yield f"Likely cost: about {format_usd(estimate.likely_usd)}{max_cost_suffix}."
    else:
        yield "Likely cost: nothing."
    if any(column.kind == "external" for column in design.columns):
        yield "That excludes what your own system spends, which no cap limits."
    for name, download_bytes in {
        item.model_name: item.download_bytes for item in cost_estimates
    }.items():
        if download_bytes:
            yield f"{name} is downloaded first ({download_bytes / 1e6:,.0f} MB)."
