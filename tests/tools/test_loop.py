import json
import re

import pytest

from tests.support.agents import (
    ToolCall,
    add_agent_model,
    build_tool_chat,
    get_tool_results,
    wait_for_status,
)
from tests.support.lab import read_events_until
from tests.support.mock_provider import ErrorResponse, Gate, encode_chunk
from tests.support.waiting import wait_until


def run_agent(api, model, **settings):
    session = api.create_session(build_tool_chat(model, **settings))
    events = api.run_prompt(session, "Go")
    return session, api.get_last_message(session["chats"][0]), events


def get_inspected_request_body(api, answer, step):
    return api.request_json("GET", f"/api/messages/{answer['id']}/request", step=step)["request"][
        "body"
    ]


def test_tools_are_disabled_by_default_and_unknown_source_gets_422(api, mock_provider):
    model = mock_provider.add_model("Hi")
    api.run_prompt(api.create_session(model), "Go")

    assert "tools" not in model.requests[0]
    response = api.post("/api/sessions", json={"chats": [build_tool_chat(model, "nowhere")]})
    assert (response.status_code, "notes" in response.json()["detail"]) == (422, True)


def test_steps_are_streamed_saved_and_included_in_next_request(api, mock_provider):
    model = add_agent_model(
        mock_provider,
        [
            encode_chunk({"reasoning": "Plan"}),
            "First 🙂.",
            ToolCall("repeat", {"times": 2, "text": "a"}),
        ],
        [ToolCall("repeat", {"text": "b"}), ToolCall("repeat", {"text": "c"})],
    )
    session, answer, events = run_agent(api, model)

    assert (answer["status"], answer["content"]) == ("complete", "First 🙂.\n\nDone")
    calls = answer["tool_invocations"]
    assert [(call["step"], call["state"], call["result"]) for call in calls] == [
        (0, "result", "aa"),
        (1, "result", "b"),
        (1, "result", "c"),
    ]
    assert [
        (saved_step["reasoning_end"], saved_step["content_end"]) for saved_step in answer["steps"]
    ] == [
        (4, 8),
        (4, 8),
        (4, 14),
    ]
    assert [saved_step["telemetry"]["input_tokens"] for saved_step in answer["steps"]] == [7, 7, 7]
    assert (answer["telemetry"]["steps"], answer["telemetry"]["input_tokens"]) == (3, 21)
    streamed_calls = {
        event.data["tool_call_id"]: event.data for event in events if event.name == "tool"
    }
    assert json.dumps(
        [
            {key: value for key, value in event.items() if key in calls[0]}
            for event in streamed_calls.values()
        ]
    ) == (json.dumps(calls))

    api.run_prompt(session, "What was the second result?")
    assert get_tool_results(model) == ["aa", "b", "c"]
    assert model.get_request_messages(3)[:6] == model.get_request_messages(2)
    first_call = model.requests[3]["messages"][1]["tool_calls"][0]["function"]
    assert list(json.loads(first_call["arguments"])) == ["times", "text"]
    for step in range(3):
        assert get_inspected_request_body(api, answer, step) == model.requests[step]


def test_inspect_shows_each_steps_request_when_tool_result_trims_history(api, mock_provider):
    model = add_agent_model(
        mock_provider, "word " * 500, ToolCall("repeat", {"text": "x ", "times": 450})
    )
    session, _, _ = run_agent(api, model, context_window=1200)
    api.run_prompt(session, "Next")

    assert [model.get_request_messages(request_index)[0][1] for request_index in (1, 2)] == [
        "Go",
        "Next",
    ]
    answer = api.get_last_message(session["chats"][0])
    assert [get_inspected_request_body(api, answer, step) for step in (0, 1)] == model.requests[1:]


def test_calls_of_one_step_run_concurrently(api, mock_provider, notebook):
    notebook.block_calls()
    session = api.create_session(
        build_tool_chat(
            add_agent_model(mock_provider, [notebook.build_read_call(), notebook.build_read_call()])
        )
    )
    api.submit_prompt(session, "Go")
    wait_until(lambda: notebook.calls == ["read", "read"])
    notebook.unblock_calls()
    assert wait_for_status(api, session["chats"][0], "complete")["content"] == "Done"


