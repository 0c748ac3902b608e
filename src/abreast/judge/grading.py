"""Asks a judge model to grade one answer against a rubric."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from abreast.judge.client import JudgeClient, QuotedText, StructuredOutput, build_schema_bounds
from abreast.judge.conversations import AnswerWithContext, quote_answers

DEFAULT_RUBRIC = """\
1. Correct: no false statement, faulty step or broken code. This counts most.
2. Does what was asked, all of it, in the form that was asked.
3. Clear and to the point. Length, a confident tone and formatting earn nothing by themselves."""
MIN_PASSING_SCORE = 4
_GRADING_INSTRUCTIONS = """\
You grade an assistant's answer to a prompt by this rubric:

{rubric}

Give your reasons in a few sentences, then a score: 5 if the answer meets the rubric fully, 4 if \
it does but for trifles, 3 if only in part, 2 if hardly, 1 if not at all."""
_EXPECTED_ANSWER_INSTRUCTIONS = (
    " The expected answer is right. The answer has to agree with it in substance only."
)
_REFERENCE_INSTRUCTIONS = (
    " The reference answer is given for comparison. The rubric alone decides the score."
)

Reasons = Annotated[str, Field(json_schema_extra=build_schema_bounds(maxLength=400))]


class _GradeOutput(StructuredOutput):
    reasons: Reasons
    score: Literal[1, 2, 3, 4, 5]


@dataclass(frozen=True)
class Grade:
    score: int
    """The score, from 1 to 5."""
    reasons: str
    cost_usd: float | None

    @property
    def passed(self) -> bool:
        return self.score >= MIN_PASSING_SCORE


async def grade_answer(
    judge_client: JudgeClient,
    answer: AnswerWithContext,
    rubric: str = DEFAULT_RUBRIC,
    expected: str | None = None,
    *,
    is_expected_verified: bool = True,
    extra_texts: Sequence[QuotedText] = (),
) -> Grade:
    """Grade `answer` against `rubric` and, if it is given, the `expected` answer.

    The judge is told that `expected` is right only under the default rubric, and only if
    `is_expected_verified`. `extra_texts` follow the answer.

    Use a new `judge_client` for each grade, because its cost is cumulative. After an
    `AbreastError`, the cost is still available as `judge_client.cost_usd`.
    """
    instructions = _GRADING_INSTRUCTIONS.format(rubric=rubric)
    quoted_texts = [*quote_answers({"Answer": answer}), *extra_texts]
    if expected and not (is_expected_verified and rubric == DEFAULT_RUBRIC):
        instructions += _REFERENCE_INSTRUCTIONS
        quoted_texts.append(QuotedText("Reference answer", expected))
    elif expected:
        instructions += _EXPECTED_ANSWER_INSTRUCTIONS
        quoted_texts.append(QuotedText("Expected answer", expected))
    output = await judge_client.request_structured_output(instructions, quoted_texts, _GradeOutput)
    return Grade(output.score, output.reasons, judge_client.cost_usd)
