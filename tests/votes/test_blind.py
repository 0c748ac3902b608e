import json
import re
from uuid import uuid4

import pytest

from tests.exports.support import import_sessions
from tests.library.support import create_user
from tests.support.agents import add_agent_model, build_tool_chat
from tests.support.lab import read_events_until
from tests.support.mock_provider import ErrorResponse, Gate, encode_chunk
from tests.support.waiting import wait_until
from tests.votes.support import (
    cast_vote,
    get_answer_key,
    get_ballot,
    get_vote_results,
    put_vote,
    run_prompt_for_ballot,
    stream_ballot_deltas,
    wait_for_ballot_state,
)

REASONING_CHUNK = encode_chunk({"reasoning_content": "xylograph thought"})


def test_vote_reveals_answers_in_ballot_messages_search_and_history(api, mock_provider):
    search_term = uuid4().hex
    models = [mock_provider.add_model(f"{search_term} one"), mock_provider.add_model("two")]
    session = api.create_session(*models, blind=True)
    ballot = run_prompt_for_ballot(api, session)
    assert api.request_json("GET", "/api/search", q=search_term)["items"] == []

    vote = cast_vote(api, ballot, best=get_answer_key(ballot, "two"))

    assert (vote["blind"], get_vote_results(vote)) == (
        True,
        {models[0].name: False, models[1].name: True},
    )
    revealed_answers = get_ballot(api, ballot["prompt_id"])["answers"]
    assert [answer["key"] for answer in revealed_answers] == [
        answer["key"] for answer in ballot["answers"]
    ]
    assert {answer["content"]: answer["author"]["position"] for answer in revealed_answers} == {
        f"{search_term} one": 0,
        "two": 1,
    }
    assert api.list_message_contents(session["chats"][1]) == ["Go", "two"]
    assert wait_until(lambda: api.request_json("GET", "/api/search", q=search_term)["items"])
    run_prompt_for_ballot(api, session, "More")
    assert models[1].get_request_messages() == [
        ("user", "Go"),
        ("assistant", "two"),
        ("user", "More"),
    ]


def test_answers_are_shuffled_per_prompt_and_vote_after_reveal_is_not_blind(api, mock_provider):
    session = api.create_session(*map(mock_provider.add_model, "abcdefgh"), blind=True)
    orders = set()
    for _ in range(3):
        ballot = run_prompt_for_ballot(api, session)
        orders.add("".join(answer["content"] for answer in ballot["answers"]))
        assert not api.request_json("POST", f"/api/prompts/{ballot['prompt_id']}/reveal")["sealed"]
    assert len(orders) > 1
    assert not cast_vote(api, ballot, "tie", among=[answer["key"] for answer in ballot["answers"]])[
        "blind"
    ]


def test_sealed_answers_are_exposed_only_through_the_ballot(lab, mock_provider):
    api = create_user(lab)
    models = [
        mock_provider.add_model(REASONING_CHUNK, "xylograph text"),
        mock_provider.add_model(ErrorResponse(400, "xylograph")),
    ]
    session = api.create_session(*models, blind=True, external_session_key="sealed")
    accepted_prompt = api.submit_prompt(session, "Go")
    ballot = wait_for_ballot_state(api, accepted_prompt["id"])
    keys = [answer["key"] for answer in ballot["answers"]]

    def fetch_all_get_routes():
        for answer in accepted_prompt["answers"]:
            path_parameters = answer | {
                "session_id": session["id"],
                "prompt_id": accepted_prompt["id"],
                "key": "sealed",
            }
            for method, path in api.list_operations():
                if method == "GET" and not path.endswith("/events"):
                    url = re.sub(
                        r"\{(\w+)\}",
                        lambda match: str(path_parameters.get(match[1], uuid4())),  # noqa: B023
                        path,
                    )
                    query = {"q": "xylog", "session_id": session["id"]}
                    yield path, api.get(url, params=query).text

    leak_pattern = re.compile("|".join(["xylograph", r'"(output_tokens|ttft_ms)": ?[1-9]', *keys]))
    assert {path for path, text in fetch_all_get_routes() if leak_pattern.search(text)} == {
        "/api/prompts/{prompt_id}/ballot",
        "/api/export",
    }
    archive = api.request_json("GET", "/api/export")
    assert [
        imported_session["title"] for imported_session in import_sessions(create_user(lab), archive)
    ] == ["Go"]
    assert (archive.pop("ballots"), "blind vote" in archive["notice"]) == ([ballot], True)
    assert not leak_pattern.search(json.dumps(archive))
    assert sorted(
        [entry["content"], entry["status"], entry["counts"], entry["author"]]
        for entry in ballot["answers"]
    ) == [
        ["", "error", False, None],
        ["xylograph text", "complete", True, None],
    ]
    author_identifiers = [model.id for model in models] + [
        value for entry in accepted_prompt["answers"] for value in entry.values()
    ]
    assert [name for name in author_identifiers if name in json.dumps(ballot)] == []

    api.request_json("POST", f"/api/prompts/{accepted_prompt['id']}/reveal")
    assert len({path for path, text in fetch_all_get_routes() if leak_pattern.search(text)}) >= 10


