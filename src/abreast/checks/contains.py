"""Checks that an answer contains the expected text, as whole words and numbers."""

from typing import override

from abreast.cases.checks import Check
from abreast.checks.base import AnsweredTurn, CheckKind, CheckServices, get_options, list_references
from abreast.checks.models import CheckResult
from abreast.checks.scoring.text import score_contains


class ContainsCheck(CheckKind):
    @override
    async def score_turn(
        self, check: Check, turn: AnsweredTurn, services: CheckServices
    ) -> CheckResult:
        phrases = list_references(check, turn)
        return await services.worker.run_scorer(
            score_contains, turn.answer, phrases, get_options(check)
        )
