from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from abreast.core.errors import AbreastError
from abreast.user_code.calls import count_parameters
from abreast.user_code.conversion import convert_answer, convert_score
from abreast.user_code.models import Answer, Score

CALL = {"id": "1", "type": "function", "function": {"name": "find", "arguments": '{"id": 7}'}}
CALL_MESSAGE = {"role": "assistant", "content": None, "tool_calls": [CALL]}
CONVERTED_CALL = {"name": "find", "arguments": {"id": 7}}


@dataclass
class Document:
    title: str


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("a\0", {"text": "a\ufffd"}),
        (42, {"text": "42"}),
        (CALL_MESSAGE, {"tool_calls": [CONVERTED_CALL], "needs_results": True}),
        ({"text": "A", "tool_calls": [CALL]}, {"text": "A", "tool_calls": [CONVERTED_CALL]}),
        (
            {"answer": "A", "context": [Document("d")], "cost": 1, "metadata": {"k": float("nan")}},
            {"text": "A", "metadata": {"context": [{"title": "d"}], "k": None}, "cost_usd": 1},
        ),
        (
            {
                "choices": [{"message": {"role": "assistant", "content": "A", "reasoning": "R"}}],
                "usage": {"prompt_tokens": 2, "prompt_tokens_details": {"cached_tokens": 1}},
            },
            {"text": "A", "reasoning": "R", "usage": {"input_tokens": 2, "cached_tokens": 1}},
        ),
        (
            [
                CALL_MESSAGE,
                {"role": "user", "content": "Only what follows is the answer."},
                CALL_MESSAGE | {"content": "Looking."},
                {"role": "tool", "tool_call_id": "1", "content": "Found"},
                {"role": "assistant", "content": "A"},
            ],
            {"text": "A", "tool_calls": [CONVERTED_CALL | {"result": "Found"}]},
        ),
        (Answer(text="A", metadata={"text": "B"}), {"text": "A", "metadata": {"text": "B"}}),
    ],
)
def test_forms_of_an_answer(value, expected):
    assert convert_answer(value).model_dump(exclude_defaults=True) == expected


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (False, Score(passed=False)),
        (np.True_, Score(passed=True)),
        (np.float32(0.5), Score(score=0.5)),
        ((0, "Rude"), Score(score=0, reason="Rude")),
        ({"pass": False, "score": 1, "reason": "R"}, Score(passed=False, score=1, reason="R")),
    ],
)
def test_forms_of_a_score(value, expected):
    assert convert_score(value) == expected


@pytest.mark.parametrize(
    ("convert", "value", "message"),
    [
        (convert_answer, None, "Expected a string.* but got None"),
        (convert_answer, {"answer": "A", "message": "OK"}, "`answer` or `message`"),
        (convert_answer, {"text": "A", "cost": -1}, "cost_usd"),
        (convert_answer, {"text": "A", "context": "x" * 2**20}, "exceeds the limit"),
        (convert_score, None, "Expected a boolean"),
        (convert_score, "False", "Expected a boolean"),
        (convert_score, float("nan"), "Expected a boolean"),
        (convert_score, {"reason": "R"}, "needs `passed` or `score`"),
    ],
)
def test_invalid_results_are_errors(convert, value, message):
    with pytest.raises(AbreastError, match=message):
        convert(value)


KEYS = st.sampled_from(
    ["text", "role", "content", "tool_calls", "usage", "metadata", "choices", "message", "score"]
)


@given(
    st.recursive(
        st.none() | st.booleans() | st.floats() | st.sampled_from(["assistant", "tool", ""]),
        lambda values: st.lists(values, max_size=2) | st.dictionaries(KEYS, values, max_size=3),
    )
)
def test_any_json_value_is_converted_or_rejected(value):
    for convert in (convert_answer, convert_score):
        try:
            assert isinstance(convert(value), Answer | Score)
        except AbreastError:
            continue


def test_optional_parameter_receives_the_case_only_by_its_name():
    functions = lambda a, context=None: a, lambda a, case=None: a, lambda a, row: a
    assert [count_parameters(function, "run") for function in functions] == [1, 2, 2]
