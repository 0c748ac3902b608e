"""Tests of regeneration, prompt editing, version selection, catch-up and forking."""

from hypothesis import given
from hypothesis import strategies as st

from tests.support.mock_provider import ErrorResponse, Gate
from tests.support.waiting import wait_until


def list_rows(api, session):
    return api.request_json("GET", f"/api/sessions/{session['id']}/rows")["items"]


def wait_until_idle(api, session):
    wait_until(
        lambda: all(
            answer["status"] != "streaming"
            for row in list_rows(api, session)
            for answer in row["answers"]
        )
    )


def regenerate_answer(api, session, row_index, chat):
    prompt_id = list_rows(api, session)[row_index]["prompt"]["id"]
    api.request_json("POST", f"/api/prompts/{prompt_id}/answers", {"chat_ids": [chat["id"]]})
    wait_until_idle(api, session)


def add_chat(api, session, model):
    body = {"chats": [{"model_name": model.name}]}
    return api.request_json("POST", f"/api/sessions/{session['id']}/chats", body)["chats"][-1]


def test_regeneration_keeps_previous_version_and_its_subsequent_turns(api, mock_provider):
    model = mock_provider.add_counting_model("a")
    session = api.create_session(model, mock_provider.add_counting_model("b"))
    chat, other_chat = session["chats"]
    api.run_prompt(session, "one")
    api.run_prompt(session, "two")

    regenerate_answer(api, session, 0, chat)

    assert model.get_request_messages() == [("user", "one")]
    assert api.list_message_contents(chat) == ["one", "a3"]
    assert api.list_message_contents(other_chat) == ["one", "b1", "two", "b2"]
    previous_id, current_id = api.get_last_message(chat)["versions"]
    assert current_id == api.get_last_message(chat)["id"]
    api.request_json("POST", f"/api/messages/{previous_id}/select")
    api.run_prompt(session, "three")
    assert api.list_message_contents(chat) == ["one", "a1", "two", "a2", "three", "a4"]


def test_editing_a_prompt_creates_a_branch_in_every_chat(api, mock_provider):
    session = api.create_session(
        mock_provider.add_counting_model("a"), mock_provider.add_counting_model("b")
    )
    for prompt in ("one", "two", "three"):
        api.run_prompt(session, prompt)
    original_prompt_id = list_rows(api, session)[1]["prompt"]["id"]

    api.run_prompt(session, "TWO", replaces=original_prompt_id)

    assert api.list_message_contents(session["chats"][1]) == ["one", "b1", "TWO", "b4"]
    edited_prompt = list_rows(api, session)[-1]["prompt"]
    assert edited_prompt["versions"] == [original_prompt_id, edited_prompt["id"]]
    api.request_json("POST", f"/api/prompts/{original_prompt_id}/select")
    assert api.list_message_contents(session["chats"][0]) == [
        "one",
        "a1",
        "two",
        "a2",
        "three",
        "a3",
    ]
    assert api.post(f"/api/prompts/{edited_prompt['id']}/answers").status_code == 409


def test_selecting_prompt_version_keeps_earlier_answers_and_applies_to_removed_chat(
    api, mock_provider
):
    session = api.create_session(
        mock_provider.add_counting_model("a"), mock_provider.add_counting_model("b")
    )
    chat, removed_chat = session["chats"]
    api.run_prompt(session, "one")
    api.run_prompt(session, "two")
    original_prompt_id = api.get_last_message(chat)["prompt_id"]
    api.run_prompt(session, "TWO", replaces=original_prompt_id)
    regenerate_answer(api, session, 0, chat)
    api.request_json("POST", f"/api/messages/{api.get_last_message(chat)['versions'][0]}/select")
    api.request_json("DELETE", f"/api/chats/{removed_chat['id']}")

    api.request_json("POST", f"/api/prompts/{original_prompt_id}/select")
    api.request_json("POST", f"/api/chats/{removed_chat['id']}/restore")

    assert [api.list_message_contents(chat), api.list_message_contents(removed_chat)] == [
        ["one", "a1", "two", "a2"],
        ["one", "b1", "two", "b2"],
    ]


def test_rejected_edit_leaves_rows_unchanged(api, mock_provider):
    session = api.create_session(mock_provider.add_model("Half", Gate()))
    prompt_id = api.submit_prompt(session, "one")["id"]

    body = {"content": "ONE", "replaces": prompt_id}
    assert api.post(f"/api/sessions/{session['id']}/prompts", json=body).status_code == 409
    assert [row["prompt"]["content"] for row in list_rows(api, session)] == ["one"]
    api.request_json("POST", f"/api/sessions/{session['id']}/stop")


