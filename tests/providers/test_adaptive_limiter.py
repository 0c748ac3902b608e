"""Tests of the adaptive limiter against simulated providers, on an event loop with virtual time."""

import asyncio
import random
import selectors
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest

from abreast.providers.adaptive_limiter import AdaptiveLimiter

REJECTION_SECONDS = 0.02


class VirtualTimeLoop(asyncio.SelectorEventLoop):
    """Advances its clock to the next timer instead of waiting for it."""

    def __init__(self):
        self.now, selector = 0.0, selectors.SelectSelector()
        selector.select = self._advance_clock
        super().__init__(selector)

    def time(self):
        return self.now

    def _advance_clock(self, timeout):
        assert timeout is not None, "Every task is blocked"
        self.now += timeout + 1e-6
        return []


def create_sliding_window(request_count, seconds, *, counts_rejections=False):
    request_times = deque()

    def accept_request(now, _):
        while request_times and request_times[0] <= now - seconds:
            request_times.popleft()
        is_accepted = len(request_times) < request_count
        if is_accepted or counts_rejections:
            request_times.append(now)
        return is_accepted

    return accept_request


def simulate_requests(accept_request, request_count, latency_seconds, retry_after_seconds=0):
    """Send requests, 16 at a time. Return the elapsed seconds and the times of the rejections."""
    limiter, loop = AdaptiveLimiter(), VirtualTimeLoop()
    requests, in_flight, rejection_times = iter(range(request_count)), set(), []

    async def try_request(request):
        permit = await limiter.acquire_permit(None)
        if is_accepted := accept_request(loop.now, len(in_flight)):
            in_flight.add(request)
            await asyncio.sleep(latency_seconds)
            in_flight.remove(request)
            limiter.record_success()
        else:
            rejection_times.append(loop.now)
            await asyncio.sleep(REJECTION_SECONDS)
            limiter.record_throttling(permit, retry_after_seconds)
        limiter.release_permit(None)
        return is_accepted

    async def run_worker():
        for request in requests:
            while not await try_request(request):
                pass

    async def run_workers():
        await asyncio.gather(*(run_worker() for _ in range(16)))

    run_on_loop(loop, run_workers())
    return loop.now, rejection_times


def run_on_loop(loop, coroutine):
    """Run `coroutine` on a separate thread: Playwright may own this thread's loop."""
    with ThreadPoolExecutor(1) as executor:
        executor.submit(asyncio.run, coroutine, loop_factory=lambda: loop).result()


def test_requests_do_not_wait_when_provider_never_throttles():
    assert simulate_requests(lambda *_: True, 160, 1) == (pytest.approx(10, abs=0.01), [])


@pytest.mark.parametrize("latency_seconds", [0.01, 0.5, 3])
def test_rate_limit_without_retry_after_is_used_almost_fully(latency_seconds):
    seconds, rejections = simulate_requests(create_sliding_window(10, 8), 40, latency_seconds)
    assert seconds <= 32 + latency_seconds  # The average allowed rate takes 32 s.
    assert len(rejections) < 60


def test_rate_limit_that_counts_rejections_still_admits_requests():
    accept_request = create_sliding_window(10, 8, counts_rejections=True)
    assert simulate_requests(accept_request, 200, 0.1)[0] < 2 * 160


@pytest.mark.parametrize("latency_seconds", [0.05, 5])
def test_concurrency_limit_is_used_almost_fully(latency_seconds):
    seconds, rejections = simulate_requests(lambda _, count: count < 4, 400, latency_seconds)
    assert seconds < 1.2 * 100 * latency_seconds
    assert len(rejections) < 300


def test_concurrency_recovers_after_outage():
    seconds, rejections = simulate_requests(lambda now, _: now > 120, 320, 1)
    assert seconds < 120 + 8 + 2 * 20
    assert len(rejections) < 16 + 30


def test_sporadic_rejections_cost_little_throughput():
    generator = random.Random(1)
    assert simulate_requests(lambda *_: generator.random() > 0.05, 800, 1)[0] < 1.25 * 50


def test_no_request_is_sent_before_retry_after():
    seconds, rejections = simulate_requests(lambda now, _: now > 20, 16, 0.1, 30)
    assert (30 < seconds < 32, len(rejections)) == (True, 16)


def test_cancelled_waiters_release_their_permits():
    async def cancel_waiters():
        limiter = AdaptiveLimiter()
        permit = await limiter.acquire_permit(None)
        limiter.record_throttling(permit)
        limiter.record_success()
        admitted, waiting = (asyncio.create_task(limiter.acquire_permit(None)) for _ in range(2))
        await asyncio.sleep(0)
        limiter.release_permit(None)
        admitted.cancel()
        waiting.cancel()
        await asyncio.wait([admitted, waiting])
        assert not limiter.is_saturated

    run_on_loop(VirtualTimeLoop(), cancel_waiters())


def test_waiters_of_different_users_are_admitted_in_rotation():
    limiter, admitted_users, (user_a, user_b) = AdaptiveLimiter(), [], (uuid4(), uuid4())

    async def send_request(user_id):
        await limiter.acquire_permit(user_id)
        admitted_users.append(user_id)
        limiter.release_permit(user_id)

    async def send_requests():
        limiter.record_throttling(await limiter.acquire_permit(None), retry_after_seconds=1)
        limiter.release_permit(None)
        await asyncio.gather(*map(send_request, [user_a] * 4 + [user_b] * 2))

    run_on_loop(VirtualTimeLoop(), send_requests())
    assert admitted_users == [user_a, user_b, user_a, user_b, user_a, user_a]
