"""Runs the checks that a case has of its own, and combines them into one score."""

from collections.abc import Mapping
from typing import override

from abreast.cases.checks import Check
from abreast.cases.models import Case
from abreast.checks.base import AnsweredTurn, CheckKind, CheckServices
from abreast.checks.models import CheckResult, combine_results


class CaseCheck(CheckKind):
    def __init__(self, kinds: Mapping[str, CheckKind]) -> None:
        self._kinds = kinds

    @override
    def get_checked_turns(self, check: Check, case: Case) -> list[int]:
        return sorted({index for _, indexes in self._list_checks(check, case) for index in indexes})

    @override
    def list_judge_requests(self, check: Check, case: Case) -> list[tuple[int, str]]:
        return [
            request
            for own_check, _ in self._list_checks(check, case)
            for request in self._kinds[own_check.kind].list_judge_requests(own_check, case)
        ]

    @override
    async def score_turn(
        self, check: Check, turn: AnsweredTurn, services: CheckServices
    ) -> CheckResult:
        results = [
            (
                own_check.label,
                await self._kinds[own_check.kind].evaluate_turn(own_check, turn, services),
            )
            for own_check, indexes in self._list_checks(check, turn.case)
            if turn.index in indexes
        ]
        return combine_results(results)

    def _list_checks(self, check: Check, case: Case) -> list[tuple[Check, list[int]]]:
        """Return the case's checks with their turns. Each uses the judge model of `check`."""
        own_checks = [
            own_check.model_copy(update={"model_name": check.model_name})
            for own_check in case.checks
        ]
        return [(item, self._kinds[item.kind].get_checked_turns(item, case)) for item in own_checks]
