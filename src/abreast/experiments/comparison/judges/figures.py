"""Builds the figures and sentences that checks and verdicts have in common."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from abreast.experiments.comparison.judges.models import (
    CalibratedRate,
    ConfusionMatrix,
    JudgeBias,
    LabelForecast,
    RateEstimate,
)
from abreast.experiments.comparison.wording import format_count, format_percent, format_points
from abreast.statistics.intervals import estimate_rate
from abreast.statistics.prediction_powered import CorrectedMean, Estimate, JudgedSample

MAX_DISAGREEMENTS = 50


def convert_estimate(estimate: Estimate) -> RateEstimate:
    return RateEstimate(**estimate._asdict())


def build_confusion_matrix(
    classes: Sequence[str],
    people: NDArray[np.intp],
    judge: NDArray[np.intp],
    cluster_ids: NDArray[Any],
) -> ConfusionMatrix:
    """Count the items by their indexes in `classes`. A negative one in `people` is a split."""
    is_decided, size = people >= 0, len(classes)
    people, judge = people[is_decided], judge[is_decided]
    counts = np.bincount(people * size + judge, minlength=size * size).reshape(size, size)
    agreement = None
    if len(people):
        _, clusters = np.unique(cluster_ids[is_decided], return_inverse=True)
        agreed, totals = np.bincount(clusters, people == judge), np.bincount(clusters)
        tallies = [(int(a), int(n - a), 1) for a, n in zip(agreed, totals, strict=True)]
        agreement = convert_estimate(Estimate(*estimate_rate(tallies, by_trial=True)))
    return ConfusionMatrix(classes=[*classes], counts=counts.tolist(), agreement=agreement)


def describe_agreement(judge: str, confusion: ConfusionMatrix, noun: str) -> str:
    if not (agreement := confusion.agreement):
        return f"The judge {judge} has no {noun}s, so its figures are not corrected."
    count = format_count(sum(map(sum, confusion.counts)), noun)
    return (
        f"The judge {judge} agrees with {format_percent(agreement.value)} of {count} "
        f"({_format_interval(agreement)})."
    )


def _format_interval(rate: RateEstimate) -> str:
    return f"95% interval {format_percent(rate.low)} to {format_percent(rate.high)}"


def describe_bias(
    estimate: Estimate | None, subject: str, favoured: tuple[str, str]
) -> JudgeBias | None:
    """`favoured` names the answers that a positive and a negative `estimate` favour."""
    if estimate is None:
        return None
    value, low, high = (format_points(number, signed=True) for number in estimate)
    is_detected = not estimate.low <= 0 <= estimate.high
    text = f"No {subject} bias is shown: {value} points for {favoured[0]} ({low} to {high})."
    if is_detected:
        near, far = map(format_points, sorted([abs(estimate.low), abs(estimate.high)]))
        text = (
            f"The judge favours {favoured[estimate.value < 0]} by "
            f"{format_points(abs(estimate.value))} points (95% interval {near} to {far})."
        )
    return JudgeBias(**estimate._asdict(), is_detected=is_detected, text=text)


def forecast_labels(mean: CorrectedMean, alpha: float = 0.05) -> list[LabelForecast]:
    """Forecast the interval at two and at four times the labels, up to all judged items."""
    count, (_, low, high) = mean.label_count, mean.compute_estimate(alpha)
    totals = {min(factor * count, mean.judged_count) for factor in (2, 4)} - {count}
    return [
        LabelForecast(
            more_labels=total - count,
            half_width=min(mean.forecast_width(total, alpha), high - low) / 2,
        )
        for total in sorted(totals)
    ]


def describe_forecasts(forecasts: Sequence[LabelForecast], width: float, noun: str) -> str:
    if not forecasts:
        return ""
    first, *others = forecasts
    return (
        f"{format_count(first.more_labels, f'more {noun}')} would narrow the interval from "
        f"±{format_points(width / 2)} to about ±{format_points(first.half_width)} points"
        + "".join(
            f", and {other.more_labels:,} more to ±{format_points(other.half_width)}"
            for other in others
        )
        + "."
    )


def build_rate(column: int, sample: JudgedSample, subject: str, noun: str) -> CalibratedRate:
    """Correct the mean of the known items of `sample`. `subject` starts the rate's sentence."""
    sample = sample.select_items(~np.isnan(sample.values))
    rate = CalibratedRate(
        column=column,
        judge_rate=float(sample.values.mean()) if len(sample.values) else None,
        corrected=None,
        labels=sample.label_count,
        missing_labels=sample.missing_label_count,
        forecasts=[],
        text=f"{subject} is unknown.",
    )
    if rate.judge_rate is None:
        return rate
    rate.text = f"{subject} is {format_percent(rate.judge_rate)} by the judge alone"
    if not sample.is_correctable:
        missing = format_count(rate.missing_labels, f"more random {noun}")
        rate.text += f". A correction needs {missing}."
        return rate
    mean = CorrectedMean(sample)
    rate.corrected = corrected = convert_estimate(mean.compute_estimate())
    rate.forecasts = forecast_labels(mean)
    rate.text += (
        f", and {format_percent(corrected.value)} ({_format_interval(corrected)}) when corrected "
        f"with {format_count(rate.labels, noun)}."
    )
    return rate
