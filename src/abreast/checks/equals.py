"""Checks that an answer equals the expected text, or the same JSON object or array."""

from typing import override

from abreast.cases.checks import Check
from abreast.checks.base import AnsweredTurn, CheckKind, CheckServices, get_options, list_references
from abreast.checks.models import CheckResult
from abreast.checks.scoring.json_values import is_json_container, score_json
from abreast.checks.scoring.text import format_list, normalize_text


class EqualsCheck(CheckKind):
    @override
    async def score_turn(
        self, check: Check, turn: AnsweredTurn, services: CheckServices
    ) -> CheckResult:
        def prepare_text(text: str) -> str:
            text = text if check.literal else normalize_text(text).strip()
            return text.casefold() if check.ignore_case else text

        references, answer = list_references(check, turn), prepare_text(turn.answer)
        for reference in references:
            if answer == prepare_text(reference):
                detail = f"It equals {format_list([reference])}."
                return CheckResult(passed=True, detail=detail, extracted=turn.answer.strip())
        if not check.literal and all(is_json_container(text.strip()) for text in references):
            options = get_options(check) | {"embedded": False}
            return await services.worker.run_scorer(score_json, turn.answer, references, options)
        detail = f"It does not equal {format_list(references)}."
        return CheckResult(passed=False, detail=detail, extracted=turn.answer.strip())
