"""Background requests wait out rate limits and outages, and leave a slot for chats."""

import socket
from uuid import uuid4

import pytest

from abreast.providers.failures import ProviderUnavailableError, StreamInterruptedError
from tests.providers.protocol_server import Disconnect, HttpResponse
from tests.providers.protocols import Answer
from tests.support.mock_provider import Gate, encode_chunk
from tests.support.waiting import wait_until

RATE_LIMIT = HttpResponse(429, {"error": "Slow down"})


def submit_calls(caller, script, count, **options):
    return [
        caller.submit_coroutine(caller.create_call("busy", script, **options).run_step())
        for _ in range(count)
    ]


@pytest.fixture
def create_busy_caller(create_caller, protocol_server):
    return lambda **fields: create_caller(busy=protocol_server.build_config("vllm", **fields))


def test_all_requests_complete_despite_rate_limits(create_busy_caller, protocol_server):
    script = protocol_server.add_script(*([Answer()] * 10 + [RATE_LIMIT] * 5) * 3, Answer())
    futures = submit_calls(create_busy_caller(), script, 40, background=True)
    assert {(future.result().text, future.result().error) for future in futures} == {
        ("Hello", None)
    }
    assert len(script.requests) == 55


def test_background_request_retries_more_often_than_chat(create_busy_caller, protocol_server):
    overload = HttpResponse(503, {"error": "Overloaded"}, {"retry-after": "0.01"})
    script = protocol_server.add_script(*[overload] * 10, Answer())
    recorder = create_busy_caller().call_model("busy", script, background=True)
    assert (recorder.text, recorder.telemetry.steps) == ("Hello", 1)
    assert recorder.telemetry.retry_ms >= 90


@pytest.mark.parametrize("headers", [{}, {"retry-after": "86400"}])
def test_outage_longer_than_timeout_raises_distinct_error(
    create_busy_caller, protocol_server, headers
):
    caller = create_busy_caller(timeout=1)
    script = protocol_server.add_script(HttpResponse(503, {"error": "Overloaded"}, headers))
    for future in submit_calls(caller, script, 8, background=True):
        assert future.result().error_type is ProviderUnavailableError
        assert future.result().telemetry.input_tokens is None
    script.replies = [[Answer()]]
    assert caller.call_model("busy", script, background=True).text == "Hello"


@pytest.mark.parametrize("kind", ["vllm", "ollama"])
def test_refused_connection_is_an_outage(create_caller, kind):
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))  # Reserves the port without listening.
        base_url = f"http://127.0.0.1:{bound_socket.getsockname()[1]}"
        caller = create_caller(down={"kind": kind, "base_url": base_url, "timeout": 0.3})
        recorder = caller.call_model("down", "m", background=True)
    assert recorder.error_type is ProviderUnavailableError
    assert "Could not connect to down" in recorder.error


@pytest.mark.parametrize(
    "failure", [Disconnect(), encode_chunk(error={"type": "overloaded_error"})]
)
def test_interrupted_stream_is_billed_and_raises_distinct_error(caller, protocol_server, failure):
    script = protocol_server.add_script([encode_chunk({"content": "A"}), failure])
    recorder = caller.call_model("vllm", script, background=True)
    assert (recorder.error_type, len(script.requests)) == (StreamInterruptedError, 1)
    assert recorder.telemetry.input_tokens


def test_stream_that_ends_before_its_first_byte_is_billed_and_interrupted(caller, protocol_server):
    script = protocol_server.add_script([0.05, Disconnect()])
    recorder = caller.call_model("vllm", script, background=True)
    assert (recorder.error_type, recorder.telemetry.input_tokens) == (StreamInterruptedError, 1)


def test_background_requests_leave_a_slot_for_chats(create_busy_caller, protocol_server):
    caller, gate = create_busy_caller(max_concurrency=3), Gate()
    script = protocol_server.add_script([gate, Answer()])
    futures = submit_calls(caller, script, 5, background=True)
    wait_until(lambda: script.open_streams == 2)
    assert caller.call_model("busy", protocol_server.add_script()).text == "Hello"
    assert len(script.requests) == 2
    gate.set()
    assert {future.result().text for future in futures} == {"Hello"}


def test_waiting_background_request_does_not_hold_the_only_slot(
    create_busy_caller, protocol_server
):
    caller = create_busy_caller(max_concurrency=1)
    script = protocol_server.add_script(HttpResponse(429, {}, {"retry-after": "250"}))
    (future,) = submit_calls(caller, script, 1, background=True)
    wait_until(lambda: script.requests)
    assert caller.call_model("busy", protocol_server.add_script()).text == "Hello"
    future.cancel()


def test_free_slot_goes_to_the_user_who_holds_the_fewest(create_busy_caller, protocol_server):
    caller, first_gate, hung_gate = create_busy_caller(max_concurrency=3), Gate(), Gate()
    hung_script = protocol_server.add_script([first_gate, Answer()], [hung_gate, Answer()])
    hung_futures = submit_calls(caller, hung_script, 9, user_id=uuid4(), background=True)
    wait_until(lambda: hung_script.open_streams == 2)
    script, user_id = protocol_server.add_script(), uuid4()
    recorders = [
        caller.create_call("busy", script, user_id=user_id, background=True) for _ in "abc"
    ]
    for recorder in recorders:
        caller.submit_coroutine(recorder.run_step())
    wait_until(lambda: all(recorder.call.steps for recorder in recorders))

    first_gate.set()

    wait_until(lambda: all(recorder.response for recorder in recorders))
    hung_gate.set()
    assert {future.result().text for future in hung_futures} == {"Hello"}
