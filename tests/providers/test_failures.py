"""Tests of provider errors, retries, timeouts and request queuing."""

import socket
import time

import pytest

from tests.providers.protocol_server import API_KEY, Disconnect, HttpResponse
from tests.providers.protocols import Answer
from tests.support.mock_provider import ErrorResponse, Gate, encode_chunk
from tests.support.timings import is_within
from tests.support.waiting import wait_until


def build_error_response(status, message, headers=None, **fields):
    return HttpResponse(status, {"error": {"message": message, **fields}}, headers or {})


@pytest.mark.parametrize(
    ("kind", "response", "expected_error"),
    [
        (
            "openai",
            build_error_response(401, f"Incorrect API key: {API_KEY[:8]}******{API_KEY[-4:]}"),
            "OPENAI_API_KEY",
        ),
        ("anthropic", build_error_response(401, f"invalid x-api-key {API_KEY}"), "refused the key"),
        (
            "gemini",
            build_error_response(400, "API key not valid. Please pass a valid API key."),
            "refused the key",
        ),
        (
            "openai",
            build_error_response(404, "It does not exist", code="model_not_found"),
            "abreast models",
        ),
        ("mistral", HttpResponse(400, {"message": "Invalid model: x"}), "abreast models"),
        ("ollama", HttpResponse(404, {"error": "model 'x' not found"}), "abreast models"),
        (
            "openai",
            build_error_response(429, "You exceeded your quota", code="insufficient_quota"),
            "no credit",
        ),
        ("anthropic", build_error_response(400, "Your credit balance is too low"), "no credit"),
        ("deepseek", build_error_response(402, "Insufficient Balance"), "no credit"),
        (
            "groq",
            build_error_response(400, "Reduce the length", code="context_length_exceeded"),
            "window",
        ),
        (
            "anthropic",
            build_error_response(400, "prompt is too long: 210000 tokens > 200000"),
            "window",
        ),
        (
            "gemini",
            build_error_response(400, "The input exceeds the maximum number of tokens allowed"),
            "window",
        ),
        ("vllm", build_error_response(400, "max_tokens is too large"), "max_tokens is too large"),
        ("vllm", build_error_response(403, "Not in your region"), "denied access"),
        ("vllm", HttpResponse(500, "<html>Oops</html>"), "status 500"),
        ("vllm", HttpResponse(307, "", {"location": "/elsewhere/chat/completions"}), "redirects"),
        (
            "vllm",
            build_error_response(429, "Come back tomorrow", {"retry-after": "86400"}),
            "tomorrow",
        ),
    ],
)
def test_non_retryable_error_reports_remedy_after_one_request(
    caller, protocol_server, kind, response, expected_error
):
    script = protocol_server.add_script(response)
    recorder = caller.call_model(kind, script, max_tokens=50)
    assert expected_error in recorder.error
    assert API_KEY[-4:] not in recorder.error
    assert len(script.requests) == 1
    assert (recorder.telemetry.input_tokens, recorder.telemetry.cost_usd) == (None, None)


@pytest.mark.parametrize("kind", ["openai-compatible", "ollama"])
def test_refused_connection_error_includes_the_address(create_caller, kind):
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))  # Reserves the port without listening.
        address = f"127.0.0.1:{bound_socket.getsockname()[1]}"
        recorder = create_caller(down={"kind": kind, "base_url": f"http://{address}"}).call_model(
            "down", "m"
        )
    assert f"Could not connect to down at {address}" in recorder.error


def test_persistent_503_fails_after_three_retries(caller, protocol_server):
    script = protocol_server.add_script(
        build_error_response(503, "Overloaded", {"retry-after": "0.01"})
    )
    recorder = caller.call_model("vllm", script)
    assert "Overloaded" in recorder.error
    assert (len(script.requests), recorder.phases.count("retrying")) == (4, 3)


def test_retry_delay_is_excluded_from_duration(caller, protocol_server):
    script = protocol_server.add_script(
        build_error_response(429, "Slow down", {"retry-after": "0.3"}), Answer()
    )
    start_time = time.monotonic()
    telemetry = caller.call_model("vllm", script).telemetry
    assert telemetry.retry_ms >= 300
    elapsed_ms = (time.monotonic() - start_time) * 1000
    assert is_within(telemetry.duration_ms, elapsed_ms - telemetry.retry_ms)


def test_error_after_first_token_is_not_retried(caller, protocol_server):
    script = protocol_server.add_script(
        [encode_chunk({"content": "A"}), encode_chunk(error={"type": "overloaded_error"})]
    )
    recorder = caller.call_model("vllm", script)
    assert (recorder.text, len(script.requests)) == ("A", 1)
    assert "is overloaded or unavailable" in recorder.error


