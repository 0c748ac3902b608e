from concurrent.futures import ThreadPoolExecutor

from tests.support.agents import (
    add_agent_model,
    build_notes_settings,
    build_tool_chat,
    get_tool_results,
    send_approval,
    wait_for_status,
)
from tests.support.lab import join_text_deltas, read_events_until
from tests.support.mock_provider import Gate
from tests.support.waiting import wait_until


def create_waiting_answer(api, model):
    session = api.create_session(build_tool_chat(model))
    assert api.run_prompt(session, "Go")[-1].data["status"] == "waiting"
    return session, api.get_last_message(session["chats"][0])


def test_write_waits_for_approval_and_runs_once_on_concurrent_approvals(
    api, mock_provider, notebook
):
    session, answer = create_waiting_answer(
        api, add_agent_model(mock_provider, ["Adding.", notebook.build_add_call("milk")])
    )
    [call] = answer["tool_invocations"]
    assert (call["state"], call["args"]["text"], notebook.calls) == ("waiting", "milk", [])
    assert (
        api.post(f"/api/sessions/{session['id']}/prompts", json={"content": "Hi"}).status_code
        == 409
    )

    with api.stream_events(session) as events, ThreadPoolExecutor(5) as executor:
        status_codes = list(
            executor.map(lambda _: send_approval(api, answer).status_code, range(5))
        )
        received_events = read_events_until(events, "done")

    assert status_codes == [202] * 5
    assert (received_events[0].name, join_text_deltas(received_events)) == (
        "start",
        "Adding.\n\nDone",
    )
    completed_answer = api.get_last_message(session["chats"][0])
    assert (
        completed_answer["id"],
        completed_answer["content"],
        completed_answer["telemetry"]["steps"],
    ) == (
        answer["id"],
        "Adding.\n\nDone",
        2,
    )
    assert notebook.calls == ["add milk"]
    assert send_approval(api, answer, approved=False).status_code == 409


def test_answer_resumes_after_all_decisions_and_model_receives_the_denial(
    api, mock_provider, notebook
):
    model = add_agent_model(
        mock_provider,
        [notebook.build_add_call("yes"), notebook.build_add_call("no"), notebook.build_read_call()],
    )
    session, answer = create_waiting_answer(api, model)
    assert send_approval(api, answer, index=2).status_code == 409

    assert send_approval(api, answer, index=0).json() == {"items": []}
    partly_approved_answer = api.get_last_message(session["chats"][0])
    assert (
        partly_approved_answer["status"],
        partly_approved_answer["tool_invocations"][0]["approved"],
    ) == ("waiting", True)
    send_approval(api, answer, approved=False, index=1)

    completed_answer = wait_for_status(api, session["chats"][0], "complete")
    assert [call["state"] for call in completed_answer["tool_invocations"]] == [
        "result",
        "denied",
        "result",
    ]
    assert "denied" in get_tool_results(model)[1]
    assert notebook.calls == ["read", "add yes"]


def test_stop_cancels_waiting_call_and_later_approval_gets_409(api, mock_provider, notebook):
    session, answer = create_waiting_answer(
        api, add_agent_model(mock_provider, notebook.build_add_call("milk"))
    )

    with api.stream_events(session) as events:
        api.request_json("POST", f"/api/sessions/{session['id']}/stop")
        *_, tool_event, done_event = read_events_until(events, "done")

    assert (tool_event.data["state"], done_event.data["status"]) == ("cancelled", "stopped")
    assert (send_approval(api, answer).status_code, notebook.calls) == (409, [])


def test_removing_chat_stops_its_waiting_answer_and_restored_chat_accepts_prompts(
    api, mock_provider, notebook
):
    gate = Gate()
    models = (
        add_agent_model(mock_provider, notebook.build_add_call("milk")),
        add_agent_model(mock_provider, [gate, notebook.build_add_call("tea")]),
    )
    session = api.create_session(*map(build_tool_chat, models), mock_provider.add_model("Hi"))
    prompt = api.submit_prompt(session, "Go")
    *removed_chats, remaining_chat = session["chats"]
    wait_for_status(api, removed_chats[0], "waiting")
    wait_for_status(api, remaining_chat, "complete")

    for chat in removed_chats:
        api.request_json("DELETE", f"/api/chats/{chat['id']}")
    gate.set()

    wait_until(lambda: api.get_last_message(removed_chats[1])["status"] != "streaming")
    assert [api.get_last_message(chat)["status"] for chat in removed_chats] == ["stopped"] * 2
    api.run_prompt(session, "Edited", replaces=prompt["id"])
    api.request_json("POST", f"/api/chats/{removed_chats[0]['id']}/restore")
    api.run_prompt(session, "Next")
    assert (api.list_message_contents(removed_chats[0]), notebook.calls) == (["Next", "Done"], [])


