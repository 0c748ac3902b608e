"""Validates an experiment before it is estimated or started."""

from uuid import UUID

from abreast.checks.registry import CHECK_KINDS
from abreast.core.user_queue import UserQueue
from abreast.experiments import costs, sets
from abreast.experiments.comparison.planning import validate_decision
from abreast.experiments.models import Design, NewExperiment
from abreast.experiments.plan import ExperimentPlan
from abreast.experiments.scheduler import ExperimentScheduler
from abreast.sessions.setup_validator import SetupValidatorDep, validate_schemas

case_queue = UserQueue(4)
"""Limits the pooled connections of requests that read or write many cases, which can be large."""


async def validate_design(
    design: Design,
    set_id: UUID,
    cap_usd: float | None,
    user_id: UUID,
    scheduler: ExperimentScheduler,
) -> tuple[ExperimentPlan, costs.ModelPrices]:
    """Return the plan and its prices, or raise an error that every row would fail with."""
    services = scheduler.dependencies.services
    async with (
        case_queue.acquire_slot(user_id),
        services.database.open_user_transaction(user_id) as db,
    ):
        plan = ExperimentPlan(design, await sets.get_prompt_set(db, set_id))
        if design.columns:  # Otherwise, this validates a check that is added to an experiment.
            plan.add_case_check()
        await plan.validate_design(db)
    validate_schemas((check.json_schema for check in design.checks), "The check's schema")
    for check in design.checks:
        CHECK_KINDS[check.kind].validate_check(check, scheduler.dependencies.embedder)
    prices = await costs.resolve_prices(services.providers, design)
    for model_name in prices:
        services.providers.validate_model(model_name)
        await services.providers.authorize_model(model_name, user_id)
    if cap_usd is not None:
        costs.require_bounded_cost(design, prices)
    async with services.database.open_user_transaction(user_id) as db:
        await services.spending_caps.enforce_caps(db, prices)
    return plan, prices


async def validate_experiment(
    new_experiment: NewExperiment,
    user_id: UUID,
    scheduler: ExperimentScheduler,
    setup_validator: SetupValidatorDep,
) -> tuple[ExperimentPlan, costs.ModelPrices]:
    setup_validator.validate_setups(
        *(column for column in new_experiment.columns if column.kind == "model")
    )
    design = Design.model_construct(
        **{name: getattr(new_experiment, name) for name in Design.model_fields}
    )
    plan, prices = await validate_design(
        design, new_experiment.set_id, new_experiment.cap_usd, user_id, scheduler
    )
    async with scheduler.dependencies.services.database.open_user_transaction(user_id) as db:
        await validate_decision(db, plan, new_experiment.decision)
    return plan, prices
