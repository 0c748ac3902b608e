import json
import socket
import zlib

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.exports.support import (
    PNG,
    UUID_PATTERN,
    create_session_with_answers,
    export_session,
    import_sessions,
    list_rows,
    normalize_ids,
    regenerate_answer,
    upload_attachment,
)
from tests.support.lab import read_events_until
from tests.support.mock_provider import Gate, encode_chunk
from tests.support.waiting import wait_until

ACTION_NAMES = (
    "ask ask_one attach edit regenerate flip_prompt flip_answer duplicate remove reorder fork"
)
prompt_texts = st.text(max_size=12).map(lambda text: f'say "\\{text}\n')
action_sequences = st.lists(
    st.tuples(
        st.sampled_from(ACTION_NAMES.split()), st.integers(0, 99), st.integers(0, 99), prompt_texts
    ),
    min_size=4,
    max_size=9,
)


def apply_action(api, session, action, chat_index, row_index, text):
    """Apply the user action named `action`, and return the updated session."""

    def select_item(items, index):
        return items[index % len(items)]

    path, chat = f"/api/sessions/{session['id']}", select_item(session["chats"], chat_index)
    row = select_item(list_rows(api, session), row_index)
    prompt = row["prompt"]
    match action:
        case "ask":
            api.run_prompt(session, text)
        case "ask_one":
            api.run_prompt(session, text, chat_ids=[chat["id"]])
        case "attach":
            api.run_prompt(
                session,
                "",
                attachment_ids=[
                    upload_attachment(api, "a.png", PNG),
                    upload_attachment(api, "b", b"b"),
                ],
            )
        case "edit":
            api.run_prompt(session, text, replaces=prompt["id"])
        case "regenerate":
            api.request_json(
                "PATCH", f"/api/chats/{chat['id']}", {"settings": {"seed": chat_index}, "width": 2}
            )
            regenerate_answer(api, prompt["id"], chat)
        case "flip_prompt":
            api.request_json("POST", f"/api/prompts/{prompt['versions'][0]}/select")
        case "flip_answer" if row["answers"]:
            api.request_json(
                "POST",
                f"/api/messages/{select_item(row['answers'], chat_index)['versions'][0]}/select",
            )
        case "duplicate":
            api.request_json("POST", f"/api/chats/{chat['id']}/duplicate")
        case "remove" if len(session["chats"]) > 1:
            api.request_json("DELETE", f"/api/chats/{chat['id']}")
        case "reorder":
            order = [chat["id"] for chat in reversed(session["chats"])]
            session_update = {
                "chat_order": order,
                "master_chat_index": chat["position"],
                "pinned": True,
            }
            api.request_json("PATCH", path, session_update)
        case "fork":
            return api.request_json("POST", f"/api/prompts/{prompt['id']}/fork")
    return api.request_json("GET", path)


@settings(max_examples=12)
@given(action_sequences)
def test_session_round_trips_and_sends_identical_requests_afterwards(
    api, other_user_api, mock_provider, actions
):
    def reply_with_checksum(body):
        checksum = zlib.crc32(json.dumps(body).encode())
        return [encode_chunk({"reasoning_content": f"Hm {checksum}"}), f"Heard {checksum}"]

    model = mock_provider.add_model(reply_with_checksum)
    schema = {"type": "object", "properties": {"zz": {"type": "string"}, "a": {"type": "string"}}}
    session = api.create_session(
        {"model_name": model.name, "context_text": "Be brief", "title": "Brief"},
        {"model_name": model.name, "settings": {"temperature": 0.1, "output_schema": schema}},
    )
    api.run_prompt(session, "First")
    for action in actions:
        session = apply_action(api, session, *action)
    file = export_session(api, session)

    [imported_session] = import_sessions(other_user_api, file.content)

    reexported_text = export_session(other_user_api, imported_session).text
    assert normalize_ids(reexported_text) == normalize_ids(file.text)
    assert not {match[0] for match in UUID_PATTERN.finditer(reexported_text)} & {
        match[0] for match in UUID_PATTERN.finditer(file.text)
    }
    requests = []
    for client, client_session in ((api, session), (other_user_api, imported_session)):
        model.requests.clear()
        client.run_prompt(client_session, "Next")
        requests.append(sorted(map(json.dumps, model.requests)))
    assert requests[0] == requests[1]
    assert len(requests[0]) == len(session["chats"])


def test_streaming_answer_exports_as_interrupted(lab, api, mock_provider):
    gate = Gate()
    session = api.create_session(mock_provider.add_model("So far", gate))
    with api.stream_events(session) as events:
        api.submit_prompt(session, "Go")
        read_events_until(events, "text")
        wait_until(lambda: api.get_last_message(session["chats"][0])["content"])
        file = export_session(api, session)
        assert "Interrupted" in export_session(api, session, "markdown").text
        gate.set()

    [imported_session] = import_sessions(api, file.content)

    answer = api.get_last_message(imported_session["chats"][0])
    assert (answer["status"], answer["content"]) == ("interrupted", "So far")
    copied_flags = lab.run_sql("select copied from messages where chat_id = $1", answer["chat_id"])
    assert [row["copied"] for row in copied_flags] == [True, True]


