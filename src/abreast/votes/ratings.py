"""Computes a ranking from pairwise comparisons.

Importing NumPy and fitting the model are slow, so the caller does both in a worker thread.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from abreast.core import limits
from abreast.core.errors import TooLargeError
from abreast.generation.models import Setup
from abreast.statistics.bradley_terry import (
    BradleyTerryFit,
    FloatArray,
    IntArray,
    PairwiseComparisons,
    fit_bradley_terry,
)
from abreast.votes.ranking_models import (
    Contender,
    HeadToHeadRecord,
    Ranking,
    RankingGroup,
    RankingQuery,
    SetupVariant,
)

_MEAN_RATING = 1000
_RATING_SCALE = 400 / math.log(10)
_METRIC_NAMES = ("cost_usd", "ttft_ms", "tokens_per_second")


class _RankedSetup(NamedTuple):
    setup: Setup
    variant: SetupVariant | None


def compute_ratings(fit: BradleyTerryFit) -> tuple[FloatArray, FloatArray]:
    """Return each contender's rating, and the half-width of its 95% confidence interval."""
    return _MEAN_RATING + _RATING_SCALE * fit.strength, _RATING_SCALE * fit.compute_margins()


def compute_ranking(evidence: Mapping[str, Any], query: RankingQuery) -> Ranking:
    """Return the ranking of set-ups or models, as selected by `query.by`.

    `evidence` is the row that the query `get_evidence` returns. Raise `TooLargeError` if there are
    more than `limits.RANKING_ENTRIES` contenders.
    """

    def read_column(name: str, dtype: str) -> NDArray[Any]:
        return np.frombuffer(evidence[name] or b"", f">{dtype}").astype(dtype)

    setups, setup_hashes = _sort_setups(evidence["setups"] or [])
    contender_by_setup = (
        _map_to_first_setup_of_model(setups) if query.by == "model" else np.arange(len(setups))
    )
    contender, first, second = (
        contender_by_setup[_find_indexes(setup_hashes, read_column(name, "i8"))]
        for name in ("answer_setup", "first_setup", "second_setup")
    )
    vote_hashes = read_column("vote_id", "i8")
    answer_vote, comparison_vote = (
        _find_indexes(vote_hashes, read_column(name, "i8"))
        for name in ("answer_vote", "comparison_vote")
    )

    # Two answers of one contender are not a comparison, and a vote without one is not counted.
    comparison_mask = first != second
    comparison_vote = comparison_vote[comparison_mask]
    vote_mask = np.bincount(comparison_vote, minlength=len(vote_hashes)) > 0
    answer_mask = vote_mask[answer_vote]
    answer_vote = answer_vote[answer_mask]
    ranked_indexes = np.flatnonzero(np.bincount(contender[answer_mask]))
    if len(ranked_indexes) > limits.RANKING_ENTRIES:
        raise TooLargeError(
            f"These votes are on {len(ranked_indexes):,} contenders, and the limit for a ranking "
            f"is {limits.RANKING_ENTRIES:,}. Group by model, or filter by tag or date."
        )
    contender, first, second = (
        np.searchsorted(ranked_indexes, indexes)
        for indexes in (contender[answer_mask], first[comparison_mask], second[comparison_mask])
    )

    # Mark each contender's first answer in each vote, so that one with several panes counts once.
    is_first_row = np.zeros(len(contender), bool)
    is_first_row[np.unique(answer_vote * len(setups) + contender, return_index=True)[1]] = True
    answers = {name: read_column(name, "f8")[answer_mask] for name in _METRIC_NAMES} | {
        "is_first_row": is_first_row,
        "all_bad": read_column("vote_all_bad", "?")[answer_vote],
    }
    cluster = read_column("vote_cluster", "i8")
    pairs = PairwiseComparisons(
        first, second, read_column("tied", "?")[comparison_mask], cluster[comparison_vote]
    )
    ranked_setups = [setups[index] for index in ranked_indexes]
    return Ranking(
        judge=query.judge,
        rubric_id=evidence["rubric_id"],
        rubric=evidence["rubric"],
        votes=int(vote_mask.sum()),
        prompts=len(np.unique(read_column("vote_prompt", "i8")[vote_mask])),
        conversations=len(np.unique(cluster[vote_mask])),
        votes_without_rival=int((~vote_mask).sum()),
        groups=_build_groups(
            pairs, ranked_setups, contender, answers, include_setup=query.by == "setup"
        ),
    )


