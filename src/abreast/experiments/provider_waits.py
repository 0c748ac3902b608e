"""Sets a running experiment's `notice` while it waits out a provider's rate limit or outage."""

import asyncio
from contextlib import suppress
from functools import partial

from abreast.core.errors import AbreastError
from abreast.experiments import store
from abreast.experiments.models import Design
from abreast.jobs.queue import Job
from abreast.providers.registry import ProviderRegistry
from abreast.turns.services import TurnServices

_POLL_INTERVAL_SECONDS = 2


async def report_provider_waits(services: TurnServices, job: Job, design: Design) -> None:
    """Keep the notice up to date until this task is cancelled."""
    saved_notice = None
    while True:
        await asyncio.sleep(_POLL_INTERVAL_SECONDS)
        notice = _describe_waits(services.providers, design)
        if notice != saved_notice:
            await services.database.run_with_retry(
                job.user_id, partial(store.set_notice, experiment_id=job.id, notice=notice)
            )
            saved_notice = notice


def _describe_waits(providers: ProviderRegistry, design: Design) -> str | None:
    model_names = {column.model_name for column in design.columns}
    model_names.update(check.model_name for check in design.checks if check.model_name)
    throttled_names = []
    for model_name in sorted(model_names):
        with suppress(AbreastError):  # The provider may have been removed.
            provider, model_id = providers.resolve_model(model_name)
            if provider.adaptive_limiters[model_id].is_saturated:
                throttled_names.append(model_name)
    if not throttled_names:
        return None
    return f"Requests to {', '.join(throttled_names)} are delayed by a rate limit or an outage."
