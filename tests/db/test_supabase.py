"""Tests on a database with Supabase's roles and grants, through PgBouncer in transaction mode."""

import asyncio
import base64
import json
import subprocess
import sys
from uuid import uuid4

import asyncpg
import httpx2
import pytest
from joserfc.jwk import ECKey, OctKey

from abreast.auth.supabase import SupabaseAuth
from abreast.auth.users import OWNER
from abreast.core.config import SupabaseConfig
from abreast.core.errors import UnavailableError
from tests.support.lab import Api
from tests.support.supabase import MockSupabaseAuth, run_supabase_lab
from tests.support.waiting import wait_until

CORE_TEST_PATHS = [
    "tests/auth/test_every_route.py",
    "tests/db/test_row_security.py",
    "tests/library/test_items.py",
    "tests/sessions/test_sessions.py",
    "tests/turns/test_history.py",
    "tests/turns/test_stopping.py",
]
VECTOR_SQL = "array_fill(1, '{768}')::extensions.vector"
PRIVILEGES_QUERY = """
select oid::regclass::text, privilege
from pg_class,
    unnest('{select,insert,update,delete,truncate,references,trigger,usage}'::text[]) privilege
where relnamespace in (select oid from pg_namespace where nspname in ('public', 'abreast'))
    and has_schema_privilege($1, relnamespace, 'usage') and case
        when relkind = 'S' then privilege in ('select', 'update', 'usage')
            and has_sequence_privilege($1, oid, privilege)
        when relkind in ('i', 'c') or privilege = 'usage' then false
        else has_table_privilege($1, oid, privilege) end
union all
select proname, 'execute' from pg_proc
where pronamespace in (select oid from pg_namespace where nspname in ('public', 'abreast'))
    and has_schema_privilege($1, pronamespace, 'usage')
    and has_function_privilege($1, oid, 'execute')
"""


@pytest.fixture(scope="module")
def supabase_auth():
    server = MockSupabaseAuth()
    yield server
    server.close()


@pytest.fixture(scope="module")
def lab(tmp_path_factory, mock_provider, supabase_auth):
    with run_supabase_lab(
        tmp_path_factory.mktemp("supabase"), mock_provider, supabase_auth.settings
    ) as lab:
        assert lab.run_command("users", "allow", "example.com").returncode == 0
        yield lab
    assert "Traceback" not in lab.log_path.read_text()


def run_sql_as_auth_admin(lab, query, *arguments):
    return lab.run_sql(query, *arguments, role="supabase_auth_admin")


def create_auth_user(lab, set_clause="email = email"):
    """Insert a user as `supabase_auth_admin`, apply `set_clause` to it, and return its id."""
    user_id = uuid4()
    run_sql_as_auth_admin(
        lab,
        "insert into auth.users (id, email, email_confirmed_at, raw_user_meta_data) "
        """values ($1, $2, now(), '{"full_name": "Ada", "avatar_url": "ada.png"}')""",
        *(user_id, f"{user_id}@example.com"),
    )
    run_sql_as_auth_admin(lab, f"update auth.users set {set_clause} where id = $1", user_id)
    return user_id


def get_account_status(lab, token):
    return lab.api.get("/api/account", headers={"authorization": f"Bearer {token}"}).status_code


@pytest.mark.timeout(900)
def test_core_tests_pass_on_supabase(pytestconfig):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-qp",
        "no:cacheprovider",
        "--on-supabase",
        *CORE_TEST_PATHS,
    ]
    result = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_migrations_run_without_superuser_and_backfill_existing_users(lab):
    [table_owner] = lab.run_sql(
        "select rolname, rolsuper from pg_roles r join pg_class on relowner = r.oid "
        "where relname = 'messages'"
    )
    assert tuple(table_owner) == ("postgres", False)
    assert "earlier@elsewhere.example" in lab.api.get("/api/users").text


def test_data_api_roles_are_limited_to_select_and_search_functions(lab):
    privileges = [tuple(row) for row in lab.run_sql(PRIVILEGES_QUERY, "authenticated")]

    assert lab.run_sql(PRIVILEGES_QUERY, "anon") == []
    assert {pair for pair in privileges if pair[1] != "select"} == {
        ("search_context_items", "execute"),
        ("search_query_items", "execute"),
    }
    tables_without_rls = lab.run_sql(
        "select oid::regclass::text from pg_class where not relrowsecurity"
    )
    restricted_tables = {
        "llm_providers",
        "abreast.credentials",
        *(row[0] for row in tables_without_rls),
    }
    assert not restricted_tables & {name for name, _ in privileges}


