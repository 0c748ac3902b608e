"""The `python` check, whose function runs on the user's machine."""

from abreast.cases.checks import Check
from abreast.checks.base import AnsweredTurn, CheckKind, CheckServices
from abreast.checks.models import CheckResult
from abreast.core.errors import InvalidInputError

_DEFAULT_MINIMUM = 0.5


class PythonCheck(CheckKind):
    async def score_turn(
        self, check: Check, turn: AnsweredTurn, services: CheckServices
    ) -> CheckResult:
        if services.functions is None:
            raise InvalidInputError("A python check needs a client that runs its function.")
        score = await services.functions.call_function(check, turn)
        passed, detail = score.passed, f"The function returned {score.passed}."
        if passed is None:
            minimum = _DEFAULT_MINIMUM if check.minimum is None else check.minimum
            passed = (score.score or 0) >= minimum
            relation = "reaches" if passed else "is below"
            detail = f"The score {score.score:g} {relation} the minimum of {minimum:g}."
        return CheckResult(passed=passed, score=score.score, detail=score.reason or detail)
