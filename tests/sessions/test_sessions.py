import pytest
from hypothesis import given
from hypothesis import strategies as st


def get_session_path(session):
    return f"/api/sessions/{session['id']}"


@pytest.mark.parametrize(
    ("prompt", "title"),
    [
        ("  Why is the\nsky blue? ", "Why is the sky blue?"),
        ("word " * 50, "word " * 11 + "word…"),
        ("字" * 99, "字" * 60 + "…"),
    ],
)
def test_first_prompt_becomes_the_session_title(api, mock_provider, prompt, title):
    model = mock_provider.add_model("Hi")
    session = api.create_session(model)
    assert session["title"] == "New Session"

    api.run_prompt(session, prompt)
    api.run_prompt(session, "A second prompt")

    updated_session = api.request_json("GET", get_session_path(session))
    assert updated_session["title"] == title
    assert updated_session["updated_at"] > session["updated_at"]
    assert len(model.requests) == 2


def test_session_list_is_paginated_with_pinned_first_then_most_recently_used(lab, mock_provider):
    client, model = lab.add_user(), mock_provider.add_model("Hi")
    sessions = [client.create_session(model, title=title) for title in "abcde"]
    client.request_json("PATCH", get_session_path(sessions[1]), {"pinned": True})
    client.run_prompt(sessions[0], "Go")
    client.request_json("DELETE", get_session_path(sessions[3]))

    first_page = client.request_json("GET", "/api/sessions", limit=2)
    second_page = client.request_json("GET", "/api/sessions", limit=2, before=first_page["before"])

    assert [session["title"] for session in first_page["items"] + second_page["items"]] == list(
        "baec"
    )
    assert second_page["before"] is None


def test_messages_and_rows_are_paginated_newest_first_and_ascending_within_a_page(
    api, mock_provider
):
    session = api.create_session(
        mock_provider.add_counting_model("a"), mock_provider.add_counting_model("b")
    )
    first_chat, second_chat = session["chats"]
    for number in range(1, 5):
        api.run_prompt(
            session,
            f"q{number}",
            chat_ids=[first_chat["id"], second_chat["id"]][: 1 + (number < 4)],
        )

    newest_messages = api.list_messages(first_chat, limit=3)
    older_messages = api.list_messages(first_chat, limit=3, before=newest_messages[0]["position"])
    assert [message["content"] for message in older_messages + newest_messages] == [
        "q2",
        "a2",
        "q3",
        "a3",
        "q4",
        "a4",
    ]

    # The page extends to q2, so that it includes `limit` answers of `second_chat` too.
    newest_page = api.request_json("GET", get_session_path(session) + "/rows", limit=2)
    assert [[answer["content"] for answer in row["answers"]] for row in newest_page["items"]] == [
        ["a2", "b2"],
        ["a3", "b3"],
        ["a4"],
    ]
    older_page = api.request_json(
        "GET", get_session_path(session) + "/rows", limit=2, before=newest_page["before"]
    )
    assert ([row["prompt"]["content"] for row in older_page["items"]], older_page["before"]) == (
        ["q1"],
        None,
    )


def test_patch_changes_only_the_given_fields(api):
    chats = [
        {"model_name": "test:a", "title": "A", "settings": {"seed": seed, "top_p": 0.5}}
        for seed in (1, 2)
    ]
    session = api.create_session(*chats)

    api.request_json(
        "PATCH",
        get_session_path(session) + "/chats",
        {"settings": {"temperature": 0, "top_p": None}},
    )
    updated_session = api.request_json(
        "PATCH", f"/api/chats/{session['chats'][0]['id']}", {"title": None}
    )

    assert [
        (
            chat["title"],
            {name: value for name, value in chat["settings"].items() if value is not None},
        )
        for chat in updated_session["chats"]
    ] == [(None, {"temperature": 0, "seed": 1}), ("A", {"temperature": 0, "seed": 2})]


def test_output_schema_preserves_property_order(api):
    schema = {"type": "object", "properties": {"reasoning": {}, "answer": {}}}
    session = api.create_session({"model_name": "test:a", "settings": {"output_schema": schema}})
    saved_schema = session["chats"][0]["settings"]["output_schema"]
    assert list(saved_schema["properties"]) == ["reasoning", "answer"]


def test_duplicated_and_restored_chats_keep_their_history(api, mock_provider):
    session = api.create_session(
        mock_provider.add_counting_model("a"), mock_provider.add_counting_model("b")
    )
    chat = session["chats"][0]
    api.run_prompt(session, "one")

    duplicate_chat = api.request_json("POST", f"/api/chats/{chat['id']}/duplicate")["chats"][1]
    api.request_json("DELETE", f"/api/chats/{chat['id']}")
    api.run_prompt(session, "two")
    restored_session = api.request_json("POST", f"/api/chats/{chat['id']}/restore", {"position": 0})

    assert restored_session["chats"][0] == chat
    assert (api.list_message_contents(chat), api.list_message_contents(duplicate_chat)) == (
        ["one", "a1"],
        ["one", "a1", "two", "a2"],
    )


@given(
    st.lists(st.tuples(st.sampled_from(["add", "remove", "restore", "rotate"]), st.integers(0, 9)))
)
def test_chat_operations_preserve_order_master_chat_and_unique_colours(api, operations):
    session = api.create_session(*[{"model_name": "test:a"}] * 3, master_chat_index=1)
    removed_ids = []
    for operation, number in operations[:12]:
        chat_ids = [chat["id"] for chat in session["chats"]]
        master_id, index = chat_ids[session["master_chat_index"]], number % len(chat_ids)
        if operation == "add":
            body = {"chats": [{"model_name": "test:a"}], "position": index}
            session = api.request_json("POST", get_session_path(session) + "/chats", body)
            chat_ids.insert(index, session["chats"][index]["id"])
        elif operation == "remove" and len(chat_ids) > 1:
            removed_ids.append(chat_ids.pop(index))
            session = api.request_json("DELETE", f"/api/chats/{removed_ids[-1]}")
        elif operation == "restore" and removed_ids:
            chat_ids.insert(index, removed_ids.pop())
            session = api.request_json(
                "POST", f"/api/chats/{chat_ids[index]}/restore", {"position": index}
            )
        elif operation == "rotate":
            chat_ids = chat_ids[index:] + chat_ids[:index]
            session = api.request_json("PATCH", get_session_path(session), {"chat_order": chat_ids})

        assert [(chat["position"], chat["id"]) for chat in session["chats"]] == list(
            enumerate(chat_ids)
        )
        assert chat_ids[session["master_chat_index"]] == (
            master_id if master_id in chat_ids else chat_ids[0]
        )
        assert len({chat["colour"] for chat in session["chats"]}) == len(chat_ids)


def test_preset_is_replaced_by_name_and_can_create_a_session(other_user_api):
    for model_name in ("test:old", "test:new"):
        body = {"name": "Pair", "chats": [{"model_name": model_name, "context_text": "Be brief"}]}
        other_user_api.request_json("POST", "/api/presets", body)

    [preset] = [
        listed_preset
        for listed_preset in other_user_api.request_json("GET", "/api/presets")["items"]
        if listed_preset["name"] == "Pair"
    ]
    [chat] = other_user_api.create_session(*preset["chats"])["chats"]

    assert (chat["model_name"], chat["context_text"]) == ("test:new", "Be brief")
    other_user_api.request_json("DELETE", f"/api/presets/{preset['id']}")
    assert preset not in other_user_api.request_json("GET", "/api/presets")["items"]
