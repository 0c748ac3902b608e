"""Extracts the texts by which a changed case is shown."""

from pydantic_core import to_json

from abreast.cases.messages import ToolCall
from abreast.cases.models import Case
from abreast.experiments.result_models import Cell, CellAnswer
from abreast.tools.models import ToolInvocation

_MAX_TEXT_LENGTH = 4000


def truncate_text(text: str) -> str:
    """Drop the middle of a long text. Its end often has the question or the final answer."""
    if len(text) <= _MAX_TEXT_LENGTH:
        return text
    half = _MAX_TEXT_LENGTH // 2
    return f"{text[:half]}\n[…]\n{text[-half:]}"


def get_case_texts(case: Case) -> tuple[str, str | None]:
    """Return the last prompt of `case`, and its expected answer or tool calls."""
    lines = [*filter(None, case.expected[-1:]), *map(_format_call, case.expected_calls or ())]
    prompt = truncate_text(case.turns[-1] if case.turns else "")
    return prompt, truncate_text("\n".join(lines)) or None


def get_cell_texts(cell: Cell | None) -> tuple[str, str | None]:
    """Return the answer or error of `cell`, and the reasons of the checks that did not pass."""
    if cell is None or cell.error or not cell.answers:
        return truncate_text((cell and cell.error) or ""), None
    details = [
        result.detail for result in cell.checks if result and not result.passed and result.detail
    ]
    return format_answer(cell.answers[-1]), truncate_text("\n".join(details)) or None


def format_answer(answer: CellAnswer) -> str:
    """Return the tool calls and the final text of `answer`, truncated."""
    lines = [*map(_format_call, answer.tool_invocations), answer.text]
    return truncate_text("\n".join(filter(None, lines)))


def _format_call(call: ToolCall | ToolInvocation) -> str:
    if isinstance(call, ToolCall):
        return f"{call.name}({to_json(call.arguments).decode()})"
    return f"{call.tool_name}({to_json(call.args).decode()})"
