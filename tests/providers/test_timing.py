"""A stalled event loop must not falsify timings. The assertions hold at any machine speed."""

import asyncio
import sys
import time

import aiohttp
import pytest
import uvloop

from tests.providers.conftest import ModelCaller
from tests.providers.protocols import Answer
from tests.support.mock_provider import Gate, encode_chunk
from tests.support.waiting import wait_until

STALL_SECONDS = 0.2
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="Needs TCP_INFO")


@pytest.fixture(params=[asyncio.new_event_loop, uvloop.new_event_loop], ids=["asyncio", "uvloop"])
def measure_stalled_call(request, protocol_server):
    """Return the telemetry of a call whose `steps` arrive in the middle of a stall.

    Also return the number of milliseconds within which the provider had sent those steps. The call
    is repeated while `field_name` is null, which is correct if the process was also preempted.
    """
    caller = ModelCaller({"vllm": protocol_server.build_config("vllm")}, request.param)

    def measure_call(steps, later_steps):
        start_gate, end_gate, stall_gate, has_stalled = (Gate() for _ in range(4))
        script = protocol_server.add_script([start_gate, *steps, end_gate, *later_steps])
        started_at = time.monotonic()
        recorder = caller.create_call("vllm", script)
        future = caller.submit_coroutine(recorder.run_step())
        wait_until(lambda: script.open_streams)

        async def stall_loop():
            has_stalled.set()
            stall_gate.wait()

        caller.submit_coroutine(stall_loop())
        has_stalled.wait()
        time.sleep(STALL_SECONDS)
        start_gate.set()
        wait_until(lambda: script.current_step is end_gate)
        sent_within_ms = (time.monotonic() - started_at) * 1000
        time.sleep(STALL_SECONDS)
        stall_gate.set()
        wait_until(lambda: recorder.text)
        end_gate.set()
        return future.result().telemetry, sent_within_ms

    def measure_field(field_name, steps, later_steps=()):
        results = (measure_call(steps, later_steps) for _ in range(10))
        return next(result for result in results if getattr(result[0], field_name) is not None)

    yield measure_field
    caller.close()


@linux_only
def test_first_token_that_arrives_alone_in_a_stall_keeps_its_true_time(measure_stalled_call):
    telemetry, sent_within_ms = measure_stalled_call(
        "ttft_ms", [encode_chunk({"content": "A"})], [Answer()]
    )
    assert STALL_SECONDS * 1000 - 20 < telemetry.ttft_ms < sent_within_ms + 20


@linux_only
def test_answer_that_arrives_in_a_stall_keeps_its_duration_and_has_no_other_timings(
    measure_stalled_call,
):
    telemetry, sent_within_ms = measure_stalled_call(
        "duration_ms", [encode_chunk({"content": "A"}), 0.02, Answer()]
    )
    assert STALL_SECONDS * 1000 - 20 < telemetry.duration_ms < sent_within_ms + 20
    assert (telemetry.ttft_ms, telemetry.tokens_per_second) == (None, None)


def test_aiohttp_still_exposes_data_buffered_before_an_error():
    """Pins the private method that `read_throttle` calls, for which no public one exists."""

    async def read_after_error():
        loop = asyncio.get_running_loop()
        content = aiohttp.StreamReader(aiohttp.client_proto.ResponseHandler(loop), 2**16, loop=loop)
        content.feed_data(b"data")
        content.set_exception(aiohttp.ClientPayloadError())
        return content._read_nowait(-1)

    caller = ModelCaller({})
    assert caller.submit_coroutine(read_after_error()).result() == b"data"
    caller.close()
