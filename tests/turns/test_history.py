import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.support.mock_provider import ErrorResponse


def test_request_contains_only_its_own_chats_history(api, mock_provider):
    models = [mock_provider.add_counting_model(word) for word in ("apple", "brick", "cloud")]
    session = api.create_session(*models)
    api.run_prompt(session, "Say a word")
    api.request_json("DELETE", f"/api/chats/{session['chats'][0]['id']}")
    api.run_prompt(session, "Say it again")

    assert len(models[0].requests) == 1
    for model, word in zip(models[1:], ("brick1", "cloud1"), strict=True):
        assert model.get_request_messages() == [
            ("user", "Say a word"),
            ("assistant", word),
            ("user", "Say it again"),
        ]


def test_chats_with_same_model_send_their_own_system_prompt_and_settings(api, mock_provider):
    model = mock_provider.add_model("Hi")
    temperatures = [0.1, 0.4, 0.7, 1.0]
    chats = [
        {
            "model_name": model.name,
            "context_text": f"Be {temperature}",
            "settings": {"temperature": temperature},
        }
        for temperature in temperatures
    ]
    api.run_prompt(api.create_session(*chats), "Hello")

    sent_settings = sorted(
        (request["temperature"], request["messages"][0]["content"]) for request in model.requests
    )
    assert sent_settings == [(temperature, f"Be {temperature}") for temperature in temperatures]


@pytest.mark.parametrize(
    ("history_messages", "expected_turn_count"), [(0, 0), (1, 0), (2, 1), (5, 2), (99, 3)]
)
def test_history_messages_limit_rounds_down_to_whole_turns(
    api, mock_provider, history_messages, expected_turn_count
):
    model = mock_provider.add_counting_model("a")
    session = api.create_session(
        {"model_name": model.name, "settings": {"history_messages": history_messages}}
    )
    for number in range(1, 5):
        api.run_prompt(session, f"q{number}")

    full_history = ["q1", "a1", "q2", "a2", "q3", "a3", "q4"]
    assert [content for _, content in model.get_request_messages()] == full_history[
        -1 - 2 * expected_turn_count :
    ]
    telemetry = api.get_last_message(session["chats"][0])["telemetry"]
    assert (telemetry["sent_turns"], telemetry["omitted_turns"]) == (
        expected_turn_count,
        3 - expected_turn_count,
    )


def test_context_window_drops_oldest_turns_and_keeps_system_prompt(api, mock_provider):
    model = mock_provider.add_model("word " * 300)
    settings = {"context_window": 1000, "max_tokens": 400}
    session = api.create_session(
        {"model_name": model.name, "context_text": "Be long", "settings": settings}
    )
    for prompt in ("first", "second", "third"):
        api.run_prompt(session, prompt)

    assert [text[:7] for _, text in model.get_request_messages()] == [
        "Be long",
        "second",
        "word wo",
        "third",
    ]
    assert api.get_last_message(session["chats"][0])["telemetry"]["omitted_turns"] == 1


@pytest.mark.parametrize("unusable_reply", [[], [" \n"], [ErrorResponse(400, "No")]])
def test_turn_with_empty_or_failed_answer_is_omitted_from_next_request(
    api, mock_provider, unusable_reply
):
    replies = iter([["Fine"], unusable_reply, ["Fine again"]])
    model = mock_provider.add_model(lambda _: next(replies))
    session = api.create_session(model)
    for prompt in ("one", "two", "three"):
        api.run_prompt(session, prompt)

    assert model.get_request_messages() == [
        ("user", "one"),
        ("assistant", "Fine"),
        ("user", "three"),
    ]
    assert api.get_last_message(session["chats"][0])["telemetry"]["omitted_turns"] == 1


def test_prompt_is_sent_only_to_selected_or_unmuted_chats(api, mock_provider):
    session = api.create_session(
        mock_provider.add_counting_model("a"), mock_provider.add_counting_model("b")
    )
    first_chat, second_chat = session["chats"]
    api.run_prompt(session, "Only you", chat_ids=[second_chat["id"]])
    api.request_json("PATCH", f"/api/chats/{second_chat['id']}", {"muted": True})
    api.run_prompt(session, "Everyone")

    assert (api.list_message_contents(first_chat), api.list_message_contents(second_chat)) == (
        ["Everyone", "a1"],
        ["Only you", "b1"],
    )
    rows = api.request_json("GET", f"/api/sessions/{session['id']}/rows")["items"]
    assert [row["prompt"]["to_all"] for row in rows] == [False, True]


@given(st.text(st.characters(exclude_categories=()) | st.sampled_from("\0\ud83d\ude00'\\")))
@example("NUL \0, half \ud83d, whole \ud83d\ude00")
def test_arbitrary_text_is_saved_and_sent_with_only_unstorable_characters_replaced(
    api, mock_provider, text
):
    model = mock_provider.add_model("«", *text)
    session = api.create_session(model)
    api.run_prompt(session, "«" + text)

    expected = "«" + text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    expected = expected.replace("\0", "\ufffd")
    assert api.list_message_contents(session["chats"][0]) == [expected, expected]
    assert model.get_request_messages() == [("user", expected)]


def test_large_prompts_that_chats_share_in_memory_reach_each_model_intact(api, mock_provider):
    models = [mock_provider.add_model(text) for text in ("Short", "long " * 30_000)]
    session, prompts = api.create_session(*models), [letter * 150_000 for letter in "abc"]
    for prompt in (*prompts, "Last"):
        api.run_prompt(session, prompt)

    for model in models:
        messages = model.get_request_messages()
        assert [content for _, content in messages[::2]] == [*prompts, "Last"]
        assert {content for _, content in messages[1::2]} == set(model.script)
