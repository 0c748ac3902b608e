"""Implements the `Judge` protocol of the checks with the judge client."""

from collections.abc import Iterator
from typing import override
from uuid import UUID

from pydantic_core import to_json

from abreast.checks.base import AnsweredTurn, Judge, list_accepted_answers
from abreast.checks.models import CheckResult
from abreast.core.errors import AbreastError, TooLargeError
from abreast.experiments.costs import JUDGE_MAX_TOKENS
from abreast.experiments.stopping import RunStoppedError
from abreast.judge import grading
from abreast.judge.client import InvalidJudgeResponseError, JudgeClient, QuotedText
from abreast.judge.conversations import AnswerWithContext, JudgeConversation, format_tool_calls
from abreast.providers.failures import ProviderUnavailableError
from abreast.providers.plugin import ProviderError
from abreast.turns.services import TurnServices
from abreast.usage.caps import UnboundedRequestError


class CheckJudge(Judge):
    """Grades the answers of the experiment with `experiment_id`, under its cap.

    The judge's own failure leaves the answer unchecked. Any other error stops the run.
    """

    def __init__(
        self, services: TurnServices, user_id: UUID, experiment_id: UUID, *, has_cap: bool
    ) -> None:
        self._services = services
        self._user_id = user_id
        self._experiment_id = experiment_id
        self._max_tokens = JUDGE_MAX_TOKENS if has_cap else None

    @override
    async def grade_turn(
        self, model_name: str, turn: AnsweredTurn, rubric: str | None
    ) -> CheckResult:
        conversation = JudgeConversation.from_case(
            turn.case, turn.system_prompt, [reply for _, reply in turn.previous_turns]
        )
        answer = AnswerWithContext(conversation, turn.answer, format_tool_calls(turn.tool_calls))
        client = JudgeClient(
            self._services,
            self._user_id,
            model_name,
            self._max_tokens,
            experiment_id=self._experiment_id,
        )
        try:
            grade = await grading.grade_answer(
                client,
                answer,
                rubric or grading.DEFAULT_RUBRIC,
                turn.expected,
                is_expected_verified=not turn.case.is_expected_from_log,
                extra_texts=[*_iter_extra_texts(turn)],
            )
        except UnboundedRequestError:
            # A cap was set after the run started.
            self._max_tokens = JUDGE_MAX_TOKENS
            return await self.grade_turn(model_name, turn, rubric)
        except ProviderUnavailableError as error:
            raise RunStoppedError.from_error(error) from None
        except ProviderError, InvalidJudgeResponseError, TooLargeError:
            raise
        except AbreastError as error:
            raise RunStoppedError.from_error(error) from None
        return CheckResult(passed=grade.passed, score=grade.score, detail=grade.reasons)


def _iter_extra_texts(turn: AnsweredTurn) -> Iterator[QuotedText]:
    case = turn.case
    if turn.metadata:
        yield QuotedText("Metadata of the answer", to_json(turn.metadata).decode())
    if case.expected_calls and turn.index == len(case.turns) - 1:
        yield QuotedText("Tool calls of the reference", to_json(case.expected_calls).decode())
    for alternative in list_accepted_answers(case, turn.index)[1:]:
        yield QuotedText("Another accepted answer", alternative)
