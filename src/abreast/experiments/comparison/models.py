"""Defines the API models of a comparison. Rates and their differences are fractions."""

from datetime import datetime
from math import floor, log10
from typing import Literal
from uuid import UUID

from pydantic import Field

from abreast.checks.models import Outcome
from abreast.core import limits
from abreast.core.schema import Input, Items, Output
from abreast.experiments.comparison.judges.models import CalibratedRate
from abreast.experiments.decision_settings import DecisionSettings, Goal, Margin
from abreast.experiments.models import Dollars

Conclusion = Literal["better", "no_worse", "worse", "undecided"]
"""The first that holds of `low` > 0, `low` > -margin and `high` < 0, or else `undecided`."""
CaseChange = Literal["fixed", "broken", "added", "removed"]
CaseFilter = Literal["changed", "fixed", "broken", "added", "removed", "must_pass"]
"""`changed` is the broken cases and then the fixed ones. `must_pass` is those that did not pass."""
GateRule = Literal[
    "complete",
    "no_regression",
    "no_worse",
    "tag",
    "must_pass",
    "min_pass_rate",
    "min_tag_pass_rate",
]


class ComparisonQuery(Input):
    """Overrides of the experiment's stored `decision`."""

    baseline: str | None = Field(default=None, min_length=1, max_length=1000)
    """The baseline column, by zero-based index or by name."""
    against: UUID | None = None
    """The experiment or results file that has the baseline.

    The experiment's own id compares its columns with each other.
    """
    goal: Goal | None = None
    margin: Margin | None = None


class ChangedCasesQuery(ComparisonQuery):
    column: int | None = Field(default=None, ge=0)
    """The compared column. The default is the comparison's `focus`."""
    show: CaseFilter = "changed"
    tag: str | None = None
    offset: int = Field(default=0, ge=0, lt=2**31)
    limit: int = Field(default=20, ge=1, le=200)


class BaselineNoise(Output):
    """How much the baseline disagrees with itself between repeats."""

    cases: int
    """The number of cases with at least two checked repeats."""
    unstable_cases: int
    """The number of cases that both passed and failed."""
    disagreement_rate: float
    """The probability that two repeats of one case have different outcomes."""
    text: str


class Baseline(Output):
    source: Literal["column", "experiment", "file"]
    id: UUID
    """The id of the experiment or results file that has the column."""
    title: str
    """The title of that experiment, or the name of that file."""
    column: int
    name: str
    """The name that the sentences use, such as `mini` or `mini in main.json`."""
    noise: BaselineNoise | None


class SideSummary(Output):
    """One side's results on the cases that both sides have."""

    rate: float | None
    """The pass rate. Errors have not passed, and unchecked cells are excluded.

    It is corrected for a judge's bias if the difference is.
    """
    low: float | None
    """The lower bound of this side's own 95% interval. `high` is the upper bound."""
    high: float | None
    cells: int
    errors: int
    unchecked: int
    cost_usd: float | None
    """The mean cost of a cell without an error, or null if a price is unknown."""
    median_duration_ms: float | None


class Difference(Output):
    """The mean of the paired differences, column minus baseline, with its confidence interval.

    `difference`, `low` and `high` are null if no case can be compared.
    """

    cases: int
    difference: float | None
    low: float | None
    high: float | None
    conclusion: Conclusion
    labels: int = 0
    """The number of labels, on both sides, that corrected a judge. If it is 0, none did."""

    def count_decimals(self) -> int:
        """Return the decimal places that give the interval's width two significant digits."""
        width = (self.high or 0) - (self.low or 0)
        return min(max(1 - floor(log10(width or 1)), 0), 12)


class TagComparison(Difference):
    tag: str
    rate: float | None
    baseline_rate: float | None
    fixed: int
    broken: int
    is_gated: bool


class ScoreComparison(Difference):
    """The comparison of one check's numeric scores, in the check's own unit and with no margin."""

    check: int
    """The index of the check in the design."""
    name: str
    mean: float
    baseline_mean: float
    is_higher_better: bool


class MoreEvidence(Input):
    """Options for a copy of an experiment that takes its answers, and generates further ones."""

    repeats: int | None = Field(default=None, ge=1, le=limits.REPEATS_PER_CASE)
    """The total number of repeats. The default is one more, or the same if `limit` is given."""
    limit: int | None = Field(default=None, ge=1)
    """The total number of cases."""
    cap_usd: Dollars | None = None
    """The default is the cap of the original."""


class EvidenceNeeded(Output):
    """What would probably decide an `undecided` comparison."""

    cases: int | None
    """The number of additional cases, or null if no number would."""
    cases_usd: float | None
    """The cost of those cases for all columns, or null if a price is unknown."""
    available_cases: int
    """The number of cases in the set that the experiment's `limit` left out."""
    repeats: int | None
    """The number of additional repeats of each case, or null if no number would."""
    repeats_usd: float | None
    is_repeats_lower_bound: bool
    """True if the run has one repeat, so that the noise between repeats is not yet measured."""
    action: MoreEvidence | None
    """The body of the `POST …/repeats` request that is advised, or null if none would help."""
    text: str


class RecheckSummary(Output):
    """The result of generating the changed cases again. It does not enter the estimate."""

    experiment_id: UUID
    confirmed_fixed: int
    confirmed_broken: int
    noise: int
    pending: int
    text: str


