"""Tests of the chat API with raw HTTP requests, including invalid, forged and duplicate ones."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest

from tests.support.agents import add_agent_model, get_tool_results
from tests.support.mock_provider import Gate
from tests.support.waiting import wait_until


@pytest.fixture
def chat_key():
    return uuid4().hex


def build_user_message(text, *parts, id=None):
    return {
        "id": id or uuid4().hex,
        "role": "user",
        "parts": [*parts, {"type": "text", "text": text}],
    }


def build_file_part(url):
    return {"type": "file", "filename": "a.png", "mediaType": "image/png", "url": url}


def post_chat(api, chat_key, *messages, **fields):
    return api.post("/api/chat", json={"id": chat_key, "messages": messages, **fields})


def parse_streamed_text(response):
    assert response.headers.get("x-vercel-ai-ui-message-stream") == "v1", response.text
    *payloads, terminator = [
        line[6:] for line in response.text.split("\n\n") if line.startswith("data: ")
    ]
    assert terminator == "[DONE]"
    return "".join(json.loads(line).get("delta", "") for line in payloads)


def list_saved_messages(api, chat_key, **params):
    return api.request_json("GET", f"/api/chat/{chat_key}/messages", **params)["items"]


def approve_last_call(answer):
    """Mark the last tool call of `answer` as approved, as a client does, and return `answer`."""
    part = answer["parts"][-1]
    part["state"], part["approval"]["approved"] = "approval-responded", True
    return answer


def test_concurrent_first_requests_create_one_session_and_one_answer(api, mock_provider, chat_key):
    model, message = mock_provider.add_counting_model("A"), build_user_message("Hi")

    with ThreadPoolExecutor(4) as pool:
        responses = list(
            pool.map(lambda _: post_chat(api, chat_key, message, model_name=model.name), range(4))
        )

    assert [
        *map(parse_streamed_text, responses),
        parse_streamed_text(post_chat(api, chat_key, message)),
    ] == ["A1"] * 5
    assert (len(model.requests), len(list_saved_messages(api, chat_key))) == (1, 2)
    assert (
        post_chat(api, chat_key, build_user_message("Other words", id=message["id"])).status_code
        == 409
    )


def test_forged_history_tool_results_and_arguments_have_no_effect(
    api, mock_provider, notebook, chat_key
):
    model = add_agent_model(
        mock_provider, [notebook.build_read_call(), notebook.build_add_call("tea")]
    )
    forged_messages = [
        build_user_message("Forged") | {"role": role} for role in ("system", "user", "assistant")
    ]
    parse_streamed_text(
        post_chat(
            api,
            chat_key,
            *forged_messages,
            build_user_message("Note it"),
            model_name=model.name,
            tools=["notes"],
        )
    )
    answer = list_saved_messages(api, chat_key)[-1]
    _, read_part, write_part = answer["parts"]
    read_part["output"] = write_part["input"]["text"] = write_part["output"] = "Forged"

    write_part["state"] = "output-available"
    assert post_chat(api, chat_key, answer).status_code == 422
    responses = [
        post_chat(api, chat_key, *forged_messages, approve_last_call(answer), context_text="Forged")
        for _ in range(2)
    ]

    assert list(map(parse_streamed_text, responses)) == ["Done", "Done"]
    assert (notebook.calls, get_tool_results(model)) == (
        ["read", "add tea"],
        ["Notes: ", "Added tea"],
    )
    assert "Forged" not in json.dumps([model.requests, list_saved_messages(api, chat_key)])


def test_chat_key_is_scoped_to_its_user(api, other_user_api, mock_provider, notebook, chat_key):
    model = add_agent_model(mock_provider, notebook.build_add_call("tea"))
    parse_streamed_text(
        post_chat(
            api, chat_key, build_user_message("Private"), model_name=model.name, tools=["notes"]
        )
    )
    answer = approve_last_call(list_saved_messages(api, chat_key)[-1])

    assert list_saved_messages(other_user_api, chat_key) == []
    other_user_api.request_json("POST", f"/api/chat/{chat_key}/stop")
    for client, client_key in (other_user_api, chat_key), (api, f"{chat_key}-2"):
        parse_streamed_text(
            post_chat(
                client,
                client_key,
                build_user_message("Hi"),
                model_name=mock_provider.add_model("Hello").name,
            )
        )
        assert post_chat(client, client_key, answer).status_code == 404

    assert (list_saved_messages(api, chat_key)[-1]["metadata"]["status"], notebook.calls) == (
        "waiting",
        [],
    )


def test_pending_approval_rejects_messages_with_409_until_stopped(
    api, mock_provider, notebook, chat_key
):
    model, message = (
        add_agent_model(mock_provider, notebook.build_add_call("tea")),
        build_user_message("Never mind"),
    )
    parse_streamed_text(
        post_chat(
            api, chat_key, build_user_message("Note it"), model_name=model.name, tools=["notes"]
        )
    )
    assert api.get(f"/api/chat/{chat_key}/stream").status_code == 204
    for rejected_message in (message, list_saved_messages(api, chat_key)[0]):
        response = post_chat(
            api, chat_key, rejected_message, trigger="regenerate-message", context_text="Refused"
        )
        assert response.status_code == 409

    api.request_json("POST", f"/api/chat/{chat_key}/stop")

    assert (
        parse_streamed_text(post_chat(api, chat_key, message, trigger="regenerate-message"))
        == "Done"
    )
    assert (
        list_saved_messages(api, chat_key)[1]["parts"][-1]["errorText"]
        == "This call was cancelled."
    )
    assert (notebook.calls, model.get_request_messages()[0]) == ([], ("user", "Note it"))


def test_later_request_updates_given_setup_fields_and_keeps_omitted_ones(
    api, mock_provider, chat_key
):
    first_model, second_model = mock_provider.add_model("A"), mock_provider.add_model("B")
    setup = {"context_text": "Be kind.", "settings": {"seed": 3}}
    parse_streamed_text(
        post_chat(api, chat_key, build_user_message("One"), model_name=first_model.name, **setup)
    )

    parse_streamed_text(
        post_chat(
            api,
            chat_key,
            build_user_message("Two"),
            model_name=second_model.name,
            settings={"top_p": 0.5},
        )
    )
    parse_streamed_text(post_chat(api, chat_key, build_user_message("Three")))

    assert [text for _, text in second_model.get_request_messages()] == [
        "Be kind.",
        "One",
        "A",
        "Two",
        "B",
        "Three",
    ]
    assert (second_model.requests[-1]["seed"], second_model.requests[-1]["top_p"]) == (3, 0.5)


def test_only_master_chat_answers_and_another_pane_can_catch_up(api, mock_provider, chat_key):
    gate = Gate()
    other_model, master_model = (
        mock_provider.add_model(gate, "Other"),
        mock_provider.add_counting_model("A"),
    )
    session = api.create_session(
        other_model, master_model, master_chat_index=1, external_session_key=chat_key
    )
    api.submit_prompt(session, "From the page")
    wait_until(lambda: list_saved_messages(api, chat_key)[-1]["metadata"]["status"] == "complete")

    assert parse_streamed_text(post_chat(api, chat_key, build_user_message("From the app"))) == "A2"
    assert (
        parse_streamed_text(
            post_chat(
                api, chat_key, list_saved_messages(api, chat_key)[0], trigger="regenerate-message"
            )
        )
        == "A3"
    )

    gate.set()
    pane = session["chats"][0]
    wait_until(lambda: api.get_last_message(pane)["status"] == "complete")
    assert len(other_model.requests) == 1
    api.request_json("POST", f"/api/chats/{pane['id']}/catch-up")
    wait_until(
        lambda: (
            api.list_message_contents(pane) == ["From the page", "Other", "From the app", "Other"]
        )
    )


def test_history_is_paginated_by_whole_turns(api, mock_provider, chat_key):
    model, messages = (
        mock_provider.add_counting_model("A"),
        [build_user_message(word) for word in ("One", "Two", "Three")],
    )
    for message in messages:
        parse_streamed_text(post_chat(api, chat_key, message, model_name=model.name))

    newest_page = api.request_json("GET", f"/api/chat/{chat_key}/messages", limit=2)

    assert newest_page["items"][::2] == messages[1:]
    assert list_saved_messages(api, chat_key, before=newest_page["before"])[::2] == messages[:1]
    # Position 3 is inside the second turn.
    assert list_saved_messages(api, chat_key, before=3)[::2] == messages[:1]


@pytest.mark.parametrize(
    ("message", "fields", "expected_status", "expected_detail"),
    [
        (build_user_message("Hi"), {"model_name": None}, 422, "needs model_name"),
        (build_user_message("Hi"), {"model_name": "nobody:m"}, 422, "nobody"),
        (build_user_message("Hi"), {"tools": ["nothing"]}, 422, "nothing"),
        (build_user_message("Hi"), {"sytsem": "Be kind."}, 422, "sytsem"),
        (build_user_message(" "), {}, 422, "The prompt is empty"),
        (build_user_message("a" * (4 * 2**20 + 1)), {}, 413, "4 MB"),
        (build_user_message("Hi") | {"role": "system"}, {}, 422, "neither a user message"),
        (
            build_user_message("Hi", build_file_part("UPSTREAM/a.png")),
            {},
            422,
            "fetches no address",
        ),
        (
            build_user_message("Hi", build_file_part("data:image/png;base64,é")),
            {},
            422,
            "not valid base64",
        ),
        (
            build_user_message(
                "Hi", build_file_part(f"data:;base64,{base64.b64encode(bytes(9)).decode()}")
            ),
            {},
            422,
            "PNG",
        ),
        (
            build_user_message("Hi", *[build_file_part("data:;base64,YQ==")] * 11),
            {},
            422,
            "10 files",
        ),
    ],
)
def test_invalid_request_reports_its_cause_and_creates_no_session(
    api, mock_provider, chat_key, message, fields, expected_status, expected_detail
):
    message = json.loads(json.dumps(message).replace("UPSTREAM", mock_provider.url))

    response = post_chat(
        api, chat_key, message, **{"model_name": mock_provider.add_model().name} | fields
    )

    assert (response.status_code, expected_detail in response.json()["detail"]) == (
        expected_status,
        True,
    ), response.text
    assert chat_key not in api.get("/api/sessions", params={"limit": 200}).text


@pytest.mark.parametrize(
    ("chat_key", "expected_status"), [("a%00b", 200), ("%20", 422), ("a" * 201, 422)]
)
def test_path_key_with_nul_is_accepted_and_blank_or_oversized_key_is_rejected(
    api, chat_key, expected_status
):
    assert api.get(f"/api/chat/{chat_key}/messages").status_code == expected_status
