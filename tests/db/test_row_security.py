"""Tests row-level security with direct SQL queries."""

import asyncio
from uuid import uuid4

import asyncpg
import pytest

from abreast.auth.users import OWNER
from abreast.core.config import Config
from abreast.db.pool import open_database
from tests.judge.support import create_answered_session
from tests.support.agents import ToolCall, add_agent_model, build_tool_chat
from tests.support.experiments import run_experiment
from tests.votes.support import cast_vote

ROLES = ["authenticated", "abreast_server"]
# The rows of these tables are not owned by a user.
SHARED_TABLES = {
    "public.query_items",
    "public.llm_models",
    "abreast.migrations",
    "abreast.embedder",
}


def get_rls_by_table(lab):
    rows = lab.run_sql(
        "select schemaname || '.' || tablename, rowsecurity from pg_tables "
        "where schemaname in ('public', 'abreast', 'auth')"
    )
    return dict(map(tuple, rows))


def fetch_permitted_rows(lab, query, role, user_id):
    try:
        return lab.run_sql(query, role=role, user_id=user_id)
    except asyncpg.InsufficientPrivilegeError:
        return []


def insert_user(lab, metadata_json="{}"):
    user_id = uuid4()
    lab.run_sql(
        "with listed as (insert into abreast.allowed (entry) values ($2)) "
        "insert into auth.users (id, email, raw_user_meta_data, email_confirmed_at) "
        "values ($1, $2, $3, now())",
        *(user_id, f"{user_id}@example.com", metadata_json),
    )
    return user_id


@pytest.fixture(scope="module")
def session(lab, api, other_user_api, mock_provider):
    """A session of the owner. The fixture also inserts a row into every table."""
    session = api.create_session(
        build_tool_chat(add_agent_model(mock_provider, ToolCall("repeat", {"text": "Private"})))
    )
    attachment = api.post(
        "/api/attachments", params={"name": "notes.txt"}, content=b"Private"
    ).json()
    api.run_prompt(session, "A private prompt", attachment_ids=[attachment["id"]])
    voted_session = create_answered_session(api, mock_provider, "Private", "Also private")
    for outcome in ("tie", "all_bad"):
        cast_vote(api, voted_session, outcome)
    lab.run_sql(
        "insert into opinions (user_id, prompt_id, kind, model_name, message_ids, status) "
        "select user_id, id, 'merge', 'test:any', array[id, id], 'error' from session_prompts "
        "where session_id = $1",
        session["id"],
    )
    api.request_json(
        "POST", "/api/presets", {"name": "Private", "chats": [{"model_name": "test:any"}]}
    )
    lab.run_sql(
        "insert into context_items (title, content, owner) values ('Private', 'x', $1)",
        str(OWNER.id),
    )
    model, checks = mock_provider.add_model("Private"), [{"kind": "contains", "value": "P"}]
    experiment = run_experiment(api, [{"prompt": "Private"}], model, model, checks=checks)
    export = api.get(f"/api/experiments/{experiment.id}/export").content
    api.post("/api/results-files", params={"name": "a.json"}, content=export).raise_for_status()
    set_file = 'prompt,file\nPrivate,"data:text/plain;base64,UA=="'
    api.post("/api/prompt-sets", params={"name": "a.csv"}, content=set_file).raise_for_status()
    api.request_json("POST", "/api/shares/preview", {"session_id": session["id"]})
    [(turn_id,)] = lab.run_sql("select abreast.get_turn_id($1, 0, 0)", experiment.id)
    api.request_json("POST", f"/api/prompts/{turn_id}/reveal")
    lab.run_sql(
        "insert into abreast.staged_cells "
        "values (abreast.owner_id(), $1, 0, 0, '{}', 'error', '[]')",
        experiment.id,
    )
    api.request_json(
        "PUT", "/api/providers/private", {"kind": "vllm", "base_url": mock_provider.url}
    )
    api.request_json("GET", "/api/search", q="private")
    lab.run_sql(
        "insert into abreast.identities values ($1, 'issuer', $2)", insert_user(lab), uuid4().hex
    )
    insert_template = "start, length, meaning) select id, {}, 0, 1, array_fill(1, '{{768}}')"
    lab.run_sql(
        f"insert into context_passages (item_id, owner, {insert_template.format('owner')} "
        "from context_items where title = 'Private'"
    )
    lab.run_sql(
        "insert into abreast.history_passages (entry_id, user_id, is_prompt, "
        f"{insert_template.format('user_id, true')} from abreast.history limit 1"
    )
    for statement in (
        "abreast.leases values ('idle', '{}', 'infinity')",
        "abreast.jobs (id, user_id, kind) values (gen_random_uuid(), abreast.owner_id(), 'none')",
        "abreast.tasks select user_id, id, 1, 'answer', '', '' from abreast.jobs "
        "where kind = 'none'",
        "reviewers (user_id, experiment_id, name, task, selection) "
        f"values (abreast.owner_id(), '{experiment.id}', 'Ada', 'label', 'all')",
        "abreast.links (user_id, sha256, reviewer_id, expires_at) "
        "select user_id, uuid_send(id), id, now() from reviewers",
        "labels (user_id, experiment_id, row_index, column_index, turn, ballot_key, passed, "
        "selection, blind) select user_id, experiment_id, 0, 0, 0, id, true, 'all', true "
        "from reviewers",
        "abreast.queue_parts select user_id, experiment_id, task, selection, '', '{}', 0, 0, now() "
        "from reviewers",
        "abreast.monthly_spending values ('2000-01-01', '', '', 1)",
        "abreast.reservations values (gen_random_uuid(), 0, abreast.owner_id(), null, null, "
        "'chat', 'a:b', 0, 0, 0, 'idle', 'infinity')",
    ):
        lab.run_sql(f"insert into {statement} on conflict do nothing")
    yield session
    api.request_json("DELETE", "/api/providers/private")


