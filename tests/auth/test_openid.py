"""OpenID sign-in against the npm package oidc-provider, with an HTTP client as user agent."""

from uuid import uuid4

import httpx2
import pytest

from abreast.auth.openid import is_authoritative_for_domain
from abreast.core.config import GOOGLE_ISSUER, load_config
from abreast.core.errors import InvalidInputError


def build_claims(domain="example.com"):
    name = uuid4().hex
    return {"sub": name, "email": f"{name}@{domain}", "email_verified": "on"}


def authorize_at_provider(url, claims):
    """Submit `claims` to the provider's login form, and return the callback URL."""
    with httpx2.Client(timeout=60) as http_client:
        form_url = http_client.get(url, follow_redirects=True).url
        return httpx2.URL(
            http_client.send(http_client.post(form_url, data=claims).next_request).headers[
                "location"
            ]
        )


def sign_in(lab, claims, **param_overrides):
    """Run the sign-in flow, and return the HTTP client and the callback's response."""
    http_client = httpx2.Client(base_url=lab.url, timeout=60)
    url = httpx2.URL(http_client.get("/sign-in/start").headers["location"]).copy_merge_params(
        param_overrides
    )
    return http_client, http_client.get(authorize_at_provider(url, claims))


def sign_in_and_get_account(lab, claims):
    return sign_in(lab, claims)[0].get("/api/account").json()


def test_identity_is_keyed_by_subject_not_email(team_lab):
    claims = build_claims()
    original_account = sign_in_and_get_account(team_lab, claims)

    _, other_subject_response = sign_in(team_lab, claims | {"sub": "someone else"})
    renamed_account = sign_in_and_get_account(
        team_lab, claims | {"email": f"New.{claims['email']}", "name": "Ada\0"}
    )

    assert (
        other_subject_response.status_code,
        "another account" in other_subject_response.text,
    ) == (403, True)
    assert (renamed_account["id"], renamed_account["email"]) == (
        original_account["id"],
        f"new.{claims['email']}",
    )
    assert (renamed_account["display_name"], renamed_account["role"]) == ("Ada\ufffd", "member")


def test_user_added_by_cli_signs_in_to_same_account(team_lab):
    claims = build_claims("elsewhere.example")
    assert team_lab.run_command("users", "add", claims["email"], "--admin").returncode == 0
    assert sign_in_and_get_account(team_lab, claims)["role"] == "admin"


@pytest.mark.parametrize(
    "email",
    [
        "",
        "example.com",
        "a@sub.example.com",
        "a@notexample.com",
        "a@example.com.other.example",
        "a@example.com@other.example",
        "\u212aim@kelvin.example",
        "<b>@other.example",
    ],
)
def test_email_resembling_allowlist_entry_is_rejected_with_403(team_lab, email):
    team_lab.api.request_json("POST", "/api/allowed", {"entry": "kim@kelvin.example"})
    claims = build_claims() | {"email": email}

    http_client, response = sign_in(team_lab, claims)

    assert (response.status_code, http_client.get("/api/account").status_code) == (403, 401)
    assert "<b>" not in response.text
    assert not team_lab.run_sql("select from abreast.identities where subject = $1", claims["sub"])


@pytest.mark.parametrize(
    ("param_overrides", "expected_message"),
    [
        ({"state": "another"}, "not started in this browser"),
        ({"nonce": "another"}, "nonce"),
        ({"code_challenge": "A" * 43}, "invalid_grant"),
    ],
)
def test_mismatched_state_nonce_or_code_challenge_is_rejected_with_401(
    team_lab, param_overrides, expected_message
):
    http_client, response = sign_in(team_lab, build_claims(), **param_overrides)
    assert (response.status_code, expected_message in response.text) == (401, True)
    assert http_client.get("/api/account").status_code == 401


def test_callback_is_single_use_and_bound_to_initiating_browser(team_lab):
    with httpx2.Client(base_url=team_lab.url, timeout=60) as http_client:
        callback_url = authorize_at_provider(
            http_client.get("/sign-in/start").headers["location"], build_claims()
        )
        flow_cookies = dict(http_client.cookies)

        assert httpx2.get(callback_url).status_code == 401
        assert http_client.get(callback_url).status_code == 303
        assert httpx2.get(callback_url, cookies=flow_cookies).status_code == 401


def test_https_cookies_are_secure_and_any_node_completes_sign_in(
    team_lab, create_lab, google_like_provider
):
    settings, register_client = google_like_provider
    public_url = "https://lab.example"  # Used in headers only: all requests go to loopback.
    register_client(public_url)
    env = {"ABREAST_DATABASE_URL": team_lab.get_database_url(), "ABREAST_PUBLIC_URL": public_url}
    first_node, second_node = (
        create_lab(name, settings=settings, env=env).start_server() for name in "ab"
    )

    def get_through_proxy(node, path, previous_response=None):
        cookie = (
            previous_response.headers.get_list("set-cookie")[0].partition(";")[0]
            if previous_response
            else "a=b"
        )
        return httpx2.get(node.url + path, headers={"host": "lab.example", "cookie": cookie})

    start_response = get_through_proxy(first_node, "/sign-in/start")
    callback_url = authorize_at_provider(
        start_response.headers["location"], claims := build_claims()
    )
    callback_response = get_through_proxy(
        second_node, callback_url.raw_path.decode(), start_response
    )

    assert (
        get_through_proxy(first_node, "/api/account", callback_response).json()["email"]
        == claims["email"]
    )
    for cookie in (
        start_response.headers["set-cookie"],
        callback_response.headers.get_list("set-cookie")[0],
    ):
        assert cookie.startswith("__Host-")
        assert {"HttpOnly", "Secure", "SameSite=lax"} <= set(cookie.split("; "))


def test_personal_google_account_matches_email_entry_but_not_domain_entry(team_lab):
    assert is_authoritative_for_domain(
        GOOGLE_ISSUER, {"email": "a@example.com", "hd": "example.com"}
    )
    assert not is_authoritative_for_domain(GOOGLE_ISSUER, {"email": "a@example.com"})
    query = "select abreast.sign_in('google', $1, $1, '{}', false)"
    email = build_claims()["email"]
    assert team_lab.run_sql(query, email)[0][0] is None
    team_lab.api.request_json("POST", "/api/allowed", {"entry": email})
    assert team_lab.run_sql(query, email)[0][0]


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ('public_url = "http://lab.example"', "https"),
        ('public_url = "https://example.com/lab"', "no path"),
        ('[openid]\nissuer = "http://id.example"\nclient_id = "a"', "https"),
        ('[supabase]\nurl = "https://a.example"\npublishable_key = "a"', "database_url"),
    ],
)
def test_insecure_or_incomplete_auth_settings_are_rejected(tmp_path, settings, expected_message):
    (tmp_path / "abreast.toml").write_text(settings)
    with pytest.raises(InvalidInputError, match=expected_message):
        load_config(tmp_path)
