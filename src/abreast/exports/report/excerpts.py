"""Converts a changed case to a report's case, with every text and list truncated to a limit."""

import json
from collections.abc import Collection, Iterator

from abreast.cases.messages import ChatMessage
from abreast.core import limits
from abreast.experiments.comparison.models import CaseSide, ChangedCase
from abreast.experiments.result_models import Cell, FullRow
from abreast.exports.redaction import PLACEHOLDER, OmittedPart
from abreast.exports.report.models import (
    ReportAnswer,
    ReportCall,
    ReportCase,
    ReportMessage,
    ReportText,
)

_MAX_MESSAGES = 6
_MAX_CALLS = 8
_MAX_TAGS = 8
_MAX_SHORT_LENGTH = 600
_SYSTEM_ROLES = ("system", "developer")
_TOOL_ROLES = ("tool", "function")


def truncate_text(text: str, max_length: int = _MAX_SHORT_LENGTH) -> ReportText:
    return ReportText(text=text[:max_length], omitted_length=max(0, len(text) - max_length))


def _truncate_middle(text: str) -> ReportText:
    """Truncate a prompt or an answer, and keep its end, which often has the question or result."""
    if len(text) <= limits.REPORT_TEXT_LENGTH:
        return ReportText(text=text)
    prefix = truncate_text(text[:-_MAX_SHORT_LENGTH], limits.REPORT_TEXT_LENGTH - _MAX_SHORT_LENGTH)
    return prefix.model_copy(update={"suffix": text[-_MAX_SHORT_LENGTH:]})


def _build_call(name: str, arguments: object, result: str | None = None) -> ReportCall:
    return ReportCall(
        name=name[:200],
        arguments=truncate_text(
            "…" if arguments is None else json.dumps(arguments, ensure_ascii=False)
        ),
        result=truncate_text(result) if result else None,
    )


def _build_message(message: ChatMessage, omit: Collection[OmittedPart]) -> ReportMessage:
    is_omitted = "tool_results" in omit and message.role in _TOOL_ROLES
    truncate = _truncate_middle if message.role == "user" else truncate_text
    calls = message.tool_calls
    return ReportMessage(
        role=message.role[:20],
        content=truncate(PLACEHOLDER if is_omitted else message.text),
        calls=[_build_call(call.name, call.arguments) for call in calls[:_MAX_CALLS]],
        omitted_calls=max(0, len(calls) - _MAX_CALLS),
    )


def _list_request_messages(
    case: ChangedCase, row: FullRow | None, column: int, omit: Collection[OmittedPart]
) -> list[ChatMessage]:
    """List the case's messages, without the answers that the column gave to earlier turns."""
    if row is None:
        return [ChatMessage({"role": "user", "content": PLACEHOLDER if omit else case.prompt})]
    turns = row.column_turns[column] or row.turns
    prompts = [ChatMessage({"role": "user", "content": turn}) for turn in turns]
    system = [ChatMessage({"role": "system", "content": row.system})] if row.system else []
    messages = [*system, *(row.messages or prompts[:1]), *prompts[1:]]
    if "system_prompts" in omit:
        return [message for message in messages if message.role not in _SYSTEM_ROLES]
    return messages


def iter_omitted_texts(row: FullRow, omit: Collection[OmittedPart]) -> Iterator[str]:
    """Yield the system prompts and tool results of `row` that `omit` names."""
    messages = [*row.messages, *row.logged]
    if "system_prompts" in omit:
        yield row.system or ""
        yield from (message.text for message in messages if message.role in _SYSTEM_ROLES)
    if "tool_results" in omit:
        yield from (message.text for message in messages if message.role in _TOOL_ROLES)
        yield from (call.result for call in row.recorded_calls)
        for cell in filter(None, row.cells):
            for answer in cell.answers:
                yield from (call.result or "" for call in answer.tool_invocations)


def _build_answer(side: CaseSide, cell: Cell | None, omit: Collection[OmittedPart]) -> ReportAnswer:
    answers = cell.answers if cell else []
    calls = [call for answer in answers for call in answer.tool_invocations]
    text = (cell.error or (answers[-1].text if answers else "")) if cell else side.text
    # An error or a check's reason can paraphrase the request. A results file has no system prompts
    # or tool results, so quotations of them cannot be found in its answers.
    if omit and (cell is None or cell.error):
        text = PLACEHOLDER
    return ReportAnswer(
        outcome=side.outcome,
        passed=side.passed,
        repeats=side.cells,
        message=ReportMessage(
            role="assistant",
            content=_truncate_middle(text),
            calls=[
                _build_call(
                    call.tool_name, call.args, None if "tool_results" in omit else call.result
                )
                for call in calls[:_MAX_CALLS]
            ],
            omitted_calls=max(0, len(calls) - _MAX_CALLS),
        ),
        detail=truncate_text(side.detail) if side.detail and not omit else None,
    )


def build_case(
    case: ChangedCase,
    result_source: tuple[FullRow | None, int],
    baseline_source: tuple[FullRow | None, int],
    omit: Collection[OmittedPart],
) -> ReportCase:
    """Build a report's case. A source is a side's row, if it is stored, and its column index."""
    row, column = result_source if result_source[0] else baseline_source
    messages = _list_request_messages(case, row, column, omit)
    result, baseline = (
        side and _build_answer(side, side_row.cells[side_column] if side_row else None, omit)
        for side, (side_row, side_column) in (
            (case.result, result_source),
            (case.baseline, baseline_source),
        )
    )
    expected_calls = row.expected_calls if row else None
    expected = (row.expected[-1] if row.expected else None) if row else case.expected
    return ReportCase(
        number=None if case.case is None else case.case + 1,
        change=case.change,
        must_pass=case.must_pass,
        recheck=case.recheck,
        tags=[tag[:200] for tag in case.tags[:_MAX_TAGS]],
        messages=[_build_message(message, omit) for message in messages[-_MAX_MESSAGES:]],
        omitted_messages=max(0, len(messages) - _MAX_MESSAGES),
        expected=truncate_text(expected) if expected else None,
        expected_calls=None
        if expected_calls is None
        else [_build_call(call.name, call.arguments) for call in expected_calls[:_MAX_CALLS]],
        baseline=baseline,
        result=result,
    )
