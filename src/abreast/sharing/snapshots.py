"""Renders the snapshot of a share, with the session export or the report."""

from contextlib import aclosing
from typing import cast
from uuid import UUID

from abreast.core import limits
from abreast.core.errors import SealedError, TooLargeError
from abreast.db.pool import Database
from abreast.experiments.comparison.models import ComparisonQuery
from abreast.exports import snapshot
from abreast.exports.redaction import OmittedPart
from abreast.exports.report.builder import build_report, render_report
from abreast.exports.routes import open_temporary_file
from abreast.exports.subprocesses import stream_module_output
from abreast.sessions.store import get_session
from abreast.sharing.models import SnapshotOptions
from abreast.votes.blindness import mark_comparison_shown


async def render_snapshot(database: Database, user_id: UUID, options: SnapshotOptions) -> bytes:
    """Return the HTML document that `options` select."""
    if options.session_id:
        return await _render_session(database, user_id, options.session_id, options.omit)
    experiment_id, query = (
        cast(UUID, options.experiment_id),
        options.comparison or ComparisonQuery(),
    )
    report = await build_report(database, user_id, experiment_id, query, options.omit)
    async with database.open_user_transaction(user_id) as db:
        await mark_comparison_shown(db, experiment_id, query.against)
    html = await render_report(report)
    _check_size(len(html))
    return html


async def _render_session(
    database: Database, user_id: UUID, session_id: UUID, omit: list[OmittedPart]
) -> bytes:
    with open_temporary_file() as file, file:
        async with snapshot.open_snapshot_transaction(database, user_id) as db:
            session = await get_session(db, session_id)
            if session.sealed_prompt_id:
                raise SealedError
            await snapshot.write_active_branch(db, session, file, with_images=True, omit=omit)
        file.seek(0)
        buffer = bytearray()
        async with aclosing(
            stream_module_output("abreast.exports.documents", "html", file)
        ) as chunks:
            async for chunk in chunks:
                buffer += chunk
                _check_size(len(buffer))
        return bytes(buffer)


def _check_size(byte_count: int) -> None:
    if byte_count > limits.SHARE_BYTES:
        raise TooLargeError(
            f"A shared snapshot may hold {limits.SHARE_BYTES // limits.MEGABYTE} MB. "
            "Leave out the tool results, or export it as a web page instead."
        )
