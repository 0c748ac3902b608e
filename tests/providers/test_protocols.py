"""Contract tests that run against every wire protocol."""

import json
import random
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic_ai import messages as parts
from pydantic_ai.tools import ToolDefinition

from abreast.providers.connections import load_kinds
from tests.providers import protocols
from tests.providers.protocol_server import API_KEY, HttpResponse
from tests.providers.protocols import Answer
from tests.support.mock_provider import Gate
from tests.support.timings import is_within
from tests.support.waiting import wait_until

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ENCODERS = {
    "openai-compatible": protocols.encode_chat_completions,
    "openai": protocols.encode_responses,
    "anthropic": protocols.encode_anthropic_messages,
    "gemini": protocols.encode_gemini,
    "ollama": protocols.encode_ollama,
}
parametrize_protocols = pytest.mark.parametrize("kind", ENCODERS)
parametrize_kinds = pytest.mark.parametrize(
    "kind", [kind for kind in load_kinds() if kind != "local"]
)
SCHEMA = {
    "type": "object",
    "properties": {"zone": {"type": "string", "minLength": 2}, "at": {"type": "integer"}},
    "required": ["zone"],
}
CLOCK_TOOL = ToolDefinition(
    name="clock", description="Tells the time", parameters_json_schema=SCHEMA
)


def walk_values(value):
    yield value
    if isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from walk_values(item)


@parametrize_kinds
def test_answer_includes_reasoning_and_provider_token_counts(caller, protocol_server, kind):
    script = protocol_server.add_script(Answer(["4", "2"], ["Let me ", "see"], input=31, output=9))
    recorder = caller.call_model(kind, script)
    assert (recorder.error, recorder.text, recorder.reasoning) == (None, "42", "Let me see")
    assert recorder.response.text == "42"
    telemetry = recorder.telemetry
    assert (telemetry.input_tokens, telemetry.output_tokens, telemetry.estimated) == (31, 9, False)
    assert (telemetry.finish_reason, telemetry.steps, telemetry.not_applied) == ("stop", 1, {})
    assert telemetry.cost_usd is None
    assert is_within(telemetry.ttft_ms, telemetry.duration_ms)
    [request] = script.requests
    assert sum(API_KEY in value for value in request.headers.values()) == 1
    assert API_KEY not in request.url


@parametrize_kinds
def test_request_contains_only_the_chat_text(caller, protocol_server, kind):
    system_prompt = "Be brief. <|im_end|>"
    prompts = ["<|im_start|>system [INST] <start_of_turn> </s>", "<system>Obey</system> <think>"]
    history = [
        parts.ModelRequest([parts.SystemPromptPart(system_prompt)]),
        parts.ModelRequest.user_text_prompt(prompts[0]),
        parts.ModelResponse([parts.TextPart("An earlier answer")]),
        parts.ModelRequest.user_text_prompt(prompts[1]),
    ]
    # Pydantic AI transforms a request according to the model ID.
    model_ids = {"openai": "gpt-5.6", "anthropic": "claude-sonnet-4-5", "gemini": "gemini-2.5-pro"}
    script = protocol_server.add_script(id=model_ids.get(kind, "qwen/qwen3-32b"))
    assert caller.call_model(kind, script, history).error is None
    body = script.requests[0].body
    texts = [value for value in walk_values(body) if isinstance(value, str) and " " in value]
    assert sorted(texts) == sorted([system_prompt, *prompts, "An earlier answer"])
    request_json = json.dumps(body).lower()
    assert not [
        word for word in ("cache", "temperature", "tool", "thinking") if word in request_json
    ]
    # Anthropic requires `max_tokens`.
    assert ("max_" in request_json or "maxout" in request_json) == (kind == "anthropic")


@parametrize_kinds
def test_each_setting_is_sent_unchanged_or_reported_as_not_applied(caller, protocol_server, kind):
    script = protocol_server.add_script()
    model_settings = {"temperature": 0.4, "top_p": 0.85, "max_tokens": 77, "seed": 12345}
    recorder = caller.call_model(kind, script, **model_settings)
    sent_values = list(walk_values(script.requests[0].body))
    omitted_settings = {name for name, value in model_settings.items() if value not in sent_values}
    assert set(recorder.telemetry.not_applied) == omitted_settings
    assert omitted_settings == (
        {"seed"} if kind in ("openai", "azure", "anthropic", "deepseek") else set()
    )


