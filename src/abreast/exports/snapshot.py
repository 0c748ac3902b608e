"""Copies a consistent database snapshot to a file, so that a slow client holds no connection."""

# ruff: noqa: S608 - the SQL is built only from this package's constants

import os
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from typing import BinaryIO
from uuid import UUID

from pydantic_core import to_json

from abreast.db.pool import INCLUDE_SEALED_SQL, Connection, Database
from abreast.exports import sections
from abreast.exports.redaction import OmittedPart
from abreast.exports.sections import SECTIONS, Section
from abreast.sessions import transcript
from abreast.sessions.models import Session
from abreast.votes import ballots

_SELECTED_SESSIONS_CTE = """with selected_sessions as (
    select id, activity, case when $1::uuid is null then experiment_id end as experiment_id
    from sessions where id = $1 or $1 is null
)"""
_SEALED_NOTICE = (
    f"Answers that await a blind vote are in `{sections.BALLOTS_KEY}`, without their names or "
    "figures. Their full records in `messages` are encoded, and are still sealed after an import."
)
_SETUPS_SQL = f"""{_SELECTED_SESSIONS_CTE} select json_object_agg(t.id, json_build_object(
    'model_name', model_name, 'context_text', context_text,
    'settings', settings, 'tools', tools
)) from setups t where {sections.USED_SETUPS_CONDITION}"""
_ACTIVE_BRANCH_SQL = f"""select p.content,
    array(
        select json_build_object(
            'name', t.name, 'media_type', t.media_type, 'size', octet_length(t.data),
            'data', case when $2 and t.media_type like 'image/%' then {sections.BASE64_DATA_SQL} end
        ) from prompt_attachments a join attachments t on t.id = a.attachment_id
        where a.prompt_id = p.id order by a.position
    ) as attachments,
    array(
        select json_build_object(
            'chat_id', t.chat_id, 'setup_id', t.setup_id, 'content', t.content,
            'reasoning', t.reasoning, 'error', t.error, 'created_at', t.created_at,
            'ballot_key', t.ballot_key, 'telemetry', coalesce(t.telemetry, '{{}}'),
            'status', {sections.FINALIZED_MESSAGE_SQL["status"]},
            'tool_invocations', {sections.FINALIZED_MESSAGE_SQL["tool_invocations"]}
        ) from messages t where t.prompt_id = p.id and t.active and t.role = 'assistant'
    ) as answers,
    (
        select json_build_object(
            'outcome', outcome, 'note', note, 'blind', blind, 'identical', identical,
            'answers', array(
                select json_build_object('key', a.ballot_key, 'model_name', model_name, 'won', won)
                from vote_answers a join setups s on s.id = a.setup_id
                where a.vote_id = v.id order by model_name, a.ballot_key
            )
        ) from votes v where v.subject_id = p.id and judge is null and reviewer_id is null
    ) as vote,
    array(
        select json_build_object(
            'kind', kind, 'model_name', o.model_name, 'rubric', rubric, 'result', result,
            'error', error, 'cost_usd', cost_usd,
            'answers', array(
                select json_build_object('key', a.ballot_key, 'model_name', s.model_name)
                from unnest(o.message_ids) with ordinality as listed (id)
                left join abreast.answers a using (id) left join setups s on s.id = a.setup_id
                order by ordinality
            )
        ) from opinions o where o.prompt_id = p.id and status <> 'pending' order by sequence_number
    ) as opinions
from session_prompts p where p.session_id = $1 and p.active order by p.position"""


@asynccontextmanager
async def open_snapshot_transaction(database: Database, user_id: UUID) -> AsyncIterator[Connection]:
    """Open a read-only, repeatable-read transaction, in which all queries see one snapshot."""
    async with database.allow_long_transactions().open_user_transaction(user_id) as db:
        await db.execute(
            "set transaction isolation level repeatable read, read only;"
            "set local timezone = 'UTC'; set local jit = off"
        )
        yield db


