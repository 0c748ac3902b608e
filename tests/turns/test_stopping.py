from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.lab import read_events_until
from tests.support.mock_provider import Gate
from tests.support.waiting import wait_until


def test_stop_keeps_partial_text_and_does_not_affect_other_chats(api, mock_provider):
    gate = Gate()
    stopped_model, other_model = (
        mock_provider.add_model("Half", Gate()),
        mock_provider.add_model(gate, "Whole"),
    )
    session = api.create_session(stopped_model, other_model)
    first_chat, second_chat = session["chats"]
    api.submit_prompt(session, "Go")
    with api.stream_events(session) as events:
        read_events_until(events, "text")
        api.request_json(
            "POST", f"/api/sessions/{session['id']}/stop", {"chat_ids": [first_chat["id"]]}
        )
        assert (
            api.get_last_message(first_chat)["status"],
            api.get_last_message(first_chat)["content"],
        ) == (
            "stopped",
            "Half",
        )
        gate.set()
        final_statuses = [read_events_until(events, "done")[-1].data["status"] for _ in range(2)]

    assert final_statuses == ["stopped", "complete"]
    assert api.get_last_message(second_chat)["content"] == "Whole"
    wait_until(lambda: stopped_model.open_streams == 0)


@pytest.mark.parametrize("action", ["stop", "delete the session", "remove the chat"])
def test_cancellation_before_first_token_closes_provider_connection(api, mock_provider, action):
    model = mock_provider.add_model(Gate())
    session = api.create_session(model, mock_provider.add_model("Hi"))
    api.submit_prompt(session, "Go")
    wait_until(lambda: model.open_streams == 1)

    api.request_json(*{
        "stop": ("POST", f"/api/sessions/{session['id']}/stop"),
        "delete the session": ("DELETE", f"/api/sessions/{session['id']}"),
        "remove the chat": ("DELETE", f"/api/chats/{session['chats'][0]['id']}"),
    }[action])  # fmt: skip

    wait_until(lambda: model.open_streams == 0)


def test_one_of_concurrent_prompts_is_accepted_and_others_get_409(api, mock_provider):
    model = mock_provider.add_model(Gate())
    session = api.create_session(model)
    path = f"/api/sessions/{session['id']}/prompts"

    with ThreadPoolExecutor(6) as executor:
        responses = list(
            executor.map(lambda index: api.post(path, json={"content": f"Tab {index}"}), range(6))
        )

    assert sorted(response.status_code for response in responses) == [202] + [409] * 5
    assert len(api.list_messages(session["chats"][0])) == 2
    wait_until(lambda: len(model.requests) == 1)
    api.request_json("POST", f"/api/sessions/{session['id']}/stop")


def test_idle_chat_accepts_prompt_while_another_chat_is_streaming(api, mock_provider):
    session = api.create_session(
        mock_provider.add_model(Gate()), mock_provider.add_counting_model("b")
    )
    streaming_chat, idle_chat = session["chats"]
    api.submit_prompt(session, "Slow", chat_ids=[streaming_chat["id"]])

    assert (
        api.post(f"/api/sessions/{session['id']}/prompts", json={"content": "All"}).status_code
        == 409
    )
    api.run_prompt(session, "Quick", chat_ids=[idle_chat["id"]])

    assert api.list_message_contents(idle_chat) == ["Quick", "b1"]
    api.request_json("POST", f"/api/sessions/{session['id']}/stop")
