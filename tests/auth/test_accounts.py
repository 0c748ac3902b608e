"""API tokens, browser sessions and admin operations."""

from uuid import uuid4

import httpx2
import pytest

from abreast.auth.tokens import hash_secret
from abreast.auth.users import OWNER
from tests.library.support import create_user
from tests.support.lab import Api


def sign_in_browser(lab, token):
    http_client = httpx2.Client(base_url=lab.url, timeout=60)
    assert http_client.post("/sign-in", data={"token": token}).status_code == 303
    return http_client


def get_account_statuses(*clients):
    return [client.get("/api/account").status_code for client in clients]


def get_allowlist_entry_path(api, user):
    email = user.request_json("GET", "/api/account")["email"]
    [entry] = [
        item for item in api.request_json("GET", "/api/allowed")["items"] if item["entry"] == email
    ]
    return f"/api/allowed/{entry['id']}"


@pytest.fixture
def user(lab):
    return create_user(lab)


@pytest.fixture
def admin(lab, api):
    admin = create_user(lab)
    api.request_json("PATCH", f"/api/users/{admin.id}", {"role": "admin"})
    return admin


def test_token_is_returned_only_once_and_revocation_ends_its_browser_sessions(lab, user):
    created = user.request_json("POST", "/api/account/tokens", {"name": "CI"})
    token_api, browser = Api(lab.url, created["token"]), sign_in_browser(lab, created["token"])
    [cookie] = browser.cookies.values()
    stored_credentials = str(lab.run_sql("select c::text from abreast.credentials c"))

    assert get_account_statuses(token_api, browser) == [200, 200]
    assert (
        created["token"] not in user.get("/api/account/tokens").text + stored_credentials + cookie
    )
    assert (cookie in stored_credentials, hash_secret(cookie).hex() in stored_credentials) == (
        False,
        True,
    )
    assert get_account_statuses(Api(lab.url, cookie)) == [401]
    user.request_json("DELETE", f"/api/account/tokens/{created['id']}")
    assert get_account_statuses(token_api, browser, user) == [401, 401, 200]


def test_browser_session_ends_on_sign_out_and_on_expiry(lab, user):
    signed_out_browser, active_browser, expired_browser, other_browser = (
        sign_in_browser(lab, user.token) for _ in range(4)
    )
    copied_cookie_client = httpx2.Client(base_url=lab.url, cookies=dict(signed_out_browser.cookies))

    signed_out_browser.post("/api/account/sign-out")
    lab.run_sql(
        "update abreast.credentials set expires_at = expires_at - interval '30 days' "
        "where sha256 = $1",
        hash_secret(*expired_browser.cookies.values()),
    )

    assert (
        get_account_statuses(copied_cookie_client, expired_browser, active_browser),
        list(signed_out_browser.cookies),
    ) == ([401, 401, 200], [])
    active_browser.post("/api/account/sign-out?everywhere=true")
    assert get_account_statuses(other_browser, user) == [401, 200]


def test_owner_session_is_invalid_after_owner_token_changes(lab):
    browser = sign_in_browser(lab, lab.token)
    query = "select abreast.holder('browser', $1, $2)"
    session_hash = hash_secret(*browser.cookies.values())
    user_ids = [
        lab.run_sql(query, session_hash, hash_secret(token))[0][0]
        for token in (lab.token, "changed")
    ]
    assert user_ids == [OWNER.id, None]


def test_member_token_in_query_string_is_rejected_with_401(lab, user):
    assert httpx2.get(f"{lab.url}/?token={user.token}").status_code == 401


def test_allowlist_removal_revokes_access_and_closes_streams_but_keeps_data(
    lab, api, user, mock_provider
):
    browser, session = (
        sign_in_browser(lab, user.token),
        user.create_session(mock_provider.add_model()),
    )
    email = user.request_json("GET", "/api/account")["email"]

    with user.stream_events(session) as events:
        api.request_json("DELETE", get_allowlist_entry_path(api, user))
        assert get_account_statuses(user, browser) == [401, 401]
        list(events)  # Returns only if the server closes the stream.

    api.request_json("POST", "/api/allowed", {"entry": email})
    assert user.request_json("GET", f"/api/sessions/{session['id']}")["id"] == session["id"]


def test_admin_can_suspend_reactivate_and_delete_user(lab, admin, user):
    path, email = f"/api/users/{user.id}", user.request_json("GET", "/api/account")["email"]

    assert not admin.request_json("PATCH", path, {"role": "suspended"})["has_access"]
    assert get_account_statuses(user) == [401]
    admin.request_json("PATCH", path, {"role": "member"})
    assert get_account_statuses(user) == [200]
    admin.request_json("DELETE", path)
    assert get_account_statuses(user) == [401]
    assert email not in admin.get("/api/allowed").text + admin.get("/api/users").text


def test_removing_owner_or_own_admin_access_is_rejected_with_409(api, admin):
    owner_path, member_body = f"/api/users/{OWNER.id}", {"role": "member"}
    responses = [
        api.delete("/api/account"),
        admin.delete(owner_path),
        admin.patch(owner_path, json=member_body),
        admin.patch(f"/api/users/{admin.id}", json=member_body),
        admin.delete(get_allowlist_entry_path(api, admin)),
    ]
    assert [response.status_code for response in responses] == [409] * 5
    assert admin.patch(owner_path, json={"role": "owner"}).status_code == 422
    assert get_account_statuses(api, admin) == [200, 200]


@pytest.mark.parametrize("entry", ["", "*", "*@example.com", "a@b@c", "a@b.c, d@e.f", "http://a.b"])
def test_allowlist_rejects_entry_that_is_not_one_email_or_domain(api, entry):
    assert "one address" in api.post("/api/allowed", json={"entry": entry}).json()["detail"]


def test_users_add_prints_token_for_new_member(lab):
    email = f"{uuid4().hex}@example.com"

    result = lab.run_command("users", "add", email)

    assert result.returncode == 0, result.stderr
    account = Api(lab.url, result.stdout.strip()).request_json("GET", "/api/account")
    assert (account["email"], account["role"]) == (email, "member")