@pytest.mark.parametrize(
    ("call", "expected_error"),
    [
        (ToolCall("repeat", '{"text": "a'), "not valid JSON"),
        (ToolCall("repeat", "[1]"), "must be a JSON object"),
        (ToolCall("repeat", ""), "'text' is a required property"),
        (ToolCall("add_note", {"book": 1, "text": "a"}), "$.book"),
        (ToolCall("rm", {}), "no tool named rm"),
        (ToolCall("variable", {"name": "UNSET"}), "UNSET is not set"),
    ],
)
def test_invalid_or_failed_call_returns_error_to_model(api, mock_provider, call, expected_error):
    model = add_agent_model(mock_provider, call)
    _, answer, _ = run_agent(api, model)

    [saved_call] = answer["tool_invocations"]
    assert (answer["status"], saved_call["state"]) == ("complete", "error")
    assert expected_error in saved_call["result"]
    assert json.loads(get_tool_results(model)[0]) == {"error": saved_call["result"]}
    assert isinstance(
        json.loads(model.requests[1]["messages"][1]["tool_calls"][0]["function"]["arguments"]), dict
    )


def test_max_steps_ends_answer_with_step_limit_finish_reason(api, mock_provider, notebook):
    model = add_agent_model(
        mock_provider, *[ToolCall("read_notes", {"book": notebook.name}, id="same")] * 3
    )
    _, answer, _ = run_agent(api, model, max_steps=2)

    assert (answer["status"], answer["telemetry"]["finish_reason"]) == ("complete", "step_limit")
    assert [call["state"] for call in answer["tool_invocations"]] == ["result", "cancelled"]
    assert len({call["tool_call_id"] for call in answer["tool_invocations"]}) == 2
    assert (notebook.calls, len(model.requests)) == (["read"], 2)


def test_answer_with_only_tool_calls_counts_as_unpriced(api, mock_provider):
    session, _, _ = run_agent(
        api, add_agent_model(mock_provider, ToolCall("repeat", {"text": "a"})), max_steps=1
    )
    [totals] = api.request_json("GET", f"/api/sessions/{session['id']}/totals")["items"]
    assert (totals["cost_usd"], totals["unpriced_answers"]) == (None, 1)


def test_large_result_is_truncated_for_storage_and_again_for_context_window(api, mock_provider):
    model = add_agent_model(mock_provider, ToolCall("repeat", {"text": "x", "times": 1_000_000}))
    _, answer, _ = run_agent(api, model, context_window=2000)

    saved_result, [sent_result] = answer["tool_invocations"][0]["result"], get_tool_results(model)
    assert (len(saved_result), len(sent_result)) == (50_000, 2000)
    assert saved_result.endswith("[Cut here: the whole has 1,000,000 characters.]")
    assert "[Cut here" in sent_result


def test_history_trimming_drops_call_and_result_together(api, mock_provider):
    model = add_agent_model(mock_provider, ToolCall("repeat", {"text": "x ", "times": 450}))
    session, _, _ = run_agent(api, model, context_window=1000)
    api.run_prompt(session, "y " * 1100)
    assert [role for role, _ in model.get_request_messages()] == ["user"]


def test_unstorable_text_in_a_call_and_its_result_is_replaced(api, mock_provider):
    model = add_agent_model(
        mock_provider, ToolCall("repeat", '{"text": "a\\u0000\\ud83d", "extra": NaN}')
    )
    _, answer, _ = run_agent(api, model)

    [call] = answer["tool_invocations"]
    assert (call["args"], call["result"]) == ({"text": "a��", "extra": None}, "a��")


def test_stop_cancels_unfinished_call_and_next_request_includes_both_results(
    api, mock_provider, notebook
):
    notebook.block_calls()
    model = add_agent_model(
        mock_provider, [ToolCall("repeat", {"text": "quick"}), notebook.build_read_call()]
    )
    session = api.create_session(build_tool_chat(model))
    api.submit_prompt(session, "Go")
    with api.stream_events(session) as events:
        while read_events_until(events, "tool")[-1].data["state"] != "result":
            pass
        wait_until(lambda: notebook.calls)
        api.request_json("POST", f"/api/sessions/{session['id']}/stop")
        assert read_events_until(events, "done")[-2].data["state"] == "cancelled"
    notebook.unblock_calls()

    api.run_prompt(session, "Next")

    finished_result, cancelled_result = get_tool_results(model)
    assert (finished_result, "cancelled" in cancelled_result, notebook.calls) == (
        "quick",
        True,
        ["read"],
    )


