"""Lists the cases that differ between a column and its baseline, with both answers."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple, cast
from uuid import UUID

import numpy as np

from abreast.checks.models import Outcome
from abreast.core.text import sanitize_text
from abreast.db.pool import Connection
from abreast.experiments import results
from abreast.experiments.comparison import results_files
from abreast.experiments.comparison.context import ComparisonContext
from abreast.experiments.comparison.gate import find_must_pass_failures, mask_must_pass_cases
from abreast.experiments.comparison.models import (
    CaseChange,
    CaseSide,
    ChangedCase,
    ChangedCases,
    ChangedCasesQuery,
)
from abreast.experiments.comparison.pairing import Pairing
from abreast.experiments.comparison.rechecks import Recheck
from abreast.experiments.comparison.runs import Code, Codes, Indexes, Run
from abreast.experiments.comparison.texts import get_case_texts, get_cell_texts
from abreast.experiments.plan import ExperimentPlan

_ROWS_PER_QUERY = 25
_REPEAT_PREFERENCE = {
    True: (Code.PASSED, Code.FAILED, Code.ERROR, Code.UNCHECKED, Code.ANSWERED, Code.PENDING),
    False: (Code.FAILED, Code.ERROR, Code.UNCHECKED, Code.ANSWERED, Code.PASSED, Code.PENDING),
}
"""The order in which a repeat is chosen for display, by whether a pass is preferred."""


class _CaseView(NamedTuple):
    case_key: UUID
    prompt: str
    expected: str | None
    tags: list[str]
    side: CaseSide | None


class _SideRequest(NamedTuple):
    case: int
    codes: Codes
    prefers_pass: bool

    def choose_repeat(self) -> int:
        codes = self.codes.tolist()
        return int(codes.index(min(codes, key=_REPEAT_PREFERENCE[self.prefers_pass].index)))


def select_changed_cases(context: ComparisonContext, pairing: Pairing, direction: int) -> Indexes:
    """Return the fixed (1) or broken (-1) cases: must-pass cases first, then by size of change."""
    is_changed = pairing.differences * direction > 0
    cases, sizes = pairing.candidate.cases[is_changed], np.abs(pairing.differences[is_changed])
    return cases[np.lexsort((-sizes, ~mask_must_pass_cases(context)[cases]))]


def _select_cases(context: ComparisonContext, column: int, query: ChangedCasesQuery) -> Indexes:
    if query.show == "must_pass":
        return find_must_pass_failures(context, column)
    if not (pairing := context.pairings.get(column)):
        return np.arange(0)
    if query.show in ("added", "removed"):
        return context.match.added_cases if query.show == "added" else context.match.removed_cases
    directions = {"changed": (-1, 1), "broken": (-1,), "fixed": (1,)}[query.show]
    return np.concatenate([select_changed_cases(context, pairing, sign) for sign in directions])


async def list_cases(
    db: Connection,
    context: ComparisonContext,
    column: int,
    recheck: Recheck | None,
    query: ChangedCasesQuery,
) -> ChangedCases:
    cases = await asyncio.to_thread(_select_cases, context, column, query)
    run = context.match.other if query.show == "removed" else context.run
    if query.tag is not None:
        tag = sanitize_text(query.tag)
        if run.header.source == "file":
            cases = cases[
                np.isin(cases, await results_files.list_tagged_cases(db, run.header, tag))
            ]
        else:
            cases = cases[run.mask_tags([tag])[cases]]
    page = cases[query.offset : query.offset + query.limit].tolist()
    if query.show == "removed":
        items = await _describe_removed_cases(db, context, column, page)
    else:
        items = await _describe_cases(db, context, column, recheck, page)
    return ChangedCases(items=items, total=len(cases), column=column)


async def _describe_removed_cases(
    db: Connection, context: ComparisonContext, column: int, cases: list[int]
) -> list[ChangedCase]:
    other, baseline = context.match.other, context.baseline_columns.get(column, 0)
    requests = [_SideRequest(case, other.outcomes[baseline, case], True) for case in cases]
    return [
        ChangedCase(
            **view._asdict(),
            **dict.fromkeys(["case", "result", "recheck"]),
            change="removed",
            must_pass=False,
            baseline=view.side,
        )
        for view in await _load_views(db, other, context.other_plan, baseline, requests)
    ]


async def _describe_cases(
    db: Connection,
    context: ComparisonContext,
    column: int,
    recheck: Recheck | None,
    cases: list[int],
) -> list[ChangedCase]:
    pairing, match = context.pairings.get(column), context.match
    labels = recheck.label_changes(context, pairing) if recheck and pairing else None
    is_must_pass, failures = mask_must_pass_cases(context), find_must_pass_failures(context, column)
    requests, baseline_requests = [], {}
    changes: dict[int, CaseChange] = {}
    case_labels: dict[int, float] = {}
    for case in cases:
        codes = context.run.outcomes[column, case]
        if pairing and len(ranks := pairing.find_cases(np.array([case]))):
            rank, baseline = ranks[0], pairing.baseline
            difference = pairing.differences[rank]
            if abs(difference) > 0:
                changes[case] = "fixed" if difference > 0 else "broken"
                codes = pairing.candidate.codes[rank]
                case_labels[case] = np.nan if labels is None else labels[rank]
            baseline_requests[case] = _SideRequest(
                int(baseline.cases[rank]), baseline.codes[rank], not difference > 0
            )
        elif case in match.added_cases:
            changes[case] = "added"
        prefers_pass = changes.get(case) == "fixed" and case not in failures
        requests.append(_SideRequest(case, codes, prefers_pass))
    views = await _load_views(db, context.run, context.plan, column, requests)
    baseline_views = await _load_views(
        *(db, match.other, context.other_plan, context.baseline_columns.get(column, 0)),
        list(baseline_requests.values()),
    )
    baseline_sides = dict(zip(baseline_requests, (v.side for v in baseline_views), strict=True))
    return [
        ChangedCase(
            **view._asdict(),
            case=case,
            change=changes.get(case),
            must_pass=bool(is_must_pass[case]),
            result=view.side,
            baseline=baseline_sides.get(case),
            recheck=None
            if np.isnan(label := case_labels.get(case, np.nan))
            else ("confirmed" if label else "noise"),
        )
        for case, view in zip(cases, views, strict=True)
    ]


async def _load_views(
    db: Connection,
    run: Run,
    plan: ExperimentPlan | None,
    column: int,
    requests: Sequence[_SideRequest],
) -> list[_CaseView]:
    """Load the texts of one column for `requests`. `plan` is None for a results file."""
    repeats, views = run.header.design.repeats, []
    for start in range(0, len(requests), _ROWS_PER_QUERY):
        batch = requests[start : start + _ROWS_PER_QUERY]
        indexes = [request.case * repeats + request.choose_repeat() for request in batch]
        if plan:
            rows = await results.load_rows(db, run.header.id, plan, indexes)
            views += await asyncio.to_thread(_convert_rows, rows, batch, column, repeats)
            continue
        file_rows = await results_files.load_rows(db, run.header.id, indexes)
        for index, request in zip(indexes, batch, strict=True):
            row = file_rows[index]
            side = _build_side(request, index, *row.texts[2 * column : 2 * column + 2])
            views.append(_CaseView(row.case_key, row.prompt, row.expected, row.tags, side))
    return views


def _convert_rows(
    rows: list[results.StoredRow], requests: Sequence[_SideRequest], column: int, repeats: int
) -> list[_CaseView]:
    views = []
    for stored_row, request in zip(rows, requests, strict=True):
        row = stored_row.parse_row(repeats)
        side = _build_side(request, row.index, *get_cell_texts(row.cells[column]))
        views.append(_CaseView(cast("UUID", row.case_key), *get_case_texts(row), row.tags, side))
    return views


def _build_side(
    request: _SideRequest, row_index: int, text: str | None, detail: str | None
) -> CaseSide | None:
    code = Code(request.codes[request.choose_repeat()])
    if code == Code.PENDING:
        return None
    return CaseSide(
        passed=int(np.count_nonzero(request.codes == Code.PASSED)),
        cells=int(np.count_nonzero(request.codes != Code.PENDING)),
        row=row_index,
        outcome=cast("Outcome", code.name.lower()),
        text=text or "",
        detail=detail,
    )
