import asyncio
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import asyncpg
import pytest

from abreast.core.errors import AbreastError
from abreast.db import backup, migrate
from tests.support.agents import ToolCall, add_agent_model, build_notes_settings, build_tool_chat
from tests.support.experiments import run_experiment
from tests.support.lab import Api, Lab, read_events_until
from tests.support.mock_provider import Gate
from tests.support.reviewers import invite_reviewer, review_queue
from tests.support.waiting import wait_until

SCHEMA_FILTER = "::regnamespace::text in ('public', 'abreast', 'auth')"
STRUCTURE_QUERY = f"""
select concat_ws(' ', oid::regclass, relrowsecurity, array(
    select (grantee::regrole, privilege_type) from aclexplode(relacl)
    where grantee <> relowner order by 1
)) from pg_class where relnamespace{SCHEMA_FILTER}
union all select concat_ws(' ', oid::regprocedure, prosecdef,
    has_function_privilege('authenticated', oid, 'execute'),
    has_function_privilege('abreast_server', oid, 'execute')
) from pg_proc where pronamespace{SCHEMA_FILTER}
union all select p::text from pg_policies p
union all select pg_get_triggerdef(oid) || tgenabled::text from pg_trigger where not tgisinternal
union all select concat_ws(' ', sequencename, last_value) from pg_sequences
order by 1"""


def snapshot_database(lab, url=None):
    """Return each table's rows by table name, and the rows of `STRUCTURE_QUERY` under `""`."""
    tables = lab.run_sql(
        "select oid::regclass::text from pg_class "
        f"where relkind = 'r' and relnamespace{SCHEMA_FILTER}",
        url=url,
    )
    table_queries = [
        f"select '{name}', array(select t::text from {name} t order by 1)" for (name,) in tables
    ]
    return dict(
        lab.run_sql(
            " union all ".join([*table_queries, f"select '', array({STRUCTURE_QUERY})"]), url=url
        )
    )


def get_schema(lab, url=None):
    """Return `STRUCTURE_QUERY`'s rows without sequence values, plus columns and function bodies."""
    structure = STRUCTURE_QUERY.replace("sequencename, last_value", "sequencename")
    query = f"""({structure})
    union all select concat_ws(' ', attrelid::regclass, attname, atttypid::regtype, attnotnull)
    from pg_attribute join pg_class c on c.oid = attrelid
    where relnamespace{SCHEMA_FILTER} and relkind = 'r' and attnum > 0 and not attisdropped
    union all select concat_ws(' ', oid::regprocedure, prosrc)
    from pg_proc where pronamespace{SCHEMA_FILTER}
    """
    return {definition for (definition,) in lab.run_sql(query, url=url)}


def create_database(lab, owner="postgres"):
    name = f"restored_{uuid4().hex}"
    lab.run_sql(f"create database {name} owner {owner}")
    return lab.get_database_url(name)


def validate_and_restore(url, file):
    backup.restore_backup(url, file, backup.validate_backup(file))


@pytest.fixture(scope="module")
def source_lab(tmp_path_factory, mock_provider, notes_directory):
    """A running lab with sample data, its backup at `backup_path`, and a `snapshot` of its rows."""
    directory = tmp_path_factory.mktemp("original")
    lab = Lab(
        directory / "lab", mock_provider, build_notes_settings(notes_directory)
    ).start_server()
    try:
        api, lab.user = lab.api, lab.add_user()
        model = add_agent_model(mock_provider, ToolCall("repeat", {"text": "Zażółć\n\\.\n"}))
        lab.session = lab.user.create_session(build_tool_chat(model))
        attachment = lab.user.post(
            "/api/attachments", params={"name": "a.txt"}, content=b"\\.\n"
        ).json()
        lab.user.run_prompt(lab.session, "\\q\n'🙂", attachment_ids=[attachment["id"]])
        api.request_json(
            "POST", "/api/context-items", {"title": "A title", "content": "Some words"}
        )
        lab.run_sql("update context_items set embedding = array_fill(0.1, '{768}')")
        provider_settings = {
            "kind": "vllm",
            "base_url": mock_provider.url,
            "api_key": "sk-in-the-vault",
        }
        api.request_json("PUT", "/api/providers/saved", provider_settings)
        columns = mock_provider.add_model("One"), mock_provider.add_model("Two")
        experiment = run_experiment(lab.user, [{"prompt": "Which?"}], *columns)
        lab.reviewer = invite_reviewer(experiment)
        review_queue(lab.reviewer, lambda _: {"outcome": "tie"})
        review_queue(invite_reviewer(experiment, task="label"), lambda _: {"outcome": "pass"})
        wait_until(lambda: not lab.run_sql("select from abreast.jobs"))
        # A search triggers indexing. Wait for it, so that no row changes after the backup.
        lab.user.request_json("GET", "/api/search", q="done")
        wait_until(lambda: not lab.run_sql("select from abreast.history where not has_words"))
        lab.backup_path = directory / "lab.backup"
        result = lab.run_command("backup", lab.backup_path)
        assert result.returncode == 0, result.stderr
        lab.snapshot = snapshot_database(lab)
        yield lab
    finally:
        lab.stop_server()


