"""Checks that the final number or formula of an answer equals the expected one."""

import re
from collections.abc import Sequence
from typing import override

from abreast.cases import templates
from abreast.cases.checks import Check
from abreast.checks.base import AnsweredTurn, CheckKind, CheckServices, Embedder, list_references
from abreast.checks.models import CheckResult
from abreast.checks.scoring import expressions
from abreast.checks.scoring.final_number import (
    extract_reference_number,
    parse_plain_number,
    score_number,
)
from abreast.checks.scoring.statements import reduce_reference
from abreast.checks.scoring.text import normalize_text
from abreast.checks.scoring.verdict import shorten_text
from abreast.core.errors import InvalidInputError

_SYMBOLIC_CPU_SECONDS = 5
# Unlike 2^10, the product 6 * 3 is not accepted for the number that it evaluates to.
_CLOSED_FORM_PATTERN = re.compile(r"\^|\\(?:sqrt|pi|frac|binom|log|ln)")


class NumberCheck(CheckKind):
    @override
    def validate_check(self, check: Check, embedder: Embedder | None) -> None:
        for text in check.list_templates():
            if not templates.find_variable_names(text):
                _reduce_references([text])

    @override
    async def score_turn(
        self, check: Check, turn: AnsweredTurn, services: CheckServices
    ) -> CheckResult:
        references = _reduce_references(list_references(check, turn))
        if "$" in turn.prompt and "\\" in turn.prompt:  # In LaTeX, "2,5" is a list.
            references = [re.sub(r"\A(-?\d+),(\d\d?)\Z", r"\1, \2", text) for text in references]
        numbers = [parse_plain_number(text) for text in references]
        result = None
        if all(numbers):
            result = await services.worker.run_scorer(
                score_number,
                turn.answer,
                references,
                turn.prompt,
                check.tolerance,
                turn.is_truncated,
            )
            if result.passed is not None or result.extracted is None:
                return result
        expression = (
            expressions.extract_expression(turn.answer, is_truncated=turn.is_truncated) or ""
        )
        if result and (
            not _CLOSED_FORM_PATTERN.search(expression) or _is_repeated(expression, turn.prompt)
        ):
            return result.model_copy(update={"passed": False})
        if not expression:
            return CheckResult(passed=False, detail="No final answer could be extracted from it.")
        formulas = [
            str(number.values[0]) if number else expressions.convert_to_latex(text)
            for text, number in zip(references, numbers, strict=True)
        ]
        if _remove_spaces(expression) in map(_remove_spaces, formulas):
            return CheckResult(
                passed=True,
                detail="Its final answer is the expected formula.",
                extracted=expression,
            )
        return await services.worker.run_check(
            "symbolic.score_equivalence", expression, formulas, cpu_seconds=_SYMBOLIC_CPU_SECONDS
        )


def _reduce_references(texts: Sequence[str]) -> list[str]:
    """Return the final answers of `texts` that are numbers or formulas, or raise if none is."""
    reduced = [normalize_text(reduce_reference(text)) for text in texts]
    references = [
        text for text in reduced if parse_plain_number(text) or expressions.is_expression(text)
    ]
    references = references or [*filter(None, map(extract_reference_number, reduced))]
    if not references:
        raise InvalidInputError(f"The expected value is not a number: {shorten_text(reduced[0])}")
    return references


def _is_repeated(expression: str, prompt: str) -> bool:
    return _remove_spaces(expression) in _remove_spaces(
        expressions.convert_to_latex(prompt[-2000:])
    )


def _remove_spaces(latex: str) -> str:
    return re.sub(r"(?<!\d) | (?!\d)", "", latex)
