"""Reads an experiment's grid and summary."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, get_args
from uuid import UUID

from pydantic_core import to_json

from abreast.cases import parsing
from abreast.cases.models import Case
from abreast.checks.models import Outcome
from abreast.db.pool import Connection
from abreast.db.queries import load_queries
from abreast.experiments import store
from abreast.experiments.models import RowFilter
from abreast.experiments.plan import ExperimentPlan
from abreast.experiments.result_models import (
    Cell,
    ColumnSummary,
    FullRow,
    Grid,
    GridCell,
    GridRow,
    Summary,
    TagSummary,
    sum_telemetry_field,
)
from abreast.experiments.tallies import load_tallies, summarize_tallies
from abreast.statistics.models import PassRate

_SQL = load_queries(__file__)
_PREVIEW_LENGTH = 200
_MAX_TAGS = 50


class StoredRow(NamedTuple):
    """A row whose cells are still the JSON text that the database built."""

    row_index: int
    position: int
    case: Case
    column_turns: list[list[str] | None]
    session_id: UUID | None
    cells_json: str

    def encode_json(self, repeats: int) -> bytes:
        """Return the JSON of the row's `FullRow`, without parsing its cells."""
        case_index, repeat = divmod(self.row_index, repeats)
        fields = vars(self.case) | {
            "index": self.row_index,
            "case": case_index,
            "repeat": repeat,
            "position": self.position,
            "column_turns": self.column_turns,
            "session_id": self.session_id,
        }
        return b'%b,"cells":%b}' % (to_json(fields)[:-1], self.cells_json.encode())

    def parse_row(self, repeats: int) -> FullRow:
        return FullRow.model_validate_json(self.encode_json(repeats))


async def get_grid(
    db: Connection,
    experiment_id: UUID,
    plan: ExperimentPlan,
    *,
    show: RowFilter,
    tag: str | None,
    offset: int,
    limit: int,
) -> Grid:
    """Return a page of the rows that match `show` and `tag`, with truncated texts."""
    if show == "all" and tag is None:
        total, indexes = plan.row_count, list(range(offset, min(offset + limit, plan.row_count)))
    else:
        [(total, indexes)] = await db.fetch(
            _SQL["filter_rows"], experiment_id, show, tag, offset, limit, len(plan.design.checks)
        )
    stored_rows = await load_rows(db, experiment_id, plan, indexes, _PREVIEW_LENGTH)
    rows = [row.parse_row(plan.design.repeats) for row in stored_rows]
    items = [
        GridRow(
            **dict(row) | {"cells": [cell and _to_grid_cell(cell) for cell in row.cells]},
            prompt=row.turns[0][:_PREVIEW_LENGTH],
            last_prompt=row.turns[-1][:_PREVIEW_LENGTH],
            turn_count=len(row.turns),
            message_count=len(row.messages),
        )
        for row in rows
    ]
    return Grid(items=items, total=total)


def _to_grid_cell(cell: Cell) -> GridCell:
    return GridCell(
        outcome=cell.outcome,
        text=(cell.error or cell.answers[-1].text)[:_PREVIEW_LENGTH],
        checks=[result and result.passed for result in cell.checks],
        extracted=[
            result and result.extracted and result.extracted[:_PREVIEW_LENGTH]
            for result in cell.checks
        ],
        cost_usd=sum_telemetry_field(cell.answers, "cost_usd"),
        duration_ms=sum_telemetry_field(cell.answers, "duration_ms"),
        tool_names=[call.tool_name for answer in cell.answers for call in answer.tool_invocations],
        reused=bool(cell.answers) and all(answer.reused for answer in cell.answers),
    )


async def load_rows(
    db: Connection,
    experiment_id: UUID,
    plan: ExperimentPlan,
    indexes: Sequence[int],
    max_text_length: int | None = None,
) -> list[StoredRow]:
    """Load the rows at `indexes`. With `max_text_length`, they have only truncated final texts."""
    await db.execute("set local enable_seqscan = off; set local jit = off")
    records = await db.fetch(
        _SQL["list_rows"],
        *(experiment_id, indexes, len(plan.design.columns), len(plan.design.checks)),
        max_text_length,
    )
    cases = await plan.map_cases(
        db,
        indexes,
        lambda case: parsing.truncate_case(case, max_text_length) if max_text_length else case,
    )
    rows, main_column = [], plan.main_column
    for index, column_cases, record in zip(indexes, cases, records, strict=True):
        case = column_cases[main_column]
        turns = [None if other.turns == case.turns else other.turns for other in column_cases]
        rows.append(StoredRow(index, plan.get_position(index), case, turns, *record))
    return rows


async def summarize_results(
    db: Connection, experiment_id: UUID, plan: ExperimentPlan, only_tag: str | None = None
) -> Summary:
    """Aggregate outcomes, pass rates and telemetry by column, and pass rates by tag."""
    design, check_count = plan.design, len(plan.design.checks)
    tallies = await load_tallies(db, experiment_id, design, only_tag)
    tag_counts: Counter[str] = Counter()
    for (_, _, tag), tag_tallies in tallies.items():
        if tag is not None:
            tag_counts[tag] += sum(tally.cluster_count * tally.size for tally in tag_tallies)

    def compute_rate(
        column: int, check: int | None = None, tag: str | None = None
    ) -> PassRate | None:
        return summarize_tallies(tallies[column, check, tag]) if check_count else None

    outcome_counts = {
        (column, outcome): count
        for column, outcome, count in await db.fetch(
            _SQL["count_outcomes"], experiment_id, check_count, only_tag
        )
    }
    telemetry_by_column = {
        row["column_index"]: row
        for row in await db.fetch(_SQL["aggregate_telemetry"], experiment_id, only_tag)
    }
    default_fields = dict.fromkeys(ColumnSummary.model_fields) | dict.fromkeys(
        ["answers", "cut_short", "reused"], 0
    )
    column_indexes = range(len(design.columns))
    columns = [
        ColumnSummary.model_validate(
            default_fields
            | dict(telemetry_by_column.get(column, {}))
            | {
                "outcomes": {
                    name: outcome_counts.get((column, name), 0) for name in get_args(Outcome)
                },
                "pass_rate": compute_rate(column),
                "checks": [compute_rate(column, check) for check in range(check_count)],
            }
        )
        for column in column_indexes
    ]
    if plan.is_race and (race := (await store.get_experiment(db, experiment_id)).race):
        for summary, race_column in zip(columns, race.columns, strict=True):
            summary.race_stop = race_column.text
    tag_summaries = [
        TagSummary(tag=tag, pass_rates=[compute_rate(column, tag=tag) for column in column_indexes])
        for tag in sorted(tag_counts, key=lambda tag: (-tag_counts[tag], tag))[:_MAX_TAGS]
    ]
    return Summary(columns=columns, tags=tag_summaries)