def test_backup_restored_into_empty_directory_equals_source(source_lab, create_lab):
    assert source_lab.backup_path.stat().st_mode & 0o777 == 0o600
    restored_lab = create_lab()

    result = restored_lab.run_command("restore", source_lab.backup_path)

    assert result.returncode == 0, result.stderr
    assert "secret.key" in result.stdout
    shutil.copy(source_lab.data_dir / "secret.key", restored_lab.data_dir)
    restored_lab.start_server()
    restored_lab.run_sql(  # The start added the ticket of its sign-in link.
        "delete from abreast.credentials where created_at > pg_postmaster_start_time()"
    )
    assert snapshot_database(restored_lab) == source_lab.snapshot
    assert all(
        source_lab.snapshot[table]
        for table in ("messages", "abreast.usage", "llm_providers", "reviewers", "votes", "labels")
    )
    guest = Api(restored_lab.url, source_lab.reviewer.api.token)
    assert (
        guest.request_json("GET", f"/api/experiments/{source_lab.reviewer.id}/queue")["done"] == 1
    )
    user = Api(restored_lab.url, source_lab.user.token)
    assert user.request_json("GET", "/api/search", q="done")["items"]
    assert restored_lab.api.get(f"/api/sessions/{source_lab.session['id']}").status_code == 404
    statuses = restored_lab.api.request_json("GET", "/api/models")["providers"]
    assert [status["error"] for status in statuses if status["name"] == "saved"] == [None]
    user.request_json("PATCH", f"/api/chats/{source_lab.session['chats'][0]['id']}", {"tools": []})
    assert user.run_prompt(source_lab.session, "Again")[-1].data["status"] == "complete"


def test_backup_round_trips_through_external_database_without_superuser(
    source_lab, create_lab, tmp_path
):
    role = f"owner_{uuid4().hex}"
    source_lab.run_sql(f"create role {role} login createrole password 'p@ss/word'")
    source_lab.run_sql(f"grant anon, authenticated, abreast_server to {role} with admin option")
    superuser_url = create_database(source_lab, role)
    source_lab.run_sql(f"create schema extensions authorization {role}", url=superuser_url)
    source_lab.run_sql("create extension vector schema extensions", url=superuser_url)
    url = f"postgresql://{role}:p%40ss%2Fword@{superuser_url.partition('@')[2]}"

    validate_and_restore(url, source_lab.backup_path)
    result = create_lab(env={"ABREAST_DATABASE_URL": url}).run_command(
        "backup", tmp_path / "outside"
    )
    assert result.returncode == 0, result.stderr
    validate_and_restore(round_trip_url := create_database(source_lab), tmp_path / "outside")

    assert (
        snapshot_database(source_lab, url)
        == snapshot_database(source_lab, round_trip_url)
        == source_lab.snapshot
    )


def test_backup_includes_streaming_answer_without_interrupting_it(
    source_lab, mock_provider, tmp_path
):
    gate = Gate()
    session = source_lab.api.create_session(mock_provider.add_model("One", gate, "Two"))
    with source_lab.api.stream_events(session) as events:
        source_lab.api.submit_prompt(session, "Go")
        read_events_until(events, "text")
        backup.create_backup(source_lab.get_database_url(), tmp_path / "busy")
        gate.set()
        assert read_events_until(events, "done")[-1].data["status"] == "complete"

    validate_and_restore(url := create_database(source_lab), tmp_path / "busy")
    assert len(source_lab.run_sql("select from messages where status = 'streaming'", url=url)) == 1