class ComparisonItem(Difference):
    """One column compared with its baseline."""

    column: int
    name: str
    """The column's title or model name, made unique within the experiment."""
    baseline: Baseline
    is_beaten: bool
    """Whether a race showed that the column is not the best. `conclusion` may be `undecided`."""
    detectable_difference: float | None
    """The smallest drop that this comparison would conclude as `worse` with 80% probability."""
    fixed: int
    """The number of cases on which the column passed more often than the baseline."""
    broken: int
    added: int
    """The number of cases that only this experiment has. `removed` are only the baseline's."""
    removed: int
    incomparable: int
    """The number of cases that are left out because their expected values or checks differ."""
    cases_needed: int | None
    """The total number of cases that would probably decide an `undecided` conclusion."""
    needed: EvidenceNeeded | None
    results: SideSummary
    baseline_results: SideSummary
    cost_change: float | None
    """The relative change in cost on the same cases, such as -0.84. It is null if unknown."""
    latency_change: float | None
    """The relative change in the median duration on the same cases."""
    scores: list[ScoreComparison]
    tags: list[TagComparison]
    """The gated tags, and the 50 most frequent others."""
    recheck: RecheckSummary | None
    text: str
    """The conclusion as one sentence, with the difference and its interval."""


class PreferenceItem(Difference):
    """How much more often people chose a column as best than the baseline, on all cases.

    `cases` counts the voted cases. The difference is null unless the votes sample the whole set.
    """

    column: int
    name: str
    differing: Difference | None
    """The difference on only the cases where the checks differ, if a queue was limited to them."""
    wins: int
    """The number of votes that chose the column and not the baseline. `losses` is the reverse."""
    ties: int
    losses: int
    identical: int
    """The number of turns on which both gave the same answer. They are ties without a vote."""
    text: str


class Preference(Output):
    """The pooled votes of the owner and the reviewers, for each column against the baseline."""

    baseline: int
    """The index of the baseline, which is always one of the experiment's own columns."""
    baseline_name: str
    votes: int
    voters: int
    items: list[PreferenceItem]
    notes: list[str]
    method: str


class GateResult(Output):
    rule: GateRule
    column: int | None
    """The column, or null for a rule about the whole run."""
    tag: str | None
    name: str
    """A label that is stable between runs, such as `mini: no regression on billing`."""
    passed: bool
    reason: str


class Gate(Output):
    passed: bool
    results: list[GateResult]
    false_alarm_rate: float | None
    """The probability that an unchanged set-up fails the rules that compare it with the baseline.

    It is an upper bound, except with `require_no_worse`. It is null if there is no such rule.
    """
    detectable_drop: float | None
    """The drop in the pass rate that fails the gate with 80% probability."""
    text: str
    """Whether the gate passed, and its first reason if it did not."""
    reliability: str | None
    """The false-alarm rate and the detectable drop as a sentence."""


class Comparison(Items[ComparisonItem]):
    """Each column's comparison with the baseline. `items` is empty if nothing can be compared."""

    settings: DecisionSettings
    """The stored settings, with the query's overrides."""
    names: list[str]
    """The name of each of the experiment's columns."""
    baseline: Baseline | None
    """The baseline of the `focus` item. Against another run, each item may have its own."""
    recommended: int | None
    """The recommended column, which may be the baseline. It is null if the goal is undecided."""
    focus: int | None
    """The column of the item that `recommendation` is about."""
    recommendation: str
    notes: list[str]
    """Sentences about what limits the comparison, such as unchecked cells or added cases."""
    method: str
    """A paragraph that says how the intervals were computed."""
    calibrated_rates: list[CalibratedRate] = Field(default_factory=list)
    """Each column's pass rate on all its cases. It is empty unless a judge has random labels."""
    is_complete: bool
    """False if the run is still going or was stopped. A decided race is complete."""
    gate: Gate | None
    """It is null if the settings have no gate."""
    preference: Preference | None = None
    """It is null if nobody has voted. Without checks, it determines the recommendation."""


class CaseSide(Output):
    """One side's results on a case, with the repeat that best shows the change."""

    passed: int
    cells: int
    """The number of repeats that have ended."""
    row: int
    """The row index of the repeat that is shown."""
    outcome: Outcome
    text: str
    """The last answer's final text or tool calls, or the error message. It may be truncated."""
    detail: str | None
    """The reasons of the checks that did not pass."""


class ChangedCase(Output):
    case_key: UUID
    case: int | None
    """The zero-based index of the case in this experiment, or null if it was removed."""
    change: CaseChange | None
    """It is null for a must-pass case that did not change."""
    prompt: str
    """The last turn's prompt. It may be truncated."""
    expected: str | None
    tags: list[str]
    must_pass: bool
    result: CaseSide | None
    baseline: CaseSide | None
    recheck: Literal["confirmed", "noise"] | None
    """Whether the change recurred when the case was generated again."""


class ChangedCases(Items[ChangedCase]):
    total: int
    column: int | None


class RecheckOptions(ComparisonQuery):
    """Options for an experiment that generates the fixed and broken cases again."""

    column: int | None = Field(default=None, ge=0)
    """The column whose changed cases are generated. The default is the comparison's `focus`."""
    repeats: int = Field(default=3, ge=1, le=limits.REPEATS_PER_CASE)
    cap_usd: Dollars | None = None


class ResultsFile(Output):
    """An uploaded JSON export of an experiment, whose `id` can be a comparison's `against`."""

    id: UUID
    name: str
    columns: list[str]
    cases: int
    created_at: datetime