def _sort_setups(rows: list[dict[str, Any]]) -> tuple[list[_RankedSetup], IntArray]:
    """Return the set-ups in `rows` and their hashes, sorted by content.

    Contenders with equal ratings keep this order, which does not depend on any id.
    """
    setups_by_hash = {}
    for row in rows:
        setup_hash, variant = row.pop("hash"), row.pop("variant")
        setups_by_hash[setup_hash] = _RankedSetup(Setup(**row), variant and SetupVariant(**variant))

    def get_sort_key(setup_hash: int) -> tuple[str, ...]:
        setup, variant = setups_by_hash[setup_hash]
        setup_json = setup.model_dump_json(exclude_defaults=True)
        return setup.model_name, setup.context_text, setup_json, repr(variant)

    hashes = sorted(setups_by_hash, key=get_sort_key)
    return [setups_by_hash[setup_hash] for setup_hash in hashes], np.array(hashes, np.int64)


def _find_indexes(keys: IntArray, values: IntArray) -> IntArray:
    """Return the index in `keys` of each of `values`, all of which must occur there."""
    order = np.argsort(keys)
    return order[np.searchsorted(keys[order], values)]


def _map_to_first_setup_of_model(setups: list[_RankedSetup]) -> IntArray:
    """Return, for each of `setups`, the index of the first set-up with the same model."""
    first_index_by_model: dict[str, int] = {}
    indexes = [
        first_index_by_model.setdefault(setup.model_name, index)
        for index, (setup, _) in enumerate(setups)
    ]
    return np.array(indexes, np.int64)


def _build_groups(
    pairs: PairwiseComparisons,
    setups: list[_RankedSetup],
    contender: IntArray,
    answers: Mapping[str, NDArray[np.generic]],
    *,
    include_setup: bool,
) -> list[RankingGroup]:
    """Fit the Bradley-Terry model to `pairs`, and return the connected groups, largest first."""
    result = fit_bradley_terry(pairs, len(setups))
    rating, margin = compute_ratings(result)
    is_better, wins, ties = result.compute_superiority_matrix(), result.wins, result.ties
    was_compared = wins + wins.T + ties > 0
    rows_by_contender = np.split(np.argsort(contender), np.cumsum(np.bincount(contender)))

    def build_contender(contender_index: int, members: list[int]) -> Contender:
        contender_answers = {
            name: values[rows_by_contender[contender_index]] for name, values in answers.items()
        }
        setup, variant = setups[contender_index]
        return Contender(
            model_name=setup.model_name,
            setup=setup if include_setup else None,
            variant=variant if include_setup else None,
            rank=1 + int(is_better[:, contender_index].sum()),
            rating=round(rating[contender_index], 2),
            low=round(rating[contender_index] - margin[contender_index], 2),
            high=round(rating[contender_index] + margin[contender_index], 2),
            close_to_leader=contender_index != members[0]
            and not is_better[members[0], contender_index],
            votes=int(np.count_nonzero(contender_answers["is_first_row"])),
            all_bad=int(
                np.count_nonzero(
                    np.logical_and(contender_answers["is_first_row"], contender_answers["all_bad"])
                )
            ),
            cost_usd=_aggregate_finite_values(contender_answers["cost_usd"], np.mean),
            ttft_ms=_aggregate_finite_values(contender_answers["ttft_ms"], np.median),
            tokens_per_second=_aggregate_finite_values(
                contender_answers["tokens_per_second"], np.median
            ),
            meetings=[
                HeadToHeadRecord(
                    rival=rank_index,
                    wins=int(wins[contender_index, opponent_index]),
                    ties=int(ties[contender_index, opponent_index]),
                    losses=int(wins[opponent_index, contender_index]),
                    too_close=not (
                        is_better[contender_index, opponent_index]
                        or is_better[opponent_index, contender_index]
                    ),
                )
                for rank_index, opponent_index in enumerate(members)
                if was_compared[contender_index, opponent_index]
            ],
        )

    groups: dict[int, list[int]] = {}
    for contender_index in np.argsort(-rating.round(2), kind="stable").tolist():
        groups.setdefault(result.group[contender_index], []).append(contender_index)
    return [
        RankingGroup(
            contenders=[build_contender(contender_index, members) for contender_index in members]
        )
        for members in sorted(groups.values(), key=len, reverse=True)
    ]


def _aggregate_finite_values(
    values: NDArray[np.generic], aggregate: Callable[[FloatArray], np.floating]
) -> float | None:
    """Apply `aggregate` to the finite `values`, or return None if there are none."""
    float_values = values.astype(np.float64)
    # Sorting makes the floating-point sum independent of the row order.
    finite_values = np.sort(float_values[np.isfinite(float_values)])
    return float(aggregate(finite_values)) if len(finite_values) else None
