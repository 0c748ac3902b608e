"""Tests that a logged prefix reaches every wire protocol in a form that its API accepts."""

import json
import re
from itertools import pairwise

import pytest

from abreast.generation.prefix import convert_messages, convert_tool
from abreast.providers.connections import load_kinds
from abreast.providers.plugin import ProviderError
from tests.providers.protocols import Answer

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
PIXELS = "iVBORw0KGgo="
TOOL = {"type": "function", "function": {"name": "orders.get", "strict": True}}


def build_call(call_id, arguments):
    function = {"name": "orders.get", "arguments": arguments}
    return {"id": call_id, "type": "function", "function": function}


MESSAGES = [
    {"role": "developer", "content": "<1>"},
    {"role": "assistant", "content": "<2>"},
    {
        "role": "user",
        "name": "ann",
        "content": [
            {"type": "text", "text": "<3>"},
            {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PIXELS}"}},
        ],
    },
    {
        "role": "assistant",
        "content": "",
        "refusal": None,
        "tool_calls": [build_call("fn.get:0", '{ "id": "<4>" }'), build_call("c1", "{broken")],
    },
    {"role": "tool", "tool_call_id": "fn.get:0", "name": "orders.get", "content": "<5>"},
    {"role": "tool", "tool_call_id": "c1", "content": [{"type": "text", "text": "<6>"}]},
    {"role": "assistant", "content": None},
    {"role": "user", "content": "<7>"},
    {"role": "system", "content": "<8>"},
    {"role": "user", "content": "<9>"},
    {"role": "assistant", "content": "<10>", "tool_calls": [build_call("c1", "{}")]},
    {"role": "tool", "tool_call_id": "c1", "content": "<11>"},
]


def send_prefix(caller, protocol_server, kind, messages=MESSAGES):
    prefix_format = load_kinds()[kind].prefix_format
    script = protocol_server.add_script(Answer(["Fine"]))
    recorder = caller.call_model(
        kind, script, convert_messages(messages, prefix_format), [convert_tool(TOOL, prefix_format)]
    )
    assert (recorder.error, recorder.text) == (None, "Fine")
    return script.requests[0].body


def iter_objects(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from iter_objects(item)


@pytest.mark.parametrize("kind", ["openai-compatible", "vllm"])
def test_compatible_server_gets_the_log_unchanged(caller, protocol_server, kind):
    body = send_prefix(caller, protocol_server, kind)
    assert json.dumps([body["messages"], body["tools"]]) == json.dumps([MESSAGES, [TOOL]])


@pytest.mark.parametrize(
    ("kind", "call_id_path", "result_id_path"),
    [
        ("anthropic", ("input", "id"), ("content", "tool_use_id")),
        ("openai", ("arguments", "call_id"), ("output", "call_id")),
        ("gemini", ("args", "id"), ("response", "id")),
        ("ollama", ("function", "id"), ("content", "tool_call_id")),
        ("mistral", ("function", "id"), ("content", "tool_call_id")),
    ],
)
def test_other_protocols_get_a_valid_equivalent(
    caller, protocol_server, kind, call_id_path, result_id_path
):
    body = send_prefix(caller, protocol_server, kind)

    text = json.dumps(body)
    numbers = [int(number) for number in re.findall(r"<(\d+)>", text)]
    assert sorted(numbers) == list(range(1, 12))
    assert [number for number in numbers if number not in (1, 8)] == [*range(2, 8), 9, 10, 11]
    assert text.index("Begin.") < text.index("<2>")
    assert PIXELS in text
    assert "orders.get" not in text
    call_ids, result_ids = (
        [item[id_key] for item in iter_objects(body) if other_key in item and id_key in item]
        for other_key, id_key in (call_id_path, result_id_path)
    )
    assert call_ids == result_ids
    assert len(set(call_ids)) == 3
    id_pattern = "[A-Za-z0-9]{9}" if kind == "mistral" else "[A-Za-z0-9_-]+"
    assert all(re.fullmatch(id_pattern, call_id) for call_id in call_ids)
    assert not any(item.get("text") == "" for item in iter_objects(body))
    if kind == "mistral":
        roles = [message["role"] for message in body["messages"]]
        assert ("tool", "user") not in pairwise(roles)


def test_prefix_without_a_last_prompt_is_continued(caller, protocol_server):
    body = send_prefix(caller, protocol_server, "anthropic", MESSAGES[:1])
    assert body["messages"] == [
        {"role": "user", "content": [{"type": "text", "text": "Continue."}]}
    ]


def test_image_url_is_passed_on_and_never_fetched(caller, protocol_server):
    url = "https://images.invalid/a"
    messages = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]
    for kind in ("anthropic", "openai", "openrouter"):
        assert url in json.dumps(send_prefix(caller, protocol_server, kind, messages))
    for kind in ("gemini", "ollama", "local"):
        with pytest.raises(ProviderError, match="does not fetch an image"):
            convert_messages(messages, load_kinds()[kind].prefix_format)
