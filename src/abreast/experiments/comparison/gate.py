"""Evaluates the rules of a gate, and states how reliable they are."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import prod

import numpy as np

from abreast.cases.models import MUST_PASS_TAG
from abreast.experiments.comparison import corrections, wording
from abreast.experiments.comparison.context import ComparisonContext
from abreast.experiments.comparison.items import describe_difference
from abreast.experiments.comparison.missing_evidence import find_missing_evidence
from abreast.experiments.comparison.models import ComparisonItem, Gate, GateResult, GateRule
from abreast.experiments.comparison.notes import describe_incompleteness
from abreast.experiments.comparison.pairing import Pairing
from abreast.experiments.comparison.runs import Code, Indexes, Mask
from abreast.experiments.comparison.sides import compute_mean
from abreast.statistics import paired, power
from abreast.statistics.prediction_powered import CorrectedMean

_FAMILY_FALSE_ALARM_RATE = paired.ALPHA / 2
_MAX_LISTED_CASES = 10
_TOLERANCE = 1e-12


def mask_must_pass_cases(context: ComparisonContext) -> Mask:
    return context.run.mask_tags([MUST_PASS_TAG, *context.settings.gate.must_pass_tags])


def find_must_pass_failures(context: ComparisonContext, column: int) -> Indexes:
    """Return the must-pass cases with an ended cell in `column` that did not pass."""
    outcomes = context.run.outcomes[column]
    has_failure = np.any((outcomes != Code.PASSED) & (outcomes != Code.PENDING), axis=1)
    return np.flatnonzero(mask_must_pass_cases(context) & has_failure)


def evaluate_gate(
    context: ComparisonContext, items: Sequence[ComparisonItem], recommendation: str
) -> Gate | None:
    settings = context.settings.gate
    if not settings.is_enabled:
        return None
    problem = describe_incompleteness(context)
    if context.run.race_cluster_size and mask_must_pass_cases(context).any():
        problem = problem or "A race may leave out must-pass cases. Run them without a race."
    if settings.needs_baseline:
        problem = problem or (find_missing_evidence(context, items) if items else recommendation)
    results = [
        GateResult(
            rule="complete",
            column=None,
            tag=None,
            name="complete run",
            passed=not problem,
            reason=problem or "The run finished.",
        )
    ]
    items_by_column = {item.column: item for item in items}
    is_baseline_exempt = settings.needs_baseline and not context.is_across_runs
    exempt_columns = set(context.baseline_columns.values()) if is_baseline_exempt else set()
    for column in range(len(context.plan.design.columns)):
        rules = _ColumnRules(context, column)
        if item := items_by_column.get(column):
            results += rules.iter_baseline_results(item)
        if column not in exempt_columns:
            results += rules.iter_threshold_results()
    reasons = [result.reason for result in results if not result.passed]
    text = f"The gate failed. {reasons[0]}" if reasons else "The gate passed."
    if len(reasons) > 1:
        text += f" {wording.format_count(len(reasons) - 1, 'other rule')} failed too."
    false_alarm_rate, detectable_drop, reliability = _estimate_reliability(context, items)
    return Gate(
        passed=not reasons,
        results=results,
        false_alarm_rate=false_alarm_rate,
        detectable_drop=detectable_drop,
        text=text,
        reliability=reliability,
    )


class _ColumnRules:
    def __init__(self, context: ComparisonContext, column: int) -> None:
        self._context, self._column = context, column
        self._name = context.run.header.names[column]

    def _build_result(
        self, rule: GateRule, label: str, passed: bool, reason: str, tag: str | None = None
    ) -> GateResult:
        name = f"{self._name}: {label}" + (f" on {tag}" if tag else "")
        return GateResult(
            rule=rule, column=self._column, tag=tag, name=name, passed=passed, reason=reason
        )

    def iter_baseline_results(self, item: ComparisonItem) -> Iterator[GateResult]:
        settings, margin = self._context.settings.gate, self._context.settings.margin
        if settings.require_no_worse:
            passed = item.conclusion in ("better", "no_worse")
            reason = item.text
            if item.conclusion == "undecided" and item.difference is not None:
                drop = f"a drop of {wording.format_margin(margin)}" if margin else "a drop"
                reason = f"{item.text.removesuffix('.')}, which does not rule out {drop}."
            reason += self._describe_paired_correction(item.labels)
            yield self._build_result("no_worse", "no worse", passed, reason)
        elif settings.fail_on_regression:
            passed = item.conclusion != "worse"
            reason = item.text + self._describe_paired_correction(item.labels)
            yield self._build_result("no_regression", "no regression", passed, reason)
        for tag in item.tags:
            if tag.is_gated:
                passed = tag.conclusion != "worse" and tag.difference is not None
                count = len(self._context.pairings) * len(set(settings.tags))
                text = describe_difference(item.name, item.baseline.name, tag, margin, count)
                reason = f"On the tag {tag.tag}, {text}."
                reason += self._describe_paired_correction(tag.labels)
                yield self._build_result("tag", "no regression", passed, reason, tag.tag)

    def _describe_paired_correction(self, label_count: int) -> str:
        context = self._context
        if context.run.labels and context.match.other.header.source == "file":
            return " Neither side's judge is corrected, because a results file has no labels."
        return _describe_correction(context, label_count)

    def iter_threshold_results(self) -> Iterator[GateResult]:
        settings, tags = self._context.settings.gate, self._context.run.tags
        for tag in dict.fromkeys(settings.must_pass_tags):
            if tag not in tags:
                reason = f"No case has the must-pass tag {tag}."
                yield self._build_result("must_pass", "must pass", False, reason, tag)
        if total := int(np.count_nonzero(mask_must_pass_cases(self._context))):
            yield self._evaluate_must_pass(total)
        if settings.min_pass_rate is not None:
            yield self._evaluate_rate(settings.min_pass_rate, None)
        for tag, minimum in settings.min_tag_pass_rates.items():
            yield self._evaluate_rate(minimum, tag)

    def _evaluate_must_pass(self, total: int) -> GateResult:
        failures = find_must_pass_failures(self._context, self._column)
        cases = wording.format_count(total, "must-pass case")
        reason = f"{self._name} passed {total:,} of {cases}."
        if count := len(failures):
            numbers = "cases " if count > 1 else "case "
            numbers += ", ".join(map(str, failures[:_MAX_LISTED_CASES] + 1))
            numbers += ", …" * (count > _MAX_LISTED_CASES)
            reason = f"{self._name} did not pass {count:,} of {cases} ({numbers})."
        return self._build_result("must_pass", "must pass", not count, reason)

    def _evaluate_rate(self, minimum: float, tag: str | None) -> GateResult:
        """Require the pass rate to reach `minimum` even if no unchecked cell passed."""
        run = self._context.run
        codes = run.outcomes[self._column]
        if tag:
            codes = codes[run.mask_tags([tag])]
        counts = ((codes != Code.ANSWERED) & (codes != Code.PENDING)).sum(axis=1)
        rate = compute_mean((codes == Code.PASSED).sum(axis=1) / np.where(counts, counts, np.nan))
        if mean := self._correct_rate(tag):
            rate = mean.compute_estimate().value
        passed = rate is not None and rate >= minimum - _TOLERANCE
        scope = f" on the tag {tag}" if tag else ""
        reason = f"{self._name} has no checked case{scope}."
        if rate is not None:
            unchecked = int(np.count_nonzero(codes == Code.UNCHECKED))
            cells = wording.format_count(unchecked, "unchecked cell")
            reason = (
                f"{self._name} has a pass rate of {wording.format_percent(rate)}{scope}"
                + (f" if its {cells} failed" if unchecked else "")
                + f", which {'reaches' if passed else 'is below'} the minimum of "
                + f"{minimum * 100:g}%."
                + _describe_correction(self._context, mean.label_count if mean else 0)
            )
        rule: GateRule = "min_tag_pass_rate" if tag else "min_pass_rate"
        return self._build_result(rule, "minimum pass rate", passed, reason, tag)

    def _correct_rate(self, tag: str | None) -> CorrectedMean | None:
        """Return the corrected pass rate if no unchecked cell passed, or None without labels."""
        run = self._context.run
        if not (sample := corrections.sample_column(run, self._column)):
            return None
        is_counted = ~np.isin(run.outcomes[self._column], (Code.ANSWERED, Code.PENDING))
        if tag:
            is_counted &= run.mask_tags([tag])[:, None]
        sample = replace(sample, values=np.nan_to_num(sample.values))
        sample = sample.select_items(is_counted.ravel())
        return CorrectedMean(sample) if sample.label_count and sample.is_correctable else None


def _describe_correction(context: ComparisonContext, label_count: int) -> str:
    """Return a sentence, after a space, about a figure that depends on a judge."""
    if label_count:
        return f" This is corrected with {wording.format_count(label_count, 'label')}."
    has_judge = any(check.model_name for check in context.plan.design.checks)
    return " The judge is not corrected, for lack of labels." * has_judge


def _list_small_tags(context: ComparisonContext, items: Sequence[ComparisonItem]) -> list[str]:
    """Return the gated tags on which no drop would be `worse` with the stated power."""
    tags = dict.fromkeys(context.settings.gate.tags)
    alpha, margin = paired.adjust_alpha(len(items), len(tags)), context.settings.margin
    return [
        tag
        for tag in tags
        if any(
            len(cases := pairing.find_cases(context.run.tags.get(tag, np.arange(0))))
            and not (
                corrections.estimate_detectable_difference(mean, alpha, margin)
                if (mean := pairing.correct_difference(cases))
                else power.compute_detectable_difference(
                    pairing.sample.select_cases(cases), alpha, margin
                )
            )
            for pairing in context.pairings.values()
        )
    ]


def _estimate_no_worse_failure_rate(context: ComparisonContext, pairing: Pairing) -> float:
    alpha, margin = context.power_alpha, context.settings.margin
    if mean := pairing.correct_difference():
        return corrections.estimate_no_worse_failure_rate(mean, alpha, margin)
    return power.compute_no_worse_failure_rate(pairing.gate_sample, alpha, margin)


def _estimate_reliability(
    context: ComparisonContext, items: Sequence[ComparisonItem]
) -> tuple[float | None, float | None, str | None]:
    """Return the false-alarm rate, the detectable drop, and both as sentences."""
    settings, margin = context.settings.gate, context.settings.margin
    if not (settings.needs_baseline and items) or any(item.difference is None for item in items):
        return None, None, None
    rate = _FAMILY_FALSE_ALARM_RATE * bool(settings.tags)
    drop, qualifier, catch_text = None, "at most", ""
    if settings.require_no_worse:
        rates_by_baseline = defaultdict(list)
        for pairing in context.pairings.values():
            rates_by_baseline[pairing.baseline.column].append(
                _estimate_no_worse_failure_rate(context, pairing)
            )
        pass_probability = prod(
            1 - power.combine_failure_rates(rates) for rates in rates_by_baseline.values()
        )
        rate = min(rate + 1 - pass_probability, 1)
        drop, qualifier = margin, "about"
        size = f"a drop of {wording.format_margin(margin)} or more" if margin else "any drop"
        catch_text = f" It catches {size} at least 94% of the time."
        if rate > 2 * paired.ALPHA:
            catch_text += " A wider margin or more cases would make false alarms rarer."
    elif settings.fail_on_regression:
        rate += _FAMILY_FALSE_ALARM_RATE
        drops = [item.detectable_difference for item in items]
        drop = None if None in drops else max(filter(None, drops), default=None)
        catch_text = (
            f" It catches a drop of {wording.format_points(drop)} points about 80% of the time."
            if drop
            else " It has too few cases to catch any drop reliably."
        )
    if any(item.results.errors for item in items):
        qualifier = "about"  # `find_missing_evidence` then applies a second test.
    if context.experiment.origin == "repeats":
        catch_text += " These figures are for one look, and each extension of a run adds one."
    if small_tags := _list_small_tags(context, items):
        names = wording.join_names(small_tags)
        catch_text += f" It has too few cases to catch any drop reliably on {names}."
    has_thresholds = (
        settings.min_pass_rate is not None
        or settings.min_tag_pass_rates
        or mask_must_pass_cases(context).any()
    )
    subject = "the comparison with the baseline" if has_thresholds else "this gate"
    frequency = f"{qualifier} {wording.format_percent(rate)}"
    return rate, drop, f"An unchanged set-up fails {subject} {frequency} of the time.{catch_text}"
