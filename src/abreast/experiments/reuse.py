"""Finds the answers and judge scores that the user's other experiments already have.

An answer's key covers the rendered set-up, the sample number, the prompts up to its turn, and
every other input that can change the answer. A cell takes all its turns from one other cell, so
each answer has exactly the history that it was given.
"""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import md5
from typing import NamedTuple
from uuid import UUID

from pydantic_core import to_json

from abreast.cases.checks import Check
from abreast.cases.models import Case
from abreast.checks.base import render_check_value
from abreast.checks.models import CheckResult
from abreast.db.pool import Connection
from abreast.db.queries import load_queries
from abreast.experiments.cells import PendingCell, PendingRow
from abreast.experiments.models import Column, ColumnKind
from abreast.experiments.ordering import load_execution_order, load_rows
from abreast.experiments.paging import RowPager
from abreast.experiments.plan import ExperimentPlan
from abreast.sessions.setups import save_setups

_SQL = load_queries(__file__)
# One hash is kept for each row. An integer of 60 bits takes 32 bytes, and a longer one 48.
_HASH_MASK = 2**60 - 1

type CellPosition = tuple[int, int]
"""A row index and a column index."""


class SourceCell(NamedTuple):
    """A cell whose first `turn_count` answers can be reused. The last has `ballot_key`."""

    experiment_id: UUID
    row_index: int
    column_index: int
    turn_count: int
    ballot_key: UUID


class AnswerKeyBuilder:
    """Computes the reuse keys of one design. `abreast.convert_row_sessions` does so in SQL."""

    def __init__(self, plan: ExperimentPlan) -> None:
        self._repeats = plan.design.repeats
        self._columns = plan.design.columns
        self._prefixes = [
            f"{column.model_name}\0{column.settings.model_dump_json(exclude_none=True)}\0"
            f"{to_json(column.tools).decode()}\0"
            for column in self._columns
        ]
        self._request_counts: dict[int, int] = {}
        self._tool_results = dict(sorted(plan.design.tool_results.items()))

    def compute_answer_keys(self, row: PendingRow) -> list[list[str]]:
        """Return the key of each column's answer to each turn of `row`.

        Call this once for every row, in execution order. The sample number is the row's repeat, the
        number of identical columns before this one, and the number of earlier cases that make the
        same request. So independent samples never share an answer.
        """
        repeat = row.index % self._repeats
        earlier_requests: list[tuple[str, str]] = []
        new_counts: dict[int, int] = {}
        keys_by_column = []
        for column, prefix, setup, case in zip(
            self._columns, self._prefixes, row.setups, row.cases, strict=True
        ):
            keys: list[str] = []
            keys_by_column.append(keys)
            if (kind := column.kind) == "external" and not column.version:
                continue
            inputs = self._list_other_inputs(column, kind, case)
            other_text = "\0\0" + to_json(inputs).decode() if any(inputs) else ""
            # A constant system prompt is left out, so that such columns share one count.
            system_prompt = "" if setup is column else setup.context_text
            request_hash = hash((repeat, system_prompt, other_text, *case.turns)) & _HASH_MASK
            duplicate_number = self._request_counts.get(request_hash, 0)
            new_counts[request_hash] = duplicate_number + 1
            text = prefix + setup.context_text + other_text
            sample = f"\0{repeat}\0{earlier_requests.count((text, case.turns[0]))}"
            sample += f" {duplicate_number}\0" if duplicate_number else "\0"
            earlier_requests.append((text, case.turns[0]))
            digest = md5((text + sample).encode(), usedforsecurity=False)
            for prompt in case.turns:
                digest.update(f"{prompt}\0".encode())
                keys.append(digest.hexdigest())
        self._request_counts |= new_counts
        return keys_by_column

    def _list_other_inputs(self, column: Column, kind: ColumnKind, case: Case) -> list[object]:
        """Return what determines an answer besides the set-up and the prompts."""
        inputs: list[object] = [case.messages, case.tools, case.files]
        if kind == "external":  # A function may read any field of the case.
            return [column.version, self._tool_results, case]
        if kind == "logged":
            return [*inputs, case.logged]
        # The logged steps decide when a step ends, and what is sent while the model follows them.
        logged_steps = case.logged if any(step.tool_calls for step in case.logged) else None
        return [*inputs, case.recorded_calls, case.is_step, logged_steps, self._tool_results]