def test_operations_that_could_identify_sealed_answers_are_rejected(api, mock_provider):
    session = api.create_session(
        *map(mock_provider.add_model, "ab"), blind=True, external_session_key=uuid4().hex
    )
    accepted_prompt = api.submit_prompt(session, "Go", id=str(uuid4()))
    ballot, chat = wait_for_ballot_state(api, accepted_prompt["id"]), session["chats"][0]
    session_path, prompt_path = (
        f"/api/sessions/{session['id']}",
        f"/api/prompts/{accepted_prompt['id']}",
    )
    for method, path, body in (
        ("POST", f"{session_path}/prompts", {"content": "Next"}),
        ("POST", f"{session_path}/stop", {"chat_ids": [chat["id"]]}),
        ("POST", f"{prompt_path}/answers", None),
        ("POST", f"{prompt_path}/fork", None),
        ("POST", f"/api/chats/{chat['id']}/duplicate", None),
        ("DELETE", f"/api/chats/{chat['id']}", None),
        ("GET", f"{session_path}/export?format=csv", None),
    ):
        response = api.request(method, path, json=body)
        assert (response.status_code, "sealed answers" in response.text) == (409, True), path
    assert (
        put_vote(api, ballot, best=accepted_prompt["answers"][0]["message_id"]).status_code == 422
    )
    assert api.submit_prompt(session, "Go", id=accepted_prompt["id"]) == accepted_prompt
    assert (
        api.request_json("PATCH", session_path, {"blind": False})["sealed_prompt_id"]
        == accepted_prompt["id"]
    )
    assert session["id"] in api.get("/api/sealed-sessions").text
    assert cast_vote(api, ballot, "tie")["blind"]


def test_blind_session_rejects_prompt_streaming_and_does_not_seal_single_answer(api, mock_provider):
    key = uuid4().hex
    session = api.create_session(
        *map(mock_provider.add_model, "ab"), blind=True, external_session_key=key
    )
    message = {"id": "1", "role": "user", "parts": [{"type": "text", "text": "Go"}]}
    for path, body in (
        (f"/api/sessions/{session['id']}/prompts", {"content": "Go"}),
        ("/api/chat", {"id": key, "messages": [message]}),
    ):
        response = api.post(path, json=body, headers={"accept": "text/event-stream"})
        assert (response.status_code, "blind mode" in response.text) == (409, True)
    assert not run_prompt_for_ballot(api, session, chat_ids=[session["chats"][0]["id"]])["sealed"]


def test_sealed_answers_stream_synchronized_and_only_on_ballot_stream(api, mock_provider):
    gate = Gate()
    models = (
        mock_provider.add_model(REASONING_CHUNK, "f" * 100),
        mock_provider.add_model("s" * 40, gate, "s" * 20),
    )
    session = api.create_session(*models, blind=True)
    with api.stream_events(session) as session_events:
        prompt_id = api.submit_prompt(session, "Go")["id"]
        with stream_ballot_deltas(api, prompt_id) as ballot_deltas:
            first_deltas = next(ballot_deltas)
            assert sorted(first_deltas.values()) == ["f" * 32, "s" * 32]
            saved_answers = wait_until(
                lambda: (answers := get_ballot(api, prompt_id)["answers"])[0]["content"] and answers
            )
            assert [
                (answer["key"], answer["content"], answer["status"]) for answer in saved_answers
            ] == [(key, text, "streaming") for key, text in first_deltas.items()]
            gate.set()
            remaining_deltas = list(ballot_deltas)
        ballot = get_ballot(api, prompt_id)
        streamed_texts = {
            key: "".join(deltas[key] for deltas in [first_deltas, *remaining_deltas])
            for key in first_deltas
        }
        assert streamed_texts == {answer["key"]: answer["content"] for answer in ballot["answers"]}
        cast_vote(api, ballot, "tie")
        unsealed_prompt = api.submit_prompt(session, "Next", chat_ids=[session["chats"][0]["id"]])
        *earlier_events, start_event = read_events_until(session_events, "start")
    assert ({event.name for event in earlier_events}, start_event.data["prompt_id"]) == (
        {"changed"},
        unsealed_prompt["id"],
    )


@pytest.mark.parametrize("action", ["approve", "stop"])
def test_ballot_lists_call_awaiting_approval_without_its_author(
    api, mock_provider, notebook, action
):
    agent_model = add_agent_model(mock_provider, notebook.build_add_call("Milk"))
    session = api.create_session(
        build_tool_chat(agent_model), mock_provider.add_model("Plain"), blind=True
    )
    accepted_prompt = api.submit_prompt(session, "Go")
    ballot = wait_for_ballot_state(api, accepted_prompt["id"], "waiting")
    [call] = ballot["awaited"]
    assert (call["tool_name"], call["args"]["text"], notebook.calls) == ("add_note", "Milk", [])
    assert {(answer["content"], answer["status"]) for answer in ballot["answers"]} == {
        ("", "waiting")
    }

    with api.stream_events(session) as session_events:
        if action == "approve":
            decision = {"call": call["call"], "approved": True}
            api.request_json(
                "POST", f"/api/prompts/{accepted_prompt['id']}/ballot/approvals", decision
            )
        else:
            api.request_json("POST", f"/api/sessions/{session['id']}/stop")
        ballot = wait_for_ballot_state(api, accepted_prompt["id"])
        api.request_json("POST", f"/api/prompts/{accepted_prompt['id']}/reveal")
        assert next(session_events).name == "changed"

    expected = (["Done", "Plain"], 1) if action == "approve" else (["", "Plain"], 0)
    assert (
        sorted(answer["content"] for answer in ballot["answers"]),
        len(notebook.calls),
    ) == expected


def test_lease_expiry_of_sealed_answer_emits_only_changed_event(lab, api, mock_provider):
    session = api.create_session(*map(mock_provider.add_model, "abc"), blind=True)
    prompt_id = run_prompt_for_ballot(api, session)["prompt_id"]
    with api.stream_events(session) as session_events:
        lab.run_sql(  # Assign a new id, so that this server has no state for the message.
            "update messages set id = default, status = 'streaming', lease_expires_at = now() "
            "where chat_id = $1 and role = 'assistant'",
            session["chats"][0]["id"],
        )
        assert next(session_events).name == "changed"
    assert len(cast_vote(api, get_ballot(api, prompt_id), "tie")["answers"]) == 2