async def write_archive(db: Connection, session_id: UUID | None, file: BinaryIO) -> None:
    """Write the JSON archive of one session, or of all the user's data if `session_id` is None.

    Each record is written on its own line. Sealed answers are visible to the rest of the
    transaction.
    """
    await db.execute(INCLUDE_SEALED_SQL)
    header = {
        "format": sections.FORMAT,
        "version": sections.VERSION,
        "exported_at": _get_current_time(),
    }
    sealed_sessions = [] if session_id else await ballots.list_sealed_sessions(db)
    file.write(
        to_json(header | ({"notice": _SEALED_NOTICE} if sealed_sessions else {})).removesuffix(b"}")
    )
    for section in SECTIONS:
        if section.in_session_export or session_id is None:
            file.write(f',\n"{section.name}":[\n'.encode())
            if await _copy_rows(
                db,
                _build_section_query(section),
                session_id,
                output_file=file,
                line_suffix=",",
                sealed_condition=section.sealed_condition,
            ):
                file.seek(-len(b",\n"), os.SEEK_END)
                file.write(b"\n]")
            else:
                file.write(b"]")
    if prompt_ids := [
        session.sealed_prompt_id for session in sealed_sessions if session.sealed_prompt_id
    ]:
        await _write_ballots(db, prompt_ids, file)
    file.write(b"}\n")


async def _write_ballots(db: Connection, prompt_ids: list[UUID], file: BinaryIO) -> None:
    separator = f',\n"{sections.BALLOTS_KEY}":[\n'.encode()
    for prompt_id in prompt_ids:
        file.write(
            separator
            + to_json((await ballots.get_unredacted_ballot(db, prompt_id)).to_ballot(None))
        )
        separator = b",\n"
    file.write(b"\n]")


async def write_active_branch(
    db: Connection,
    session: Session,
    file: BinaryIO,
    *,
    with_images: bool,
    omit: Collection[OmittedPart] = (),
) -> None:
    """Write the JSON lines that `documents.source` reads: a header, then one line per prompt."""
    totals = await transcript.list_totals(db, session.id)
    header = {
        "title": session.title,
        "omit": sorted(set(omit)),
        "exported_at": _get_current_time(),
        "panes": [
            dict(chat, totals=total, master=chat.position == session.master_chat_index)
            for chat, total in zip(session.chats, totals, strict=True)
        ],
        "setups": await db.fetchval(_SETUPS_SQL, session.id) or {},
    }
    file.write(to_json(header) + b"\n")
    if "cases" not in omit:
        await _copy_rows(db, _ACTIVE_BRANCH_SQL, session.id, with_images, output_file=file)


def _build_section_query(section: Section) -> str:
    columns = ", ".join(
        f'{section.column_expressions.get(name, f"t.{name}")} as "{name}"'
        for name in section.record_type.model_fields
    )
    return (
        f"{_SELECTED_SESSIONS_CTE} select {columns} from {section.table} t {section.query_suffix}"
    )


async def _copy_rows(
    db: Connection,
    query: str,
    *arguments: object,
    output_file: BinaryIO,
    line_suffix: str = "",
    sealed_condition: str | None = None,
) -> bool:
    """Write each row of `query` as a line of JSON, and return whether there were any rows.

    COPY streams bytes, so a large row is never buffered in full. The CSV quote and delimiter are
    control characters, which JSON never contains unescaped, so no value is quoted. A row `r` that
    meets `sealed_condition` is written in Base64, under `sections.SEALED_KEY`.
    """
    line = "row_to_json(r)::text"
    if sealed_condition:
        encoded = f"encode(convert_to({line}, 'UTF8'), 'base64')"
        sealed_line = f"""'{{"{sections.SEALED_KEY}":"' || {encoded} || '"}}'"""
        line = f"case when {sealed_condition} then {sealed_line} else {line} end"
    json_lines_query = rf"select replace({line}, e'\n', '') || '{line_suffix}' from ({query}) r"
    status = await db.copy_from_query(
        json_lines_query,
        *arguments,
        output=output_file,
        format="csv",
        quote="\x01",
        delimiter="\x02",
    )
    return status != "COPY 0"


def _get_current_time() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)
