"""Checks the Levenshtein distance between an answer and the expected text."""

from typing import override

from abreast.cases.checks import Check
from abreast.checks.base import AnsweredTurn, CheckKind, CheckServices, list_references
from abreast.checks.models import CheckResult


class EditDistanceCheck(CheckKind):
    @override
    async def score_turn(
        self, check: Check, turn: AnsweredTurn, services: CheckServices
    ) -> CheckResult:
        texts = turn.answer, list_references(check, turn)[0]
        arguments = map(str.casefold, texts) if check.ignore_case else texts
        return await services.worker.run_check(
            "text.score_edit_distance", *arguments, int(check.maximum or 0)
        )