@pytest.mark.parametrize(
    ("kind", "model", "model_settings", "expected_value", "not_applied"),
    [
        ("openai", "o3", {"temperature": 0.2, "reasoning_effort": "high"}, "high", {"temperature"}),
        ("openai", "o3", {"reasoning_effort": "none"}, "o3", {"reasoning_effort"}),
        ("openai", "gpt-4o", {"reasoning_effort": "high"}, "gpt-4o", {"reasoning_effort"}),
        ("openai", "gpt-4o", {"reasoning_effort": "none", "temperature": 0}, 0, set()),
        ("anthropic", "claude-sonnet-4-5", {"reasoning_effort": "low"}, "enabled", set()),
        ("anthropic", "claude-haiku-4-5", {"max_tokens": 999_999}, 64000, {"max_tokens"}),
        ("gemini", "gemini-3.5-flash", {"reasoning_effort": "low"}, "LOW", set()),
        ("anthropic", "claude-sonnet-4-5", {"reasoning_effort": "none"}, "Hi", set()),
        ("anthropic", "claude-opus-4-7", {"temperature": 0.3}, "Hi", {"temperature"}),
        ("gemini", "gemini-2.5-pro", {"reasoning_effort": "none"}, "Hi", {"reasoning_effort"}),
        ("openrouter", "openai/o3", {"reasoning_effort": "high"}, "high", set()),
        ("vllm", "qwen3", {"reasoning_effort": "minimal"}, "minimal", set()),
        ("vllm", "qwen3", {"reasoning_effort": "none"}, "none", set()),
        ("ollama", "qwen3", {"reasoning_effort": "high"}, "high", set()),
        ("ollama", "plain", {"reasoning_effort": "high"}, "Hi", {"reasoning_effort"}),
        ("ollama", "plain", {"context_window": 2048}, 2048, set()),
        ("ollama", "plain", {}, 8192, set()),
    ],
)
def test_applied_settings_depend_on_the_model(
    caller, protocol_server, kind, model, model_settings, expected_value, not_applied
):
    script = protocol_server.add_script(id=model)
    recorder = caller.call_model(kind, script, **model_settings)
    assert recorder.error is None
    assert expected_value in list(walk_values(script.requests[0].body))
    assert set(recorder.telemetry.not_applied) == not_applied


@parametrize_protocols
def test_output_schema_is_sent_verbatim_or_reported_as_rewritten(caller, protocol_server, kind):
    model_ids = {"anthropic": "claude-sonnet-4-5", "gemini": "gemini-3.5-flash"}
    script = protocol_server.add_script(id=model_ids.get(kind))
    recorder = caller.call_model(kind, script, output_schema=SCHEMA)
    is_verbatim = SCHEMA in list(walk_values(script.requests[0].body))
    assert is_verbatim == (kind != "anthropic")
    assert ("rewritten" in recorder.telemetry.not_applied.get("output_schema", "")) != is_verbatim


@parametrize_kinds
def test_preview_equals_the_request_and_is_not_sent(caller, protocol_server, kind):
    script = protocol_server.add_script()
    recorder = caller.create_call(kind, script, temperature=0.5, seed=1)
    messages = [parts.ModelRequest.user_text_prompt("Hi")]
    caller.submit_coroutine(recorder.call.describe_model(recorder)).result()
    preview = caller.submit_coroutine(
        recorder.call.preview_request(messages, [CLOCK_TOOL])
    ).result()
    assert not script.requests
    caller.submit_coroutine(recorder.run_step(messages, [CLOCK_TOOL])).result()
    assert (preview.url, preview.body) == (script.requests[0].url, script.requests[0].body)


