"""Database backup with pg_dump, and restore with pg_restore.

A backup file is an archive in pg_dump's custom format, followed by a trailer that pg_restore
ignores. The trailer contains a marker and a checksum, because the format has no checksum of its
own.
"""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote, urlsplit

from abreast.core import programs
from abreast.core.errors import ConflictError, InvalidInputError, UnavailableError
from abreast.db import migrate

_TRAILER_PREFIX = b"\nAbreast backup, SHA-256: "
_TRAILER_BYTES = len(_TRAILER_PREFIX) + 64
_TEMP_SUFFIX = ".abreast-partial"
_PSQL_OPTIONS = ("--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--set=VERBOSITY=terse")
_SCHEMA_OWNERS_SQL = (
    "select nspname, nspowner from pg_namespace where nspname in ('abreast', 'auth')"
)
_IS_IN_USE_SQL = """
select to_regnamespace('auth') is not null or exists (
    select from pg_tables where schemaname not in ('pg_catalog', 'information_schema')
)"""
# Until pgvector is loaded, only a superuser may create a function that sets its parameters.
_LOAD_PGVECTOR_SQL = r"""select format('select %L::%s', '[1]', oid::regtype) from pg_type
where typname = 'vector' \gexec"""


def create_backup(url: str, target: Path) -> None:
    """Write a consistent snapshot of the database at `url` to `target`.

    `target` is created only after the backup is complete and flushed to disk.
    """
    owners = dict(line.split("|") for line in _run_query(url, _SCHEMA_OWNERS_SQL).splitlines())
    if "abreast" not in owners:
        raise InvalidInputError("That database holds no lab, so there is nothing to back up.")
    if owners["abreast"] != owners["auth"]:
        raise InvalidInputError(
            "Another service owns this database's users, as on Supabase, so a backup made here "
            "could not be restored. Use that service's own backups."
        )
    with _create_temp_file(target) as temp_path:
        options = ("-Fc", "--compress=zstd", "--no-comments", "--exclude-schema=extensions")
        _run_program("pg_dump", *options, f"--file={temp_path}", url=url)
        with temp_path.open("r+b") as file:
            file.write(_compute_trailer(file, temp_path.stat().st_size))
            file.flush()
            os.fsync(file.fileno())
        try:
            target.hardlink_to(temp_path)  # Unlike a rename, a link never replaces a file.
        except OSError:
            check_target_absent(target)
            temp_path.rename(target)  # This file system does not support hard links.


