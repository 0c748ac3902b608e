"""Streams an experiment's results as CSV or JSON.

Each batch is read in its own transaction, so a slow client holds no database connection.
"""

import asyncio
import csv
import io
from collections.abc import AsyncIterator, Iterator
from typing import Annotated, Literal
from uuid import UUID

from fastapi import Query
from fastapi.responses import StreamingResponse
from pydantic_core import to_json

from abreast.auth.users import CurrentUser
from abreast.core.errors import InvalidInputError
from abreast.core.routing import create_api_router
from abreast.db.pool import DatabaseDep
from abreast.experiments import results, store
from abreast.experiments.comparison.models import ComparisonQuery
from abreast.experiments.models import Design
from abreast.experiments.paging import RowPager
from abreast.experiments.result_models import FullRow
from abreast.experiments.results import StoredRow
from abreast.exports.documents.as_csv import TELEMETRY_COLUMNS, format_cell
from abreast.exports.downloads import build_content_disposition, build_openapi_content
from abreast.exports.redaction import OmittedPart
from abreast.exports.transfer_queue import TransferQueueDep
from abreast.votes.blindness import mark_authors_shown, mark_comparison_shown

router = create_api_router("Experiments")

_MAX_CELLS_PER_BATCH = 256
_MEDIA_TYPES = {
    "csv": "text/csv",
    "json": "application/json",
    "yaml": "application/yaml",
    "html": "text/html",
}
_TEXT_CONTENT = {
    media_type: {"schema": {"type": "string"}}
    for media_type in (_MEDIA_TYPES["yaml"], "text/markdown", "application/xml")
}


class ExportQuery(ComparisonQuery):
    """The comparison's overrides apply to the formats that show a comparison."""

    format: Literal["csv", "json", "yaml", "html", "markdown", "junit"] = "json"
    omit: list[OmittedPart] = []
    """The parts to leave out of the HTML report."""


@router.get(
    "/experiments/{experiment_id}/export",
    response_class=StreamingResponse,
    responses={
        200: {"content": build_openapi_content("csv", "json", "html")["content"] | _TEXT_CONTENT}
    },
)
async def export_experiment(
    experiment_id: UUID,
    user: CurrentUser,
    database: DatabaseDep,
    queue: TransferQueueDep,
    query: Annotated[ExportQuery, Query()],
) -> StreamingResponse:
    """Export an experiment's results.

    CSV has one line per answer. JSON has the experiment, its summary and its full rows. YAML
    is an experiment file for `abreast run`, without the results. HTML is a self-contained report
    of the comparison. Markdown is a pull request's comment, and JUnit is XML for a CI system.
    """
    format = query.format
    if query.omit and format != "html":
        raise InvalidInputError(f"omit applies only to format=html, not to format={format}.")
    if format != "yaml":
        async with database.open_user_transaction(user.id) as db:
            if format in ("csv", "json"):
                await mark_authors_shown(db, experiment_id)
            else:
                await mark_comparison_shown(db, experiment_id, query.against)
    if format == "html":
        from abreast.exports.report.builder import build_report, render_report

        async with queue.acquire_slot(user.id):
            report = await build_report(database, user.id, experiment_id, query, query.omit)
            html = await render_report(report)
        headers = {"content-disposition": build_content_disposition(report.title, format)}
        return StreamingResponse([html], headers=headers, media_type=_MEDIA_TYPES[format])
    if format == "yaml":
        from abreast.exports.experiment_files import export_experiment_file

        title, text = await export_experiment_file(database, user.id, experiment_id)
        headers = {"content-disposition": build_content_disposition(title, format)}
        return StreamingResponse([text], headers=headers, media_type=_MEDIA_TYPES[format])
    async with database.open_user_transaction(user.id) as db:
        experiment = await store.get_experiment(db, experiment_id)
        plan = await store.get_plan(db, experiment_id)
    experiment.design = plan.design  # A check may have been added between the two queries.
    repeats = plan.design.repeats

    async def iter_row_batches() -> AsyncIterator[list[StoredRow]]:
        pager = RowPager(plan.row_count, len(plan.design.columns), _MAX_CELLS_PER_BATCH)
        for indexes in pager:
            async with database.open_user_transaction(user.id) as db:
                rows = await results.load_rows(db, experiment_id, plan, list(indexes))
            pager.text_length = sum(len(row.cells_json) + row.case.measure_texts() for row in rows)
            yield rows

    if format == "markdown":
        from abreast.exports.ci.downloads import export_markdown

        return await export_markdown(database, user.id, experiment, query)
    if format == "junit":
        from abreast.exports.ci.downloads import export_junit

        async with queue.acquire_slot(user.id):
            return await export_junit(database, user.id, experiment, query, iter_row_batches())

    async def stream_json() -> AsyncIterator[bytes]:
        async with database.open_user_transaction(user.id) as db:
            summary = await results.summarize_results(db, experiment_id, plan)
        separator = to_json({"experiment": experiment, "summary": summary})[:-1] + b',"rows":[\n'
        async for rows in iter_row_batches():
            yield separator + b",\n".join(row.encode_json(repeats) for row in rows)
            separator = b",\n"
        yield b"\n]}\n"

    async def stream_csv() -> AsyncIterator[bytes]:
        layout = plan.prompt_set.layout
        included_columns = {
            *layout.expected,
            *layout.tags,
            *(
                ()
                if any(map(plan.get_prompts, range(len(plan.design.columns))))
                else layout.prompts
            ),
        }
        variables = [name for name in layout.columns if name not in included_columns]
        yield b"\xef\xbb\xbf" + _encode_csv(iter([_build_csv_header(plan.design, variables)]))
        async for rows in iter_row_batches():
            lines = (
                line
                for row in rows
                for line in _iter_csv_lines(plan.design, variables, row.parse_row(repeats))
            )
            yield await asyncio.to_thread(_encode_csv, lines)

    return StreamingResponse(
        stream_json() if format == "json" else stream_csv(),
        headers={"content-disposition": build_content_disposition(experiment.title, format)},
        media_type=_MEDIA_TYPES[format],
    )


