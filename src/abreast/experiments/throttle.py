"""Delays an experiment's turns for its user's `prompts_per_minute`, and for an expired lease."""

import asyncio
import time

from abreast.core import periodic_tasks
from abreast.core.errors import TooManyRequestsError
from abreast.experiments import store
from abreast.experiments.cells import PendingRow
from abreast.experiments.stopping import RunStoppedError
from abreast.jobs.queue import Job
from abreast.turns.quota import UserQuota
from abreast.turns.services import TurnServices

_LEASE_POLL_SECONDS = 0.25
_NOTICE_DURATION_SECONDS = 10


class TurnThrottle:
    def __init__(
        self,
        services: TurnServices,
        quota: UserQuota,
        job: Job,
        notice: str | None,
        stop_event: asyncio.Event,
    ) -> None:
        """Create a throttle whose waits end with `RunStoppedError` once `stop_event` is set."""
        self._services = services
        self._quota = quota
        self._job = job
        self._notice = notice
        self._notice_expiry = 0.0
        self._stop_event = stop_event
        self._lock = asyncio.Lock()
        self._is_limited = quota.has_prompt_limit(job.user_id)

    async def admit_turn(self, row: PendingRow, turn_index: int) -> None:
        """Wait until the turn may be sent. It counts as one prompt for all of the row's columns."""
        while not self._services.leases.is_valid:
            await self._sleep_unless_stopped(_LEASE_POLL_SECONDS)
        if turn_index in row.admitted_turns or not (self._is_limited or self._notice):
            return
        async with self._lock:
            while turn_index not in row.admitted_turns:
                try:
                    await self._quota.admit_experiment_prompt(self._job.user_id)
                except TooManyRequestsError as error:
                    self._notice_expiry = (
                        time.monotonic() + error.retry_after + _NOTICE_DURATION_SECONDS
                    )
                    cause = str(error).partition(". ")[0]
                    await self._set_notice(f"The run is being throttled. {cause}.")
                    await self._sleep_unless_stopped(error.retry_after)
                else:
                    row.admitted_turns.add(turn_index)
            if self._notice and time.monotonic() > self._notice_expiry:
                await self._set_notice(None)

    async def _sleep_unless_stopped(self, seconds: float) -> None:
        await periodic_tasks.wait_for_event(seconds, self._stop_event)
        if self._stop_event.is_set():
            raise RunStoppedError

    async def _set_notice(self, notice: str | None) -> None:
        if notice != self._notice:
            self._notice, job = notice, self._job
            await self._services.database.run_with_retry(
                job.user_id, lambda db: store.set_notice(db, job.id, notice)
            )