def test_authenticated_role_reads_and_searches_own_data_but_cannot_write(
    lab, supabase_auth, mock_provider
):
    author_id, other_id, unlisted_id = (
        create_auth_user(lab),
        create_auth_user(lab),
        create_auth_user(lab, "email = id || '@a.example'"),
    )
    api = Api(lab.url, supabase_auth.create_token(author_id))
    api.run_prompt(api.create_session(mock_provider.add_model("Hello")), "Hi")
    api.request_json("POST", "/api/context-items", {"title": "Own", "content": "A"})
    lab.run_sql("insert into context_items (title, content, owner) values ('Shared', 'B', 'all')")
    lab.run_sql(f"update context_items set embedding = {VECTOR_SQL}")
    lab.run_sql(f"update query_items set embedding = {VECTOR_SQL} where query like 'A snail%'")

    def get_visible_texts(user_id):
        query = (
            "select content from messages "
            f"union all select title from search_context_items({VECTOR_SQL}) "
            f"union all select left(query, 7) from search_query_items({VECTOR_SQL})"
        )
        return {row[0] for row in lab.run_sql(query, role="authenticated", user_id=user_id)}

    assert get_visible_texts(author_id) == {"Hi", "Hello", "Own", "Shared", "A snail"}
    assert get_visible_texts(other_id) == {"Shared", "A snail"}
    assert get_visible_texts(unlisted_id) == set()
    for forbidden_statement in (
        "insert into messages (chat_id, prompt_id, position, turn, role) "
        "select chat_id, prompt_id, 9, 9, 'assistant' from messages limit 1",
        "update messages set content = 'Forged'",
        "update profiles set is_admin = true",
    ):
        with pytest.raises(asyncpg.InsufficientPrivilegeError):
            lab.run_sql(forbidden_statement, role="authenticated", user_id=author_id)
    run_sql_as_auth_admin(lab, "delete from auth.users where id = $1", author_id)
    assert lab.run_sql("select from messages where user_id = $1", author_id) == []


def test_browser_signs_in_through_supabase_auth(lab, supabase_auth):
    supabase_auth.next_user_id = create_auth_user(lab)
    with httpx2.Client(base_url=lab.url, timeout=60) as http_client:
        http_client.get("/sign-in/start")
        assert "does not match" in http_client.get("/sign-in/callback?code=guessed").text
        callback_request = http_client.send(
            http_client.get("/sign-in/start").next_request
        ).next_request
        assert http_client.send(callback_request).status_code == 303
        profile = http_client.get("/api/account").json()

    assert profile["id"] == str(supabase_auth.next_user_id)
    assert (profile["display_name"], profile["avatar_url"]) == ("Ada", "ada.png")


def test_legacy_secret_and_current_key_are_accepted_and_rotated_key_is_rejected(lab, supabase_auth):
    user_id = create_auth_user(lab)
    legacy_token, old_key_token = (
        supabase_auth.create_token(user_id, OctKey.import_key(supabase_auth.SECRET)),
        supabase_auth.create_token(user_id),
    )
    assert [get_account_status(lab, token) for token in (legacy_token, old_key_token)] == [200, 200]

    supabase_auth.rotate_key()

    wait_until(lambda: get_account_status(lab, supabase_auth.create_token(user_id)) == 200)
    assert get_account_status(lab, old_key_token) == 401


def test_token_with_invalid_claims_key_or_header_is_rejected(lab, supabase_auth):
    user_id = create_auth_user(lab)
    claims = supabase_auth.create_token(user_id).split(".")[1]

    def build_unsigned_token(header):
        return (
            f"{base64.urlsafe_b64encode(json.dumps(header).encode()).decode().strip('=')}.{claims}."
        )

    tokens = [
        supabase_auth.create_token(user_id, exp=1),
        supabase_auth.create_token(user_id, exp=None),
        supabase_auth.create_token(user_id, iss="https://other.example/auth/v1"),
        supabase_auth.create_token(user_id, aud="other"),
        supabase_auth.create_token(user_id, role="anon"),
        supabase_auth.create_token(user_id, role="service_role"),
        supabase_auth.create_token("no id"),
        supabase_auth.create_token(user_id, ECKey.generate_key("P-256")),
        supabase_auth.create_token(user_id, OctKey.import_key(supabase_auth.key.as_dict()["x"])),
        build_unsigned_token({"alg": "none", "kid": supabase_auth.key.kid}),
        build_unsigned_token({"alg": "ES256", "kid": []}),
        build_unsigned_token(["alg"]),
        "a.b.c",
    ]
    assert [get_account_status(lab, token) for token in tokens] == [401] * len(tokens)
    assert get_account_status(lab, supabase_auth.create_token(OWNER.id)) == 403


@pytest.mark.parametrize(
    "set_clause",
    [
        "email_confirmed_at = null",
        "email = id || '@other.example'",
        "email = null, is_anonymous = true",
        "banned_until = 'infinity'",
        "deleted_at = now()",
    ],
)
def test_valid_token_of_ineligible_user_is_rejected_with_403(lab, supabase_auth, set_clause):
    claims = {"email": "a@example.com", "user_metadata": {"email_verified": True}}
    assert (
        get_account_status(
            lab, supabase_auth.create_token(create_auth_user(lab, set_clause), **claims)
        )
        == 403
    )


def test_project_with_email_autoconfirm_is_rejected():
    supabase_auth = MockSupabaseAuth()
    supabase_auth.autoconfirm = True
    verifier = SupabaseAuth(SupabaseConfig(url=supabase_auth.url, publishable_key="public"), None)
    with pytest.raises(UnavailableError, match="Confirm email"):
        asyncio.run(verifier.authenticate_token(supabase_auth.create_token(uuid4())))
    supabase_auth.close()
