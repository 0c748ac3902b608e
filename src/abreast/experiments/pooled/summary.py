"""Computes the ranking, the pass rates and the agreement from people's votes and labels."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean
from uuid import UUID

import numpy as np

from abreast.experiments.comparison.context import ComparisonContext
from abreast.experiments.comparison.preference import build_preference
from abreast.experiments.comparison.runs import Code
from abreast.experiments.comparison.turn_votes import TurnVotes
from abreast.experiments.pooled.items import CellLabel, Evidence, Item
from abreast.experiments.pooled.models import (
    ColumnStanding,
    Estimate95,
    LabelledRate,
    PeopleAgreement,
    PooledReview,
    Voter,
)
from abreast.statistics.bradley_terry import PairwiseComparisons, fit_bradley_terry
from abreast.statistics.paired import PASS_RANGE
from abreast.statistics.stratified import (
    KNOWN_STRATUM,
    MeanEstimate,
    StratifiedSample,
    estimate_kappa,
    estimate_mean,
)
from abreast.votes.ratings import compute_ratings


def summarize_evidence(context: ComparisonContext, evidence: Evidence | None) -> PooledReview:
    names = context.run.header.names
    return PooledReview(
        names=names,
        voters=list(_iter_voters(evidence)) if evidence else [],
        ranking=_rank_columns(evidence, len(names)) if evidence and evidence.votes else [],
        preference=evidence
        and build_preference(context, TurnVotes(evidence.turns, evidence.votes)),
        pass_rates=list(_iter_pass_rates(context, evidence)) if evidence else [],
        vote_agreement=evidence and _measure_agreement(evidence.voted_items),
        label_agreement=evidence and _measure_agreement(evidence.labelled_items),
    )


def _convert_estimate(estimate: MeanEstimate) -> Estimate95:
    return Estimate95(value=estimate.mean, low=estimate.low, high=estimate.high)


def _iter_voters(evidence: Evidence) -> Iterator[Voter]:
    items_by_voter: dict[UUID | None, list[Item]] = defaultdict(list)
    for item in (*evidence.voted_items, *evidence.labelled_items):
        for reviewer_id in item.ratings:
            items_by_voter[reviewer_id].append(item)
    for reviewer_id in (None, *evidence.reviewer_names):
        if not (items := items_by_voter[reviewer_id]):
            continue
        ratings = [item.ratings[reviewer_id] for item in items]
        label_count = sum(isinstance(rating, CellLabel) for rating in ratings)
        agreement_rates = [
            (item.choices.count(item.choices[[*item.ratings].index(reviewer_id)]) - 1) / other_count
            for item in items
            if (other_count := len(item.ratings) - 1)
        ]
        yield Voter(
            reviewer_id=reviewer_id,
            name=evidence.reviewer_names.get(reviewer_id),
            votes=len(ratings) - label_count,
            labels=label_count,
            not_blind=sum(not rating.blind for rating in ratings),
            shared_items=len(agreement_rates),
            agreement_rate=fmean(agreement_rates) if agreement_rates else None,
        )


def _rank_columns(evidence: Evidence, column_count: int) -> list[ColumnStanding]:
    votes, turns = evidence.votes, evidence.turns
    pairs = np.array([pair for vote in votes for pair in vote.pairs], np.int64).reshape(-1, 3)
    cluster_ids = np.repeat(
        turns.cluster_ids[turns.find_indexes(votes)].astype(np.int64),
        [len(vote.pairs) for vote in votes],
    )
    first, second, tied = pairs.T
    fit = fit_bradley_terry(PairwiseComparisons(first, second, tied > 0, cluster_ids), column_count)
    (ratings, margins), is_better = compute_ratings(fit), fit.compute_superiority_matrix()
    standings = [
        ColumnStanding(
            column=column,
            rank=1 + int(is_better[:, column].sum()),
            group=int(fit.group[column]),
            rating=Estimate95(
                value=round(ratings[column], 2),
                low=round(ratings[column] - margins[column], 2),
                high=round(ratings[column] + margins[column], 2),
            ),
            wins=int(fit.wins[column].sum()),
            ties=int(fit.ties[column].sum()),
            losses=int(fit.wins[:, column].sum()),
        )
        for column in np.unique(pairs[:, :2]).tolist()
    ]
    return sorted(standings, key=lambda standing: (standing.group, -standing.rating.value))


def _iter_pass_rates(context: ComparisonContext, evidence: Evidence) -> Iterator[LabelledRate]:
    groups: dict[tuple[int, int], list[CellLabel]] = defaultdict(list)
    for label in evidence.labels:
        groups[-1 if label.check_index is None else label.check_index, label.column].append(label)
    rows, run = evidence.rows, context.run
    for (_, column), labels in sorted(groups.items()):
        is_error = run.outcomes[column].ravel() == Code.ERROR
        is_answered = rows.is_answered[:, column] & ~is_error[rows.keys]
        sample = rows.build_sample(is_answered, labels, [x.outcome == "pass" for x in labels])
        error_rows = np.flatnonzero(is_error)
        is_overall = not sample.select_units(is_answered).has_unrated_stratum()
        if not is_overall:
            is_differing = rows.compute_strata(labels) > 0
            is_answered &= is_differing
            error_rows = np.intersect1d(error_rows, rows.keys[is_differing])
        sample = sample.select_units(is_answered)
        if np.isnan(sample.values).all():
            continue
        yield LabelledRate(
            column=column,
            check_index=labels[0].check_index,
            selection="all" if is_overall else "differing",
            labels=len(labels),
            cases=len(np.unique(sample.case_ids[~np.isnan(sample.values)])),
            rate=_convert_estimate(estimate_mean(_append_errors(context, sample, error_rows))),
        )


def _append_errors(
    context: ComparisonContext, sample: StratifiedSample, error_rows: np.ndarray
) -> StratifiedSample:
    """Return `sample` as pass rates, with a known failure for each of `error_rows`."""
    case_ids, cluster_keys = error_rows // context.plan.design.repeats, context.run.cluster_keys
    return replace(
        sample,
        values=np.r_[sample.values, np.full(len(case_ids), np.nan)],
        strata=np.r_[sample.strata, np.full(len(case_ids), KNOWN_STRATUM)],
        case_ids=np.r_[sample.case_ids, case_ids],
        cluster_ids=np.r_[
            sample.cluster_ids, case_ids if cluster_keys is None else cluster_keys[case_ids]
        ],
        value_range=PASS_RANGE,
    )


def _measure_agreement(items: list[Item]) -> PeopleAgreement | None:
    shared_items = [item for item in items if len(item.ratings) > 1]
    if not shared_items:
        return None
    cluster_ids = np.array([item.cluster_id for item in shared_items], np.uint64)
    rate, kappa = estimate_kappa([item.choices for item in shared_items], cluster_ids)
    return PeopleAgreement(
        items=len(shared_items),
        splits=sum(item.is_split for item in shared_items),
        rate=rate,
        kappa=kappa and _convert_estimate(kappa),
    )