def test_backup_and_restore_never_overwrite_existing_data(source_lab, tmp_path):
    initial_bytes = source_lab.backup_path.read_bytes()
    assert "exists" in source_lab.run_command("backup", source_lab.backup_path).stderr
    with pytest.raises(AbreastError, match="exists"):  # As if created after the CLI's check.
        backup.create_backup(source_lab.get_database_url(), source_lab.backup_path)
    with pytest.raises(AbreastError, match="a lab here already"):
        validate_and_restore(source_lab.get_database_url(), source_lab.backup_path)

    assert source_lab.backup_path.read_bytes() == initial_bytes
    assert {file.name for file in source_lab.backup_path.parent.iterdir()} == {"lab", "lab.backup"}


def test_backup_deletes_partial_files_of_killed_backups_only(source_lab, tmp_path, monkeypatch):
    url, fsync = source_lab.get_database_url(), os.fsync
    (killed_directory := tmp_path / ".killed.abcdefgh.abreast-partial").mkdir()
    (killed_directory / "backup").write_text("Incomplete")
    (tmp_path / ".other.partial").mkdir()

    def create_concurrent_backup(_):
        monkeypatch.setattr(os, "fsync", fsync)
        backup.create_backup(url, tmp_path / "second")

    monkeypatch.setattr(os, "fsync", create_concurrent_backup)
    backup.create_backup(url, tmp_path / "first")

    assert {path.name for path in tmp_path.iterdir()} == {"first", "second", ".other.partial"}


def test_backup_of_database_without_lab_or_on_supabase_is_rejected(source_lab, tmp_path):
    url = create_database(source_lab)
    with pytest.raises(AbreastError, match="holds no lab"):
        backup.create_backup(url, tmp_path / "file")
    source_lab.run_sql("create schema abreast", url=url)
    source_lab.run_sql("create schema auth authorization anon", url=url)
    with pytest.raises(AbreastError, match="Supabase"):
        backup.create_backup(url, tmp_path / "file")

    assert list(tmp_path.iterdir()) == []


def test_corrupt_backup_is_rejected(source_lab, tmp_path):
    valid_bytes = source_lab.backup_path.read_bytes()
    bit_flipped_bytes = bytearray(valid_bytes)
    bit_flipped_bytes[2000] ^= 1
    for data in (
        b"",
        b"Some text",
        valid_bytes[:-1],
        valid_bytes[: len(valid_bytes) // 2],
        bit_flipped_bytes,
    ):
        (tmp_path / "damaged").write_bytes(data)
        with pytest.raises(AbreastError, match="damaged"):
            backup.validate_backup(tmp_path / "damaged")


def test_older_backup_is_migrated_atomically_and_newer_backup_is_rejected(source_lab, tmp_path):
    old_url, target_url = create_database(source_lab), create_database(source_lab)
    *earlier_migrations, _ = migrate.find_pending_migrations(set(), "database")

    async def create_old_schema():
        connection = await asyncpg.connect(old_url)
        await connection.execute("set search_path = public, extensions")
        await connection.execute(migrate.BOOTSTRAP_PATH.read_text())
        for file in earlier_migrations:
            await connection.execute(file.read_text())
            version = migrate.parse_version(file)
            await connection.execute("insert into abreast.migrations values ($1)", version)
        await connection.execute(
            "insert into sessions (user_id, title) values (abreast.owner_id(), 'From the backup')"
        )
        await connection.close()

    with ThreadPoolExecutor(1) as executor:
        executor.submit(asyncio.run, create_old_schema()).result()
    backup.create_backup(old_url, tmp_path / "older")
    empty_snapshot = snapshot_database(source_lab, target_url)
    (failing_migration := tmp_path / "1_failing.sql").write_text("select 1 / 0;")
    with pytest.raises(AbreastError, match=r"changed nothing.*division by zero"):
        backup.restore_backup(target_url, tmp_path / "older", [failing_migration])
    assert snapshot_database(source_lab, target_url) == empty_snapshot

    validate_and_restore(target_url, tmp_path / "older")
    [[title]] = source_lab.run_sql("select title from sessions", url=target_url)
    assert title == "From the backup"
    assert (
        get_schema(source_lab, target_url)
        == get_schema(source_lab)
        != get_schema(source_lab, old_url)
    )
    assert snapshot_database(source_lab, target_url).keys() == source_lab.snapshot.keys()
    assert source_lab.run_sql(
        "select from abreast.migrations offset $1", len(earlier_migrations), url=target_url
    )

    source_lab.run_sql("insert into abreast.migrations values ('99990101000000')", url=old_url)
    backup.create_backup(old_url, tmp_path / "newer")
    with pytest.raises(AbreastError, match="newer Abreast"):
        backup.validate_backup(tmp_path / "newer")