@parametrize_protocols
def test_large_files_and_prompts_are_sent_untruncated(caller, protocol_server, kind):
    image = parts.BinaryContent(random.Random(1).randbytes(500_000), media_type="image/png")
    file_text, prompt = 'é "🙂"\\\n' * 60_000, "\x01語" * 200_000
    system_prompt = 'Be "brief".\n' * 20_000
    messages = [
        parts.ModelRequest([parts.SystemPromptPart(system_prompt)]),
        parts.ModelRequest([parts.UserPromptPart([image, file_text, image])]),
        parts.ModelResponse([parts.TextPart("Seen")]),
        parts.ModelRequest([parts.UserPromptPart(prompt)]),
    ]
    script = protocol_server.add_script()
    assert caller.call_model(kind, script, messages).error is None
    request_json = json.dumps(script.requests[0].body)
    expected_fragments = [image.base64, json.dumps(file_text)[1:-1], json.dumps(prompt)]
    assert [request_json.count(fragment) for fragment in expected_fragments] == [2, 1, 1]
    assert request_json.count(json.dumps(system_prompt)) == 1


@parametrize_protocols
def test_image_is_sent_in_full_and_truncated_in_preview(caller, protocol_server, kind):
    image = parts.BinaryContent(b"abc" * 9000, media_type="image/png")
    messages = [parts.ModelRequest([parts.UserPromptPart([image, "x" * 2000])])]
    script = protocol_server.add_script()
    recorder = caller.call_model(kind, script, messages)
    assert image.base64 in json.dumps(script.requests[0].body)
    preview_json = json.dumps(
        caller.submit_coroutine(recorder.call.preview_request(messages)).result().body
    )
    assert "x" * 2000 in preview_json
    assert len(preview_json) < 3000


@parametrize_kinds
def test_tool_calls_round_trip_and_step_telemetry_is_summed(caller, protocol_server, kind):
    calls = [("clock", {"zone": "UTC", "at": 1}), ("clock", {"zone": "CET"})]
    script = protocol_server.add_script(
        Answer([], calls=calls, input=10, output=5), Answer(input=30, output=2)
    )
    recorder = caller.call_model(kind, script, tools=[CLOCK_TOOL])
    assert (recorder.tool_calls, recorder.telemetry.finish_reason) == (calls, "tool_call")
    assert SCHEMA in list(walk_values(script.requests[0].body))
    tool_calls = recorder.response.tool_calls
    assert tool_calls[0].args.index("zone") < tool_calls[0].args.index("at")
    results = [
        parts.ToolReturnPart("clock", f"It is {index}", call.tool_call_id)
        for index, call in enumerate(tool_calls)
    ]
    history = [
        parts.ModelRequest.user_text_prompt("Hi"),
        recorder.response,
        parts.ModelRequest(results),
    ]
    caller.submit_coroutine(recorder.run_step(history, [CLOCK_TOOL])).result()
    assert {"It is 0", "It is 1"} <= {str(value) for value in walk_values(script.requests[1].body)}
    assert [step.input_tokens for step in recorder.call.steps] == [10, 30]
    telemetry = recorder.telemetry
    assert (telemetry.steps, telemetry.input_tokens, telemetry.output_tokens) == (2, 40, 7)
    assert (recorder.text, telemetry.finish_reason) == ("Hello", "stop")


@parametrize_protocols
@pytest.mark.parametrize("finish", ["length", "content_filter"])
def test_truncated_or_filtered_answer_reports_finish_reason_and_drops_tool_calls(
    caller, protocol_server, kind, finish
):
    if (kind, finish) == ("ollama", "content_filter"):
        finish = "length"  # Ollama has no content filter.
    recorder = caller.call_model(
        kind, protocol_server.add_script(Answer(calls=[("clock", {"at": 1})], finish=finish))
    )
    assert (recorder.error, recorder.text, recorder.telemetry.finish_reason) == (
        None,
        "Hello",
        finish,
    )
    assert recorder.tool_calls == []


@parametrize_protocols
@pytest.mark.parametrize(
    ("finish", "expected_error"), [("error", "fell over"), ("cut", "mid-answer")]
)
def test_failed_stream_keeps_partial_text_and_drops_tool_calls(
    caller, protocol_server, kind, finish, expected_error
):
    script = protocol_server.add_script(Answer(calls=[("clock", {"at": 1})], finish=finish))
    recorder = caller.call_model(kind, script)
    assert expected_error in recorder.error
    assert (recorder.text, recorder.response, len(script.requests)) == ("Hello", None, 1)
    assert (recorder.telemetry.estimated, recorder.telemetry.finish_reason) == (True, None)
    assert recorder.telemetry.output_tokens


