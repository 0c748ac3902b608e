"""Defines who produces a column's answers, and the source of the `logged` column."""

import asyncio
from collections.abc import Sequence
from typing import Protocol
from uuid import UUID

from abreast.cases.models import Case
from abreast.db.pool import Database
from abreast.experiments.cell_writer import CellWriter
from abreast.experiments.cells import CellTurn, PendingCell
from abreast.generation.models import Setup
from abreast.generation.replay import ToolReplay

_FILE_DATA_SQL = "select id, data from attachments where id = any($1::uuid[])"


class AnswerSource(Protocol):
    """Produces the answers of the columns of one `ColumnKind`."""

    async def generate_turns(self, cell: PendingCell) -> str | None:
        """Append the missing answers to `cell.turns`, and add each to the run's `CellWriter`.

        Return the error that ended the cell early, if any. Raise `RunStoppedError` to stop the run
        and leave the cell pending.
        """


async def load_case_files(database: Database, user_id: UUID, case: Case) -> dict[UUID, bytes]:
    """Return the data of each of `case.files`, by id."""
    if not (file_ids := [file.id for file in case.files]):
        return {}
    records = await database.run_with_retry(user_id, lambda db: db.fetch(_FILE_DATA_SQL, file_ids))
    return dict(map(tuple, records))


class LoggedAnswerSource:
    """Takes each answer from the case's log, without a request."""

    def __init__(self, user_id: UUID, columns: Sequence[Setup], writer: CellWriter) -> None:
        self._setup_ids = [column.compute_id(user_id) for column in columns]
        self._writer = writer

    async def generate_turns(self, cell: PendingCell) -> str | None:
        await asyncio.sleep(0)  # Nothing else here yields to the event loop.
        if not cell.case.logged:
            return "This case has no logged answer."
        if len(cell.case.turns) > 1:
            return f"This case has {len(cell.case.turns)} turns, but only one logged answer."
        turn = CellTurn.from_answer(cell, ToolReplay(cell.case, {}).build_logged_answer())
        cell.append_turn(turn, self._setup_ids[cell.column_index])
        self._writer.add_turn(turn)
        return None