@contextmanager
def _create_temp_file(target: Path) -> Iterator[Path]:
    """Yield a private file beside `target`, and first delete those that killed backups left.

    Each running backup holds a shared lock on the directory, and nothing is deleted while one does.
    """
    with ExitStack() as stack:
        with suppress(OSError):  # The directory may be unreadable, or may not support locks.
            descriptor = os.open(target.parent, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            with suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                for directory in target.parent.glob(f".*{_TEMP_SUFFIX}"):
                    shutil.rmtree(directory, ignore_errors=True)
            fcntl.flock(descriptor, fcntl.LOCK_SH)
        temp_directory = tempfile.TemporaryDirectory(
            _TEMP_SUFFIX, f".{target.name[:50]}.", target.parent
        )
        temp_path = Path(stack.enter_context(temp_directory), "backup")
        temp_path.touch(0o600)
        yield temp_path


def check_target_absent(target: Path) -> None:
    if os.path.lexists(target):
        raise ConflictError(f"{target} exists. Choose another name, or remove it first.")


def validate_backup(source: Path) -> list[Path]:
    """Verify that `source` can be restored, and return the migrations that it lacks."""
    with source.open("rb") as file:
        expected_trailer = _compute_trailer(file, source.stat().st_size - _TRAILER_BYTES)
        if file.read(_TRAILER_BYTES) != expected_trailer:
            raise InvalidInputError(
                f"{source} is damaged, truncated, or not a backup from `abreast backup`."
            )
    restore_options = ("--data-only", "--schema=abreast", "--table=migrations")
    try:
        rows = _run_program("pg_restore", *restore_options, "--file=-", source)
    except UnavailableError as error:
        raise InvalidInputError(f"{source} may be from a newer Abreast. {error}") from None
    return migrate.find_pending_migrations(
        set(re.findall(r"^(\d+)\t", rows, re.MULTILINE)), "backup"
    )


def restore_backup(url: str, source: Path, migrations: list[Path]) -> None:
    """Restore `source` into the empty database at `url`, then apply `migrations`.

    All steps run in one transaction, which is committed only if every step succeeds.
    """
    if _run_query(url, _IS_IN_USE_SQL).strip() != "f":
        raise ConflictError(
            "There is a lab here already, and a restore replaces nothing. "
            "Name a new directory with --data-dir, or an empty database in ABREAST_DATABASE_URL."
        )
    # The bootstrap script creates the roles, which dumps do not contain. Its schemas are dropped
    # because the dump recreates them.
    prologue_sql = f"""begin; select pg_advisory_xact_lock({migrate.LOCK_KEY});
        set client_min_messages = error;
        {migrate.BOOTSTRAP_PATH.read_text()}
        drop schema abreast, auth cascade;
        {_LOAD_PGVECTOR_SQL}\n"""
    epilogue_sql = (
        "reset all; set client_min_messages = error; set search_path = public, extensions;\n"
    )
    for file in migrations:
        epilogue_sql += file.read_text()
        epilogue_sql += (
            f"\ninsert into abreast.migrations values ('{migrate.parse_version(file)}');\n"
        )
    with tempfile.TemporaryFile() as stderr_file:
        output = {"stdout": subprocess.DEVNULL, "stderr": stderr_file}
        psql = _start_program("psql", *_PSQL_OPTIONS, url=url, stdin=subprocess.PIPE, **output)
        dump = _start_program(
            *("pg_restore", "--no-owner", "--file=-", source),
            stdout=subprocess.PIPE,
            stderr=stderr_file,
        )
        with suppress(BrokenPipeError), psql, dump:
            assert psql.stdin and dump.stdout  # noqa: S101, PT018
            psql.stdin.write(prologue_sql.encode())
            _pipe_script(dump.stdout, psql.stdin)
            if dump.wait() == 0:
                psql.stdin.write(f"{epilogue_sql}analyze; commit;\n".encode())
        if psql.wait() or dump.wait():
            stderr_file.seek(0)
            cause = stderr_file.read(2000).decode(errors="replace").strip()
            raise UnavailableError(f"The restore failed, and changed nothing. {cause}")


def _pipe_script(script: IO[bytes], psql: IO[bytes]) -> None:
    """Copy `script` to `psql`, omitting the `SET transaction_timeout` statement."""
    for line in script:
        if line.startswith(b"SET transaction_timeout"):  # This needs PostgreSQL 17 or later.
            break
        psql.write(line)
    shutil.copyfileobj(script, psql)


def _compute_trailer(file: IO[bytes], length: int) -> bytes:
    """Read `length` bytes from `file`, and return the trailer with their checksum."""
    digest = hashlib.sha256()
    while length > 0 and (chunk := file.read(min(length, 2**20))):
        digest.update(chunk)
        length -= len(chunk)
    return _TRAILER_PREFIX + digest.hexdigest().encode()


def _run_query(url: str, query: str) -> str:
    return _run_program(
        "psql", *_PSQL_OPTIONS, "--no-align", "--tuples-only", f"--command={query}", url=url
    )


def _run_program(program: str, *arguments: str | Path, url: str | None = None) -> str:
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with _start_program(program, *arguments, url=url, **pipes) as process:
        try:
            output, stderr = process.communicate()
        finally:
            process.kill()
    if process.returncode:
        raise UnavailableError(
            stderr.decode(errors="replace").strip()
            or f"{program} exited with code {process.returncode}."
        )
    return output.decode()


def _start_program(
    program: str, *arguments: str | Path, url: str | None = None, **streams: Any
) -> subprocess.Popen[bytes]:
    command = [programs.ensure_installed(programs.POSTGRESQL) / program, *arguments]
    environment = {"PGCONNECT_TIMEOUT": "10", **os.environ, "PGCLIENTENCODING": "UTF8"}
    if url:
        address, password = _split_password(url)
        command += ["--no-password", f"--dbname={address}"]
        environment |= {"PGPASSWORD": password} if password else {}
    return subprocess.Popen(command, env=environment, **streams)


def _split_password(url: str) -> tuple[str, str]:
    """Return `url` without its password, and the password separately.

    The password must not appear in a command line, which other local users can read.
    """
    try:
        parts = urlsplit(url)
    except ValueError:
        parts = None
    if parts is None or parts.scheme not in ("postgres", "postgresql") or "@" in parts.path:
        raise InvalidInputError("ABREAST_DATABASE_URL is not a valid URL.")
    credentials, separator, hosts = parts.netloc.rpartition("@")
    user, _, password = credentials.partition(":")
    options = dict(option.partition("=")[::2] for option in parts.query.split("&") if option)
    password = options.pop("password", password)
    query = "&".join(map("=".join, options.items()))
    return f"postgresql://{user}{separator}{hosts}{parts.path}?{query}", unquote(password)
