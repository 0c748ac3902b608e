"""Calls every route with a reviewer's token and with a share token.

The routes come from the application, so a new route is covered without a change here. The requests
go to a second, in-process server on the shared database, whose checks a test can remove.
"""

import asyncio
import logging
from contextlib import AsyncExitStack
from uuid import uuid4

import asyncpg
import httpx2
import pytest

from abreast.auth import users
from abreast.auth.links import GuestGate
from abreast.core import limits
from abreast.core.config import Config
from abreast.core.rate_limits import MinuteRateLimiter
from abreast.db.pool import open_database
from abreast.server import web_ui
from abreast.server.application import open_application
from tests.auth.route_walk import (
    OTHER_ANSWER,
    SECRET,
    build_request,
    create_seeded_user,
    snapshot_user_data,
)
from tests.support.experiments import run_experiment
from tests.support.lab import Api
from tests.support.reviewers import invite_reviewer

SCOPES = {
    "review": {
        "GET /api/invitation",
        "GET /api/experiments/{experiment_id}/next-vote",
        "GET /api/experiments/{experiment_id}/queue",
        "GET /api/prompts/{prompt_id}/ballot",
        "GET /api/prompts/{prompt_id}/ballot/files/{file_id}",
        *(f"{verb} /api/prompts/{{prompt_id}}/vote" for verb in ("PUT", "PATCH", "DELETE")),
        *(
            f"{verb} /api/experiments/{{experiment_id}}/queue/{{item_id}}"
            for verb in ("GET", "PUT", "DELETE")
        ),
    },
    "share": {"GET /api/shared"},
}
PUBLIC_ROUTES = {"GET /healthz", "GET /review", "GET /shared"}
STATIC_ROUTES = {"GET /openapi.json", "GET /docs", "GET /api/experiment-file-schema"}


@pytest.fixture(scope="module")
def owner(lab, api, mock_provider):
    """The links' owner. The team's shared rows also contain `SECRET`."""
    item = api.request_json("POST", "/api/query-items", {"query": SECRET})
    lab.run_sql("insert into context_items (title, content, owner) values ($1, $1, 'all')", SECRET)
    yield create_seeded_user(lab, mock_provider)
    lab.run_sql("delete from context_items where (title, owner) = ($1, 'all')", SECRET)
    api.request_json("DELETE", f"/api/query-items/{item['id']}")


@pytest.fixture
def links(owner):
    """The response to the creation of a new link, by scope."""
    return {
        "review": invite_reviewer(owner.experiment).fields,
        "share": owner.request_json("POST", "/api/shares", owner.new_share),
    }


@pytest.fixture(scope="module")
def walk_routes(lab, owner):
    """A function that calls every route with a token, and returns the responses by route."""
    operations = [
        *owner.list_operations(),
        ("GET", "/openapi.json"),
        *(("GET", route.path) for route in web_ui.router.routes if not route.include_in_schema),
    ]
    config = Config(database_url=lab.get_database_url(), embedder={"kind": "off"})
    stack = AsyncExitStack()

    async def open_client():
        database = await stack.enter_async_context(open_database(config, lab.data_dir))
        application = await stack.enter_async_context(
            open_application(config, database, lab.data_dir, uuid4().hex, ephemeral=True)
        )
        transport = httpx2.ASGITransport(application.app, raise_app_exceptions=False)
        client = httpx2.AsyncClient(transport=transport, base_url="http://127.0.0.1")
        await stack.enter_async_context(client)
        # A link must never fall back on the cookie of a user who is signed in.
        await client.post("/sign-in", data={"token": owner.token})
        assert (await client.get("/api/sessions")).is_success
        return client

    async def call_routes(token, ids):
        headers = {"authorization": f"Bearer {token}"}
        return {
            f"{method} {path}": await client.request(
                **build_request(owner, method, path, **ids), headers=headers
            )
            for method, path in operations
        }

    with asyncio.Runner() as runner:
        client = runner.run(open_client())
        yield lambda token, **ids: runner.run(call_routes(token, ids))
        runner.run(stack.aclose())


def list_routes_without(status, responses):
    return {route for route, response in responses.items() if response.status_code != status}


def list_routes_with_secret(responses):
    return {route for route, response in responses.items() if SECRET in response.text}


def test_live_link_reaches_only_its_scope(owner, links, walk_routes, mock_provider, caplog):
    caplog.set_level(logging.INFO)
    responses = {
        scope: walk_routes(link["token"], prompt_id=owner.turn_id) for scope, link in links.items()
    }

    for scope, routes in SCOPES.items():
        assert list_routes_without(403, responses[scope]) == routes | PUBLIC_ROUTES
        failed_routes = {route for route in routes if not responses[scope][route].is_success}
        assert failed_routes <= {"GET /api/prompts/{prompt_id}/ballot/files/{file_id}"}
        assert list_routes_with_secret(responses[scope]) <= routes
        for response in responses[scope].values():
            assert response.headers["referrer-policy"] == "same-origin"
            assert "set-cookie" not in response.headers
    assert not any("test:" in responses["review"][route].text for route in SCOPES["review"])

    # The same routes reject the owner's session and the owner's other experiment.
    model = mock_provider.add_model(SECRET)
    other_experiment = run_experiment(owner, [{"prompt": SECRET}], model, model)
    other_token = invite_reviewer(other_experiment).api.token
    for prompt_id in (owner.turn_id, owner.ids["prompt_id"]):
        responses = walk_routes(other_token, prompt_id=prompt_id)
        assert list_routes_without(404, responses) & SCOPES["review"] == {"GET /api/invitation"}

    assert "/api/invitation" in caplog.text
    texts = [caplog.text, *snapshot_user_data(owner), owner.get("/api/shares").text]
    texts += [owner.get(f"/api/experiments/{owner.experiment.id}/reviewers").text]
    for link in links.values():
        assert link["url"].partition("#")[2] == link["token"]
        assert not any(link["token"] in text for text in texts)