def test_rejected_setting_is_omitted_and_reported_as_not_applied(api, mock_provider):
    rejection = ErrorResponse(400, "Unsupported value: 'temperature' does not support 0.2")
    model = mock_provider.add_model(lambda body: [rejection if "temperature" in body else "Fine"])
    session = api.create_session(
        {"model_name": model.name, "settings": {"temperature": 0.2, "seed": 3}}
    )
    api.run_prompt(session, "Go")
    answer = api.get_last_message(session["chats"][0])
    assert (answer["content"], list(answer["telemetry"]["not_applied"])) == (
        "Fine",
        ["temperature"],
    )
    inspected_request = api.request_json("GET", f"/api/messages/{answer['id']}/request")["request"]
    assert inspected_request["body"] == model.requests[-1]
    assert inspected_request["body"]["seed"] == 3


def test_first_token_timeout_fails_only_the_affected_call(create_caller, protocol_server):
    caller = create_caller(
        slow=protocol_server.build_config("vllm", timeout=0.5),
        other=protocol_server.build_config("vllm", timeout=60),
    )
    gate = Gate()
    long_timeout_future = caller.submit_coroutine(
        caller.create_call("other", protocol_server.add_script([gate, Answer()])).run_step()
    )
    keep_alive_script = protocol_server.add_script([b": ping\n\n", 0.05] * 1000)
    assert "did not begin to answer" in caller.call_model("slow", keep_alive_script).error
    wait_until(lambda: not keep_alive_script.open_streams)
    gate.set()
    assert long_timeout_future.result().text == "Hello"


def test_stalled_stream_times_out_and_keeps_partial_text(create_caller, protocol_server):
    caller = create_caller(slow=protocol_server.build_config("vllm", timeout=2))
    recorder = caller.call_model("slow", protocol_server.add_script([Answer(finish="cut"), Gate()]))
    assert "stalled" in recorder.error
    assert recorder.text == "Hello"


def test_answer_over_length_limit_is_aborted(caller, protocol_server):
    script = protocol_server.add_script(
        [encode_chunk({"content": "again " * 10_000})] * 100 + [Gate()]
    )
    recorder = caller.call_model("vllm", script)
    assert "Set max_tokens" in recorder.error
    assert 1_900_000 < len(recorder.text) <= 2_000_000
    wait_until(lambda: not script.open_streams)


def test_ollama_requests_are_serialized_and_queue_time_is_excluded_from_duration(
    caller, protocol_server
):
    gate = Gate()
    blocked_script, queued_script = (
        protocol_server.add_script([gate, Answer()]),
        protocol_server.add_script(),
    )
    first_future = caller.submit_coroutine(caller.create_call("ollama", blocked_script).run_step())
    wait_until(lambda: blocked_script.requests)
    start_time, queued_recorder, cancelled_recorder = (
        time.monotonic(),
        *(caller.create_call("ollama", queued_script) for _ in "ab"),
    )
    cancelled_future, queued_future = (
        caller.submit_coroutine(cancelled_recorder.run_step()),
        caller.submit_coroutine(queued_recorder.run_step()),
    )
    wait_until(lambda: queued_recorder.phases == cancelled_recorder.phases == ["queued"])
    cancelled_future.cancel()
    wait_until(lambda: cancelled_recorder.telemetry.queue_ms)
    assert not queued_script.requests
    gate.set()
    telemetry = queued_future.result().telemetry
    assert (queued_recorder.phases, len(queued_script.requests)) == (["queued", "answering"], 1)
    elapsed_ms = (time.monotonic() - start_time) * 1000
    assert is_within(telemetry.duration_ms, elapsed_ms - telemetry.queue_ms)
    assert first_future.result().telemetry.queue_ms is None


def test_ollama_load_time_is_reported_separately_from_ttft(caller, protocol_server):
    final_line = b'{"message": {"content": "A"}, "done": true, "load_duration": 200000000}\n'
    start_time = time.monotonic()
    telemetry = caller.call_model(
        "ollama", protocol_server.add_script([0.25, final_line])
    ).telemetry
    assert telemetry.load_ms == pytest.approx(200)
    assert is_within(telemetry.ttft_ms, (time.monotonic() - start_time) * 1000 - 200)


@pytest.mark.parametrize("final_step", [Answer([]), Disconnect()], ids=["complete", "disconnected"])
def test_concurrent_streams_lose_no_text(caller, protocol_server, final_step):
    gate = Gate()
    steps = [step for character in "abcd" for step in (encode_chunk({"content": character}), 0.01)]
    script = protocol_server.add_script([gate, *steps[:-1], final_step])
    futures = [
        caller.submit_coroutine(caller.create_call("vllm", script).run_step()) for _ in range(150)
    ]
    wait_until(lambda: script.open_streams == 150)
    gate.set()
    outcomes = {(future.result().text, bool(future.result().error)) for future in futures}
    assert outcomes == {("abcd", isinstance(final_step, Disconnect))}
