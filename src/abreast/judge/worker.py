"""Queues opinions, and generates each one as a background job."""

import asyncio
import logging
from contextlib import suppress
from functools import partial
from typing import Annotated
from uuid import UUID
from weakref import WeakValueDictionary

from abreast.core.errors import AbreastError, NotFoundError
from abreast.core.routing import inject_service
from abreast.core.text import sanitize_text
from abreast.jobs.queue import Job, JobQueue, enqueue_jobs
from abreast.judge import differences, pairwise, store
from abreast.judge.client import JudgeClient
from abreast.judge.models import NewOpinions, OpinionEstimate, OpinionResult
from abreast.providers.plugin import Provider
from abreast.turns.quota import UserQuota
from abreast.turns.services import TurnServices

_log = logging.getLogger(__name__)
_JOB_KIND = "opinion"
_MAX_OPINIONS_PER_USER = 4
_MAX_REQUESTS_PER_USER_AND_PROVIDER = 8


class OpinionWorker:
    def __init__(self, services: TurnServices, quota: UserQuota, job_queue: JobQueue) -> None:
        self._services = services
        self._database = services.database
        self._quota = quota
        self._job_queue = job_queue
        self._semaphores: WeakValueDictionary[tuple[UUID, str], asyncio.Semaphore] = (
            WeakValueDictionary()
        )
        job_queue.register_kind(_JOB_KIND, self._process_job, _MAX_OPINIONS_PER_USER)

    async def request_opinions(self, user_id: UUID, new_opinions: NewOpinions) -> OpinionEstimate:
        """Queue `new_opinions`, unless it is a dry run, and return the estimated workload.

        The request counts as one prompt against the user's per-minute rate limit. It is rejected
        if its estimated cost does not fit a monthly cap.
        """
        providers, model_name = self._services.providers, new_opinions.model_name
        providers.validate_model(model_name)
        model = await providers.describe_model(
            *await providers.authorize_model(model_name, user_id)
        )
        async with self._database.open_user_transaction(user_id) as db:
            plan = await store.plan_opinions(db, new_opinions)
            estimate = plan.estimate_workload(model)
            await self._services.spending_caps.enforce_caps(
                db, [model_name], 0 if new_opinions.dry_run else estimate.cost_usd or 0
            )
            if new_opinions.dry_run:
                return estimate
            await self._quota.admit_prompt(db, user_id, 0)
            opinion_ids = await store.enqueue_opinions(db, new_opinions, plan)
            await enqueue_jobs(db, _JOB_KIND, opinion_ids)
        self._job_queue.wake_queue(*opinion_ids)
        return estimate

    def notify_changed(self) -> None:
        """Cancel the jobs of the opinions that were just deleted."""
        self._job_queue.wake_queue()

    async def _process_job(self, queue_job: Job) -> None:
        """Generate and save the job's opinion. Delete it if it cannot be saved."""
        user_id = queue_job.user_id
        claim = store.OpinionClaim(queue_job.id, user_id, queue_job.claim)
        try:
            job = await self._database.run_with_retry(user_id, lambda db: store.get_job(db, claim))
            if job:
                judge_client = JudgeClient(
                    self._services,
                    user_id,
                    job.model_name,
                    concurrency_limiter=partial(self._get_semaphore, user_id),
                )
                outcome = await self._generate_outcome(user_id, judge_client, job)
                await self._database.run_with_retry(
                    user_id,
                    lambda db: store.save_outcome(db, claim, job, outcome, judge_client.cost_usd),
                )
                if job.session_id:
                    self._services.live_log.publish_change(job.session_id)
        except Exception:
            _log.exception("Could not save opinion %s", claim.id)
            with suppress(NotFoundError):
                await self._database.run_with_retry(
                    user_id, lambda db: store.delete_opinion(db, claim.id)
                )

    async def _generate_outcome(
        self, user_id: UUID, judge_client: JudgeClient, job: store.OpinionJob
    ) -> OpinionResult | str:
        """Return the result of `job`, or an error message if it fails."""
        try:
            answers = await self._database.run_with_retry(
                user_id, lambda db: store.load_job_answers(db, job)
            )
            if job.rubric is not None:
                return await pairwise.judge_answers(judge_client, answers, job.rubric)
            generate_result = (
                differences.merge_answers if job.kind == "merge" else differences.compare_answers
            )
            return await generate_result(judge_client, answers)
        except AbreastError as error:
            return sanitize_text(str(error))
        except Exception as error:
            _log.exception("Could not generate an opinion on prompt %s", job.prompt_id)
            return f"Abreast failed with {type(error).__name__}. See the server's log."

    def _get_semaphore(self, user_id: UUID, provider: Provider) -> asyncio.Semaphore:
        """Return the limit on one user's requests, which no other user's requests wait for."""
        return self._semaphores.setdefault(
            (user_id, provider.name), asyncio.Semaphore(_MAX_REQUESTS_PER_USER_AND_PROVIDER)
        )


OpinionWorkerDep = Annotated[OpinionWorker, inject_service(OpinionWorker)]
