"""Without sticky routing, an operation started on one node can continue on the other."""

from uuid import uuid4

from tests.nodes.support import (
    accumulate_texts,
    build_chat_request,
    read_until_text,
    stream_chat_chunks,
    stream_prompt,
)
from tests.support.agents import add_agent_model, build_tool_chat, send_approval, wait_for_status
from tests.support.lab import join_text_deltas, read_events_until
from tests.support.mock_provider import Gate
from tests.support.waiting import wait_until
from tests.votes.support import cast_vote, stream_ballot_deltas


def test_answer_started_on_one_node_is_resumed_and_stopped_on_the_other(cluster, mock_provider):
    gate = Gate()
    model = mock_provider.add_model("one ", gate, "two", Gate())
    session = cluster.a.create_session(model)
    with stream_prompt(cluster.a, session, "Count") as events:
        initial_events = read_events_until(events, "text")
    gate.set()

    with cluster.b.stream_events(session, initial_events[-1].id) as events:
        resumed_events = read_events_until(events, "text")
        cluster.b.request_json("POST", f"/api/sessions/{session['id']}/stop")
        saved_message = cluster.b.get_last_message(session["chats"][0])
        resumed_events += read_events_until(events, "done")

    assert [event.name for event in resumed_events] == ["text", "done"]
    assert join_text_deltas(initial_events + resumed_events) == "one two"
    assert (saved_message["status"], saved_message["content"]) == ("stopped", "one two")
    wait_until(lambda: model.open_streams == 0)


def test_client_switching_nodes_after_every_event_receives_each_delta_once(cluster, mock_provider):
    words = [f"{index} é😀\n" for index in range(12)]
    gate = Gate()
    steps = [step for word in words for step in (word, 0.01)]
    session = cluster.a.create_session(*(mock_provider.add_model(gate, *steps) for _ in range(2)))
    with cluster.a.stream_events(session) as events:
        for api, chat in zip((cluster.a, cluster.b), session["chats"], strict=True):
            api.submit_prompt(session, "Count", chat_ids=[chat["id"]])
        received_events = [next(events)]
    gate.set()

    while sum(event.name == "done" for event in received_events) < 2:
        with cluster.balanced.stream_events(session, received_events[-1].id) as events:
            received_events.append(next(events))

    assert [join_text_deltas(received_events, chat) for chat in session["chats"]] == [
        "".join(words)
    ] * 2


def test_duplicate_prompt_streams_the_answer_running_on_the_other_node(cluster, mock_provider):
    gate, prompt_id = Gate(), str(uuid4())
    model = mock_provider.add_model("only ", gate, "once")
    session = cluster.a.create_session(model)
    cluster.a.submit_prompt(session, "Go", id=prompt_id)

    with stream_prompt(cluster.b, session, "Go", id=prompt_id) as events:
        received_events = read_events_until(events, "text")
        gate.set()
        received_events += events

    assert (join_text_deltas(received_events), received_events[-1].name, len(model.requests)) == (
        "only once",
        "done",
        1,
    )


def test_ai_sdk_stream_is_resumed_and_stopped_on_the_other_node(cluster, mock_provider):
    chat_key = uuid4().hex
    request = build_chat_request(chat_key, mock_provider.add_model("Half", Gate()))
    with stream_chat_chunks(cluster.a, "POST", "/api/chat", request) as chunks:
        next(chunk for chunk in chunks if chunk["type"] == "text-delta")

    with stream_chat_chunks(cluster.b, "GET", f"/api/chat/{chat_key}/stream") as chunks:
        assert next(chunk["delta"] for chunk in chunks if "delta" in chunk) == "Half"
        cluster.b.request_json("POST", f"/api/chat/{chat_key}/stop")
        assert list(chunks)[-1]["messageMetadata"]["status"] == "stopped"


def test_tool_call_approved_on_the_other_node_runs_once(cluster, mock_provider, notebook):
    session = cluster.a.create_session(
        build_tool_chat(
            add_agent_model(mock_provider, ["Noting.", notebook.build_add_call("milk")])
        )
    )
    [chat] = session["chats"]
    with cluster.a.stream_events(session) as events:
        cluster.a.submit_prompt(session, "Note it")
        received_events = read_events_until(events, "done")
        assert send_approval(cluster.b, wait_for_status(cluster.b, chat, "waiting")).is_success
        received_events += read_events_until(events, "done")

    assert received_events[-1].data["status"] == "complete"
    assert (
        accumulate_texts(received_events)[chat["id"]]
        == cluster.a.get_last_message(chat)["content"]
        == "Noting.\n\nDone"
    )
    assert len(notebook.calls) == 1


def test_catch_up_is_streamed_and_stopped_from_the_other_node(cluster, mock_provider):
    muted_model = mock_provider.add_model(
        lambda _: ["first"] if len(muted_model.requests) == 1 else ["second", Gate()]
    )
    session = cluster.a.create_session(mock_provider.add_model("Yes"), muted_model)
    chat = session["chats"][1]
    cluster.a.request_json("PATCH", f"/api/chats/{chat['id']}", {"muted": True})
    for prompt in ("1", "2", "3"):
        cluster.balanced.run_prompt(session, prompt)

    with cluster.b.stream_events(session) as events:
        cluster.a.request_json("POST", f"/api/chats/{chat['id']}/catch-up")
        read_until_text(events, [], chat, "second")
    cluster.b.request_json("POST", f"/api/sessions/{session['id']}/stop")

    assert cluster.b.list_message_contents(chat) == ["1", "first", "2", "second"]
    assert cluster.b.get_last_message(chat)["status"] == "stopped"


def test_session_update_on_one_node_notifies_subscribers_on_the_other(cluster, mock_provider):
    session = cluster.a.create_session(mock_provider.add_model())
    with cluster.b.stream_events(session) as events:
        cluster.a.request_json("PATCH", f"/api/sessions/{session['id']}", {"title": "Renamed"})
        assert next(events).name == "changed"


def test_provider_added_on_one_node_is_usable_on_the_other(cluster, mock_provider):
    model = mock_provider.add_model("Hello")
    provider = {"kind": "openai-compatible", "base_url": mock_provider.url, "api_key": "sealed"}
    cluster.a.request_json("PUT", "/api/providers/added", provider)

    providers_by_name = {
        item["name"]: item for item in cluster.b.request_json("GET", "/api/providers")["items"]
    }
    assert (providers_by_name["added"]["has_key"], providers_by_name["added"]["error"]) == (
        True,
        None,
    )
    chats = [{"model_name": f"added:{model.id}"}]
    assert join_text_deltas(cluster.b.run_prompt(cluster.b.create_session(*chats), "Go")) == "Hello"
    cluster.a.request_json("PUT", f"/api/models/added:{model.id}", {"enabled": False})
    wait_until(lambda: cluster.b.post("/api/sessions", json={"chats": chats}).status_code == 422)


def test_ballot_is_streamed_and_voted_on_from_the_other_node(cluster, mock_provider):
    gate = Gate()
    session = cluster.a.create_session(
        *(mock_provider.add_model(letter * 20, gate, letter) for letter in "ab"), blind=True
    )
    prompt_id = cluster.a.submit_prompt(session, "Go")["id"]
    with stream_ballot_deltas(cluster.b, prompt_id) as events:
        assert sorted(next(events).values()) == ["a" * 16, "b" * 16]
        gate.set()
        assert [sorted(deltas.values()) for deltas in events] == [["a" * 5, "b" * 5]]
    assert cast_vote(cluster.b, {"prompt_id": prompt_id}, "tie")["blind"]
