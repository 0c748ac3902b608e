"""The job queue: fairness between users, stopping, fencing and takeover."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from uuid import uuid4

import pytest

from abreast.auth.users import OWNER
from abreast.core.config import Config, TimingConfig
from abreast.db.pool import open_database
from abreast.jobs.leases import LeaseKeeper
from abreast.jobs.queue import JobQueue, enqueue_jobs, stop_job
from tests.judge.support import (
    add_judge_model,
    create_answered_session,
    generate_opinion,
    request_opinions,
)
from tests.support.mock_provider import Gate
from tests.support.waiting import wait_until


class Node:
    """A queue whose handler records each attempt, and blocks until `finish_event` is set."""

    def __init__(self, database, kind, *, ephemeral=False):
        self.database, self.kind = database, kind
        self.leases = LeaseKeeper(database, uuid4().hex, TimingConfig(renewal_seconds=0.05))
        self.queue = JobQueue(database, self.leases, ephemeral=ephemeral)
        self.queue.register_kind(kind, self._handle_job, user_limit=1)
        self.attempts, self.finish_event = asyncio.Queue(), asyncio.Event()

    @asynccontextmanager
    async def run_queue(self):
        async with self.leases.manage_lifespan(), self.queue.manage_lifespan():
            yield self

    async def enqueue_jobs(self, *ids):
        await self.database.run_with_retry(OWNER.id, lambda db: enqueue_jobs(db, self.kind, ids))

    async def _handle_job(self, job):
        self.attempts.put_nowait(job)
        await self.finish_event.wait()


@pytest.fixture
def run_scenario(lab):
    async def run_with_database(scenario):
        config = Config(database_url=lab.get_database_url())
        async with open_database(config, lab.data_dir) as database, asyncio.timeout(60):
            await scenario(database, uuid4().hex)

    with ThreadPoolExecutor(1) as executor:  # Playwright may own this thread's event loop.
        yield lambda scenario: executor.submit(asyncio.run, run_with_database(scenario)).result()


def test_one_users_hung_judge_does_not_block_another_users_verdict(lab, mock_provider):
    blocked_user, other_user = lab.add_user(), lab.add_user()
    hung_judge = add_judge_model(mock_provider, len, Gate())
    sessions = [create_answered_session(blocked_user, mock_provider, "a", "bb") for _ in range(5)]
    request_opinions(blocked_user, hung_judge, session_ids=[session["id"] for session in sessions])
    wait_until(lambda: hung_judge.open_streams == 8)

    session = create_answered_session(other_user, mock_provider, "a", "bb")
    opinion = generate_opinion(other_user, session, add_judge_model(mock_provider, len))

    assert (opinion["status"], len(hung_judge.requests)) == ("complete", 8)
    blocked_user.request_json("POST", "/api/opinions/stop")
    wait_until(lambda: hung_judge.open_streams == 0)


def test_single_job_precedes_the_rest_of_an_earlier_batch(run_scenario):
    async def run_jobs(database, kind):
        node, ids = Node(database, kind), [uuid4() for _ in range(4)]
        await node.enqueue_jobs(*ids[:3])
        await node.enqueue_jobs(ids[3])
        node.finish_event.set()
        async with node.run_queue():
            assert [(await node.attempts.get()).id for _ in ids] == [ids[0], ids[3], *ids[1:3]]
            await node.queue.wait_for_job(OWNER.id, ids[2], 30)

    run_scenario(run_jobs)


def test_stopped_job_runs_again_under_a_new_claim_if_it_is_enqueued_again(run_scenario):
    async def restart_job(database, kind):
        async with Node(database, kind).run_queue() as node:
            await node.enqueue_jobs(job_id := uuid4())
            first = await node.attempts.get()
            async with database.open_user_transaction(OWNER.id) as db:
                await stop_job(db, job_id)
                await enqueue_jobs(db, kind, [job_id])
            second = await node.attempts.get()
            async with database.open_user_transaction(OWNER.id) as db:
                assert [await job.lock_claim(db) for job in (first, second)] == [False, True]
                await stop_job(db, job_id)
            await node.queue.wait_for_job(OWNER.id, job_id, 30)
            assert (first.stop_reason, second.stop_reason) == ("stopped", "stopped")

    run_scenario(restart_job)


def test_one_command_server_claims_only_its_own_job_and_returns_it_on_exit(run_scenario):
    async def hand_over_job(database, kind):
        foreign_id, own_id = uuid4(), uuid4()
        async with Node(database, kind, ephemeral=True).run_queue() as node:
            await node.enqueue_jobs(foreign_id, own_id)
            node.queue.wake_queue(own_id)
            job = await node.attempts.get()
        assert (job.id, job.stop_reason) == (own_id, "shutdown")
        async with Node(database, kind).run_queue() as node:
            node.finish_event.set()
            assert [(await node.attempts.get()).id for _ in range(2)] == [foreign_id, own_id]
            await node.queue.wait_for_job(OWNER.id, own_id, 30)

    run_scenario(hand_over_job)
