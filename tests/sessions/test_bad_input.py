import json

import pytest

CHAT = {"model_name": "test:any"}
FOUR_MB = 4 * 1024 * 1024


def parse_problem(response):
    assert response.headers["content-type"] == "application/problem+json"
    return response.status_code, response.json()["detail"]


@pytest.mark.parametrize(
    ("body", "expected_detail"),
    [
        ({"chats": []}, "at least 1"),
        ({"chats": [CHAT] * 17}, "at most 16"),
        ({"chats": [{"model_name": "gpt"}]}, "provider:model"),
        ({"chats": [{"model_name": "nowhere:gpt"}]}, "nowhere"),
        ({"chats": [CHAT | {"settings": {"temprature": 1}}]}, "settings.temprature"),
        ({"chats": [CHAT | {"settings": {"temperature": 9}}]}, "less than or equal to 2"),
        ({"chats": [CHAT | {"settings": {"output_schema": {"properties": 5}}}]}, "$.properties"),
        ({"chats": [CHAT | {"settings": {"output_schema": {"$schema": []}}}]}, "output_schema"),
        ({"chats": [CHAT], "master_chat_index": 1}, "master_chat_index"),
        ({"chats": [CHAT], "master_chat_index": 2**40}, "master_chat_index"),
    ],
)
def test_invalid_session_is_rejected_with_422_and_its_cause(api, body, expected_detail):
    status, detail = parse_problem(api.post("/api/sessions", json=body))
    assert status == 422
    assert expected_detail in detail


@pytest.mark.parametrize(
    ("content", "expected_status", "expected_detail"),
    [
        (b'{"content": "a', 400, "not valid JSON"),
        (b'{"content": "\xff"}', 400, "not valid JSON"),
        (b'{"content": " "}', 422, "empty"),
        (b"[" * 65 + b"]" * 65, 422, "64 levels"),
        (b"[" * 100_000, 422, "64 levels"),
        (b'{"content": "' + b"a" * (FOUR_MB + 1) + b'"}', 413, "4 MB"),
        (b"[" + b"[]," * 50_000 + b"0]", 413, "100,000 values"),
        (b'["\\\\",' + b'"\\"",' * 100_000 + b"0]", 413, "100,000 values"),
        (b" " * (7 * FOUR_MB), 413, "25 MB"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_prompt_is_rejected_with_its_cause_and_not_saved(
    api, content, expected_status, expected_detail
):
    session = api.create_session(CHAT)
    headers = {"content-type": "application/json"}
    response = api.post(f"/api/sessions/{session['id']}/prompts", content=content, headers=headers)

    assert parse_problem(response)[0] == expected_status
    assert expected_detail in parse_problem(response)[1]
    assert api.list_messages(session["chats"][0]) == []


def test_prompt_at_size_limit_is_sent_and_saved_untruncated(api, mock_provider):
    model = mock_provider.add_model("Read it")
    session, prompt = api.create_session(model), "é" * (FOUR_MB // 2)
    api.run_prompt(session, prompt)
    assert api.list_message_contents(session["chats"][0]) == [prompt, "Read it"]
    assert model.get_request_messages() == [("user", prompt)]


def test_json_inside_prompt_string_does_not_count_toward_json_limits(api, mock_provider):
    session, prompt = (
        api.create_session(mock_provider.add_model("Read it")),
        '{"a\\": [1, 2]}, ' * 100_000,
    )
    api.run_prompt(session, prompt)
    assert api.list_message_contents(session["chats"][0]) == [prompt, "Read it"]


def test_distinct_schemas_in_one_request_share_the_size_limit(api):
    def build_chat(title):
        schema = {"title": title, "properties": {f"field_{index}": {} for index in range(500)}}
        return CHAT | {"settings": {"output_schema": schema}}

    assert api.post("/api/sessions", json={"chats": [build_chat("a")] * 16}).status_code == 201
    status, detail = parse_problem(
        api.post("/api/sessions", json={"chats": [build_chat("a"), build_chat("b")]})
    )
    assert (status, "1,000 objects" in detail) == (413, True)


@pytest.mark.parametrize(
    ("path", "limit"),
    [
        ("/api/library/import?name=a.csv", "200 MB"),
        ("/api/prompt-sets?name=a.csv", "200 MB"),
        ("/api/import", "64 GB"),
    ],
)
def test_oversized_content_length_is_rejected_with_413_before_upload(lab, path, limit):
    status, problem = lab.send_upload_headers(path, 2**40)
    assert (status, limit in json.loads(problem)["detail"]) == (413, True)


def test_session_chat_count_is_limited_to_between_1_and_16(api):
    full_session, single_chat_session = api.create_session(*[CHAT] * 16), api.create_session(CHAT)
    for response in (
        api.post(f"/api/chats/{full_session['chats'][0]['id']}/duplicate"),
        api.delete(f"/api/chats/{single_chat_session['chats'][0]['id']}"),
    ):
        assert parse_problem(response) == (422, "A session holds 1 to 16 chats.")
    assert api.request_json("GET", f"/api/sessions/{full_session['id']}") == full_session


def test_external_session_key_is_unique_per_user(api, other_user_api):
    body = {"chats": [CHAT], "external_session_key": "ticket-7"}
    responses = [client.post("/api/sessions", json=body) for client in (api, other_user_api, api)]
    assert [response.status_code for response in responses] == [201, 201, 409]


def test_unknown_path_returns_404_problem_or_redirects_html_requests_to_root(api):
    assert parse_problem(api.get("/nowhere"))[0] == 404
    assert api.get("/nowhere", headers={"accept": "text/html"}).headers["location"] == "/"
