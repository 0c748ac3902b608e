"""Checks that the JSON in an answer equals the expected value."""

from typing import override

from abreast.cases import templates
from abreast.cases.checks import Check
from abreast.checks.base import (
    AnsweredTurn,
    CheckKind,
    CheckServices,
    Embedder,
    get_options,
    list_references,
)
from abreast.checks.models import CheckResult
from abreast.checks.scoring.json_values import parse_expected_json, score_json
from abreast.core.errors import InvalidInputError


class JsonCheck(CheckKind):
    @override
    def validate_check(self, check: Check, embedder: Embedder | None) -> None:
        for text in check.list_templates():
            if not templates.find_variable_names(text):
                try:
                    parse_expected_json(text)
                except ValueError as error:
                    raise InvalidInputError(
                        f"The value of a json check is not JSON: {error}"
                    ) from None

    @override
    async def score_turn(
        self, check: Check, turn: AnsweredTurn, services: CheckServices
    ) -> CheckResult:
        options = get_options(check) | {"embedded": not check.literal}
        return await services.worker.run_scorer(
            score_json, turn.answer, list_references(check, turn), options
        )
