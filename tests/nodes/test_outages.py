"""Behaviour when a node or Valkey stops while answers are streaming."""

import signal
from uuid import uuid4

from tests.nodes.support import (
    accumulate_texts,
    build_chat_request,
    read_until_text,
    stream_chat_chunks,
    stream_prompt,
)
from tests.support.agents import wait_for_status
from tests.support.lab import join_text_deltas, read_events_until
from tests.support.mock_provider import Gate
from tests.support.waiting import wait_until


def start_answer_on_each_node(cluster, mock_provider, *steps):
    session = cluster.a.create_session(
        mock_provider.add_model(*steps), mock_provider.add_model(*steps)
    )
    for api, chat in zip((cluster.a, cluster.b), session["chats"], strict=True):
        api.submit_prompt(session, "Go", chat_ids=[chat["id"]])
    return session


def test_killing_a_node_interrupts_only_its_own_answers(cluster, mock_provider):
    gate = Gate()
    session = start_answer_on_each_node(cluster, mock_provider, "Once ", gate, "upon a time")
    live_node_chat, killed_node_chat = session["chats"]
    wait_until(lambda: cluster.a.get_last_message(killed_node_chat)["content"])

    with cluster.a.stream_events(session) as events:
        cluster.nodes[1].kill_server()
        received_events = read_events_until(events, "done")
        assert (received_events[-1].data["chat_id"], received_events[-1].data["status"]) == (
            killed_node_chat["id"],
            "interrupted",
        )
        gate.set()
        received_events += read_events_until(events, "done")

    assert accumulate_texts(received_events) == {
        live_node_chat["id"]: "Once upon a time",
        killed_node_chat["id"]: "Once ",
    }
    saved_answers = [
        (row["status"], row["content"])
        for row in map(cluster.balanced.get_last_message, session["chats"])
    ]
    assert saved_answers == [("complete", "Once upon a time"), ("interrupted", "Once ")]


def test_newly_started_node_streams_answers_already_in_progress(
    running_cluster, valkey, mock_provider
):
    cluster = running_cluster
    valkey.start_server()
    cluster.nodes[1].stop_server(signal.SIGINT)
    session = cluster.a.create_session(mock_provider.add_model("Early ", Gate()))
    cluster.a.submit_prompt(session, "Go")

    cluster.nodes[1].start_server()

    with cluster.b.stream_events(session) as events:
        assert join_text_deltas(read_events_until(events, "text")) == "Early "
    cluster.b.request_json("POST", f"/api/sessions/{session['id']}/stop")


def test_streams_resume_without_data_loss_after_a_valkey_restart(cluster, valkey, mock_provider):
    gates = Gate(), Gate()
    session = start_answer_on_each_node(
        cluster, mock_provider, "one ", gates[0], "two ", gates[1], "three"
    )
    chats = session["chats"]
    with cluster.a.stream_events(session) as events_a, cluster.b.stream_events(session) as events_b:
        subscribers = [(events_a, []), (events_b, [])]

        def read_all_until_text(text):
            for events, received_events in subscribers:
                for chat in chats:
                    read_until_text(events, received_events, chat, text)

        read_all_until_text("one ")
        valkey.kill_server()
        gates[0].set()
        for (events, received_events), local_chat in zip(subscribers, chats, strict=True):
            read_until_text(events, received_events, local_chat, "one two ")
        wait_until(
            lambda: all(cluster.a.get_last_message(chat)["content"] == "one two " for chat in chats)
        )
        valkey.start_server()
        read_all_until_text("one two ")
        gates[1].set()
        read_all_until_text("one two three")

    for chat in chats:
        assert wait_for_status(cluster.balanced, chat, "complete")["content"] == "one two three"
        assert [join_text_deltas(received_events, chat) for _, received_events in subscribers] == [
            "one two three"
        ] * 2


def test_streams_complete_from_the_database_while_valkey_is_down(cluster, valkey, mock_provider):
    gate, chat_key = Gate(), uuid4().hex
    request = build_chat_request(chat_key, mock_provider.add_model("one ", gate, "two"))
    with stream_chat_chunks(cluster.a, "POST", "/api/chat", request) as chunks:
        next(chunks)
    [session] = cluster.a.request_json("GET", "/api/sessions", limit=1)["items"]

    with (
        cluster.b.stream_events(session) as events,
        stream_chat_chunks(cluster.b, "GET", f"/api/chat/{chat_key}/stream") as chunks,
    ):
        received_events = read_events_until(events, "text")
        assert next(chunk["delta"] for chunk in chunks if "delta" in chunk) == "one "
        valkey.kill_server()
        gate.set()
        received_events += read_events_until(events, "done")
        remaining_chunks = list(chunks)

    assert (
        list(accumulate_texts(received_events).values()),
        received_events[-1].data["status"],
    ) == (
        ["one two"],
        "complete",
    )
    assert [chunk["delta"] for chunk in remaining_chunks if "delta" in chunk] == ["two"]
    assert remaining_chunks[-1]["type"] == "finish"
    with cluster.a.stream_events(session, received_events[-1].id) as events:
        assert next(events).name == "changed"


def test_prompts_are_accepted_and_stopped_while_valkey_is_down(cluster, valkey, mock_provider):
    api_a, api_b = cluster.create_user()
    session, prompt_id = api_a.create_session(mock_provider.add_model("Half", Gate())), str(uuid4())
    valkey.kill_server()
    api_a.submit_prompt(session, "Go", id=prompt_id)
    wait_until(lambda: api_b.get_last_message(session["chats"][0])["content"])

    with stream_prompt(api_b, session, "Go", id=prompt_id) as events:
        api_b.request_json("POST", f"/api/sessions/{session['id']}/stop")
        assert api_b.get_last_message(session["chats"][0])["status"] == "stopped"
        assert join_text_deltas(list(events)) == "Half"


def test_node_drains_after_sigterm_until_a_second_signal(cluster, mock_provider):
    node, gate = cluster.nodes[1], Gate()
    session = cluster.b.create_session(
        mock_provider.add_model("In ", gate, "time"), mock_provider.add_model("Slow", Gate())
    )
    fast_chat, slow_chat = session["chats"]
    other_session = cluster.b.create_session(mock_provider.add_model("Elsewhere"))
    with cluster.a.stream_events(session) as events:
        cluster.b.submit_prompt(session, "Go")
        received_events = []
        read_until_text(events, received_events, slow_chat, "Slow")

        node.process.send_signal(signal.SIGTERM)
        wait_until(lambda: cluster.b.get("/healthz").status_code == 503)
        rejected_response = cluster.b.post(
            f"/api/sessions/{other_session['id']}/prompts", json={"content": "Go"}
        )
        assert rejected_response.status_code == 503
        for _ in range(3):
            assert join_text_deltas(cluster.balanced.run_prompt(other_session, "Go")) == "Elsewhere"
        gate.set()
        assert wait_for_status(cluster.a, fast_chat, "complete")["content"] == "In time"
        assert node.stop_server(signal.SIGTERM) == 0
        received_events += read_events_until(events, "done") + read_events_until(events, "done")

    assert accumulate_texts(received_events) == {
        fast_chat["id"]: "In time",
        slow_chat["id"]: "Slow",
    }
    assert (
        received_events[-1].data["status"]
        == cluster.a.get_last_message(slow_chat)["status"]
        == "interrupted"
    )