def _encode_csv(lines: Iterator[list[object]]) -> bytes:
    buffer = io.StringIO()
    csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC).writerows(
        map(format_cell, line) for line in lines
    )
    return buffer.getvalue().encode()


def _build_csv_header(design: Design, variables: list[str]) -> list[object]:
    check_columns = [
        f"check_{number}_{check.kind}{suffix}"
        for number, check in enumerate(design.checks, 1)
        for suffix in ("", "_score", "_detail")
    ]
    return [
        *("case", "repeat", "column", "title", "model", "tags"),
        *(
            "turn",
            "prompt",
            "expected",
            "answer",
            "outcome",
            "error",
            *check_columns,
            *TELEMETRY_COLUMNS,
        ),
        *(f"var_{name}" for name in variables),
        *("session_id", "system_prompt", "settings", "tools"),
        *("final_text", "tool_invocations", "reused"),
        *("position", "case_key", "cluster_key", "messages", "expected_calls", "metadata"),
        *(
            f"check_{number}_{check.kind}_extracted"
            for number, check in enumerate(design.checks, 1)
        ),
    ]


def _iter_csv_lines(design: Design, variables: list[str], row: FullRow) -> Iterator[list[object]]:
    """Yield one CSV line for each turn of each cell in `row`.

    Only the last turn's line has the outcome, so that each cell is counted once.
    """
    for column_number, (column, cell) in enumerate(zip(design.columns, row.cells, strict=True), 1):
        answers = cell.answers if cell else []
        settings = column.settings.model_dump(exclude_none=True)
        turns = row.column_turns[column_number - 1] or row.turns
        # Expected answers are aligned with the last turns.
        expected_answers = ([None] * len(turns) + row.expected)[len(row.expected) :]
        for turn, (prompt, expected) in enumerate(zip(turns, expected_answers, strict=True)):
            is_last_turn = turn == len(turns) - 1
            check_results = cell.checks if cell and is_last_turn else [None] * len(design.checks)
            answer = answers[turn] if turn < len(answers) else None
            outcome_fields: list[object] = [None] * (2 + 3 * len(design.checks))
            if is_last_turn:
                outcome_fields[0] = "pending"
                if cell:
                    outcome_fields = [cell.outcome, cell.error]
                    for result in check_results:
                        status_labels = {True: "passed", False: "failed", None: "unchecked"}
                        outcome_fields += (
                            [status_labels[result.passed], result.score, result.detail]
                            if result
                            else [None] * 3
                        )
            yield [
                *(row.case + 1, row.repeat + 1, column_number, column.title, column.model_name),
                *(", ".join(row.tags), turn + 1, prompt, expected, answer and answer.content),
                *outcome_fields,
                *(
                    getattr(answer and answer.telemetry, field_name, None)
                    for field_name in TELEMETRY_COLUMNS
                ),
                *(row.variables[name] for name in variables),
                row.session_id and str(row.session_id),
                *(column.context_text, settings, column.tools),
                answer.text if answer and answer.tool_invocations else None,
                [call.model_dump(mode="json") for call in answer.tool_invocations]
                if answer
                else [],
                answer and answer.reused,
                row.position + 1,
                *(key and str(key) for key in (row.case_key, row.cluster_key)),
                None if turn else [message.root for message in row.messages] or None,
                [call.model_dump() for call in row.expected_calls]
                if is_last_turn and row.expected_calls is not None
                else None,
                answer and answer.metadata,
                *(result and result.extracted for result in check_results),
            ]
