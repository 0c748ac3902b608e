"""Describes the method of a comparison, and what limits it."""

from collections.abc import Iterator, Sequence

from abreast.experiments.baselines import list_comparable_columns
from abreast.experiments.comparison.context import ComparisonContext
from abreast.experiments.comparison.models import ComparisonItem
from abreast.experiments.comparison.recommendation import Recommendation
from abreast.experiments.comparison.wording import (
    format_cost_change,
    format_count,
    format_margin,
    join_names,
)
from abreast.experiments.race_models import RaceStatus


def describe_incompleteness(context: ComparisonContext) -> str | None:
    """Return a sentence about the run that has not finished, if one has not."""
    if context.is_complete:
        return None
    if context.run.header.is_complete:
        return f"The baseline's run, {context.match.other.header.title}, has not finished."
    progress = context.experiment.progress
    state = "is still going" if context.experiment.status == "running" else "was stopped"
    return f"The run {state}, with {progress.done:,} of {progress.cells:,} cells ended."


def iter_notes(
    context: ComparisonContext, items: Sequence[ComparisonItem], recommendation: Recommendation
) -> Iterator[str]:
    if not items:
        return
    if text := describe_incompleteness(context):
        yield f"{text} Only the cases that both sides have ended are compared."
    race = context.run.header.race
    if race:
        yield from _iter_race_notes(race, context.run.header.names)
    if any(item.is_beaten and item.conclusion == "undecided" for item in items):
        yield (
            "A beaten column is shown not to be the best. Measuring its difference from the "
            "baseline takes more cases than that, so its interval can still include zero."
        )
    if not race or context.settings.goal != "best":
        yield from _iter_rival_notes(context, items, recommendation)
    if focus := recommendation.focus:
        if tags := [tag.tag for tag in focus.tags if tag.conclusion == "worse"]:
            yield f"{focus.name} is worse on the tag{'s' * (len(tags) > 1)} {join_names(tags)}."
        if scores := [score.name for score in focus.scores if score.conclusion == "worse"]:
            yield f"{focus.name} has worse scores from {join_names(scores)}."
    yield from _iter_cell_notes(context, items)
    if context.is_across_runs:
        yield from _iter_match_notes(context)
    design, layout = context.plan.design, context.plan.prompt_set.layout
    if len(list_comparable_columns(design, layout)) < len(design.columns):
        yield (
            "The column logged is not compared: it supplies the expected values, so it passes by "
            "construction. A pass means that an answer agrees with the log."
        )
    if context.experiment.origin == "recheck":
        yield "These cases were chosen because they changed, so they do not represent the set."
    elif context.experiment.origin == "repeats":
        yield (
            "This run extends an earlier one. Each further look at the same answers adds to the "
            "chance of a wrong conclusion."
        )


def _iter_race_notes(race: RaceStatus, names: list[str]) -> Iterator[str]:
    columns = list(zip(names, race.columns, strict=True))
    stops = [f"{name}: {column.text}." for name, column in columns if column.text]
    yield " ".join([race.text, *stops])
    if race.is_ended and race.winner is None and race.goal == "best":
        contenders = [name for name, column in columns if column.is_contender]
        yield f"The race could not separate {join_names(contenders)}. A margin would end it sooner."
    if len({column.cases for column in race.columns}) > 1:
        yield (
            "The columns stopped at different points, so their pass rates and differences are on "
            "different cases, and do not rank them."
        )


def _iter_rival_notes(
    context: ComparisonContext, items: Sequence[ComparisonItem], recommendation: Recommendation
) -> Iterator[str]:
    focus = recommendation.focus
    if not focus or recommendation.column != focus.column or context.is_across_runs:
        return
    rivals = [item for item in items if item is not focus]
    if context.settings.goal == "best":
        if names := [item.name for item in rivals if item.conclusion == "better"]:
            yield (
                f"{join_names(names)} {'is' if len(names) == 1 else 'are'} also better than "
                f"{focus.baseline.name}. To see whether {focus.name} leads by more than chance, "
                "make it the baseline."
            )
        return
    for item in rivals:
        if (
            item.cost_change is None
            and item.conclusion != "worse"
            and item.results.cost_usd is None
        ):
            yield f"{item.name} has no known price, so it cannot be recommended as cheaper."
        elif item.conclusion == "undecided" and (item.cost_change or 0) < (focus.cost_change or 0):
            yield (
                f"{item.name} is {format_cost_change(item.cost_change or 0)}, but is not shown to "
                "be no worse."
            )