def test_every_table_has_row_level_security_and_created_at(lab):
    assert [name for name, has_rls in get_rls_by_table(lab).items() if not has_rls] == []
    tables_with_created_at = lab.run_sql(
        "select table_schema || '.' || table_name from information_schema.columns "
        "where column_name = 'created_at'"
    )
    assert set(get_rls_by_table(lab)) <= {row[0] for row in tables_with_created_at}


@pytest.mark.parametrize("role", [*ROLES, "anon"])
def test_user_cannot_read_another_users_rows_in_any_table(lab, session, role):
    second_user_id = insert_user(lab)
    for table in {*get_rls_by_table(lab), "abreast.message_details"} - SHARED_TABLES:
        assert lab.run_sql(f"select from {table} limit 1"), (
            f"{table} is empty: the `session` fixture must insert a row"
        )
        for user_id in (second_user_id, None):
            visible_rows = fetch_permitted_rows(lab, f"select * from {table}", role, user_id)
            assert [
                row
                for row in visible_rows
                if row.get("id") != second_user_id and row.get("owner") != "all"
            ] == [], table


@pytest.mark.parametrize("role", ROLES)
def test_user_cannot_modify_another_users_rows(lab, session, role):
    second_user_id = insert_user(lab)
    for table in get_rls_by_table(lab):
        statement = f"update {table} set created_at = now() returning 1"
        assert fetch_permitted_rows(lab, statement, role, second_user_id) == [], table
        assert (
            fetch_permitted_rows(lab, f"delete from {table} returning 1", role, second_user_id)
            == []
        ), table
    with pytest.raises((asyncpg.ForeignKeyViolationError, asyncpg.InsufficientPrivilegeError)):
        lab.run_sql(
            "insert into chats (session_id, position, model_name) values ($1, 9, 'a:b')",
            session["id"],
            role=role,
            user_id=second_user_id,
        )


