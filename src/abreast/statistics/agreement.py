"""Measures inter-rater agreement between a judge and the user.

Each prompt is one observation, regardless of its number of answers.
"""

from collections import Counter
from collections.abc import Sequence
from math import comb
from typing import NamedTuple

from abreast.core.schema import Output
from abreast.statistics.intervals import estimate_rate


class AgreementRate(Output):
    """The proportion of prompts on which the judge and the user agree."""

    agreed: int
    prompts: int
    rate: float
    low: float
    """The lower bound of the 95% confidence interval. `high` is the upper bound.

    The interval is clustered by conversation, so its turns and repeats are not independent.
    """
    high: float


class Agreement(Output):
    """The agreement of one judge with the user, on prompts where both rated the same answers."""

    judge: str
    verdicts: int
    failures: int
    """The number of failed verdicts, which are excluded from all other fields."""
    overall: AgreementRate | None
    """The rate at which both chose the same winners, or neither had a preference."""
    decided: AgreementRate | None
    """The agreement rate on the prompts where both had a preference."""
    chance: float | None
    """The expected `overall` rate if both chose at random with their observed frequencies."""
    kappa: float | None
    """Cohen's kappa: 0 is chance agreement and 1 is full agreement. It is null if `chance` is 1."""


class VotePair(NamedTuple):
    """The user's and the judge's votes on one prompt.

    A vote without a preference counts all answers as winners.
    """

    answer_count: int
    user_winner_count: int
    judge_winner_count: int
    is_agreement: bool
    cluster: int
    """The cluster ID. It is equal for the turns and repeats of one conversation."""


def compute_agreement(
    judge: str, verdict_count: int, failure_count: int, votes: Sequence[VotePair]
) -> Agreement:
    """Return the observed agreement, chance agreement and Cohen's kappa of `votes`."""
    overall = _compute_agreement_rate(votes)
    chance_agreement = _compute_chance_agreement(votes) if votes else None
    kappa = None
    if overall and chance_agreement is not None and chance_agreement < 1:
        kappa = (overall.rate - chance_agreement) / (1 - chance_agreement)
    return Agreement(
        judge=judge,
        verdicts=verdict_count,
        failures=failure_count,
        overall=overall,
        decided=_compute_agreement_rate(
            [v for v in votes if max(v.user_winner_count, v.judge_winner_count) < v.answer_count]
        ),
        chance=chance_agreement,
        kappa=kappa,
    )


def _compute_agreement_rate(votes: Sequence[VotePair]) -> AgreementRate | None:
    if not votes:
        return None
    agreement_count = sum(vote.is_agreement for vote in votes)
    counts = Counter((vote.cluster, vote.is_agreement) for vote in votes)
    tallies = [
        (counts[cluster, True], counts[cluster, False], 1)
        for cluster in {vote.cluster for vote in votes}
    ]
    rate, low, high = estimate_rate(tallies, by_trial=True)
    return AgreementRate(agreed=agreement_count, prompts=len(votes), rate=rate, low=low, high=high)


def _compute_chance_agreement(votes: Sequence[VotePair]) -> float:
    """Return the expected agreement of independent raters with the observed winner counts.

    Answers are exchangeable, so two raters who each choose k of n answers at random agree with
    probability 1 / C(n, k).
    """
    prompt_counts = Counter(vote.answer_count for vote in votes)
    user_counts = Counter((vote.answer_count, vote.user_winner_count) for vote in votes)
    judge_counts = Counter((vote.answer_count, vote.judge_winner_count) for vote in votes)
    expected = sum(
        user_counts[n, k] * judge_counts[n, k] / (prompt_counts[n] * comb(n, k))
        for n, k in user_counts
    )
    return expected / len(votes)
