"""Checks an answer's tool calls against the expected ones."""

from typing import override

from abreast.cases import templates
from abreast.cases.checks import Check
from abreast.cases.models import Case
from abreast.checks.base import (
    AnsweredTurn,
    CheckKind,
    CheckServices,
    Embedder,
    get_turns_with_expected,
    list_references,
)
from abreast.checks.models import CheckResult
from abreast.checks.scoring.calls import Call, CallMatcher, parse_calls
from abreast.core import limits
from abreast.core.errors import InvalidInputError


class ToolCallCheck(CheckKind):
    """With a `value`, the answer may also make other calls. Without one, it may not."""

    @override
    def validate_check(self, check: Check, embedder: Embedder | None) -> None:
        if check.value and not templates.find_variable_names(check.value):
            _parse_expected_calls(check.value)

    @override
    def get_checked_turns(self, check: Check, case: Case) -> list[int]:
        has_calls = check.value or case.expected_calls is not None
        return [len(case.turns) - 1] if has_calls else get_turns_with_expected(case)

    @override
    async def score_turn(
        self, check: Check, turn: AnsweredTurn, services: CheckServices
    ) -> CheckResult:
        case = turn.case
        if check.value or case.expected_calls is None or turn.index < len(case.turns) - 1:
            accepted = [*map(_parse_expected_calls, list_references(check, turn))]
        else:
            accepted = [[Call(call.name, call.arguments) for call in case.expected_calls]]
        calls = [Call(call.tool_name, call.args) for call in turn.tool_calls]
        matcher = CallMatcher(case.tools, ignore_case=check.ignore_case)
        verdicts = [
            matcher.score_calls(
                calls, expected, ordered=check.ordered, allow_extra=bool(check.value)
            )
            for expected in accepted
        ]
        return CheckResult(**max(verdicts, key=lambda verdict: bool(verdict.passed))._asdict())


def _parse_expected_calls(text: str) -> list[Call]:
    try:
        calls = parse_calls(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"The expected tool calls cannot be read: {error}.") from None
    if len(calls) > limits.EXPECTED_TOOL_CALLS:
        raise InvalidInputError(f"A check may expect {limits.EXPECTED_TOOL_CALLS} tool calls.")
    return calls
