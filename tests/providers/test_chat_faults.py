"""Tests of OpenAI-compatible server faults that users of similar tools have reported."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic_ai.messages import ModelRequest, ModelResponse, ToolCallPart, ToolReturnPart

from tests.support.mock_provider import encode_chunk

DONE_EVENT = b"data: [DONE]\n\n"
STREAM_END = encode_chunk(finish_reason="stop") + DONE_EVENT


def build_usage(prompt_tokens, completion_tokens):
    return {"prompt_tokens": prompt_tokens, "completion_tokens": completion_tokens}


def encode_text(*deltas):
    return b"".join(encode_chunk({"content": delta}) for delta in deltas)


def encode_tool_call_delta(name=None, arguments=None, **identifiers):
    return encode_chunk(
        {"tool_calls": [{**identifiers, "function": {"name": name, "arguments": arguments}}]}
    )


THINKING_CONTENT = [{"type": "thinking", "thinking": [{"type": "text", "text": "Odd."}]}]
STREAM_CASES = {
    "usage in a chunk with no choices": (
        encode_text("Yes")
        + encode_chunk(finish_reason="stop")
        + b'data: {"usage": %s}\n\n' % json.dumps(build_usage(12, 3)).encode()
        + DONE_EVENT,
        {"content": "Yes", "input_tokens": 12, "output_tokens": 3, "estimated": False},
    ),
    "cumulative usage": (
        b"".join(
            encode_chunk({"content": "la"}, usage=build_usage(5, token_count))
            for token_count in (1, 2, 3)
        )
        + STREAM_END,
        {"content": "lalala", "input_tokens": 5, "output_tokens": 3},
    ),
    "no usage": (encode_text("Twelve chars") + STREAM_END, {"output_tokens": 3, "estimated": True}),
    "non-numeric usage": (
        encode_text("Yes") + encode_chunk(usage=build_usage(float("nan"), "many")) + STREAM_END,
        {"content": "Yes", "estimated": True},
    ),
    "reasoning in two fields": (
        encode_chunk({"reasoning": "Odd.", "reasoning_content": "Odd."})
        + encode_text("7")
        + STREAM_END,
        {"content": "7", "reasoning": "Odd."},
    ),
    "think tags across chunks": (
        encode_text("\n<thi", "nk>a < b<", "/thin", "k>\n\n", "Yes") + STREAM_END,
        {"content": "Yes", "reasoning": "a < b"},
    ),
    "Mistral's think tags": (
        encode_text("[THI", "NK]a[0][/TH", "INK]", "Yes") + STREAM_END,
        {"content": "Yes", "reasoning": "a[0]"},
    ),
    "lone closing think tag": (
        encode_text("Maybe Lima. ", "No.</th", "ink>\n\nIt is ", "Cusco.") + STREAM_END,
        {"content": "It is Cusco.", "reasoning": "Maybe Lima. No."},
    ),
    "literal think tags inside the answer": (
        encode_text("Use ", "<think>", "x", "</think>") + STREAM_END,
        {"content": "Use <think>x</think>", "reasoning": ""},
    ),
    "answer is a prefix of the think tag": (encode_text("<th") + STREAM_END, {"content": "<th"}),
    "content as a list": (
        encode_chunk({"content": THINKING_CONTENT})
        + encode_text("1", [{"type": "text", "text": "3"}])
        + STREAM_END,
        {"content": "13", "reasoning": "Odd."},
    ),
    "keep-alives": (
        b": ping\n\n:\n\ndata: : ping\n\ndata:\n\n" + encode_text("Up") + STREAM_END,
        {"content": "Up"},
    ),
    "multi-line event": (
        b'data:{"choices": [\r\ndata: {"delta": {"content": "Up"}}]}\r\n\r\n' + STREAM_END,
        {"content": "Up"},
    ),
    "no trailing newline": (
        encode_text("Up") + encode_chunk(finish_reason="stop").strip(),
        {"content": "Up"},
    ),
    "NUL": (encode_text("x\0y \\u0000") + STREAM_END, {"content": "x\ufffdy \\u0000"}),
    "surrogate pair split across chunks": (
        encode_text("\ud83e", "\udd8a!", "\ud83e") + STREAM_END,
        {"content": "🦊!\ufffd"},
    ),
    "Unicode line separators": (
        'data: {"choices": [{"delta": {"content": "a\u2028b\x85ক"}}]}\n\n'.encode() + STREAM_END,
        {"content": "a\u2028b\x85ক"},
    ),
    "refusal delta": (
        encode_chunk({"refusal": "I won't."}) + STREAM_END,
        {"content": "I won't.", "finish_reason": "content_filter"},
    ),
    "error event after text": (
        encode_text("Half")
        + encode_chunk(finish_reason="error", error={"code": 502, "message": "node gone"}),
        {"status": "error", "content": "Half", "error": "node gone"},
    ),
    "no finish reason": (
        encode_text("Half"),
        {"status": "error", "content": "Half", "error": "mid-answer"},
    ),
    "malformed JSON": (
        encode_text("Half") + b'data: {"choices": [{"del\n\n' + STREAM_END,
        {"status": "error", "content": "Half", "error": "not JSON"},
    ),
    "unexpected JSON structure": (
        b'data: {"choices": [7]}\n\n' + STREAM_END,
        {"status": "error", "error": "unknown shape"},
    ),
    "HTML response": (b"<html>Welcome</html>", {"status": "error", "error": "base URL"}),
}


@pytest.mark.parametrize("case", STREAM_CASES)
def test_nonstandard_stream_is_saved_with_expected_fields(api, mock_provider, case):
    stream, expected = STREAM_CASES[case]
    chunks = [stream[offset : offset + 61] for offset in range(0, len(stream), 61)]
    session = api.create_session(mock_provider.add_model(*chunks, finish=False))
    api.run_prompt(session, "Go")
    answer = api.get_last_message(session["chats"][0])
    saved_fields, expected = answer | answer["telemetry"], {"status": "complete"} | expected
    assert expected.pop("error", "") in (saved_fields["error"] or "")
    assert {name: saved_fields[name] for name in expected} == expected


@given(split_offsets=st.lists(st.integers(0, 40), max_size=8))
def test_think_tag_parsing_is_independent_of_chunk_boundaries(
    caller, protocol_server, split_offsets
):
    full_text = " <think>1 </t <2</think>\nA <think> tag"
    split_offsets = sorted([0, *split_offsets])
    deltas = [
        full_text[start:end]
        for start, end in zip(split_offsets, [*split_offsets[1:], None], strict=True)
    ]
    recorder = caller.call_model(
        "vllm", protocol_server.add_script(encode_text(*deltas) + STREAM_END)
    )
    assert (recorder.reasoning, recorder.text) == ("1 </t <2", "A <think> tag")


FIRST_CALL, SECOND_CALL = ("add", {"a": 1}), ("add", {"a": 2})
TOOL_CALL_CASES = {
    "no index and an empty id": (
        [encode_tool_call_delta("add", '{"a"', id=""), encode_tool_call_delta(None, ": 1}", id="")],
        [FIRST_CALL],
    ),
    "two ids at one index": (
        [
            encode_tool_call_delta("add", '{"a": 1}', index=0, id="x"),
            encode_tool_call_delta("add", '{"a":', index=0, id="y"),
            encode_tool_call_delta(None, "2}", index=0),
        ],
        [FIRST_CALL, SECOND_CALL],
    ),
    "two calls without index or id": (
        [encode_tool_call_delta("add", '{"a": 1}'), encode_tool_call_delta("add", '{"a": 2}')],
        [FIRST_CALL, SECOND_CALL],
    ),
    "one id at two indexes": (
        [
            encode_tool_call_delta("add", '{"a": 1}', index=0, id="x"),
            encode_tool_call_delta("add", '{"a": 2}', index=1, id="x"),
        ],
        [FIRST_CALL, SECOND_CALL],
    ),
    "interleaved by index": (
        [
            encode_tool_call_delta("add", '{"a"', index=0, id="x"),
            encode_tool_call_delta("add", '{"a"', index=1, id="y"),
            encode_tool_call_delta(None, ":1}", index=0),
            encode_tool_call_delta(None, ":2}", index=1),
        ],
        [FIRST_CALL, SECOND_CALL],
    ),
    "interleaved by id": (
        [
            encode_tool_call_delta("add", '{"a"', index=0, id="x"),
            encode_tool_call_delta("add", '{"a"', index=0, id="y"),
            encode_tool_call_delta(None, ":1}", index=0, id="x"),
            encode_tool_call_delta(None, ":2}", index=0, id="y"),
        ],
        [FIRST_CALL, SECOND_CALL],
    ),
    "repeated function name": (
        [
            encode_tool_call_delta("add", '{"a"', index=0),
            encode_tool_call_delta("add", ":1}", index=0),
        ],
        [FIRST_CALL],
    ),
    "empty arguments": ([encode_tool_call_delta("now", "", index=0, id="x")], [("now", {})]),
    "arguments as an object": (
        [encode_tool_call_delta("add", {"a": 1}, index=0, id="x")],
        [FIRST_CALL],
    ),
}


@pytest.mark.parametrize("case", TOOL_CALL_CASES)
def test_tool_call_deltas_are_assembled_into_valid_calls(caller, protocol_server, case):
    chunks, expected = TOOL_CALL_CASES[case]
    recorder = caller.call_model(
        "openai-compatible", protocol_server.add_script([*chunks, STREAM_END])
    )
    calls = recorder.response.tool_calls
    assert [(call.tool_name, json.loads(call.args)) for call in calls] == expected
    assert len({call.tool_call_id for call in calls} - {""}) == len(expected)
    assert recorder.telemetry.finish_reason == "tool_call"


def test_error_during_partial_tool_call_returns_no_response(caller, protocol_server):
    steps = [
        encode_tool_call_delta("add", '{"a"', index=0, id="x"),
        encode_chunk(error={"message": "node gone"}),
    ]
    recorder = caller.call_model("openai-compatible", protocol_server.add_script(steps))
    assert "node gone" in recorder.error
    assert recorder.response is None


def test_mistral_request_uses_random_seed_and_omits_unsupported_fields(caller, protocol_server):
    script = protocol_server.add_script()
    caller.call_model("mistral", script, seed=5)
    assert set(script.requests[0].body) == {"model", "messages", "stream", "random_seed"}


@pytest.mark.parametrize(("kind", "inserted_roles"), [("mistral", ["assistant"]), ("groq", [])])
def test_only_mistral_inserts_assistant_message_between_tool_result_and_prompt(
    caller, protocol_server, kind, inserted_roles
):
    script, prompt = protocol_server.add_script(), ModelRequest.user_text_prompt("Hi")
    call = ModelResponse([ToolCallPart("look", {}, "abc123456")])
    result = ModelRequest([ToolReturnPart("look", "Cancelled", "abc123456")])
    caller.call_model(kind, script, [prompt, call, result, prompt])
    roles = [message["role"] for message in script.requests[0].body["messages"]]
    assert roles == ["user", "assistant", "tool", *inserted_roles, "user"]


def test_openrouter_signed_reasoning_is_replayed_and_reported_cost_is_used(caller, protocol_server):
    detail = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
    steps = [
        encode_chunk({"reasoning": character, "reasoning_details": [detail | {"text": character}]})
        for character in "Hm"
    ]
    steps += [
        encode_chunk({"reasoning_details": [detail | {"signature": "c2ln"}]}),
        encode_text("Yes"),
    ]
    script = protocol_server.add_script(
        [*steps, encode_chunk(usage=build_usage(5, 3) | {"cost": 0.125}), STREAM_END]
    )
    recorder = caller.call_model("openrouter", script)
    assert (recorder.reasoning, recorder.text, recorder.telemetry.cost_usd) == ("Hm", "Yes", 0.125)
    prompt = ModelRequest.user_text_prompt("Hi")
    caller.call_model("openrouter", script, [prompt, recorder.response, prompt])
    [replayed_detail] = script.requests[1].body["messages"][1]["reasoning_details"]
    assert (replayed_detail["text"], replayed_detail["signature"]) == ("Hm", "c2ln")