def test_tool_calls_are_preserved_and_waiting_call_is_cancelled(lab, api):
    call = {"tool_call_id": "1", "tool_name": "add", "args": {"n": 10**30}, "step": 0}
    session = create_session_with_answers(
        api, {"tool_invocations": [call | {"state": "waiting", "result": None}]}
    )
    lab.run_sql(
        "update messages set status = 'waiting' where id = $1",
        api.get_last_message(session["chats"][0])["id"],
    )

    [imported_session] = import_sessions(api, export_session(api, session).content)

    answer = api.get_last_message(imported_session["chats"][0])
    assert answer["status"] == "interrupted"
    assert answer["tool_invocations"][0].items() >= (call | {"state": "cancelled"}).items()


def test_session_imports_with_unknown_provider_and_any_key_order(api):
    file = export_session(api, create_session_with_answers(api, {"content": "Kept"})).json()
    for record in (*file["chats"], *file["setups"]):
        record["model_name"] = "elsewhere:model"

    [imported_session] = import_sessions(api, json.dumps(file, sort_keys=True, indent=2).encode())

    assert api.list_message_contents(imported_session["chats"][0]) == ["Go", "Kept"]
    assert "elsewhere" in api.run_prompt(imported_session, "More")[-1].data["error"]


def test_full_export_contains_only_own_data_and_imports_for_another_user(lab, api, mock_provider):
    api.run_prompt(api.create_session(mock_provider.add_model("Not yours")), "Private")
    source_api, target_api, model = lab.add_user(), lab.add_user(), mock_provider.add_model("Hello")
    session = source_api.create_session(model, external_session_key="mine")
    source_api.run_prompt(
        session, "Hi", attachment_ids=[upload_attachment(source_api, "a.png", PNG)]
    )
    source_api.request_json(
        "POST", f"/api/prompts/{list_rows(source_api, session)[0]['prompt']['id']}/fork"
    )
    source_api.request_json(
        "POST", "/api/presets", {"name": "Pair", "chats": [{"model_name": model.name}]}
    )
    [profile] = source_api.request_json("GET", "/api/export")["profiles"]
    for owner, title in ((profile["id"], "Own"), ("all", "Shared")):
        lab.run_sql(
            "insert into context_items (owner, title, content) values ($1, $2, 'x')", owner, title
        )
    file = source_api.get("/api/export")
    lab.run_sql("delete from context_items where title = 'Shared' and content = 'x'")

    assert [
        imported_session["title"] for imported_session in import_sessions(target_api, file.content)
    ] == ["Hi", "Hi (fork)"]

    # Skip the first three lines: the third is the profile, which is not imported.
    assert normalize_ids(target_api.get("/api/export").text)[3:] == normalize_ids(file.text)[3:]
    assert [item["title"] for item in file.json()["context_items"]] == ["Own"]
    assert not any(word in file.text for word in ("Private", "embedding", source_api.token))
    assert target_api.get(f"/api/sessions/{session['id']}/export").status_code == 404
    assert set(export_session(source_api, session).json()).isdisjoint(
        {"profiles", "presets", "context_items"}
    )

    import_sessions(target_api, file.content)
    reimported_export = target_api.request_json("GET", "/api/export")
    assert [len(reimported_export[name]) for name in ("sessions", "presets", "context_items")] == [
        4,
        1,
        1,
    ]
    assert [record["external_session_key"] for record in reimported_export["sessions"]] == [
        "mine",
        None,
        None,
        None,
    ]


def test_archive_above_request_limit_imports_and_slow_reader_holds_no_query(lab, api):
    data = b"0123456789" * (2 * 1024 * 1024)
    session = api.create_session({"model_name": "test:absent"})
    api.run_prompt(session, "Read", attachment_ids=[upload_attachment(api, "big.txt", data)])

    [imported_session] = import_sessions(api, export_session(api, session).content)

    [attachment] = list_rows(api, imported_session)[0]["prompt"]["attachments"]
    assert api.get(f"/api/attachments/{attachment['id']}").content == data
    with socket.create_connection(("127.0.0.1", lab.port)) as slow_reader:
        request_head = (
            f"GET /api/export HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {api.token}"
        )
        slow_reader.sendall(f"{request_head}\r\n\r\n".encode())
        assert slow_reader.recv(12) == b"HTTP/1.1 200"
        assert not lab.run_sql("select from pg_stat_activity where query ilike 'copy %'")
    for created_session in (session, imported_session):
        api.request_json("DELETE", f"/api/sessions/{created_session['id']}")
