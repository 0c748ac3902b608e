"""Chats that make identical tool calls for one prompt share a single execution."""

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.agents import (
    Notebook,
    ToolCall,
    add_agent_model,
    build_tool_chat,
    get_tool_results,
    send_approval,
    wait_for_status,
)
from tests.support.mock_provider import Gate
from tests.support.waiting import wait_until


def approve_calls_until_complete(api, session):
    def approve_waiting_answers():
        answers = list(map(api.get_last_message, session["chats"]))
        for answer in answers:
            if answer["status"] == "waiting":
                send_approval(api, answer)
        return all(answer["status"] == "complete" for answer in answers)

    wait_until(approve_waiting_answers)


def test_one_approval_runs_identical_write_once_for_all_chats(api, mock_provider, notebook):
    reordered_call = ToolCall("add_note", {"text": "milk", "book": notebook.name})
    session = api.create_session(
        *(
            build_tool_chat(add_agent_model(mock_provider, tool_call))
            for tool_call in (notebook.build_add_call("milk"), reordered_call)
        )
    )
    api.run_prompt(session, "Go")

    assert len(send_approval(api, api.get_last_message(session["chats"][1])).json()["items"]) == 2

    calls = [
        wait_for_status(api, chat, "complete")["tool_invocations"][0] for chat in session["chats"]
    ]
    assert [call["result"] for call in calls] == ["Added milk"] * 2
    assert sorted(call["shared"] for call in calls) == [False, True]
    assert notebook.calls == ["add milk"]


def test_slow_chat_receives_the_same_tool_results_as_fast_chat(api, mock_provider, notebook):
    gate = Gate()
    fast_model = add_agent_model(
        mock_provider,
        notebook.build_read_call(),
        notebook.build_add_call("milk"),
        notebook.build_read_call(),
    )
    slow_model = add_agent_model(
        mock_provider,
        [gate, notebook.build_read_call()],
        notebook.build_add_call("milk"),
        notebook.build_read_call(),
    )
    session = api.create_session(build_tool_chat(fast_model), build_tool_chat(slow_model))
    api.submit_prompt(session, "Go")
    send_approval(api, wait_for_status(api, session["chats"][0], "waiting"))
    wait_for_status(api, session["chats"][0], "complete")

    gate.set()

    slow_answer = wait_for_status(api, session["chats"][1], "complete")
    assert (
        get_tool_results(slow_model)
        == get_tool_results(fast_model)
        == ["Notes: ", "Added milk", "Notes: milk"]
    )
    assert [call["shared"] for call in slow_answer["tool_invocations"]] == [True] * 3
    assert notebook.calls == ["read", "add milk", "read"]


def test_new_prompt_and_retry_each_execute_the_read_again(api, mock_provider, notebook):
    session = api.create_session(
        build_tool_chat(add_agent_model(mock_provider, *[notebook.build_read_call(), "Done"] * 3))
    )
    api.run_prompt(session, "One")
    api.run_prompt(session, "Two")
    api.request_json(
        "POST", f"/api/prompts/{api.get_last_message(session['chats'][0])['prompt_id']}/answers"
    )
    wait_for_status(api, session["chats"][0], "complete")
    assert notebook.calls == ["read"] * 3


def test_retry_executes_previously_shared_read_again(api, mock_provider, notebook):
    models = [
        add_agent_model(mock_provider, *[notebook.build_read_call(), "Done"] * 2) for _ in range(2)
    ]
    session = api.create_session(*map(build_tool_chat, models))
    api.run_prompt(session, "Go")
    [answer] = [
        message
        for message in map(api.get_last_message, session["chats"])
        if message["tool_invocations"][0]["shared"]
    ]

    api.request_json(
        "POST", f"/api/prompts/{answer['prompt_id']}/answers", {"chat_ids": [answer["chat_id"]]}
    )

    wait_for_status(api, {"id": answer["chat_id"]}, "complete")
    assert notebook.calls == ["read"] * 2


def test_retry_does_not_repeat_write_that_succeeded_on_second_attempt(api, mock_provider, notebook):
    notebook.fail_next_write()
    session = api.create_session(
        build_tool_chat(
            add_agent_model(mock_provider, *[*[notebook.build_add_call("milk")] * 2, "Done"] * 2)
        )
    )
    prompt = api.submit_prompt(session, "Go")
    approve_calls_until_complete(api, session)

    api.request_json("POST", f"/api/prompts/{prompt['id']}/answers")

    chat = session["chats"][0]
    wait_until(lambda: api.get_last_message(chat)["status"] != "streaming")
    assert (api.get_last_message(chat)["status"], notebook.calls) == ("complete", ["add milk"])


def test_added_chat_does_not_reuse_read_from_before_its_successful_write(
    api, mock_provider, notebook
):
    notebook.fail_next_write()
    original_model, added_model = (
        add_agent_model(mock_provider, notebook.build_add_call("milk"), notebook.build_read_call())
        for _ in range(2)
    )
    session = api.create_session(build_tool_chat(original_model))
    api.submit_prompt(session, "Go")
    approve_calls_until_complete(api, session)

    session = api.request_json(
        "POST", f"/api/sessions/{session['id']}/chats", {"chats": [build_tool_chat(added_model)]}
    )
    api.request_json("POST", f"/api/chats/{session['chats'][1]['id']}/catch-up")
    approve_calls_until_complete(api, session)

    assert (get_tool_results(original_model)[1], get_tool_results(added_model)[1]) == (
        "Notes: ",
        "Notes: milk",
    )


def test_stopping_chat_that_started_shared_read_does_not_fail_other_chat(
    api, mock_provider, notebook
):
    gate = Gate()
    notebook.block_calls()
    session = api.create_session(
        build_tool_chat(add_agent_model(mock_provider, notebook.build_read_call())),
        build_tool_chat(add_agent_model(mock_provider, [gate, notebook.build_read_call()])),
    )
    first_chat, second_chat = session["chats"]
    api.submit_prompt(session, "Go")
    wait_until(lambda: notebook.calls)
    gate.set()
    wait_until(lambda: api.get_last_message(second_chat)["tool_invocations"])

    api.request_json(
        "POST", f"/api/sessions/{session['id']}/stop", {"chat_ids": [first_chat["id"]]}
    )
    notebook.unblock_calls()

    assert (
        wait_for_status(api, second_chat, "complete")["tool_invocations"][0]["result"] == "Notes: "
    )
    assert notebook.calls == ["read"]


@settings(max_examples=12)
@given(st.lists(st.lists(st.sampled_from(["a", "b", None]), max_size=4), min_size=2, max_size=3))
def test_writes_are_deduplicated_and_each_chat_reads_its_own_writes(
    api, mock_provider, notes_directory, call_sequences
):
    notebook = Notebook(notes_directory)
    models = [
        add_agent_model(
            mock_provider,
            *(
                notebook.build_add_call(note_text) if note_text else notebook.build_read_call()
                for note_text in call_sequence
            ),
        )
        for call_sequence in call_sequences
    ]
    session = api.create_session(*map(build_tool_chat, models))
    api.submit_prompt(session, "Go")

    approve_calls_until_complete(api, session)

    for text in "ab":
        assert notebook.calls.count(f"add {text}") == max(
            call_sequence.count(text) for call_sequence in call_sequences
        )
    for call_sequence, model in zip(call_sequences, models, strict=True):
        for index, result in enumerate(get_tool_results(model)):
            if call_sequence[index] is None:
                assert all(result.count(text) >= call_sequence[:index].count(text) for text in "ab")
