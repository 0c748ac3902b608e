"""Loads everything that a comparison is computed from."""

from dataclasses import dataclass, field
from functools import cached_property
from uuid import UUID

from abreast.core.errors import NotFoundError
from abreast.core.text import sanitize_text
from abreast.db.pool import Connection
from abreast.experiments import baselines, store
from abreast.experiments.comparison import experiment_runs, results_files
from abreast.experiments.comparison.criteria import match_checks
from abreast.experiments.comparison.models import ComparisonQuery
from abreast.experiments.comparison.other_runs import match_other_run
from abreast.experiments.comparison.pairing import Pairing, RunMatch
from abreast.experiments.comparison.runs import Run, RunHeader
from abreast.experiments.decision_settings import DecisionSettings
from abreast.experiments.models import Experiment
from abreast.experiments.plan import ExperimentPlan
from abreast.statistics.betting import compute_equivalent_alpha
from abreast.statistics.paired import adjust_alpha


@dataclass(frozen=True)
class RunSource:
    header: RunHeader
    plan: ExperimentPlan | None
    """None for a results file."""


@dataclass(frozen=True)
class ComparisonContext:
    experiment: Experiment
    plan: ExperimentPlan
    settings: DecisionSettings
    run: Run
    match: RunMatch
    other_plan: ExperimentPlan | None = None
    """The plan of the run that has the baselines, unless that is a results file."""
    baseline_columns: dict[int, int] = field(default_factory=dict)
    """The baseline column of each compared column."""
    obstacle: str | None = None
    """The reason why no column is compared, as a sentence."""

    @cached_property
    def pairings(self) -> dict[int, Pairing]:
        return {
            column: Pairing.pair_columns(self.match, column, baseline)
            for column, baseline in self.baseline_columns.items()
        }

    @property
    def alpha(self) -> float:
        """The error rate of each column's overall interval."""
        return adjust_alpha(len(self.baseline_columns))

    @property
    def is_race(self) -> bool:
        """Whether either run is a race, so that the intervals must be valid at any stop."""
        return bool(self.run.race_cluster_size or self.match.other.race_cluster_size)

    @property
    def power_alpha(self) -> float:
        """The error rate at which a fixed-sample forecast applies to the overall intervals."""
        return compute_equivalent_alpha(self.alpha) if self.is_race else self.alpha

    @property
    def is_across_runs(self) -> bool:
        return self.match.other is not self.run

    @property
    def own_baseline(self) -> int:
        design, layout = self.plan.design, self.plan.prompt_set.layout
        return baselines.get_own_baseline(design, layout, self.settings)

    @property
    def is_complete(self) -> bool:
        return self.run.header.is_complete and self.match.other.header.is_complete


def apply_overrides(experiment: Experiment, query: ComparisonQuery) -> DecisionSettings:
    """Return the experiment's settings with the fields that `query` sets."""
    stored = experiment.decision
    changes = query.model_dump(include={"against", "goal", "margin"}, exclude_none=True)
    if query.against == experiment.id:
        changes["against"] = None
    if changes.get("against", stored.against) != stored.against:
        changes["baseline"] = None  # The stored one is a column of another run.
    if reference := query.baseline:
        is_index = reference.isascii() and reference.isdecimal() and len(reference) <= 2
        changes["baseline"] = int(reference) if is_index else sanitize_text(reference)
    return stored.model_copy(update=changes)


def _build_header(experiment: Experiment, plan: ExperimentPlan) -> RunHeader:
    is_complete = experiment.status == "finished"
    return RunHeader(
        "experiment", experiment.id, experiment.title, plan.design, is_complete, experiment.race
    )


async def find_run_source(db: Connection, run_id: UUID) -> RunSource:
    """Return the results file or experiment with `run_id`, or raise `NotFoundError`."""
    if header := await results_files.find_header(db, run_id):
        return RunSource(header, None)
    try:
        experiment = await store.get_experiment(db, run_id)
    except NotFoundError:
        raise NotFoundError("experiment or results file to compare against") from None
    plan = await store.get_plan(db, run_id)
    return RunSource(_build_header(experiment, plan), plan)


async def load_context(
    db: Connection, experiment_id: UUID, query: ComparisonQuery
) -> ComparisonContext:
    experiment = await store.get_experiment(db, experiment_id)
    plan = await store.get_plan(db, experiment_id)
    settings, design = apply_overrides(experiment, query), plan.design
    source, obstacle = RunSource(_build_header(experiment, plan), plan), None
    other_source = source
    if settings.against and settings.against != experiment_id:
        try:
            other_source = await find_run_source(db, settings.against)
        except NotFoundError:
            if query.against:
                raise
            obstacle = "The run that had the baseline has been deleted; choose another baseline."
    other_design = other_source.header.design
    checks = match_checks(design.checks, other_design.checks)
    if other_source is source:
        checks = {index: index for index in range(len(design.checks))}
    baseline_columns = {}
    if not obstacle:
        baseline_columns = baselines.match_baseline_columns(
            design,
            None if other_source is source else other_design,
            plan.prompt_set.layout,
            settings,
        )
        obstacle = _find_obstacle(plan, other_source.header, checks, baseline_columns)

    with_checks = len(checks) < len(design.checks)
    run = await experiment_runs.load_run(db, source.header, plan, with_checks=with_checks)
    if other_source is source or obstacle:
        match = RunMatch.match_cases(run, run, checks)
        other_source = source
    else:
        match = await match_other_run(db, plan, run, other_source.header, other_source.plan, checks)
    return ComparisonContext(
        *(experiment, plan, settings, run, match, other_source.plan),
        baseline_columns={} if obstacle else baseline_columns,
        obstacle=obstacle,
    )


def _find_obstacle(
    plan: ExperimentPlan, other: RunHeader, checks: dict[int, int], baseline_columns: dict[int, int]
) -> str | None:
    design = plan.design
    if not design.checks:
        return "There are no pass rates to compare; add a check."
    if not checks:
        return f"{other.title} has none of this run's checks; give both runs the same check."
    if baseline_columns:
        return None
    if len(baselines.list_comparable_columns(design, plan.prompt_set.layout)) < len(design.columns):
        return baselines.LOGGED_BASELINE_MESSAGE
    return "There is no baseline; add a second column, or compare with an earlier run."
