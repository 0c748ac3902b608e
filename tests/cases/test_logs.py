import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from abreast.cases.conversation import build_messages
from abreast.cases.messages import RecordedCall, ToolCall
from abreast.core.errors import InvalidInputError
from tests.cases.support import parse_first_case, parse_set

FUNCTION = {"name": "find", "parameters": {"type": "object", "properties": {"zz": {}, "a": {}}}}
TOOLS = [{"type": "function", "function": FUNCTION}]
CALL = {"name": "find", "arguments": '{"id":7}'}
SYSTEM, USER = {"role": "system", "content": "S"}, {"role": "user", "content": "Q?"}
ANSWER = {"role": "assistant", "content": "E"}
CALLING = {
    "role": "assistant",
    "content": None,
    "tool_calls": [{"id": "c1", "type": "function", "function": CALL}],
}
RESULT = {"role": "tool", "tool_call_id": "c1", "content": "R"}
GREETING = [
    {"role": "user", "content": "Hi", "name": "ann"},
    {"role": "assistant", "content": "Hello"},
]


def quote_cell(text):
    return '"' + text.replace('"', '""') + '"'


@pytest.mark.parametrize(
    "content",
    [
        {"messages": [SYSTEM, USER, ANSWER | {"weight": 1}]},
        {"input": [SYSTEM, USER], "ideal": "E"},
        {"prompt": "Q?", "messages": [SYSTEM, USER, ANSWER]},
        {"prompt": [SYSTEM, USER], "completion": [ANSWER]},
        {"messages": json.dumps([SYSTEM, USER, ANSWER]), "label": "good"},
        f"input,ideal\n{quote_cell(json.dumps([SYSTEM, USER]))},E",
        f"messages\n{quote_cell(repr([SYSTEM, USER, ANSWER]))}",
        {
            "system": "S",
            "conversations": [{"from": "human", "value": "Q?"}, {"from": "gpt", "value": "E"}],
        },
        {"request": {"messages": [SYSTEM, USER]}, "response": {"choices": [{"message": ANSWER}]}},
        {
            "request": {"body": json.dumps({"system": "S", "messages": [USER]})},
            "response": {
                "status_code": 200,
                "body": {"role": "assistant", "content": [{"type": "text", "text": "E"}]},
            },
        },
        {"instructions": "S", "input": [USER], "output": [ANSWER | {"type": "message"}]},
        {"system_prompt": "S", "question": "Q?", "response": "E"},
    ],
)
def test_log_formats_give_the_same_request(content):
    case = parse_first_case(content)
    assert (build_messages(case), case.expected, case.expected_calls) == (
        [SYSTEM, USER],
        ["E"],
        None,
    )


@pytest.mark.parametrize(
    "content",
    [
        {"messages": [USER, CALLING, RESULT, ANSWER], "tools": TOOLS},
        {
            "messages": [
                USER,
                {"role": "assistant", "function_call": CALL},
                {"role": "function", "name": "find", "content": "R"},
                ANSWER,
            ],
            "functions": [FUNCTION],
        },
        {
            "conversations": [
                {"from": role, "value": value}
                for role, value in {
                    "human": "Q?",
                    "function_call": json.dumps(CALL),
                    "observation": "R",
                    "gpt": "E",
                }.items()
            ],
            "tools": json.dumps([FUNCTION]),
        },
        {
            "messages": [
                USER,
                {
                    "role": "assistant",
                    "content": [
                        {"type": "tool_use", "id": "t", "name": "find", "input": {"id": 7}}
                    ],
                },
                {
                    "role": "user",
                    "content": [{"type": "tool_result", "tool_use_id": "t", "content": "R"}],
                },
                ANSWER,
            ],
            "tools": [{"name": "find", "input_schema": FUNCTION["parameters"]}],
        },
        {
            "input": [
                USER,
                {"type": "function_call", "call_id": "t", **CALL},
                {"type": "function_call_output", "call_id": "t", "output": "R"},
                ANSWER,
            ],
            "tools": [{"type": "function", **FUNCTION}],
        },
        {
            "contents": [
                {"role": "user", "parts": [{"text": "Q?"}]},
                {"role": "model", "parts": [{"functionCall": {"name": "find", "args": {"id": 7}}}]},
                {
                    "role": "user",
                    "parts": [{"functionResponse": {"name": "find", "response": "R"}}],
                },
                {"role": "model", "parts": [{"text": "E"}]},
            ],
            "tools": [{"functionDeclarations": [FUNCTION]}],
        },
    ],
)
def test_tool_call_formats_give_the_same_calls(content):
    case = parse_first_case(content)
    assert (case.turns, len(case.messages), case.expected, case.tools) == (["Q?"], 1, ["E"], TOOLS)
    assert case.expected_calls == [ToolCall(name="find", arguments={"id": 7})]
    assert case.recorded_calls == [RecordedCall(name="find", arguments={"id": 7}, result="R")]


