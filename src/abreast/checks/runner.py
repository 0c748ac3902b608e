"""Runs checks on a cell's answers. A check that cannot run neither passes nor fails."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from pydantic import JsonValue

from abreast.cases.checks import Check
from abreast.cases.models import Case
from abreast.checks.base import AnsweredTurn, CheckFunctions, CheckServices, Embedder, Judge
from abreast.checks.models import CheckResult, Outcome, find_worst_result
from abreast.checks.registry import CHECK_KINDS
from abreast.checks.scoring.verdict import shorten_text
from abreast.checks.worker_client import WorkerClient
from abreast.core.model_output import split_reasoning
from abreast.core.text import sanitize_text
from abreast.providers.models import Telemetry
from abreast.tools.models import ToolInvocation

_MAX_DETAIL_LENGTH = 10_000
_MAX_EXTRACTED_LENGTH = 300
_STEP_LIMIT_DETAIL = "It reached the step limit (max_steps) before it gave a final answer."


class TurnAnswer(Protocol):
    """What a check reads of an answer."""

    @property
    def text(self) -> str: ...
    @property
    def tool_invocations(self) -> Sequence[ToolInvocation]: ...
    @property
    def telemetry(self) -> Telemetry | None: ...
    @property
    def metadata(self) -> Mapping[str, JsonValue] | None: ...


class CheckRunner:
    """Scores answers with any kind of check. The owner must call `stop_subprocess` when done."""

    def __init__(
        self, judge: Judge, embedder: Embedder | None, functions: CheckFunctions | None = None
    ) -> None:
        self._services = CheckServices(judge, embedder, WorkerClient(), functions)

    async def run_check(
        self, check: Check, case: Case, system_prompt: str, answers: Sequence[TurnAnswer]
    ) -> CheckResult | None:
        """Return the worst result over the checked turns, or None if `check` applies to no turn.

        `answers` has the answer to each turn of `case`.
        """
        kind, results = CHECK_KINDS[check.kind], []
        for index in kind.get_checked_turns(check, case):
            answer = answers[index]
            turn = AnsweredTurn(
                case,
                index,
                system_prompt,
                [(case.turns[earlier], answers[earlier].text) for earlier in range(index)],
                split_reasoning(answer.text)[1],
                answer.tool_invocations,
                answer.telemetry,
                answer.metadata,
            )
            if turn.finish_reason == "step_limit":
                result = CheckResult(passed=False, detail=_STEP_LIMIT_DETAIL)
            else:
                result = await kind.evaluate_turn(check, turn, self._services)
            prefix = f"Turn {index + 1}: " if len(answers) > 1 else ""
            result.detail = sanitize_text(
                shorten_text(f"{prefix}{result.detail}", _MAX_DETAIL_LENGTH)
            )
            if result.extracted:
                result.extracted = sanitize_text(
                    shorten_text(result.extracted, _MAX_EXTRACTED_LENGTH)
                )
            results.append(result)
        return find_worst_result(results) if results else None

    async def stop_subprocess(self) -> None:
        await self._services.worker.stop_subprocess()


def compute_outcome(results: Sequence[CheckResult | None]) -> Outcome:
    """Combine a cell's check results into its outcome. None marks a check that does not apply."""
    passed_values = {result.passed for result in results if result}
    if False in passed_values:
        return "failed"
    return "unchecked" if None in passed_values else "passed" if passed_values else "answered"
