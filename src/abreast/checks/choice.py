"""Checks that an answer to a multiple-choice question selects the expected option."""

from typing import override

from abreast.cases.checks import Check
from abreast.cases.models import Case
from abreast.checks.base import AnsweredTurn, CheckKind, CheckServices, list_references
from abreast.checks.models import CheckResult
from abreast.checks.scoring.choices import find_options, score_choice
from abreast.checks.scoring.statements import reduce_reference


class ChoiceCheck(CheckKind):
    @override
    async def score_turn(
        self, check: Check, turn: AnsweredTurn, services: CheckServices
    ) -> CheckResult:
        references = [reduce_reference(text) for text in list_references(check, turn)]
        options = get_choice_options(turn.case, turn.index)
        return await services.worker.run_scorer(
            score_choice, turn.answer, references, options, turn.is_truncated
        )


def get_choice_options(case: Case, index: int) -> dict[str, str]:
    """Return the text of each option of turn `index` by letter. It is empty if there are none."""
    return find_options(case.turns[index], case.choices if index == len(case.turns) - 1 else ())
