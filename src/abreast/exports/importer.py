"""Imports an archive's records under new ids, in a single transaction."""

# ruff: noqa: S301 - only this module's own output is unpickled

import asyncio
import json
import os
import pickle
import sys
from base64 import b64decode
from collections.abc import Iterator
from datetime import datetime
from hashlib import sha256
from tempfile import TemporaryFile
from typing import Any
from uuid import UUID, uuid4

import asyncpg
from pydantic import ValidationError

from abreast.cases.models import FILES_KEY
from abreast.core import limits
from abreast.core.errors import AbreastError
from abreast.core.schema import Input, describe_errors
from abreast.core.text import sanitize_json
from abreast.db.pool import Connection, Database, connect_database
from abreast.exports import records
from abreast.exports.experiment_invariants import ExperimentInvariants
from abreast.exports.invariants import ArchiveInvariants, InvariantViolationError
from abreast.exports.reader import Archive, create_corrupt_archive_error
from abreast.exports.sections import SEALED_KEY, Section, get_sections
from abreast.exports.subprocesses import stream_module_output
from abreast.sessions.models import SessionSummary

# Unmarshalling, validating and encoding a record each hold the GIL, for a time that grows with its
# size. A subprocess takes over a second to start, so archives of smaller batches do without one.
_MAX_IN_PROCESS_BATCH_BYTES = 2 * limits.MEGABYTE


async def import_archive(
    database: Database, user_id: UUID, archive: Archive
) -> list[SessionSummary]:
    """Import `archive` atomically for `user_id`, and return its sessions."""
    database = database.allow_long_transactions()
    if archive.max_batch_bytes > _MAX_IN_PROCESS_BATCH_BYTES:
        return await _import_in_subprocess(database, user_id, archive)
    return await _import_in_process(database, user_id, archive)


async def _import_in_subprocess(
    database: Database, user_id: UUID, archive: Archive
) -> list[SessionSummary]:
    """Run `_import_from_parent` in a subprocess. Cancelling this kills it, which rolls back."""
    address, batch_fd = await database.resolve_address(), archive.batch_file.fileno()
    # The address may contain a password, so it goes through a pipe, not a file or an argument.
    read_fd, write_fd = os.pipe()
    with os.fdopen(read_fd, "rb"), TemporaryFile() as stdin:
        with os.fdopen(write_fd, "wb") as pipe:
            pickle.dump(address, pipe)
        pickle.dump((user_id, archive.version, batch_fd, archive.batch_ranges), stdin)
        stdin.seek(0)
        output = stream_module_output(__name__, str(read_fd), stdin, [read_fd, batch_fd])
        result = pickle.loads(b"".join([chunk async for chunk in output]))
    if isinstance(result, list):
        return result
    error_type, error_args = result
    raise error_type.__new__(error_type, *error_args)  # `__init__` may take other parameters.


async def _import_from_parent() -> list[SessionSummary] | tuple[type[Exception], tuple[Any, ...]]:
    """Return the imported sessions, or the type and `args` of the error for the parent to raise."""
    user_id, version, batch_fd, batch_ranges = pickle.load(sys.stdin.buffer)
    try:
        with os.fdopen(int(sys.argv[1]), "rb") as pipe, os.fdopen(batch_fd, "rb") as batch_file:
            async with connect_database(pickle.load(pipe)) as database:
                archive = Archive(version, batch_file, batch_ranges)
                return await _import_in_process(database, user_id, archive)
    except Exception as error:
        return type(error), error.args


async def _import_in_process(
    database: Database, user_id: UUID, archive: Archive
) -> list[SessionSummary]:
    try:
        async with database.include_sealed().open_user_transaction(user_id) as db:
            return await _ArchiveImporter(user_id).import_records(db, archive)
    except asyncpg.IntegrityConstraintViolationError as error:
        raise create_corrupt_archive_error(f"Its records clash: {error.args[0]}") from None


_CELL_WITHOUT_ANSWER_SQL = """select row_index
from abreast.staged_cells, unnest(message_ids) as message_ref (id)
where experiment_id = any($1::uuid[])
    and not exists (select from messages where id = message_ref.id offset 0) limit 1"""

# An import gives a reviewer a new id, so `created_at` identifies the reviewer.
_EXISTING_VOTES_SQL = """select fingerprint, r.created_at
from votes v left join reviewers r on r.id = v.reviewer_id where judge is null"""

