"""Checks that the cost, duration or word count of an answer is within bounds."""

from typing import override

from abreast.cases.checks import Check
from abreast.cases.models import Case
from abreast.checks.base import AnsweredTurn, CheckKind, CheckServices, LastTurnCheckKind
from abreast.checks.models import CheckResult
from abreast.core.errors import InvalidInputError


class _EveryTurnCheckKind(CheckKind):
    @override
    def get_checked_turns(self, check: Check, case: Case) -> list[int]:
        return [*range(len(case.turns))]


class CostCheck(_EveryTurnCheckKind):
    @override
    async def score_turn(
        self, check: Check, turn: AnsweredTurn, services: CheckServices
    ) -> CheckResult:
        if not turn.telemetry or (cost := turn.telemetry.cost_usd) is None:
            raise InvalidInputError("The answer's cost is unknown. Set a price for its model.")
        return _compare_with_bounds(check, "cost", cost, "${:.6g}")


class LatencyCheck(_EveryTurnCheckKind):
    @override
    async def score_turn(
        self, check: Check, turn: AnsweredTurn, services: CheckServices
    ) -> CheckResult:
        if not turn.telemetry or (duration := turn.telemetry.duration_ms) is None:
            raise InvalidInputError("The answer's duration is unknown.")
        return _compare_with_bounds(check, "duration", duration, "{:.6g} ms")


class WordCountCheck(LastTurnCheckKind):
    @override
    async def score_turn(
        self, check: Check, turn: AnsweredTurn, services: CheckServices
    ) -> CheckResult:
        return _compare_with_bounds(check, "word count", len(turn.answer.split()), "{:.10g}")


def _compare_with_bounds(check: Check, name: str, value: float, template: str) -> CheckResult:
    passed, relation = True, "within the limit"
    if check.maximum is not None and round(value, 12) > check.maximum:
        passed, relation = False, f"above {template.format(check.maximum)}"
    elif check.minimum is not None and value < check.minimum:
        passed, relation = False, f"below {template.format(check.minimum)}"
    text = template.format(value)
    return CheckResult(passed=passed, detail=f"Its {name}, {text}, is {relation}.", extracted=text)
