"""Loads an experiment's comparison, and returns it as a JUnit or Markdown download."""

import asyncio
from collections.abc import AsyncIterable
from contextlib import ExitStack
from tempfile import TemporaryFile
from uuid import UUID

from starlette.responses import StreamingResponse

from abreast.db.pool import Database
from abreast.experiments import results, store
from abreast.experiments.comparison.models import ChangedCasesQuery, ComparisonQuery
from abreast.experiments.comparison.service import compare_experiment, list_changed_cases
from abreast.experiments.models import Experiment
from abreast.experiments.results import StoredRow
from abreast.exports.ci.differences import select_focus
from abreast.exports.ci.junit import JunitWriter
from abreast.exports.downloads import DownloadResponse, build_content_disposition


async def export_junit(
    database: Database,
    user_id: UUID,
    experiment: Experiment,
    query: ComparisonQuery,
    row_batches: AsyncIterable[list[StoredRow]],
) -> StreamingResponse:
    comparison = await compare_experiment(database, user_id, experiment.id, query)
    with JunitWriter(experiment, comparison) as writer, ExitStack() as stack:
        async for rows in row_batches:
            parsed_rows = (row.parse_row(experiment.design.repeats) for row in rows)
            await asyncio.to_thread(writer.add_rows, parsed_rows)
        file = stack.enter_context(TemporaryFile())
        await asyncio.to_thread(writer.write_document, file)
        stack.pop_all()
    return DownloadResponse(file, experiment.title, "xml", "application/xml")


async def export_markdown(
    database: Database, user_id: UUID, experiment: Experiment, query: ComparisonQuery
) -> StreamingResponse:
    from abreast.exports.ci.markdown import SHOWN_CASE_COUNT, write_comment

    comparison = await compare_experiment(database, user_id, experiment.id, query)
    cases = None
    if (focus := select_focus(comparison)) and focus.fixed + focus.broken:
        overrides = query.model_dump(include=set(ComparisonQuery.model_fields))
        cases_query = ChangedCasesQuery(**overrides, column=focus.column, limit=SHOWN_CASE_COUNT)
        cases = await list_changed_cases(database, user_id, experiment.id, cases_query)
    async with database.open_user_transaction(user_id) as db:
        plan = await store.get_plan(db, experiment.id)
        summary = await results.summarize_results(db, experiment.id, plan)
    text = await asyncio.to_thread(write_comment, experiment, summary, comparison, cases)
    headers = {"content-disposition": build_content_disposition(experiment.title, "md")}
    return StreamingResponse([text], headers=headers, media_type="text/markdown")