_DERIVE_COMPARISONS_SQL = (
    "select abreast.derive_comparisons($1::uuid[] || abreast.record_verdicts($2::uuid[]))"
)


class _ArchiveImporter:
    def __init__(self, user_id: UUID) -> None:
        self._user_id = user_id
        self._invariants = ArchiveInvariants(), ExperimentInvariants()
        # Each new id is the old id XOR a random mask, so references need no lookup table.
        self._id_mask = uuid4().int ^ uuid4().int
        self._setup_ids: dict[UUID, UUID] = {}
        self._existing_set_ids: dict[str, UUID] = {}
        self._reused_set_ids: dict[UUID, UUID] = {}
        self._experiment_ids: list[UUID] = []
        self._existing_session_keys: set[str] = set()
        self._existing_items: set[tuple[str, bytes]] = set()
        self._existing_votes: set[tuple[str, datetime | None]] = set()
        self._reviewer_times: dict[UUID | None, datetime] = {}
        self._skipped_vote_ids: set[UUID] = set()
        self._vote_ids: list[UUID] = []
        self._verdict_ids: list[UUID] = []
        self._sessions: list[SessionSummary] = []

    async def import_records(self, db: Connection, archive: Archive) -> list[SessionSummary]:
        keys = await db.fetch(
            "select external_session_key from sessions where external_session_key is not null"
        )
        items = await db.fetch(
            "select title, sha256(convert_to(content, 'UTF8')) from context_items "
            "where user_id = auth.uid()"
        )
        self._existing_session_keys = {row[0] for row in keys}
        self._existing_items = {(row[0], row[1]) for row in items}
        self._existing_votes = {(row[0], row[1]) for row in await db.fetch(_EXISTING_VOTES_SQL)}
        sets = await db.fetch("select digest, id from prompt_sets")
        self._existing_set_ids = {row[0]: row[1] for row in sets}
        # The import may grow the tables a thousandfold. A query plan cached for a small table would
        # then check each foreign key with a sequential scan.
        await db.execute("set local enable_seqscan = off; discard plans")
        for section in get_sections(archive.version):
            if section.is_imported:
                batches = self._iter_row_batches(section, archive)
                while (rows := await asyncio.to_thread(next, batches, None)) is not None:
                    await _insert_rows(db, section, rows)
        await db.execute(_DERIVE_COMPARISONS_SQL, self._vote_ids, self._verdict_ids)
        if archive.version <= 1 and self._experiment_ids:
            await self._convert_row_sessions(db)
        await db.execute(
            "delete from setups s where id = any($1::uuid[]) "
            "and not exists (select from messages where setup_id = s.id) "
            "and not exists (select from cell_answers where setup_id = s.id) "
            "and not exists (select from vote_answers where setup_id = s.id)",
            list(self._setup_ids.values()),
        )
        return self._sessions

    async def _convert_row_sessions(self, db: Connection) -> None:
        """Convert the experiments of a version 1 file, as the migration does."""
        if (row := await db.fetchval(_CELL_WITHOUT_ANSWER_SQL, self._experiment_ids)) is not None:
            raise create_corrupt_archive_error(
                f"A cell in row {row} of an experiment lacks an answer"
            )
        await db.execute(
            "select abreast.convert_row_sessions(unnest($1::uuid[]))", self._experiment_ids
        )
        kept_rows = await db.fetch(
            "select id from sessions where id = any($1::uuid[])",
            [session.id for session in self._sessions],
        )
        kept_ids = {row["id"] for row in kept_rows}
        self._sessions = [session for session in self._sessions if session.id in kept_ids]

    def _iter_row_batches(self, section: Section, archive: Archive) -> Iterator[list[list[Any]]]:
        record_index = 0
        for batch in archive.iter_batches(section.name):
            rows = []
            for raw_record in batch:
                record = self._validate_record(section, record_index, raw_record)
                record_index += 1
                if row := self._to_database_row(record):
                    rows.append([*row.values(), *section.import_values.values()])
            yield rows
        try:
            for invariants in self._invariants:
                invariants.finish_section(section.name)
        except InvariantViolationError as error:
            raise create_corrupt_archive_error(str(error)) from None

    def _validate_record(self, section: Section, record_index: int, raw_record: Any) -> Input:
        try:
            if section.sealed_condition:
                raw_record = _decode_sealed_record(raw_record)
            record = section.record_type.model_validate(raw_record)
            for invariants in self._invariants:
                invariants.check_record(record)
        except ValidationError as error:
            cause = describe_errors(error.errors()).removeprefix(": ")[:500]
            raise create_corrupt_archive_error(f"{section.name}[{record_index}]: {cause}") from None
        except (InvariantViolationError, AbreastError) as error:
            raise create_corrupt_archive_error(f"{section.name}[{record_index}]: {error}") from None
        return record

    def _to_database_row(self, record: Input) -> dict[str, Any] | None:
        """Convert `record` to a row with remapped ids, or return None if it is a duplicate."""
        if isinstance(record, records.SetupRecord):
            self._setup_ids[record.id] = record.compute_id(self._user_id)
        if self._is_duplicate(record):
            return None
        row = {
            name: self._remap_id(value) if type(value) is UUID else value
            for name, value in vars(record).items()
        }
        if isinstance(record, records.SessionRecord):
            if record.external_session_key in self._existing_session_keys:
                row["external_session_key"] = None
            self._sessions.append(SessionSummary(**row))
        elif isinstance(record, records.OpinionRecord | records.Version1CellRecord):
            row["message_ids"] = [*map(self._remap_id, record.message_ids)]
        elif isinstance(record, records.PromptCaseRecord):
            for file in record.cells.get(FILES_KEY) or ():
                file["id"] = str(self._remap_id(UUID(file["id"])))
        elif isinstance(record, records.ExperimentRecord):
            self._experiment_ids.append(row["id"])
            if record.decision.against:
                record.decision.against = self._remap_id(record.decision.against)
        elif isinstance(record, records.ReviewerRecord):
            self._reviewer_times[record.id] = record.created_at
        elif isinstance(record, records.VoteRecord):
            self._vote_ids.append(row["id"])
        if isinstance(record, records.OpinionRecord) and record.kind == "verdict":
            self._verdict_ids.append(row["id"])
        return row

    def _is_duplicate(self, record: Input) -> bool:
        match record:
            case records.ContextItemRecord():
                return (
                    record.title,
                    sha256(record.content.encode()).digest(),
                ) in self._existing_items
            case records.VoteRecord() if (
                record.fingerprint,
                self._reviewer_times.get(record.reviewer_id),
            ) in self._existing_votes:
                self._skipped_vote_ids.add(record.id)
                return True
            case records.VoteAnswerRecord():
                return record.vote_id in self._skipped_vote_ids
            case records.PromptSetRecord() if record.digest in self._existing_set_ids:
                self._reused_set_ids[record.id] = self._existing_set_ids[record.digest]
                return True
            case records.PromptCaseRecord() | records.PromptSetFileRecord():
                return record.set_id in self._reused_set_ids
        return False

    def _remap_id(self, old_id: UUID) -> UUID:
        mapped_id = self._setup_ids.get(old_id) or self._reused_set_ids.get(old_id)
        return mapped_id or UUID(int=old_id.int ^ self._id_mask)