def test_stop_does_not_cancel_running_write_and_retry_reuses_its_result(
    api, mock_provider, notebook
):
    session, answer = create_waiting_answer(
        api,
        add_agent_model(
            mock_provider, notebook.build_add_call("milk"), notebook.build_add_call("milk")
        ),
    )
    notebook.block_calls()
    send_approval(api, answer)
    wait_until(lambda: notebook.calls)

    api.request_json("POST", f"/api/sessions/{session['id']}/stop")
    stopped_answer = api.get_last_message(session["chats"][0])
    assert stopped_answer["tool_invocations"][0]["outcome_unknown"]
    assert stopped_answer["telemetry"] == answer["telemetry"]
    api.request_json("POST", f"/api/prompts/{answer['prompt_id']}/answers")
    notebook.unblock_calls()

    [call] = wait_for_status(api, session["chats"][0], "complete")["tool_invocations"]
    assert (call["result"], call["shared"], notebook.calls) == ("Added milk", True, ["add milk"])


def test_retry_requests_approval_again_for_denied_call(api, mock_provider, notebook):
    session, answer = create_waiting_answer(
        api,
        add_agent_model(
            mock_provider, notebook.build_add_call("milk"), "Fine", notebook.build_add_call("milk")
        ),
    )
    send_approval(api, answer, approved=False)
    wait_for_status(api, session["chats"][0], "complete")

    api.request_json("POST", f"/api/prompts/{answer['prompt_id']}/answers")
    send_approval(api, wait_for_status(api, session["chats"][0], "waiting"))

    wait_until(lambda: notebook.calls == ["add milk"])


def test_crash_preserves_pending_approval_and_interrupted_write_is_not_repeated(
    create_lab, mock_provider, notebook, notes_directory
):
    lab = create_lab(settings=build_notes_settings(notes_directory)).start_server()
    model = add_agent_model(
        mock_provider, notebook.build_add_call("milk"), notebook.build_add_call("milk")
    )
    session, answer = create_waiting_answer(lab.api, model)
    chat = session["chats"][0]
    lab.kill_server()
    assert lab.start_server().api.get_last_message(chat) == answer

    notebook.block_calls()
    send_approval(lab.api, answer)
    wait_until(lambda: notebook.calls)
    lab.kill_server()
    notebook.unblock_calls()

    interrupted_answer = lab.start_server().api.get_last_message(chat)
    [call] = interrupted_answer["tool_invocations"]
    assert (interrupted_answer["status"], call["state"], call["outcome_unknown"]) == (
        "interrupted",
        "error",
        True,
    )
    # Telemetry from before the approval covers only the first step, so it is discarded.
    assert interrupted_answer["telemetry"] is None
    send_approval(lab.api, answer)
    lab.api.request_json("POST", f"/api/prompts/{answer['prompt_id']}/answers")
    assert wait_for_status(lab.api, chat, "complete")["tool_invocations"][0]["outcome_unknown"]
    assert "may or may not" in get_tool_results(model)[0]
    assert notebook.calls == ["add milk"]


def test_prompt_stream_stays_open_until_slowest_answer_ends_despite_an_approval(
    api, mock_provider, notebook
):
    gate = Gate()
    session = api.create_session(
        build_tool_chat(add_agent_model(mock_provider, notebook.build_add_call("milk"))),
        mock_provider.add_model(gate, "Late"),
    )
    fast_chat, slow_chat = session["chats"]
    with ThreadPoolExecutor(1) as executor:
        events = executor.submit(api.run_prompt, session, "Go")
        wait_until(lambda: api.list_messages(fast_chat))
        send_approval(api, wait_for_status(api, fast_chat, "waiting"))
        wait_for_status(api, fast_chat, "complete")
        gate.set()
        assert join_text_deltas(events.result(), slow_chat) == "Late"
