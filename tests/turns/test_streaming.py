from uuid import uuid4

from tests.support.lab import join_text_deltas, read_events, read_events_until
from tests.support.mock_provider import ErrorResponse, Gate
from tests.support.timings import is_within
from tests.support.waiting import wait_until


def test_each_chat_streams_and_saves_its_own_answer(api, mock_provider):
    session = api.create_session(
        mock_provider.add_model("Red ", 0.02, "fox"), mock_provider.add_model("Blue ", "jay")
    )
    events = api.run_prompt(session, "Name an animal")

    for chat, expected_text in zip(session["chats"], ["Red fox", "Blue jay"], strict=True):
        chat_events = [event for event in events if event.data["chat_id"] == chat["id"]]
        assert (chat_events[0].name, join_text_deltas(chat_events), chat_events[-1].name) == (
            "start",
            expected_text,
            "done",
        )
        user_message, saved_answer = api.list_messages(chat)
        assert (user_message["role"], user_message["content"]) == ("user", "Name an animal")
        assert (saved_answer["role"], saved_answer["content"], saved_answer["status"]) == (
            "assistant",
            expected_text,
            "complete",
        )
        assert saved_answer["model_name"] == chat["model_name"]
        assert saved_answer["telemetry"] == chat_events[-1].data["telemetry"]
    telemetry = api.get_last_message(session["chats"][0])["telemetry"]
    assert (telemetry["input_tokens"], telemetry["output_tokens"]) == (7, 2)
    assert is_within(telemetry["ttft_ms"], telemetry["duration_ms"])


def test_provider_error_fails_only_its_chat(api, mock_provider):
    session = api.create_session(
        mock_provider.add_model(ErrorResponse(400, "Out of cheese")),
        mock_provider.add_model("Fine"),
    )
    api.run_prompt(session, "Hello")

    failed_answer, completed_answer = map(api.get_last_message, session["chats"])
    assert failed_answer["status"] == "error"
    assert "Out of cheese" in failed_answer["error"]
    assert (completed_answer["status"], completed_answer["content"]) == ("complete", "Fine")


def test_late_subscriber_receives_running_answer_from_its_start(api, mock_provider):
    gate = Gate()
    model = mock_provider.add_model("one ", "two ", gate, "three")
    session = api.create_session(model)
    with api.stream(
        "POST",
        f"/api/sessions/{session['id']}/prompts",
        json={"content": "Count"},
        headers={"accept": "text/event-stream"},
    ) as initial_response:
        read_events_until(read_events(initial_response), "text")

    with api.stream_events(session) as events:
        received_events = read_events_until(events, "text")
        gate.set()
        received_events += read_events_until(events, "done")

    assert (received_events[0].name, join_text_deltas(received_events)) == (
        "start",
        "one two three",
    )
    assert len(model.requests) == 1


def test_subscriber_resumes_from_last_event_id_after_answer_completes(api, mock_provider):
    gate = Gate()
    session = api.create_session(mock_provider.add_model("one ", gate, "two ", "three"))
    api.submit_prompt(session, "Count")
    with api.stream_events(session) as events:
        initial_events = read_events_until(events, "text")
    gate.set()
    wait_until(lambda: api.get_last_message(session["chats"][0])["status"] == "complete")

    with api.stream_events(session, initial_events[-1].id) as events:
        assert (
            join_text_deltas(initial_events + read_events_until(events, "done")) == "one two three"
        )


def test_event_id_from_before_restart_gets_replay_and_changed_event(api, mock_provider):
    session = api.create_session(mock_provider.add_model("one ", Gate()))
    api.submit_prompt(session, "Count")
    wait_until(lambda: api.get_last_message(session["chats"][0])["content"])

    with api.stream_events(session, "gone-999999999") as events:
        assert join_text_deltas(read_events_until(events, "changed")) == "one "
    api.request_json("POST", f"/api/sessions/{session['id']}/stop")


def test_multi_session_stream_excludes_other_users_sessions(api, other_user_api, mock_provider):
    first_session, second_session = (
        api.create_session(mock_provider.add_model(word)) for word in ("A", "B")
    )
    other_user_session = other_user_api.create_session(mock_provider.add_model("secret"))
    session_ids = [session["id"] for session in (other_user_session, first_session, second_session)]

    with api.stream("GET", "/api/events", params={"session": session_ids}) as response:
        events = read_events(response)
        other_user_api.run_prompt(other_user_session, "Go")
        api.run_prompt(first_session, "Go")
        api.run_prompt(second_session, "Go")
        assert (
            join_text_deltas(read_events_until(events, "done") + read_events_until(events, "done"))
            == "AB"
        )


def test_idle_stream_sends_keepalive_comments_and_disables_proxy_buffering(api, mock_provider):
    session = api.create_session(mock_provider.add_model())
    with api.stream("GET", f"/api/sessions/{session['id']}/events") as response:
        chunks = response.iter_bytes()
        assert [next(chunks)[:1], next(chunks)[:1]] == [b":", b":"]
        assert response.headers["x-accel-buffering"] == "no"


def test_prompt_id_is_idempotent_and_reuse_with_other_content_gets_409(api, mock_provider):
    model = mock_provider.add_counting_model("answer")
    session, prompt_id = api.create_session(model), str(uuid4())

    streamed_texts = [
        join_text_deltas(api.run_prompt(session, "Once", id=prompt_id)) for _ in range(2)
    ]

    assert streamed_texts == ["answer1", "answer1"]
    assert api.list_message_contents(session["chats"][0]) == ["Once", "answer1"]
    conflict_response = api.post(
        f"/api/sessions/{session['id']}/prompts", json={"content": "Other", "id": prompt_id}
    )
    assert conflict_response.status_code == 409


def test_failure_to_save_prompt_leaves_no_provider_stream_open(api, other_user_api, mock_provider):
    existing_prompt_id = other_user_api.submit_prompt(
        other_user_api.create_session(mock_provider.add_model("Hi")), "Mine"
    )["id"]
    model = mock_provider.add_model("never seen", Gate())
    session = api.create_session(model)

    response = api.post(
        f"/api/sessions/{session['id']}/prompts", json={"content": "Hi", "id": existing_prompt_id}
    )

    assert response.status_code == 409
    assert api.list_messages(session["chats"][0]) == []
    wait_until(lambda: model.open_streams == 0)
