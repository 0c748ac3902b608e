"""Checks that a regular expression matches part of an answer. Variable values are escaped."""

import re
from typing import override
from unicodedata import normalize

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
from abreast.checks.scoring.patterns import compile_pattern
from abreast.core.errors import InvalidInputError

_MAX_PATTERN_LENGTH = 10_000


class RegexCheck(CheckKind):
    @override
    def validate_check(self, check: Check, embedder: Embedder | None) -> None:
        patterns = check.list_templates()
        if sum(map(len, patterns)) > _MAX_PATTERN_LENGTH:
            raise InvalidInputError(
                f"A regular expression may have {_MAX_PATTERN_LENGTH:,} characters."
            )
        for pattern in patterns:
            placeholders = dict.fromkeys(templates.find_variable_names(pattern), "x")
            try:
                compile_pattern(
                    templates.render_template(pattern, placeholders), literal=check.literal
                )
            except ValueError as error:
                raise InvalidInputError(str(error)) from None

    @override
    async def score_turn(
        self, check: Check, turn: AnsweredTurn, services: CheckServices
    ) -> CheckResult:
        texts = [turn.answer, *list_references(check, turn, str if check.literal else re.escape)]
        answer, *patterns = texts if check.literal else (normalize("NFC", text) for text in texts)
        return await services.worker.run_check(
            "patterns.score_patterns", answer, patterns, get_options(check)
        )
