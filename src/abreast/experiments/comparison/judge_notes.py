"""Says which figures of a comparison depend on a judge, and whether labels have corrected them."""

from collections.abc import Iterator, Sequence

from abreast.experiments.comparison import corrections
from abreast.experiments.comparison.context import ComparisonContext
from abreast.experiments.comparison.judges import figures
from abreast.experiments.comparison.judges.models import CalibratedRate
from abreast.experiments.comparison.models import ComparisonItem
from abreast.experiments.comparison.runs import Run
from abreast.experiments.comparison.wording import format_count, join_names
from abreast.statistics.prediction_powered import MIN_LABELS


def build_calibrated_rates(run: Run) -> list[CalibratedRate]:
    """Return each column's pass rate on all its cases, or nothing if no judge has a label."""
    return [
        figures.build_rate(column, sample, f"The pass rate of {name}", "label")
        for column, name in enumerate(run.header.names)
        if (sample := corrections.sample_column(run, column))
    ]


def iter_judge_notes(
    context: ComparisonContext, items: Sequence[ComparisonItem], rates: Sequence[CalibratedRate]
) -> Iterator[str]:
    run, checks = context.run, context.plan.design.checks
    indexes = [index for index, check in enumerate(checks) if check.model_name]
    labelled_indexes = corrections.list_labelled_checks(run, indexes)
    for index in indexes:
        if index not in labelled_indexes:
            lack = "no labels from a random sample" if index in run.labels else "no labels"
            name = f"the {checks[index].label} check" if len(checks) == 1 else f"check {index + 1}"
            yield (
                f"The judge of {name}, {checks[index].model_name}, has {lack}, so its bias is not "
                "corrected. Label some answers in the Review tab."
            )
    if indexes and run.header.race:
        yield "The race stopped its columns on the judge's uncorrected results."
    yield from (rate.text for rate in rates)
    if not labelled_indexes:
        return
    if names := [item.name for item in items if item.difference is not None and not item.labels]:
        reason = (
            f"A correction needs {MIN_LABELS} random labels on each side, because a judge's bias "
            "differs by column."
        )
        if context.match.other.header.source == "file":
            reason = (
                "A results file has no labels, so neither side is corrected. Compare with the "
                "baseline's experiment instead, and label both."
            )
        yield f"The difference of {join_names(names)} is the judge's own. {reason}"
    if corrected_items := [item for item in items if item.labels]:
        counts = [
            f"{format_count(item.labels, 'label')} for {item.name}" for item in corrected_items
        ]
        yield (
            f"The differences are corrected with {join_names(counts)}, including the baseline's. "
            "The fixed, broken and must-pass cases and the scores are the judge's own."
        )
    tags = (tag for item in corrected_items for tag in item.tags)
    if names := sorted({tag.tag for tag in tags if tag.difference is not None and not tag.labels}):
        yield f"These tags have too few labels for a correction: {join_names(names)}."