def test_authenticated_role_reads_own_messages_but_cannot_modify_them(lab, session):
    where_clause = f"where chat_id = '{session['chats'][0]['id']}'"
    owner_options = {"role": "authenticated", "user_id": OWNER.id}

    assert len(lab.run_sql(f"select * from messages {where_clause}", **owner_options)) == 2
    for forbidden_statement in (
        f"update messages set content = '' {where_clause}",
        "select abreast.interrupt_abandoned('')",
    ):
        with pytest.raises(asyncpg.InsufficientPrivilegeError):
            lab.run_sql(forbidden_statement, **owner_options)


def test_query_without_ownership_filter_returns_only_own_rows(lab, session, monkeypatch):
    """Uses the server's connection pool, like a route whose query lacks a `where` clause."""
    monkeypatch.setenv("ABREAST_DATABASE_URL", lab.get_database_url())

    async def collect_session_ids(*user_ids):
        async with open_database(Config(), lab.data_dir) as database:
            for user_id in user_ids:
                async with database.open_user_transaction(user_id) as db:
                    visible_ids.append({str(row["id"]) for row in await db.fetch("table sessions")})

    visible_ids, admin_id = [], insert_user(lab)
    lab.run_sql("update profiles set is_admin = true where id = $1", admin_id)
    asyncio.run(collect_session_ids(OWNER.id, insert_user(lab), admin_id))

    assert (session["id"] in visible_ids[0], visible_ids[1:]) == (True, [set(), set()])


def test_database_rejects_unauthorized_user_management(lab):
    member_id, admin_id = insert_user(lab), insert_user(lab)
    lab.run_sql("update profiles set is_admin = true where id = $1", admin_id)
    for user_id, statement in (
        (member_id, f"select abreast.set_role('{member_id}', 'admin')"),
        (member_id, f"select abreast.delete_user('{admin_id}')"),
        (member_id, "insert into abreast.allowed (entry) values ('a.example') returning true"),
        (admin_id, f"select abreast.delete_user('{OWNER.id}')"),
        (admin_id, f"select abreast.add_user('{member_id}@example.com', 'hash')"),
        (
            admin_id,
            "insert into abreast.credentials (user_id, kind, sha256) "
            f"values ('{member_id}', 'token', 'hash') returning true",
        ),
    ):
        assert not any(
            row[0] for row in fetch_permitted_rows(lab, statement, "abreast_server", user_id)
        ), statement


def test_server_queries_are_subject_to_rls_policies(lab, api, session):
    path = f"/api/sessions/{session['id']}"
    lab.run_sql(f"create policy hide on sessions as restrictive using (id <> '{session['id']}')")
    try:
        assert api.get(path).status_code == 404
    finally:
        lab.run_sql("drop policy hide on sessions")
    assert api.get(path).status_code == 200


def test_user_creation_adds_profile_and_deletion_removes_all_rows(lab, mock_provider):
    user_id = insert_user(lab, '{"full_name": "A Name", "picture": "picture.png"}')
    [profile] = lab.run_sql("select * from profiles", role="authenticated", user_id=user_id)
    assert (profile["display_name"], profile["avatar_url"]) == ("A Name", "picture.png")

    user = lab.add_user()
    session = user.create_session(
        build_tool_chat(add_agent_model(mock_provider, ToolCall("repeat", {"text": "a"})))
    )
    attachment = user.post("/api/attachments", params={"name": "a.txt"}, content=b"A").json()
    user.run_prompt(session, "One", attachment_ids=[attachment["id"]])
    user.run_prompt(session, "Two")
    user.request_json("GET", "/api/search", q="two")
    user.request_json("POST", "/api/context-items", {"title": "Three", "content": "Three"})
    [(user_id,)] = lab.run_sql("select user_id from sessions where id = $1", session["id"])
    user.request_json("DELETE", "/api/account")

    for table in get_rls_by_table(lab):
        assert lab.run_sql(f"select from {table} t where t::text like '%{user_id}%'") == [], table
    assert user.get("/api/sessions").status_code == 401
