"""Scores an answer with a real check runner, without a server."""

import asyncio
from dataclasses import dataclass

from abreast.cases.checks import parse_check
from abreast.cases.models import Case
from abreast.checks.runner import CheckRunner


@dataclass
class Answer:
    text: str
    tool_invocations: tuple = ()
    telemetry: object = None
    metadata: object = None


def build_case(expected=None, prompt="Go on.", **fields):
    return Case(**{"turns": [prompt], "expected": [expected], "tags": [], "variables": {}} | fields)


class Scorer:
    def __init__(self):
        self._loop = asyncio.Runner()
        self._runner = CheckRunner(None, None)

    def score_answer(self, check, answer, expected=None, **case_fields):
        check = parse_check(check) if isinstance(check, str) else check
        answer = Answer(answer) if isinstance(answer, str) else answer
        case = build_case(expected, **case_fields)
        return self._loop.run(self._runner.run_check(check, case, "", [answer]))

    def list_mismatches(self, check, rows, **case_fields):
        """Return the `(answer, expected, passed)` rows that `check` scores otherwise."""
        results = [self.score_answer(check, *row[:2], **case_fields) for row in rows]
        return [
            (row, result.detail, result.extracted)
            for row, result in zip(rows, results, strict=True)
            if result.passed is not row[2] or not result.detail
        ]

    def close_runner(self):
        self._loop.run(self._runner.stop_subprocess())
        self._loop.close()
