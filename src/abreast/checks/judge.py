"""Has a judge model grade the last answer and each answer that has an expected answer."""

from typing import override

from abreast.cases.checks import Check
from abreast.cases.models import Case
from abreast.checks.base import (
    AnsweredTurn,
    CheckKind,
    CheckServices,
    Embedder,
    get_turns_with_expected,
    render_check_value,
)
from abreast.checks.models import CheckResult
from abreast.core.errors import InvalidInputError


class JudgeCheck(CheckKind):
    @override
    def validate_check(self, check: Check, embedder: Embedder | None) -> None:
        _require_model_name(check)

    @override
    def get_checked_turns(self, check: Check, case: Case) -> list[int]:
        return sorted({*get_turns_with_expected(case), len(case.turns) - 1})

    @override
    def list_judge_requests(self, check: Check, case: Case) -> list[tuple[int, str]]:
        return [(index, check.value or "") for index in self.get_checked_turns(check, case)]

    @override
    async def score_turn(
        self, check: Check, turn: AnsweredTurn, services: CheckServices
    ) -> CheckResult:
        rubric = render_check_value(check, turn.case)
        return await services.judge.grade_turn(_require_model_name(check), turn, rubric)


def _require_model_name(check: Check) -> str:
    if not check.model_name:
        raise InvalidInputError("A judge check needs a model. Name it with --judge or model_name.")
    return check.model_name
