"""Calls every OpenAPI operation as a second user. See `test_middleware.py` for anonymous calls."""

import re

import pytest

from tests.auth.route_walk import SECRET, build_request, create_seeded_user, snapshot_user_data
from tests.library.support import create_user

ADMIN_ONLY_OPERATIONS = re.compile(
    r"\w+ /api/(users|allowed|providers)|(PUT|DELETE) /api/models|(POST|DELETE) /api/query-items"
)


@pytest.fixture(scope="module")
def first_user(lab, mock_provider):
    return create_seeded_user(lab, mock_provider)


def call_operation(api, first_user, method, path):
    response = api.request(**build_request(first_user, method, path))
    return response.status_code, response.text


@pytest.mark.parametrize("role", ["member", "admin"])
def test_no_route_exposes_or_modifies_another_users_data(lab, api, first_user, role):
    second_user, initial_snapshot = create_user(lab), snapshot_user_data(first_user)
    api.request_json("PATCH", f"/api/users/{second_user.id}", {"role": role})
    delete_account_operation = ("DELETE", "/api/account")
    not_found_count = 0

    for method, path in sorted(api.list_operations(), key=delete_account_operation.__eq__):
        if role == "admin" and (method, path) == ("DELETE", "/api/users/{user_id}"):
            continue
        status, text = call_operation(second_user, first_user, method, path)
        assert (status not in {401, 500}, SECRET in text) == (True, False), (method, path, text)
        if set(re.findall(r"\{(\w+)", path)) & set(first_user.ids):
            assert status == 404, (method, path, text)
            not_found_count += 1
        elif role == "member" and ADMIN_ONLY_OPERATIONS.match(f"{method} {path}"):
            assert status == 403, (method, path, text)

    assert not_found_count > 20
    assert snapshot_user_data(first_user) == initial_snapshot


def test_get_routes_return_users_own_data(api, first_user):
    get_paths = [
        path for method, path in api.list_operations() if method == "GET" and "events" not in path
    ]
    assert (
        sum(SECRET in call_operation(first_user, first_user, "GET", path)[1] for path in get_paths)
        > 12
    )


def test_another_users_ids_give_no_access_in_request_body_or_event_stream(
    first_user, other_user_api, mock_provider
):
    session = other_user_api.create_session(mock_provider.add_model("Mine"))
    session_path = f"/api/sessions/{session['id']}"
    for path, body in (
        ("prompts", {"content": "Hi", "chat_ids": [first_user.ids["chat_id"]]}),
        ("prompts", {"content": "Hi", "attachment_ids": [first_user.ids["attachment_id"]]}),
        ("prompts", {"content": "Hi", "replaces": first_user.ids["prompt_id"]}),
        ("context-items", {"item_ids": [first_user.ids["item_id"]]}),
    ):
        assert other_user_api.post(f"{session_path}/{path}", json=body).status_code == 404

    stream_params = {"session": [first_user.ids["session_id"], session["id"]]}
    with other_user_api.stream("GET", "/api/events", params=stream_params) as response:
        first_user.run_prompt({"id": first_user.ids["session_id"]}, SECRET)
        other_user_api.run_prompt(session, "Hi")
        for line in response.iter_lines():
            assert SECRET not in line
            if line == "event: done":
                break
