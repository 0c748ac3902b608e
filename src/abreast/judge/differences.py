"""Asks a judge model to compare or merge answers, and verifies the quotes in a comparison."""

import asyncio
from collections.abc import Sequence
from string import ascii_uppercase
from typing import Annotated

from pydantic import Field

from abreast.judge.client import JudgeClient, QuotedText, StructuredOutput, build_schema_bounds
from abreast.judge.conversations import AnswerWithContext, quote_answers
from abreast.judge.models import ComparisonPoint, Differences, MergedAnswer, Quote
from abreast.judge.quotes import QuoteMatcher

_COMPARE_INSTRUCTIONS = """\
You compare several assistants' answers to one prompt. List, the most important first:

- agreements: what two or more of them say,
- conflicts: where they contradict each other,
- unique: what only one of them says.

State each point in one sentence, in the language of the answers and without their letters. Back \
it with a short quote from each answer concerned: that answer's letter, and one unbroken run of \
its words, copied exactly. Keep to matters of substance. A list may be empty."""
_MERGE_INSTRUCTIONS = """\
You are given several assistants' answers to one prompt. Write the one best answer to it from \
them: keep what is right and useful in each, say it once, and add nothing new. Where they \
contradict each other and you cannot tell which is right, say so. Reply with that answer alone, \
in the language of the answers, and do not mention them or their letters."""


class _QuoteOutput(StructuredOutput):
    answer: Annotated[str, Field(json_schema_extra=build_schema_bounds(pattern="^[A-P]$"))]
    text: Annotated[str, Field(json_schema_extra=build_schema_bounds(maxLength=100))]


class _PointOutput(StructuredOutput):
    claim: Annotated[str, Field(json_schema_extra=build_schema_bounds(maxLength=140))]
    quotes: Annotated[list[_QuoteOutput], Field(json_schema_extra=build_schema_bounds(maxItems=3))]


_PointOutputList = Annotated[
    list[_PointOutput], Field(json_schema_extra=build_schema_bounds(maxItems=2))
]


class _DifferencesOutput(StructuredOutput):
    agreements: _PointOutputList
    conflicts: _PointOutputList
    unique: _PointOutputList


async def compare_answers(
    judge_client: JudgeClient, answers: Sequence[AnswerWithContext]
) -> Differences:
    """Return the agreements, conflicts and unique points of `answers`, with verified quotes."""
    output = await judge_client.request_structured_output(
        _COMPARE_INSTRUCTIONS, _label_answers(answers), _DifferencesOutput
    )
    return await asyncio.to_thread(_verify_quotes, output, answers)


async def merge_answers(
    judge_client: JudgeClient, answers: Sequence[AnswerWithContext]
) -> MergedAnswer:
    """Return one answer that the judge writes by combining `answers`."""
    return MergedAnswer(
        text=(await judge_client.request_text(_MERGE_INSTRUCTIONS, _label_answers(answers))).strip()
    )


def _label_answers(answers: Sequence[AnswerWithContext]) -> list[QuotedText]:
    labels = (f"Answer {letter}" for letter in ascii_uppercase)
    return [*quote_answers(dict(zip(labels, answers, strict=False)))]


def _verify_quotes(output: _DifferencesOutput, answers: Sequence[AnswerWithContext]) -> Differences:
    """Convert `output` to `Differences`, dropping quotes that are not in the answer they cite."""
    matchers = [QuoteMatcher(answer.text) for answer in answers]
    index_by_letter = dict(zip(ascii_uppercase, range(len(matchers)), strict=False))

    def find_quote(claimed_quote: _QuoteOutput) -> Quote | None:
        answer_index = index_by_letter.get(
            claimed_quote.answer.upper().removeprefix("ANSWER").strip()
        )
        if (
            answer_index is None
            or (text := matchers[answer_index].find_quote(claimed_quote.text)) is None
        ):
            return None
        return Quote(answer=answer_index, text=text)

    def verify_point(point: _PointOutput, *, unique: bool = False) -> ComparisonPoint:
        verified_quotes = [quote for quote in map(find_quote, point.quotes) if quote]
        if unique:
            matches = [
                matcher
                for matcher in matchers
                if any(matcher.find_quote(quote.text) for quote in verified_quotes)
            ]
            is_supported = len(matches) == 1
        else:
            is_supported = len({quote.answer for quote in verified_quotes}) > 1
        return ComparisonPoint(
            claim=point.claim,
            quotes=[*{(quote.answer, quote.text): quote for quote in verified_quotes}.values()],
            dropped_quotes=len(point.quotes) - len(verified_quotes),
            backed=is_supported,
        )

    return Differences(
        agreements=[*map(verify_point, output.agreements)],
        conflicts=[*map(verify_point, output.conflicts)],
        unique=[verify_point(point, unique=True) for point in output.unique],
    )