def _decode_sealed_record(raw_record: Any) -> Any:
    """Return the record that `raw_record` encodes, or `raw_record` itself if it is not sealed."""
    if not isinstance(raw_record, dict) or raw_record.keys() != {SEALED_KEY}:
        return raw_record
    try:
        decoded = json.loads(b64decode(raw_record[SEALED_KEY], validate=True))
        # Tool arguments may be nested `JSON_DEPTH` deep, and start three levels into their record.
        return sanitize_json(decoded, depth=-3)
    except TypeError, ValueError, RecursionError:
        raise InvariantViolationError(f"Its `{SEALED_KEY}` is not JSON in Base64") from None


async def _insert_rows(db: Connection, section: Section, rows: list[list[Any]]) -> None:
    columns = [*section.record_type.model_fields, *section.import_values]
    column_list = ", ".join(columns)
    insert_clause = f"insert into {section.table} ({column_list})"
    if section.has_statement_trigger:
        source = f"json_populate_recordset(null::{section.table}, $1)"
        await db.execute(
            f"{insert_clause} select {column_list} from {source}",  # noqa: S608
            [dict(zip(columns, row, strict=True)) for row in rows],
        )
        return
    placeholders = ", ".join(f"${number}" for number in range(1, len(columns) + 1))
    conflict_clause = "on conflict do nothing" if section.ignore_conflicts else ""
    await db.executemany(f"{insert_clause} values ({placeholders}) {conflict_clause}", rows)


if __name__ == "__main__":
    os.nice(10)  # Lower the CPU priority, so that the import does not delay streaming answers.
    pickle.dump(asyncio.run(_import_from_parent()), sys.stdout.buffer)
