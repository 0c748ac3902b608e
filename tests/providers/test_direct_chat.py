"""The direct path for chat completions must be indistinguishable from Pydantic AI's."""

import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic_ai import messages as parts

from abreast.providers import direct_chat, sdks
from tests.providers.conftest import ModelCaller
from tests.providers.protocol_server import Disconnect, HttpResponse
from tests.providers.protocols import Answer
from tests.support.mock_provider import encode_chunk

DIRECT_KINDS = ["openai-compatible", "mistral", "groq"]
UNTIMED_FIELDS = {
    *("input_tokens", "output_tokens", "reasoning_tokens", "cached_tokens", "cost_usd"),
    *("steps", "finish_reason", "estimated", "not_applied"),
}

text_strategy = st.lists(
    st.sampled_from(["<think>", "</think>", "<|im_end|>", "<system>", " ", "\n", '"', "é😀", "a"]),
    max_size=4,
).map("".join)
request_strategy = st.lists(
    st.builds(parts.SystemPromptPart, text_strategy)
    | st.builds(parts.UserPromptPart, text_strategy),
    min_size=1,
    max_size=2,
).map(parts.ModelRequest)
response_strategy = text_strategy.map(lambda text: parts.ModelResponse([parts.TextPart(text)]))
messages_strategy = st.builds(
    lambda history, prompt: [*history, prompt],
    st.lists(request_strategy | response_strategy, max_size=4),
    request_strategy,
)
STRICT_SCHEMA = {
    "type": "object",
    "properties": {"a": {"type": "string", "title": "A"}},
    "required": ["a"],
    "additionalProperties": False,
}
settings_strategy = st.fixed_dictionaries(
    {},
    optional={
        "temperature": st.floats(0, 2),
        "top_p": st.floats(0.01, 1),
        "max_tokens": st.integers(1, 100_000),
        "seed": st.integers(-5, 5),
        "reasoning_effort": st.sampled_from(["none", "minimal", "low", "medium", "high"]),
        "output_schema": st.sampled_from(
            [STRICT_SCHEMA, {"type": "object", "description": "D", "title": "T"}, {"type": "array"}]
        ),
    },
)
answer_strategy = st.builds(
    Answer,
    text=st.lists(text_strategy, max_size=3),
    reasoning=st.lists(text_strategy, max_size=2),
    calls=st.lists(st.just(("search", {"query": "a"})), max_size=2),
    finish=st.sampled_from(["stop", "length", "content_filter", "error", "cut"]),
    input=st.sampled_from([0, 100]),
    cached=st.sampled_from([0, 40, 400]),
    output=st.sampled_from([0, 20]),
    reasoning_tokens=st.sampled_from([0, 15]),
)


@pytest.fixture(scope="module")
def library_caller(protocol_server):
    """A caller whose providers send every request through Pydantic AI."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sdks, "create_chat_factory", None)  # This function selects the direct path.
        caller = ModelCaller({kind: protocol_server.build_config(kind) for kind in DIRECT_KINDS})
    yield caller
    caller.close()


@pytest.fixture(scope="module")
def compare_paths(caller, library_caller, protocol_server):
    def run_path(caller, kind, replies, messages, call_settings):
        script = protocol_server.add_script(*replies, id="llama-3.1-8b-instant")
        recorder = caller.call_model(kind, script, messages, **call_settings)
        response = recorder.response
        return {
            "requests": [(request.url, request.body) for request in script.requests],
            "headers": [dict(request.headers) for request in script.requests],
            "output": (recorder.text, recorder.reasoning, recorder.phases, recorder.error),
            "response": response and (response.parts, response.provider_name),
            "telemetry": recorder.telemetry.model_dump(include=UNTIMED_FIELDS),
        }, response

    def compare_requests(kind, replies, messages="Hi", **call_settings):
        arguments = kind, replies, messages, call_settings
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(direct_chat, "request_library_model", None)
            direct_outcome, direct_response = run_path(caller, *arguments)
            library_outcome, library_response = run_path(library_caller, *arguments)
        assert direct_outcome == library_outcome
        return direct_response, library_response

    return compare_requests


@settings(max_examples=100, deadline=None)
@given(st.sampled_from(DIRECT_KINDS), answer_strategy, messages_strategy, settings_strategy)
def test_both_paths_send_the_same_request_and_return_the_same_answer(
    compare_paths, kind, answer, messages, call_settings
):
    compare_paths(kind, [answer], messages, **call_settings)


@pytest.mark.parametrize(
    "replies",
    [
        [HttpResponse(401, {"error": "Invalid API key"})],
        [HttpResponse(500, "<html>Oops</html>")],
        [HttpResponse(200, "Not a stream")],
        [HttpResponse(429, {"error": "Slow down"}, {"retry-after": "0.01"}), Answer()],
        [HttpResponse(400, {"error": "temperature is not supported"}), Answer()],
        [[encode_chunk({"content": "A"}), Disconnect()]],
        [[b"data: {not JSON\n\n"]],
        [[encode_chunk({"refusal": "No."}), b"data: [DONE]\n\n"]],
        [[encode_chunk({"content": "\0\ud83d"}), b"data: [DONE]\n\n"]],
    ],
)
def test_both_paths_report_and_recover_from_errors_identically(compare_paths, replies):
    compare_paths("openai-compatible", replies, temperature=0.5)


def test_responses_of_both_paths_are_replayed_identically(compare_paths, caller, protocol_server):
    call = {"id": "c", "function": {"name": "f", "arguments": "{}"}, "extra_content": {"a": "b"}}
    reply = [encode_chunk({"reasoning": "Hm"}), encode_chunk({"tool_calls": [call]}), Answer()]
    script, prompt = protocol_server.add_script(), parts.ModelRequest.user_text_prompt("Hi")
    result = replace(prompt, parts=[parts.ToolReturnPart("f", "Done", "c")])
    for response in compare_paths("openai-compatible", [reply]):
        caller.call_model("openai-compatible", script, [prompt, response, result])
    direct_body, library_body = (request.body for request in script.requests)
    assert direct_body == library_body
    assert direct_body["messages"][1]["reasoning"] == "Hm"
    assert direct_body["messages"][1]["tool_calls"][0]["extra_content"] == {"a": "b"}


def test_plain_text_request_does_not_import_the_sdk(protocol_server):
    program = f"""
import sys
from tests.providers.conftest import ModelCaller
caller = ModelCaller({{"vllm": {protocol_server.build_config("vllm")}}})
print(caller.call_model("vllm", "{protocol_server.add_script().id}").text, "openai" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "Hello False\n"