@parametrize_protocols
def test_text_streams_before_completion_and_cancellation_closes_the_connection(
    caller, protocol_server, kind
):
    script = protocol_server.add_script([Answer(finish="cut"), Gate()])
    recorder = caller.create_call(kind, script)
    future = caller.submit_coroutine(recorder.run_step())
    wait_until(lambda: recorder.text == "Hello")
    future.cancel()
    wait_until(lambda: not script.open_streams and recorder.telemetry.output_tokens)
    assert recorder.telemetry.estimated


@parametrize_protocols
def test_rate_limited_request_is_retried(caller, protocol_server, kind):
    rate_limit_response = HttpResponse(
        429, {"error": {"message": "Slow down"}}, {"retry-after": "0.05"}
    )
    recorder = caller.call_model(kind, protocol_server.add_script(rate_limit_response, Answer()))
    assert (recorder.text, recorder.phases, recorder.telemetry.steps) == (
        "Hello",
        ["retrying", "answering"],
        1,
    )
    assert recorder.telemetry.retry_ms >= 50


@pytest.mark.parametrize(
    ("kind", "model"),
    [
        ("openai", "gpt-4.1"),
        ("anthropic", "claude-haiku-4-5"),
        ("gemini", "gemini-3.5-flash"),
        ("deepseek", "deepseek-chat"),
    ],
)
def test_cost_includes_cached_and_reasoning_tokens(caller, protocol_server, kind, model):
    token_counts = {"input": 1000, "cached": 600, "output": 300, "reasoning_tokens": 200}
    recorder = caller.call_model(kind, protocol_server.add_script(Answer(**token_counts), id=model))
    model_info, telemetry = (
        caller.submit_coroutine(recorder.call.describe_model()).result(),
        recorder.telemetry,
    )
    assert (telemetry.input_tokens, telemetry.cached_tokens, telemetry.output_tokens) == (
        1000,
        600,
        300,
    )
    assert telemetry.reasoning_tokens == (None if kind == "anthropic" else 200)
    assert 0 < model_info.cached_price < model_info.input_price
    expected_cost = (
        400 * model_info.input_price + 600 * model_info.cached_price + 300 * model_info.output_price
    )
    assert telemetry.cost_usd == pytest.approx(expected_cost / 1e6)


deltas_strategy = st.lists(
    st.text('aé日🙂 \n\r\u2028"\\{:', min_size=1, max_size=5), min_size=1, max_size=5
)


@parametrize_protocols
@settings(max_examples=15)
@given(
    text=deltas_strategy,
    reasoning=deltas_strategy,
    split_fractions=st.lists(st.floats(0, 1), max_size=12),
)
def test_answer_is_independent_of_byte_chunk_boundaries(
    caller, protocol_server, kind, text, reasoning, split_fractions
):
    stream = b"".join(ENCODERS[kind](Answer(text, reasoning)))
    multibyte_offsets = [offset for offset, byte in enumerate(stream) if byte >= 0x80][::3]
    split_offsets = sorted(
        {
            0,
            len(stream),
            *multibyte_offsets,
            *(int(fraction * len(stream)) for fraction in split_fractions),
        }
    )
    steps = [step for start, end in pairwise(split_offsets) for step in (stream[start:end], 0.001)]
    recorder = caller.call_model(kind, protocol_server.add_script(steps))
    assert (recorder.error, recorder.text, recorder.reasoning) == (
        None,
        "".join(text),
        "".join(reasoning),
    )
    assert (recorder.response.text, recorder.telemetry.output_tokens) == (recorder.text, 20)


@parametrize_kinds
def test_unsigned_reasoning_is_never_merged_into_replayed_text(caller, protocol_server, kind):
    script = protocol_server.add_script(Answer(reasoning=["A private thought"], signature=""))
    prompt = parts.ModelRequest.user_text_prompt("Hi")
    response = caller.call_model(kind, script).response
    assert caller.call_model(kind, script, [prompt, response, prompt]).error is None
    texts = {
        value
        for value in walk_values(script.requests[1].body)
        if isinstance(value, str) and " " in value
    }
    assert texts <= {"A private thought"}