def test_each_turn_makes_a_case_of_each_assistant_message():
    messages = [SYSTEM, *GREETING, USER, CALLING, RESULT, ANSWER]
    rows = [
        {"messages": messages, "tools": TOOLS, "expected": "F"},
        {"messages": [GREETING[0], GREETING[1] | {"weight": 0}, USER, ANSWER]},
    ]
    parsed = parse_set(rows, each_turn=True)
    *steps, last_case = parsed.parse_cases()
    assert list(map(build_messages, steps)) == [messages[:2], messages[:4], messages[:6]]
    assert [(case.expected, len(case.expected_calls)) for case in steps] == [
        (["Hello"], 0),
        ([None], 1),
        (["F"], 0),
    ]
    assert build_messages(last_case) == [*GREETING, USER]
    assert len(set(parsed.case_keys)) == 4
    assert [parsed.cluster_keys.index(key) for key in parsed.cluster_keys] == [0, 0, 0, 3]


def test_request_log_replays_each_request_whole_and_each_step_once():
    rows = [
        {
            "thread_id": 1,
            "request": {"model": "m", "messages": prefix, "tools": TOOLS},
            "response": reply,
        }
        for prefix, reply in (([USER], CALLING), ([USER, CALLING, RESULT], ANSWER))
    ]
    for each_turn in (False, True):
        parsed = parse_set(rows, each_turn=each_turn)
        assert list(map(build_messages, parsed.parse_cases())) == [[USER], [USER, CALLING, RESULT]]
        assert len(set(parsed.cluster_keys)) == 1
    assert parsed.layout.find_unused_columns() == ["request.model"]


def test_template_over_a_log_gets_only_the_last_prompt():
    case = parse_first_case({"messages": [*GREETING, USER, ANSWER]}, "Be brief. {{messages}}")
    assert build_messages(case) == [*GREETING, {"role": "user", "content": "Be brief. Q?"}]
    case = parse_first_case({"messages": [USER, ANSWER]}, "{{messages | tojson}}")
    assert case.turns == [json.dumps([USER])]


def test_history_and_expected_calls_come_from_columns():
    row = {
        "history": [["Hi", "Hello"]],
        "query": "Q?",
        "tools": TOOLS,
        "answers": json.dumps([CALL]),
    }
    case = parse_first_case(row)
    assert [message["content"] for message in build_messages(case)] == ["Hi", "Hello", "Q?"]
    assert (case.expected, case.expected_calls) == (
        [None],
        [ToolCall(name="find", arguments={"id": 7})],
    )
    cases = parse_set("prompt,expected_tools\nA,find\nB,[]\nC,").parse_cases()
    assert [case.expected_calls for case in cases] == [[ToolCall(name="find")], [], None]


KEYS = st.sampled_from(
    "role content type tool_calls function name arguments id text messages tools prompt answer "  # noqa: SIM905
    "choices label response system history source parts function_call checks image data".split()
)
VALUES = st.recursive(
    st.sampled_from(
        [None, 0, 1, "", "user", "assistant", "text", "A", USER, CALLING, RESULT, ANSWER]
    ),
    lambda children: st.lists(children, max_size=3) | st.dictionaries(KEYS, children, max_size=3),
    max_leaves=6,
)
ROWS = st.builds(
    lambda base, message, extra: (
        base | ({"messages": [USER, CALLING | message]} if message else {}) | extra
    ),
    st.sampled_from([{}, {"prompt": "Q?"}]),
    st.just({}) | st.dictionaries(KEYS, VALUES, max_size=2),
    st.dictionaries(KEYS, VALUES, max_size=3),
)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(ROWS, min_size=1, max_size=2))
def test_any_rows_are_parsed_or_rejected_with_a_message(rows):
    with suppress(InvalidInputError):
        for case in parse_set(rows).parse_cases():
            assert len(case.expected) == len(case.turns)
            assert not case.turns or build_messages(case)