def test_added_chat_catches_up_in_order_with_its_own_answers_as_history(api, mock_provider):
    session = api.create_session(mock_provider.add_counting_model("a"))
    api.run_prompt(session, "one")
    api.run_prompt(session, "aside", chat_ids=[session["chats"][0]["id"]])
    api.run_prompt(session, "two")
    model = mock_provider.add_counting_model("late")
    added_chat = add_chat(api, session, model)
    api.run_prompt(session, "three")
    totals = api.request_json("GET", f"/api/sessions/{session['id']}/totals")["items"]
    assert [
        (total["answers"], total["output_tokens"], total["missed_prompts"]) for total in totals
    ] == [
        (4, 4, 0),
        (1, 1, 2),
    ]

    api.request_json("POST", f"/api/chats/{added_chat['id']}/catch-up")

    wait_until(
        lambda: (
            api.list_message_contents(added_chat)
            == ["one", "late2", "two", "late3", "three", "late4"]
        )
    )
    assert [text for _, text in model.get_request_messages()] == [
        "one",
        "late2",
        "two",
        "late3",
        "three",
    ]
    assert len(api.get_last_message(added_chat)["versions"]) == 2


def test_catch_up_stops_at_the_first_error(api, mock_provider):
    session = api.create_session(mock_provider.add_counting_model("a"))
    api.run_prompt(session, "one")
    api.run_prompt(session, "two")
    added_chat = add_chat(api, session, mock_provider.add_model(ErrorResponse(400, "No")))

    api.request_json("POST", f"/api/chats/{added_chat['id']}/catch-up")
    wait_until(lambda: api.get_last_message(added_chat)["status"] == "error")
    api.run_prompt(session, "three")

    assert api.list_message_contents(added_chat)[::2] == ["one", "three"]


def test_fork_copies_turns_through_its_prompt_and_survives_source_deletion(api, mock_provider):
    model = mock_provider.add_counting_model("a")
    source = api.create_session({"model_name": model.name, "context_text": "Be brief"})
    for prompt in ("one", "two", "three"):
        api.run_prompt(source, prompt)

    fork = api.request_json(
        "POST", f"/api/prompts/{list_rows(api, source)[1]['prompt']['id']}/fork"
    )
    api.request_json("DELETE", f"/api/sessions/{source['id']}")
    api.run_prompt(fork, "other")

    assert fork["title"] == "one (fork)"
    assert [text for _, text in model.get_request_messages()] == [
        "Be brief",
        "one",
        "a1",
        "two",
        "a2",
        "other",
    ]
    assert {message["model_name"] for message in api.list_messages(fork["chats"][0])[1::2]} == {
        model.name
    }


def test_inspection_returns_original_request_after_chat_changes(api, mock_provider):
    model = mock_provider.add_counting_model("a")
    session = api.create_session({"model_name": model.name, "context_text": "Old"})
    chat = session["chats"][0]
    api.run_prompt(session, "one")
    api.run_prompt(session, "two")
    answer = api.get_last_message(chat)
    api.request_json("PATCH", f"/api/chats/{chat['id']}", {"context_text": "New"})
    regenerate_answer(api, session, 0, chat)

    inspection = api.request_json("GET", f"/api/messages/{answer['id']}/request")

    assert inspection["setup"]["context_text"] == "Old"
    assert inspection["request"]["body"] == model.requests[1]


OPERATIONS = st.sampled_from(
    [
        "prompt all chats",
        "prompt one chat",
        "edit",
        "regenerate",
        "select prompt version",
        "select answer version",
    ]
)


@given(st.lists(st.tuples(OPERATIONS, st.integers(0, 99), st.integers(0, 99)), max_size=10))
def test_every_visible_answer_was_generated_from_its_visible_history(
    api, mock_provider, operations
):
    model = mock_provider.add_model(lambda request: [hash_messages(request["messages"])])
    session = api.create_session(model, model)
    api.run_prompt(session, "start")
    for step_index, (operation, first_choice, second_choice) in enumerate(operations):
        visible_rows = list_rows(api, session)
        row_index, chat = first_choice % len(visible_rows), session["chats"][second_choice % 2]
        prompt, answers = visible_rows[row_index]["prompt"], visible_rows[row_index]["answers"]
        if operation == "regenerate":
            regenerate_answer(api, session, row_index, chat)
        elif operation == "select prompt version":
            api.request_json(
                "POST", f"/api/prompts/{select_item(prompt['versions'], second_choice)}/select"
            )
        elif operation == "select answer version" and answers:
            version_id = select_item(select_item(answers, first_choice)["versions"], second_choice)
            api.request_json("POST", f"/api/messages/{version_id}/select")
        else:
            fields = {
                "edit": {"replaces": prompt["id"]},
                "prompt one chat": {"chat_ids": [chat["id"]]},
            }
            api.run_prompt(session, f"prompt {step_index}", **fields.get(operation, {}))

    visible_prompt_ids = [row["prompt"]["id"] for row in list_rows(api, session)]
    for chat in session["chats"]:
        messages = api.list_messages(chat)
        row_indexes = [visible_prompt_ids.index(message["prompt_id"]) for message in messages[::2]]
        assert row_indexes == sorted(set(row_indexes))
        for index in range(1, len(messages), 2):
            assert messages[index]["content"] == hash_messages(messages[:index])


def hash_messages(messages):
    return str(hash(tuple((message["role"], message["content"]) for message in messages)))


def select_item(items, index):
    return items[index % len(items)]
