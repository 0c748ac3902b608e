"""Derives a race's rules from an experiment's decision settings."""

from abreast.core.errors import InvalidInputError
from abreast.experiments import baselines
from abreast.experiments.decision_settings import DecisionSettings
from abreast.experiments.plan import ExperimentPlan
from abreast.statistics.race import RaceRules


def validate_race(plan: ExperimentPlan, decision: DecisionSettings) -> None:
    """Raise an error that says why the plan's columns cannot be raced, if they cannot."""
    design = plan.design
    if len(design.columns) < 2 or not design.checks:
        raise InvalidInputError("A race needs at least two columns and a check.")
    if decision.against:
        raise InvalidInputError(
            "A race's baseline must be one of its columns. Add the earlier set-up as a column, "
            "with `reuse` to take its saved answers."
        )
    if len(baselines.list_comparable_columns(design, plan.prompt_set.layout)) < len(design.columns):
        raise InvalidInputError(
            "The log supplies the expected values, so the column logged would win a race by "
            "construction. Replace it with the model that wrote the log."
        )


def build_rules(plan: ExperimentPlan, decision: DecisionSettings) -> RaceRules:
    baseline = baselines.find_baseline_column(plan.design, plan.prompt_set.layout, decision)
    return RaceRules(
        len(plan.design.columns),
        baseline or 0,
        decision.goal,
        decision.margin,
        is_gated=decision.gate.needs_baseline,
    )
