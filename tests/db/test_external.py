"""Labs on an external database, which the shared lab's PostgreSQL server hosts."""

from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest


@pytest.fixture
def empty_database(lab):
    name = f"outside_{uuid4().hex}"
    lab.run_sql(f"create database {name}")
    return lab.get_database_url(name)


def test_two_servers_migrate_empty_database_concurrently(create_lab, mock_provider, empty_database):
    labs = [create_lab(name, env={"ABREAST_DATABASE_URL": empty_database}) for name in "ab"]
    with ThreadPoolExecutor(2) as executor:
        first_lab, second_lab = executor.map(lambda lab: lab.start_server(), labs)

    session = first_lab.api.create_session(mock_provider.add_model("Shared"))
    first_lab.api.run_prompt(session, "Go")

    assert second_lab.api.list_message_contents(session["chats"][0]) == ["Go", "Shared"]
    assert not (first_lab.data_dir / "postgres").exists()


def test_database_with_newer_migration_is_rejected(lab, create_lab, empty_database):
    outdated_lab = create_lab(env={"ABREAST_DATABASE_URL": empty_database})
    assert outdated_lab.run_command("users", "add", "first@example.com").returncode == 0
    lab.run_sql("insert into abreast.migrations values ('99990101000000')", url=empty_database)

    result = outdated_lab.run_command("users", "add", "second@example.com")

    assert result.returncode == 1
    assert "newer Abreast" in result.stderr
    assert lab.run_sql("select count(email) from profiles", url=empty_database)[0][0] == 1


@pytest.mark.parametrize(
    ("url", "expected_message"),
    [
        ("postgresql://postgres:hunter2@127.0.0.1:{port}/postgres", "password authentication"),
        ("postgresql://127.0.0.1:hunter2/postgres", "URL is not valid"),
    ],
)
def test_invalid_database_url_is_reported_without_password(lab, create_lab, url, expected_message):
    env = {"ABREAST_DATABASE_URL": url.format(port=lab.postmaster.port)}
    result = create_lab(env=env).run_command("users", "add", "someone@example.com")

    assert expected_message in result.stderr
    assert "ABREAST_DATABASE_URL" in result.stderr
    assert "hunter2" not in result.stderr