def _iter_cell_notes(context: ComparisonContext, items: Sequence[ComparisonItem]) -> Iterator[str]:
    sides = {item.baseline.name: item.baseline_results for item in items}
    sides |= {item.name: item.results for item in items}
    if errors := [f"{side.errors:,} of {name}" for name, side in sides.items() if side.errors]:
        yield f"Cells that ended in an error count as not passed: {join_names(errors)}."
    if counts := [
        f"{side.unchecked:,} of {name}" for name, side in sides.items() if side.unchecked
    ]:
        yield (
            f"Some cells are unchecked: {join_names(counts)}. The intervals hold whether they "
            "would have passed or failed."
        )
    if count := max(pairing.checkless_count for pairing in context.pairings.values()):
        yield f"The comparison leaves out {format_count(count, 'case')} that no check applies to."


def _iter_match_notes(context: ComparisonContext) -> Iterator[str]:
    match = context.match
    left_out = [
        format_count(len(cases), noun)
        for cases, noun in (
            (match.added_cases, "added case"),
            (match.removed_cases, "removed case"),
        )
        if len(cases)
    ]
    if left_out:
        yield f"The comparison leaves out {join_names(left_out)}, which only one run has."
    if count := match.incomparable_count:
        yield (
            f"The comparison leaves out {format_count(count, 'case')} whose expected values or "
            "checks differ between the runs."
        )
    checks, other_checks = context.plan.design.checks, match.other.header.design.checks
    unshared = [check.label for index, check in enumerate(checks) if index not in match.checks]
    unshared += (
        check.label
        for index, check in enumerate(other_checks)
        if index not in match.checks.values()
    )
    if unshared:
        yield (
            "The pass rates here leave out the checks that differ between the runs: "
            f"{join_names(list(dict.fromkeys(unshared)))}."
        )
    for index, other_index in match.checks.items():
        if checks[index].version != other_checks[other_index].version:
            yield (
                f"The code of the check {checks[index].value} differs between the runs, which may "
                "itself change the pass rate."
            )


def describe_method(context: ComparisonContext) -> str:
    """Return a paragraph about how the intervals and conclusions were computed."""
    pairings, margin = context.pairings, context.settings.margin
    validity = "has a correction for small samples"
    if context.is_race:
        validity = "comes from a betting test, so it is valid wherever the race stopped"
    if any(pairing.correct_difference() for pairing in pairings.values()):
        validity = (
            "is prediction-powered: in each column, labels on a random sample correct the judge's "
            "results, and the interval includes the uncertainty of that correction"
        )
    interval = "confidence interval" if len(pairings) > 1 else "95% confidence interval"
    sentences = [
        "Each column is compared with its baseline on the same cases. The difference is the mean "
        f"of the differences by case, and its {interval} {validity}."
    ]
    if max(run.header.design.repeats for run in (context.run, context.match.other)) > 1:
        sentences.append("The repeats of a case are averaged, so each case has the same weight.")
    if any(p.case_count and p.sample.clusters.count < p.case_count for p in pairings.values()):
        sentences.append(
            "The cases of one conversation, and duplicate cases, are not counted as independent."
        )
    if len(pairings) > 1:
        quantifier = "both" if len(pairings) == 2 else f"all {len(pairings)}"
        sentences.append(
            f"The intervals are joint: each is widened so that {quantifier} hold together with "
            "95% confidence."
        )
    if context.run.tags:
        sentences.append("The intervals by tag are widened for the number of tags.")
    no_worse = f", no worse if it excludes a drop of {format_margin(margin)}," if margin else ","
    sentences.append(
        f"A column is better if its interval is above zero{no_worse} and "
        f"{'otherwise ' * bool(margin)}worse if it is below zero. An error has not passed."
    )
    return " ".join(sentences)
