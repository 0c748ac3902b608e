"""Loads the data of an experiment's report, and renders it in a subprocess."""

import asyncio
import re
from collections.abc import Collection
from dataclasses import dataclass
from tempfile import TemporaryFile
from uuid import UUID

from abreast.core import limits
from abreast.db.pool import Database
from abreast.experiments import results, store
from abreast.experiments.comparison.models import (
    CaseSide,
    ChangedCasesQuery,
    Comparison,
    ComparisonQuery,
)
from abreast.experiments.comparison.service import compare_experiment, list_changed_cases
from abreast.experiments.plan import ExperimentPlan
from abreast.experiments.result_models import FullRow
from abreast.exports.ci.differences import list_pass_rates
from abreast.exports.redaction import OmittedPart, QuoteRedactor, map_strings
from abreast.exports.report.excerpts import build_case, iter_omitted_texts
from abreast.exports.report.models import CaseGroup, Report
from abreast.exports.report.setups import (
    SetupSource,
    describe_check,
    describe_setups,
    remove_url_secrets,
)
from abreast.exports.subprocesses import stream_module_output

_MAX_UNPAIRED_CASES = 5
_VARIABLE_PATTERN = re.compile(r"\{\{[^{}]*\}\}")


async def build_report(
    database: Database,
    user_id: UUID,
    experiment_id: UUID,
    query: ComparisonQuery,
    omit: Collection[OmittedPart] = (),
) -> Report:
    """Build the data of a report, without the parts in `omit`."""
    comparison = await compare_experiment(database, user_id, experiment_id, query)
    baselines = {
        (item.baseline.id, item.baseline.column): item.baseline for item in comparison.items
    }
    other_ids = {b.id for b in baselines.values() if b.source == "experiment"} - {experiment_id}
    async with database.open_user_transaction(user_id) as db:
        experiment = await store.get_experiment(db, experiment_id)
        plans = {id: await store.get_plan(db, id) for id in (experiment_id, *other_ids)}
        plan = plans[experiment_id]
        summary = (
            None if comparison.items else await results.summarize_results(db, experiment_id, plan)
        )
    sources = [
        *(
            SetupSource(b.name, plans[b.id].design, b.column, is_own=False, is_baseline=True)
            for b in baselines.values()
            if b.id in other_ids
        ),
        *(
            SetupSource(name, plan.design, column, True, (experiment_id, column) in baselines)
            for column, name in enumerate(comparison.names)
        ),
    ]
    redactor = QuoteRedactor()
    loader = _CaseLoader(database, user_id, experiment_id, plans, omit, redactor)
    report = Report(
        title=experiment.title,
        set_name=experiment.set_name,
        started_at=experiment.created_at,
        case_count=plan.row_count // plan.design.repeats,
        repeats=plan.design.repeats,
        comparison=comparison,
        pass_rates={
            index: rate
            for index, rate in enumerate(list_pass_rates(summary, comparison) if summary else ())
            if rate
        },
        stopped_columns={
            index: column.text
            for index, column in enumerate(experiment.race.columns if experiment.race else ())
            if column.text
        },
        checks=[describe_check(check) for check in plan.design.checks],
        setups=await asyncio.to_thread(describe_setups, sources, omit),
        case_groups=[] if "cases" in omit else await loader.load_groups(comparison, query),
        omitted_parts=sorted(set(omit)),
    )
    return await asyncio.to_thread(_redact_report, report, sources, redactor)


def _redact_report(report: Report, sources: list[SetupSource], redactor: QuoteRedactor) -> Report:
    """Remove quotations of omitted parts, and URL credentials, from every text of `report`."""
    if "system_prompts" in report.omitted_parts:
        for source in sources:
            column = source.design.columns[source.column]
            for template in (column.context_text, *(column.prompts or source.design.prompts)):
                redactor.add_texts([template, *_VARIABLE_PATTERN.split(template)])
    if "cases" in report.omitted_parts:
        # A set that is made from a session is named after the session's first prompt.
        redactor.add_texts([report.set_name])
        title = "Report" if report.set_name[:200] in report.title else report.title
        report = report.model_copy(update={"set_name": "a prompt set", "title": title})
    redacted_report: Report = map_strings(
        report, lambda text: redactor.redact_text(remove_url_secrets(text, sources))
    )
    return redacted_report


async def render_report(report: Report) -> bytes:
    """Return the HTML of `report`."""
    with TemporaryFile() as file:
        await asyncio.to_thread(lambda: file.write(report.model_dump_json().encode()))
        file.seek(0)
        chunks = stream_module_output("abreast.exports.report", "html", file)
        return b"".join([chunk async for chunk in chunks])


@dataclass(frozen=True)
class _CaseLoader:
    database: Database
    user_id: UUID
    experiment_id: UUID
    plans: dict[UUID, ExperimentPlan]
    omit: Collection[OmittedPart]
    redactor: QuoteRedactor
    """It receives the omitted texts of each row that is loaded."""

    async def load_groups(self, comparison: Comparison, query: ComparisonQuery) -> list[CaseGroup]:
        """Load the first cases of each kind of change in the comparison's `focus` column."""
        item = next((item for item in comparison.items if item.column == comparison.focus), None)
        if item is None:
            return []
        gate_results = comparison.gate.results if comparison.gate else []
        has_must_pass_failure = any(
            result.rule == "must_pass" and result.column == item.column and not result.passed
            for result in gate_results
        )
        case_limits = {
            "must_pass": limits.REPORT_CASES if has_must_pass_failure else 0,
            "broken": min(item.broken, limits.REPORT_CASES),
            "fixed": min(item.fixed, limits.REPORT_CASES),
            "added": min(item.added, _MAX_UNPAIRED_CASES),
            "removed": min(item.removed, _MAX_UNPAIRED_CASES),
        }
        overrides = query.model_dump(include=set(ComparisonQuery.model_fields), exclude_none=True)
        groups = []
        for kind, limit in case_limits.items():
            if not limit:
                continue
            page = await list_changed_cases(
                self.database,
                self.user_id,
                self.experiment_id,
                ChangedCasesQuery(**overrides, column=item.column, show=kind, limit=limit),
            )
            cases = [
                await asyncio.to_thread(
                    build_case,
                    case,
                    (await self._load_row(self.experiment_id, case.result), item.column),
                    (await self._load_row(item.baseline.id, case.baseline), item.baseline.column),
                    self.omit,
                )
                for case in page.items
            ]
            groups.append(CaseGroup(kind=kind, total=page.total, cases=cases))
        return groups

    async def _load_row(self, source_id: UUID, side: CaseSide | None) -> FullRow | None:
        """Load the row that `side` shows, or return None if `source_id` is a results file."""
        plan = self.plans.get(source_id)
        if plan is None or side is None:
            return None
        async with self.database.open_user_transaction(self.user_id) as db:
            [row] = await results.load_rows(db, source_id, plan, [side.row])
        full_row = await asyncio.to_thread(row.parse_row, plan.design.repeats)
        await asyncio.to_thread(self.redactor.add_texts, iter_omitted_texts(full_row, self.omit))
        return full_row
