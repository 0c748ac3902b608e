"""Computes a verdict by having a judge score each pair of answers in both orders.

An answer beats another only if it has the higher score in both orders. Identical answers tie.
"""

import asyncio
from collections.abc import Sequence
from itertools import permutations
from statistics import fmean
from typing import Literal

from abreast.core.errors import AbreastError
from abreast.judge.client import JudgeClient, StructuredOutput
from abreast.judge.conversations import AnswerWithContext, quote_answers
from abreast.judge.grading import Reasons
from abreast.judge.models import AnswerResult, PairwiseJudgment, Verdict
from abreast.tools.models import identify_answer

_PAIRWISE_INSTRUCTIONS = """\
You compare two assistants' answers, A and B, to one prompt, by this rubric:

{rubric}

Their order means nothing. Give your reasons in a few sentences, then score each answer from 1 \
(worthless) to 10 (flawless). The better answer must get the higher score. If neither is better, \
give both the same."""

_Score = Literal[1, 2, 3, 4, 5, 6, 7, 8, 9, 10]


class _PairwiseScoresOutput(StructuredOutput):
    reasons: Reasons
    score_a: _Score
    score_b: _Score


async def judge_answers(
    judge_client: JudgeClient, answers: Sequence[AnswerWithContext], rubric: str
) -> Verdict:
    """Score every ordered pair of `answers` against `rubric`, and return the verdict.

    Answers with the same text are not read against each other. They share their other requests, so
    that random variation in the scores cannot rank one above the other. If one request fails, the
    whole verdict fails, because partial results would favour some answers.
    """
    answers_by_text: dict[str, AnswerWithContext] = {}
    answers = [
        answers_by_text.setdefault(answer.identity or identify_answer(answer.text, ()), answer)
        for answer in answers
    ]
    instructions = _PAIRWISE_INSTRUCTIONS.format(rubric=rubric)

    async def score_pair(
        first: AnswerWithContext, second: AnswerWithContext
    ) -> _PairwiseScoresOutput:
        quoted_texts = quote_answers({"Answer A": first, "Answer B": second})
        return await judge_client.request_structured_output(
            instructions, [*quoted_texts], _PairwiseScoresOutput
        )

    try:
        async with asyncio.TaskGroup() as group:
            pairs = permutations(answers_by_text.values(), 2)
            tasks_by_pair = {pair: group.create_task(score_pair(*pair)) for pair in pairs}
    except* AbreastError as failures:
        raise failures.exceptions[0] from None
    judgments = []
    for first, second in permutations(range(len(answers)), 2):
        if answers[first] is answers[second]:
            continue
        scores = tasks_by_pair[answers[first], answers[second]].result()
        judgments.append(
            PairwiseJudgment(
                first=first,
                second=second,
                first_score=scores.score_a,
                second_score=scores.score_b,
                reasons=scores.reasons,
            )
        )
    return compute_verdict(len(answers), judgments)


def compute_verdict(answer_count: int, judgments: Sequence[PairwiseJudgment]) -> Verdict:
    """Return the verdict for `judgments`, which cover each pair in both orders or in neither.

    An answer gets 1 point for each pair that it wins in both orders, 0 for each that it loses in
    both, and 0.5 otherwise. The answers with the most points win.
    """
    score_differences = {
        (judgment.first, judgment.second): judgment.first_score - judgment.second_score
        for judgment in judgments
    }
    points = [(answer_count - 1) / 2] * answer_count
    for (first, second), difference in score_differences.items():
        if difference > 0 > score_differences[second, first]:
            points[first] += 0.5
            points[second] -= 0.5
    scores: list[list[int]] = [[] for _ in range(answer_count)]
    for judgment in judgments:
        scores[judgment.first].append(judgment.first_score)
        scores[judgment.second].append(judgment.second_score)
    answer_results = [
        AnswerResult(
            points=points[index],
            score=fmean(scores[index]) if scores[index] else None,
            won=points[index] == max(points),
        )
        for index in range(answer_count)
    ]
    outcome: Literal["best", "tie"] = (
        "tie" if all(result.won for result in answer_results) else "best"
    )
    return Verdict(outcome=outcome, standings=answer_results, readings=judgments)
