"""Obtains the scores of `python` checks from the user's client."""

from abreast.cases.checks import Check
from abreast.cases.conversation import build_messages
from abreast.checks.base import AnsweredTurn
from abreast.core.errors import AbreastError
from abreast.experiments.task_broker import TaskBroker
from abreast.providers.models import Telemetry
from abreast.user_code.models import AnswerToolCall, AnswerUsage, SavedAnswer, Score, UploadedScore


class ExternalScorer:
    """The `CheckFunctions` of a run."""

    def __init__(self, broker: TaskBroker) -> None:
        self._broker = broker

    async def call_function(self, check: Check, turn: AnsweredTurn) -> Score:
        telemetry = turn.telemetry or Telemetry()
        earlier_answers = [answer for _, answer in turn.previous_turns]
        answer = SavedAnswer(
            text=turn.answer,
            tool_calls=[
                AnswerToolCall.model_construct(
                    name=call.tool_name, arguments=call.args, result=call.result
                )
                for call in turn.tool_calls
            ],
            metadata=dict(turn.metadata or {}),
            usage=AnswerUsage(
                **{name: getattr(telemetry, name) for name in AnswerUsage.model_fields}
            ),
            cost_usd=telemetry.cost_usd,
            duration_ms=telemetry.duration_ms,
            messages=build_messages(turn.case, turn.system_prompt, earlier_answers),
        )
        result = await self._broker.request_result(
            kind="score", name=check.value, version=check.version, case=turn.case, answer=answer
        )
        upload = UploadedScore.model_validate_json(result)
        if upload.score is None:
            raise AbreastError(upload.error)
        return upload.score
