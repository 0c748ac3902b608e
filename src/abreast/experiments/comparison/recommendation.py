"""Recommends a column in one sentence."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from abreast.experiments.comparison import races, wording
from abreast.experiments.comparison.context import ComparisonContext
from abreast.experiments.comparison.evidence import suggest_margin
from abreast.experiments.comparison.items import compare_cases
from abreast.experiments.comparison.models import ComparisonItem, Conclusion
from abreast.experiments.comparison.sides import get_cost_direction
from abreast.experiments.race_models import RaceStatus

_URGENCY: tuple[Conclusion, ...] = ("worse", "undecided", "better", "no_worse")
_ACCEPTED: tuple[Conclusion, ...] = ("better", "no_worse")


class Recommendation(NamedTuple):
    column: int | None
    focus: ComparisonItem | None
    text: str


def recommend_column(context: ComparisonContext, items: Sequence[ComparisonItem]) -> Recommendation:
    compared_items = [item for item in items if item.difference is not None]
    if not compared_items:
        return Recommendation(None, next(iter(items), None), _describe_no_result(context))
    if context.is_complete and all(
        context.pairings[item.column].is_mostly_unscored for item in compared_items
    ):
        text = "Undecided: most cases have an error or are unchecked on one side; retry them."
        return Recommendation(None, compared_items[0], text)
    column, focus, text = _Recommender(context, compared_items, len(items)).choose_column()
    if context.experiment.origin == "recheck":
        return Recommendation(None, focus, f"On the rechecked cases only: {text}.")
    if context.is_complete:
        return Recommendation(column, focus, f"{text}.")
    # A fixed-size interval is not valid if it is read until it shows a difference.
    is_running = context.experiment.status == "running"
    cases = f"{focus.cases if focus else 0:,} of {context.plan.case_count:,} cases"
    prefix = f"So far, on {cases}" if is_running else f"On {cases}"
    return Recommendation(None if is_running else column, focus, f"{prefix}: {text}.")


def _describe_no_result(context: ComparisonContext) -> str:
    match = context.match
    if context.obstacle:
        return context.obstacle
    if not len(match.cases):
        return f"No case of this run is in {match.other.header.title}, so nothing is compared."
    if not match.is_comparable.any():
        return "Every shared case has other expected values in the baseline; run it again."
    if context.experiment.status == "running":
        return "No case has been checked on both sides yet."
    return "No case has been checked on both sides, so nothing is compared."


class _Recommender:
    """Chooses among the items that have a difference. Its texts have no full stop."""

    def __init__(
        self, context: ComparisonContext, items: list[ComparisonItem], column_count: int
    ) -> None:
        self._context, self._items = context, items
        self._margin = context.settings.margin
        self._is_final = context.is_complete and context.experiment.origin != "recheck"
        self._can_keep_baseline = (
            self._is_final and len(items) == column_count and not context.is_across_runs
        )
        self._cost_directions = {
            item.column: get_cost_direction(context.pairings[item.column], context.alpha)
            for item in items
        }

    def choose_column(self) -> Recommendation:
        if len({item.baseline.column for item in self._items}) > 1:
            return self._report_most_urgent()
        context, race = self._context, self._context.run.header.race
        if context.settings.goal == "cheapest":
            return self._choose_cheapest()
        # A race ranks its columns by the judge's own results, which labels overrule.
        is_corrected = any(item.labels for item in self._items)
        if race and race.goal == "best" and not context.is_across_runs and not is_corrected:
            return self._choose_from_race(race)
        return self._choose_best(
            sorted(self._items, key=lambda item: (-(item.difference or 0), item.cost_change or 0))
        )

    def _choose_from_race(self, race: RaceStatus) -> Recommendation:
        """Columns that stopped at different points are ranked by the race, not by differences."""
        items = {item.column: item for item in self._items}
        last_item = max(self._items, key=lambda item: race.columns[item.column].cases)
        verdict = "won the race"
        if sum(column.is_contender for column in race.columns) > 1:
            verdict = f"is within {wording.format_margin(race.margin)} of the best in the race"
        if race.winner == last_item.baseline.column:
            subject = "it" if self._can_keep_baseline else last_item.baseline.name
            return self._keep_baseline(
                last_item, f"{subject} {verdict}; {self._describe_item(last_item)}"
            )
        if race.winner is not None and (winner := items.get(race.winner)):
            text = self._describe_choice(winner).removeprefix(f"{winner.name} ")
            return Recommendation(winner.column, winner, f"{winner.name} {verdict}: it {text}")
        contenders = [items[i] for i in races.rank_contenders(self._context.run) if i in items]
        return self._choose_best(contenders or [last_item])

    def _report_most_urgent(self) -> Recommendation:
        """Columns with different baselines cannot be ranked, so a regression comes first."""
        focus = min(
            self._items, key=lambda item: (_URGENCY.index(item.conclusion), item.difference or 0)
        )
        counts = Counter(item.conclusion for item in self._items if item is not focus)
        others = wording.join_names(
            [
                f"{count} {'is' if count == 1 else 'are'} {conclusion.replace('_', ' ')}"
                for conclusion in _URGENCY
                if (count := counts[conclusion])
            ]
        )
        return Recommendation(None, focus, f"{self._describe_item(focus)}; of the rest, {others}")

    def _choose_best(self, items: list[ComparisonItem]) -> Recommendation:
        """Choose among `items`, which are ordered from the most promising."""
        if best := next((item for item in items if item.conclusion == "better"), None):
            return Recommendation(best.column, best, self._describe_choice(best))
        open_items = [item for item in items if (item.high or 0) >= self._margin]
        if not open_items:
            focus = items[0]
            reason, margin = self._describe_item(focus), wording.format_margin(self._margin)
            if self._can_keep_baseline and len(self._items) > 1:
                all_worse = all(item.conclusion == "worse" for item in self._items)
                reason = (
                    f"every other column is worse; at best, {reason}"
                    if all_worse
                    else "no other column is better" + f" by {margin} or more" * bool(self._margin)
                )
            elif self._can_keep_baseline and focus.conclusion == "no_worse":
                reason = f"{focus.name} is within {margin} of it"
                reason += self._describe_cost(focus, is_rejected=True)
            return self._keep_baseline(focus, reason)
        focus = open_items[0]
        if focus.conclusion == "no_worse":
            text = f"{self._describe_item(focus)}, but is not shown to be better"
            return Recommendation(None, focus, text + self._suggest_reading(focus))
        return self._report_undecided(focus)

    def _choose_cheapest(self) -> Recommendation:
        directions = self._cost_directions
        items = sorted(self._items, key=lambda item: item.cost_change or 0)
        cheaper_items = [item for item in items if directions[item.column] == -1]
        if best := next((item for item in cheaper_items if item.conclusion in _ACCEPTED), None):
            return Recommendation(best.column, best, self._describe_choice(best))
        for item in cheaper_items:
            if item.conclusion == "undecided":
                return self._report_undecided(item)
        for item in items:
            if directions[item.column] is None and item.conclusion != "worse":
                unpriced = item.name if item.results.cost_usd is None else item.baseline.name
                text = f"{self._describe_item(item)}, but the price of {unpriced} is unknown"
                return Recommendation(None, item, text)
        for item in items:
            is_probably_cheaper = not directions[item.column] and (item.cost_change or 0) < 0
            if is_probably_cheaper and item.conclusion != "worse":
                text = f"{self._describe_item(item)}, but is not shown to cost less"
                return Recommendation(None, item, text)
        if cheaper_items:
            focus = max(cheaper_items, key=lambda item: item.difference or 0)
            return self._keep_baseline(
                focus, self._describe_item(focus) + self._describe_cost(focus)
            )
        focus = items[0]
        if len(items) == 1 or not self._can_keep_baseline:
            conjunction = "but" if focus.conclusion in _ACCEPTED else "and"
            cost = f", {conjunction} is not shown to cost less"
            if directions[focus.column] and focus.cost_change is not None:
                cost = f", {conjunction} is {wording.format_cost_change(focus.cost_change)}"
            return self._keep_baseline(focus, self._describe_item(focus) + cost)
        return self._keep_baseline(focus, "no other column is both cheaper and no worse")

    def _keep_baseline(self, focus: ComparisonItem, reason: str) -> Recommendation:
        reason += self._suggest_reading(focus) if focus.conclusion == "worse" else ""
        if not self._can_keep_baseline:
            return Recommendation(None, focus, reason)
        return Recommendation(focus.baseline.column, focus, f"Keep {focus.baseline.name}: {reason}")

    def _report_undecided(self, item: ComparisonItem) -> Recommendation:
        text = self._describe_item(item) + self._describe_cost(item)
        if not self._is_final:
            return Recommendation(None, item, text)
        case_count = item.needed.cases if item.needed else None
        lacks_margin = not self._margin and self._context.settings.goal == "cheapest"
        if lacks_margin and (margin := suggest_margin(item)):
            text += f"; a margin of {margin} would accept it"
        elif case_count:
            cases = wording.format_count(case_count, "more case")
            text += f"; about {cases} would probably decide it"
        return Recommendation(None, item, f"Undecided: {text}")

    def _describe_choice(self, item: ComparisonItem) -> str:
        return self._describe_item(item) + self._describe_cost(item) + self._suggest_reading(item)

    def _describe_item(self, item: ComparisonItem) -> str:
        text = item.text.removesuffix(".")
        if item.conclusion == "no_worse":
            margin = wording.format_margin(self._margin)
            text = f"{item.name} is no worse than {item.baseline.name} within {margin}"
        correction = f", as corrected with {wording.format_count(item.labels, 'label')}"
        return text + correction * bool(item.labels) + self._describe_errors(item)

    def _describe_errors(self, item: ComparisonItem) -> str:
        """Return a clause if errors favour a conclusion that the other cases do not support."""
        is_worse = item.conclusion == "worse"
        errors = (item.results if is_worse else item.baseline_results).errors
        if item.conclusion == "undecided" or not errors:
            return ""
        pairing = self._context.pairings[item.column]
        scored = compare_cases(pairing, pairing.is_scored, self._context.alpha, self._margin)
        if scored.conclusion == item.conclusion:
            return ""
        name = item.name if is_worse else item.baseline.name
        return f", counting {wording.format_count(errors, 'error')} of {name} as not passed"

    def _describe_cost(self, item: ComparisonItem, *, is_rejected: bool = False) -> str:
        direction = self._cost_directions[item.column]
        if not direction or item.cost_change is None:
            return ""
        is_contrast = item.conclusion in (_ACCEPTED if direction > 0 else ("worse",))
        conjunction = "though" if is_contrast != is_rejected else "and"
        verb = "is " * (item.conclusion == "undecided")
        return f", {conjunction} {verb}{wording.format_cost_change(item.cost_change)}"

    def _suggest_reading(self, item: ComparisonItem) -> str:
        if not item.broken or item.labels:
            return ""
        cases = "case" if item.broken == 1 else f"{item.broken:,} cases"
        return f"; read the {cases} that it broke"
