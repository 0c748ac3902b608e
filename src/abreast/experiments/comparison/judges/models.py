"""Defines the API models of a judge's calibration. Rates and their differences are fractions."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from abreast.core import limits
from abreast.core.schema import Input, Output
from abreast.providers.models import ModelName


class RateEstimate(Output):
    value: float
    low: float
    """The lower bound of the 95% confidence interval. `high` is the upper bound."""
    high: float


class JudgeBias(RateEstimate):
    is_detected: bool
    """Whether the interval excludes zero."""
    text: str


class LabelForecast(Output):
    more_labels: int
    half_width: float
    """The expected half-width of the corrected interval with that many more labels."""


class CalibratedRate(Output):
    """A column's pass rate, or the share of the turns on which it is preferred to the baseline.

    In a preference, a tie counts half.
    """

    column: int
    judge_rate: float | None
    """The rate by the judge alone."""
    corrected: RateEstimate | None
    """It is null until the column has enough labels from the queue of all cases."""
    labels: int
    """The number of answers or turns that have such a label or vote."""
    missing_labels: int
    """The number of further labels that a correction requires."""
    forecasts: list[LabelForecast]
    text: str


class ConfusionMatrix(Output):
    """The number of items by people's majority and the judge's result. Even splits are left out."""

    classes: list[str]
    counts: list[list[int]]
    """`counts[i][j]` has the items that people put in class i and the judge in class j."""
    agreement: RateEstimate | None


class Disagreement(Output):
    row: int
    column: int
    prompt: str
    """It may be truncated, as may `answer`."""
    answer: str
    judge: str
    """The judge's class. `people` is that of their majority."""
    people: str
    reasons: str
    """The judge's explanation."""
    notes: list[str]
    """The notes of the labels or votes."""


class JudgeCalibration(Output):
    """One judge model under one rubric, measured on an experiment."""

    kind: Literal["check", "verdict"]
    check: int | None
    """The index of the check in the design, or null for pairwise verdicts."""
    model_name: str
    rubric: str | None
    """It is null for a check that has no rubric of its own."""
    labels: int
    """The number of answers or pairs that both the judge and people rated, in any selection."""
    confusion: ConfusionMatrix
    length_bias: JudgeBias | None
    """The judge's advantage for longer answers, among those that people rate alike."""
    position_bias: JudgeBias | None
    """The share of requests that favour the first answer, less the share that favour the second."""
    rates: list[CalibratedRate]
    disagreement_count: int
    disagreements: list[Disagreement]
    """The first 50."""
    text: str


class Calibration(Output):
    names: list[str]
    """The name of each of the experiment's columns."""
    baseline: int
    """The column with which pairwise verdicts are compared."""
    items: list[JudgeCalibration]


class NewJudgeTrial(Input):
    """A changed rubric or model, to be tried on the labelled answers of a check."""

    check: int = Field(ge=0, lt=limits.CHECKS_PER_EXPERIMENT)
    rubric: (
        Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=20_000)]
        | None
    ) = None
    """The default is the check's own. So is that of `model_name`."""
    model_name: ModelName | None = None
    dry_run: bool = False
    """If true, returns the number of requests and their cost, and sends none."""


class JudgeTrialResult(Output):
    before: ConfusionMatrix
    """The check's own results on the answers that the trial graded."""
    after: ConfusionMatrix
    length_bias: JudgeBias | None
    change: RateEstimate | None
    """The paired change in the share of answers on which the judge agrees with people."""
    failures: int
    """The number of answers that the judge could not grade. They are left out."""
    disagreements: list[Disagreement]
    text: str


class JudgeTrial(Output):
    answers: int
    requests: int
    likely_usd: float | None
    """A rough estimate of the cost, or null if the model's price is unknown."""
    result: JudgeTrialResult | None
    """It is null in a dry run."""