@pytest.mark.parametrize("cause", ["revoked", "expired", "suspended"])
def test_dead_link_reaches_nothing(lab, api, owner, links, walk_routes, monkeypatch, cause):
    hashes = [link["token"].encode() for link in links.values()]
    condition = "sha256 in (sha256($1), sha256($2))"
    link_rows = lab.run_sql(f"select id, reviewer_id from abreast.links where {condition}", *hashes)
    if cause == "revoked":
        owner.experiment.request_json("DELETE", f"/reviewers/{links['review']['id']}")
        owner.request_json("DELETE", f"/api/shares/{links['share']['id']}")
    elif cause == "expired":
        lab.run_sql(f"update abreast.links set expires_at = now() where {condition}", *hashes)
    else:
        api.request_json("PATCH", f"/api/users/{owner.id}", {"role": "suspended"})
    try:
        for link in links.values():
            responses = walk_routes(link["token"], prompt_id=owner.turn_id)
            assert list_routes_without(401, responses) == PUBLIC_ROUTES

        # The database also verifies the link, if the server admits its guest regardless.
        for link_id, reviewer_id in link_rows:
            guest = users.Guest(link_id, is_admin=False, scope="review" if reviewer_id else "share")

            async def admit_guest(*_, guest=guest):
                return guest

            monkeypatch.setattr(GuestGate, "admit_guest", admit_guest)
            responses = walk_routes(links["review"]["token"], prompt_id=owner.turn_id)
            assert not list_routes_without(404, responses) & SCOPES[guest.scope]
    finally:
        api.request_json("PATCH", f"/api/users/{owner.id}", {"role": "member"})


@pytest.mark.parametrize("scope", SCOPES)
def test_link_gains_nothing_without_the_route_checks(owner, links, walk_routes, monkeypatch, scope):
    initial_snapshot = snapshot_user_data(owner)
    monkeypatch.setattr(GuestGate, "is_route_allowed", lambda *_: True)

    # `CurrentUser` still guards the state outside the database, such as the providers.
    responses = walk_routes(links[scope]["token"])
    served_routes = {route for route, response in responses.items() if response.is_success}
    assert served_routes <= SCOPES[scope] | PUBLIC_ROUTES | STATIC_ROUTES

    # Without it, every route runs its queries as the guest.
    monkeypatch.setattr(users, "Guest", type("NoGuest", (), {}))
    for prompt_id in (owner.ids["prompt_id"], owner.turn_id):
        responses = walk_routes(links[scope]["token"], prompt_id=prompt_id)
        assert responses["GET /api/sessions"].json()["items"] == []
        assert list_routes_with_secret(responses) <= SCOPES[scope]
    Api(owner.base_url, links[scope]["token"]).delete(f"/api/prompts/{owner.turn_id}/vote")
    assert snapshot_user_data(owner) == initial_snapshot


def test_guests_transaction_reads_no_table_and_data_api_calls_no_function(lab, links):
    [(link_id,)] = lab.run_sql(
        "select id from abreast.links where sha256 = sha256($1)", links["review"]["token"].encode()
    )
    relations = lab.run_sql(
        "select oid::regclass::text from pg_class where relkind in ('r', 'v') "
        "and relnamespace::regnamespace::text in ('public', 'abreast', 'auth') "
        "and has_table_privilege('abreast_server', oid, 'select')"
    )
    query = " union all ".join(f"(select '{name}' from {name} limit 1)" for (name,) in relations)
    assert lab.run_sql(query, role="abreast_server", user_id=link_id) == []
    for role in ("anon", "authenticated"):
        for statement in ("select abreast.get_invitation()", "table abreast.links"):
            with pytest.raises(asyncpg.InsufficientPrivilegeError):
                lab.run_sql(statement, role=role, user_id=link_id)


def test_link_is_rate_limited(links, walk_routes, monkeypatch):
    count_event = MinuteRateLimiter.count_event

    def count_many_events(limiter, key):
        """Count a request as a tenth of the limit."""
        return [count_event(limiter, key) for _ in range(limits.GUEST_REQUESTS_PER_MINUTE // 10)][
            -1
        ]

    monkeypatch.setattr(MinuteRateLimiter, "count_event", count_many_events)
    responses = walk_routes(links["share"]["token"])
    assert len(list_routes_without(429, responses) - PUBLIC_ROUTES) == 10
    assert int(responses["GET /openapi.json"].headers["retry-after"]) > 0


def test_every_route_that_sends_an_answer_with_its_column_ends_blindness(lab, owner):
    reset_query = (
        "with old as (select authors_shown_at from experiments where id = $1) "
        "update experiments set authors_shown_at = null where id = $1 returning (table old)"
    )
    lab.run_sql(reset_query, owner.experiment.id)
    showing_routes = []
    for method, path in owner.list_operations():
        is_read = method == "GET" and ("experiment" in path or "export" in path)
        if is_read or path.endswith(("/shares/preview", "/rows/{index}/session")):
            text = owner.request(**build_request(owner, method, path)).text
            [(shown_at,)] = lab.run_sql(reset_query, owner.experiment.id)
            if OTHER_ANSWER in text or path.endswith("/session"):
                assert (shown_at is None) == ("/queue" in path), path
                showing_routes.append(path)
    assert len(showing_routes) > 5