def compute_score_key(check: Check, case: Case, last_ballot_key: UUID) -> str:
    """Return the key of a judge's score. The last answer identifies the whole conversation."""
    inputs: list[object] = [
        last_ballot_key,
        check.model_name,
        render_check_value(check, case),
        case.expected,
    ]
    if check.negate or check.kind != "judge" or case.accepted or case.expected_calls or case.logged:
        inputs += [check, case]
    return md5(to_json(inputs), usedforsecurity=False).hexdigest()


async def find_source_cells(
    db: Connection, experiment_id: UUID | None, cells: Iterable[PendingCell]
) -> dict[CellPosition, SourceCell]:
    """Return the newest of the cells that have the most turns of each of `cells`, if any does."""
    turns = [
        (cell.row.index, cell.column_index, key)
        for cell in cells
        for key in cell.row.answer_keys[cell.column_index]
    ]
    if not turns:
        return {}
    records = await db.fetch(_SQL["find_source_cells"], experiment_id, *zip(*turns, strict=True))
    return {(row, column): SourceCell(*source) for row, column, *source in records}


async def copy_answers(
    db: Connection,
    user_id: UUID,
    experiment_id: UUID,
    plan: ExperimentPlan,
    sources: dict[CellPosition, SourceCell],
) -> None:
    """Save the answers of `sources` as reused answers of the experiment."""
    columns = plan.design.columns
    await save_setups(db, user_id, [columns[index] for index in {column for _, column in sources}])
    await db.execute(
        _SQL["copy_answers"],
        experiment_id,
        [column.compute_id(user_id) for column in columns],
        *zip(*((*position, *source[:4]) for position, source in sources.items()), strict=True),
    )


async def find_scores(
    db: Connection, checks: Sequence[Check], cells: Iterable[tuple[PendingCell, UUID]]
) -> None:
    """Set `reusable_scores` on each of `cells`, which is paired with its last answer's key."""
    requests = [
        (cell, index, compute_score_key(check, cell.case, ballot_key))
        for cell, ballot_key in cells
        for index, check in enumerate(checks)
        if check.model_name and not cell.scored_checks >> index & 1
    ]
    if requests:
        records = await db.fetch(_SQL["find_scores"], [key for *_, key in requests])
        for number, passed, score, detail, extracted in records:
            cell, index, _ = requests[number]
            result = CheckResult(passed=passed, score=score, detail=detail, extracted=extracted)
            cell.reusable_scores = (cell.reusable_scores or {}) | {index: result}


@dataclass
class RemainingWork:
    """The requests that an experiment still needs after reuse."""

    reused_turn_counts: list[bytearray]
    """The number of reused turns, by column and row."""
    rows: dict[tuple[int | None, int], array[int]]
    """The rows with requests, by judge check and column. For answers, the check index is None."""
    answer_count: int | None
    """The number of answers to generate, or None if only an estimate can tell."""


async def find_remaining_work(db: Connection, plan: ExperimentPlan) -> RemainingWork:
    """Look up every cell of `plan`, and return what a new experiment with `reuse` would request."""
    design, key_builder = plan.design, AnswerKeyBuilder(plan)
    column_indexes = range(len(design.columns))
    turn_counts = [bytearray(plan.row_count) for _ in column_indexes]
    judge_indexes = [index for index, check in enumerate(design.checks) if check.model_name]
    rows = {
        (check_index, column): array("i")
        for check_index in (None, *judge_indexes)
        for column in column_indexes
    }
    answer_count, pager = 0, RowPager(plan.row_count, len(design.columns))
    order = await load_execution_order(db, plan)
    await db.execute("set local enable_seqscan = off; set local jit = off")
    for ranks in pager:
        cells: list[PendingCell] = []
        for row in await load_rows(db, plan, order, ranks):
            row.answer_keys = key_builder.compute_answer_keys(row)
            pager.text_length += row.cases[0].measure_texts()
            cells += (PendingCell(row, column) for column in column_indexes)
        sources, answered_cells = await find_source_cells(db, None, cells), []
        for cell in cells:
            source = sources.get((cell.row.index, cell.column_index))
            turn_count = source.turn_count if source else 0
            turn_counts[cell.column_index][cell.row.index] = turn_count
            if design.columns[cell.column_index].kind != "logged":
                answer_count += len(cell.case.turns) - turn_count
            if source and turn_count == len(cell.case.turns):
                answered_cells.append((cell, source.ballot_key))
            else:
                rows[None, cell.column_index].append(cell.row.index)
        await find_scores(db, design.checks, answered_cells)
        for cell in cells:
            for index in judge_indexes:
                if index not in (cell.reusable_scores or ()):
                    rows[index, cell.column_index].append(cell.row.index)
    return RemainingWork(turn_counts, rows, answer_count)
