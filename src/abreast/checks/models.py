"""Defines the API models of the results of checks."""

from collections.abc import Iterable, Sequence
from typing import Literal

from abreast.core.schema import Output

Outcome = Literal["passed", "failed", "unchecked", "answered", "error"]
"""A cell is `unchecked` if no check failed but one could not run or is pending.

It is `answered` if no check applies.
"""


class CheckResult(Output):
    passed: bool | None
    """Whether the answer passed, or null if the check could not run."""
    score: float | None = None
    """The cosine similarity, or the judge's score from 1 to 5.

    For several turns, it is the lowest.
    """
    detail: str | None = None
    """The reason why the answer passed or failed, or why the check could not run."""
    extracted: str | None = None
    """The part of the answer that was compared, such as its final number."""


_OUTCOME_VERBS = {True: "passed", False: "failed", None: "could not run"}


def find_worst_result(results: Iterable[CheckResult]) -> CheckResult:
    """Return a failure, or else a check that could not run, or else the lowest score."""
    order = (False, None, True)
    return min(results, key=lambda result: (order.index(result.passed), result.score or 0))


def describe_outcome(label: str, *, passed: bool | None) -> str:
    """Return the sentence that introduces one part of a combined result."""
    return f"The {label.replace('_', '-')} check {_OUTCOME_VERBS[passed]}."


def combine_results(labelled_results: Sequence[tuple[str, CheckResult]]) -> CheckResult:
    """Return the worst result, with the label and reason of each that has the same outcome."""
    worst = find_worst_result(result for _, result in labelled_results)
    worst.detail = "\n".join(
        f"{describe_outcome(label, passed=worst.passed)} {result.detail}"
        for label, result in labelled_results
        if result.passed is worst.passed
    )
    return worst
