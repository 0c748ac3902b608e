"""Compares LaTeX expressions with Math-Verify. Only the check worker imports this module."""

from collections.abc import Sequence
from typing import Any

from math_verify import LatexExtractionConfig, parse, verify

from abreast.checks.scoring.verdict import Verdict


def score_equivalence(expression: str, references: Sequence[str]) -> Verdict:
    parsed_expression = _parse_latex(expression)
    for reference in references:
        if verify(_parse_latex(reference), parsed_expression, timeout_seconds=None):
            return Verdict(True, f"Its final answer is equivalent to {reference}.", expression)
    detail = f"Its final answer is not equivalent to {' or '.join(references)}."
    return Verdict(False, detail, expression)


def _parse_latex(latex: str) -> Any:
    # The worker's own timer applies, so the library's is disabled.
    return parse(
        f"$\\boxed{{{latex}}}$",
        [LatexExtractionConfig(boxed_match_priority=0)],
        extraction_mode="first_match",
        parsing_timeout=0,
    )


# The first comparison loads the grammar, which must not count towards an answer's time limit.
score_equivalence(r"\frac{x}{\sqrt{2}}", ["x + 1"])