@pytest.mark.parametrize("second_step", [[ErrorResponse(400, "No")], ["Half", Gate()]])
def test_error_or_stop_in_later_step_keeps_earlier_steps_in_history(
    api, mock_provider, second_step
):
    model = add_agent_model(mock_provider, ToolCall("repeat", {"text": "kept"}), second_step)
    session = api.create_session(build_tool_chat(model))
    chat = session["chats"][0]
    api.submit_prompt(session, "Go")
    wait_until(lambda: (answer := api.get_last_message(chat))["error"] or answer["content"])
    api.request_json("POST", f"/api/sessions/{session['id']}/stop")

    api.run_prompt(session, "Next")

    partial_messages = [("assistant", "Half")] if "Half" in second_step else []
    assert model.get_request_messages()[2:] == [
        ("tool", "kept"),
        *partial_messages,
        ("user", "Next"),
    ]


def test_model_switch_sends_calls_and_results_without_reasoning(api, mock_provider):
    first_model = add_agent_model(
        mock_provider,
        [encode_chunk({"reasoning": "Private plan"}), ToolCall("repeat", {"text": "a"})],
    )
    session, _, _ = run_agent(api, first_model)
    second_model = mock_provider.add_model("Hi")
    api.request_json(
        "PATCH", f"/api/chats/{session['chats'][0]['id']}", {"model_name": second_model.name}
    )

    api.run_prompt(session, "Next")

    assert get_tool_results(second_model) == ["a"]
    assert "Private plan" not in str(second_model.requests)


def test_model_switch_sends_unique_nine_character_tool_call_ids(api, mock_provider):
    call = ToolCall("repeat", {"text": "a"}, id="functions.repeat:0")
    session, answer, _ = run_agent(api, add_agent_model(mock_provider, call, call, "Done", call))
    api.run_prompt(session, "Again")
    second_model = mock_provider.add_model("Hi")
    api.request_json(
        "PATCH", f"/api/chats/{session['chats'][0]['id']}", {"model_name": second_model.name}
    )

    api.run_prompt(session, "Next")

    messages = second_model.requests[0]["messages"]
    call_ids = [call["id"] for message in messages for call in message.get("tool_calls", ())]
    assert [
        message["tool_call_id"] for message in messages if message["role"] == "tool"
    ] == call_ids
    assert (len(set(call_ids)), get_tool_results(second_model)) == (3, ["a"] * 3)
    generated_id = answer["tool_invocations"][1]["tool_call_id"]
    assert all(re.fullmatch("[a-zA-Z0-9]{9}", call_id) for call_id in (*call_ids, generated_id))


def test_call_in_response_truncated_by_error_or_token_limit_does_not_run(
    api, mock_provider, notebook
):
    arguments = json.dumps({"book": notebook.name})
    call = {"index": 0, "id": "a", "function": {"name": "read_notes", "arguments": arguments}}
    final_chunks = [
        b'data: {"error": {"message": "upstream lost"}}\n\n',
        encode_chunk(finish_reason="length"),
    ]
    # The last call of a truncated response may be incomplete, so it is dropped.
    tool_calls_chunk = encode_chunk({"tool_calls": [call, call | {"index": 1, "id": "b"}]})
    models = [
        mock_provider.add_model(tool_calls_chunk, final_chunk, finish=False)
        for final_chunk in final_chunks
    ]
    session = api.create_session(*map(build_tool_chat, models))

    api.run_prompt(session, "Go")

    failed_answer, truncated_answer = map(api.get_last_message, session["chats"])
    assert "upstream lost" in failed_answer["error"]
    assert [call["state"] for call in truncated_answer["tool_invocations"]] == ["cancelled"]
    assert notebook.calls == []
