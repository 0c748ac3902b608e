import re
from uuid import uuid4

import httpx2
import psutil
import pytest


@pytest.fixture
def anonymous_client(lab):
    with httpx2.Client(base_url=lab.url) as client:
        yield client


def test_server_listens_on_loopback_only(lab):
    sockets = psutil.Process(lab.process.pid).net_connections()
    assert {socket.laddr.ip for socket in sockets if socket.status == psutil.CONN_LISTEN} == {
        "127.0.0.1"
    }


@pytest.mark.parametrize(
    "headers", [{}, {"authorization": "Bearer wrong"}, {"authorization": b"Bearer \xe9"}]
)
def test_only_health_and_sign_in_are_served_without_valid_token(api, anonymous_client, headers):
    extra_operations = [("GET", path) for path in ("/", "/docs", "/openapi.json", "/nowhere")]
    for method, path in api.list_operations() + extra_operations:
        response = anonymous_client.request(
            method, re.sub(r"\{\w+\}", str(uuid4()), path), headers=headers
        )
        assert response.status_code == (200 if path == "/healthz" else 401), (method, path)
    assert "Sign in" in anonymous_client.get("/sign-in").text
    assert "Sign in" in anonymous_client.get("/", headers={"accept": "text/html"}).text


def test_sign_in_url_sets_cookie_and_redirects_without_token(lab, anonymous_client):
    link = lab.run_command("link").stdout.strip()
    response = anonymous_client.get(link)

    assert (response.status_code, response.headers["location"]) == (303, "/")
    assert "HttpOnly" in response.headers["set-cookie"]
    assert anonymous_client.get("/api/sessions").status_code == 200
    assert lab.token not in link + lab.sign_in_url + lab.log_path.read_text()
    assert "Run `abreast link`" in httpx2.get(link).text
    assert anonymous_client.get(link).status_code == 303  # It already has a session.


def test_ticket_requires_the_owner_token_and_expires(lab, other_user_api, anonymous_client):
    assert anonymous_client.post("/sign-in/ticket").status_code == 401
    assert other_user_api.post("/sign-in/ticket").status_code == 401
    ticket = lab.api.post("/sign-in/ticket").text
    assert (
        httpx2.get(
            f"{lab.url}/api/account", headers={"authorization": f"Bearer {ticket}"}
        ).status_code
        == 401
    )

    lab.run_sql(
        "update abreast.credentials set expires_at = expires_at - interval '10 minutes' "
        "where sha256 = sha256($1)",
        ticket.encode(),
    )

    assert anonymous_client.get(f"/?token={ticket}").status_code == 401


def test_sign_in_form_accepts_only_valid_token(lab, anonymous_client):
    assert "not valid" in anonymous_client.post("/sign-in", data={"token": "wrong"}).text
    assert anonymous_client.get("/api/sessions").status_code == 401
    anonymous_client.post("/sign-in", data={"token": f" {lab.token}\n"})
    assert anonymous_client.get("/api/sessions").status_code == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "other.example"},
        {"host": "127.0.0.1.other.example"},
        {"host": "[broken"},
        {"origin": "https://other.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"sec-fetch-site": "same-site", "sec-fetch-dest": "script"},
        {"sec-fetch-site": "cross-site", "sec-fetch-dest": "iframe"},
    ],
)
def test_foreign_origin_or_host_is_rejected_with_403_despite_valid_token(api, headers):
    response = api.get("/api/sessions", headers=headers)
    assert (response.status_code, response.headers["content-type"]) == (
        403,
        "application/problem+json",
    )


def test_same_origin_request_and_cross_site_navigation_are_accepted(lab, api):
    host = f"localhost:{lab.port}"
    for headers in (
        {"host": host, "origin": f"http://{host}"},
        {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"},
    ):
        assert api.get("/api/sessions", headers=headers).status_code == 200


def test_openapi_schema_names_are_unique_without_module_prefixes(api):
    schema_names = api.request_json("GET", "/openapi.json")["components"]["schemas"]
    assert [name for name in schema_names if "abreast__" in name] == []
