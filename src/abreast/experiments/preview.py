"""Describes what an experiment will send and check, before anything is paid for."""

from collections import Counter
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any

from abreast.cases.conversation import build_messages
from abreast.cases.models import Case
from abreast.checks.auto import describe_auto, needs_missing_judge
from abreast.checks.registry import CHECK_KINDS
from abreast.checks.scoring.calls import Call, format_calls
from abreast.core.errors import InvalidInputError
from abreast.db.pool import Connection
from abreast.experiments.models import CasePreview, RequestPreview
from abreast.experiments.paging import RowPager
from abreast.experiments.plan import ExperimentPlan
from abreast.tools.toolset import truncate_text

_MAX_TEXT_LENGTH = 20_000
_MAX_DATA_URL_LENGTH = 100


async def preview_case(db: Connection, plan: ExperimentPlan, case_index: int) -> CasePreview:
    """Return each column's first request for the experiment's case `case_index`."""
    if case_index >= plan.case_count:
        raise InvalidInputError(
            f"case is {case_index}, but the experiment has cases 0 to {plan.case_count - 1}."
        )
    [cases] = await plan.load_cases(db, [case_index * plan.design.repeats])
    requests = [
        RequestPreview(
            messages=_truncate_texts(build_messages(case, setup.context_text)),
            tools=_truncate_texts(case.tools),
            later_turns=_truncate_texts(case.turns[1:]),
        )
        for case, setup in zip(cases, plan.render_setups(cases), strict=True)
    ]
    main_case = cases[plan.main_column]
    calls = [Call(call.name, call.arguments) for call in main_case.expected_calls or ()]
    return CasePreview(
        case=case_index,
        expected=_truncate_texts(main_case.expected),
        expected_calls=_truncate_texts(format_calls(calls)) if calls else None,
        columns=requests,
    )


def list_unused_columns(plan: ExperimentPlan) -> list[str]:
    """Return the set's fields that no column sends, and that no check or tag reads."""
    layout, columns = plan.prompt_set.layout, plan.design.columns
    texts = plan.list_templates()
    replaces_prompts = all(map(plan.get_prompts, range(len(columns))))
    unused_fields = layout.find_unused_columns(texts, replaces_prompts=replaces_prompts)
    is_system_replaced = all(column.context_text for column in columns)
    if layout.system and is_system_replaced and not layout.find_used_fields(texts, [layout.system]):
        unused_fields.append(layout.system)
    return unused_fields


async def count_auto_checks(db: Connection, plan: ExperimentPlan) -> dict[str, int]:
    """Count the cases for which the design's `auto` check chooses each kind, if it has one."""
    counts: Counter[str] = Counter()
    if check := next((check for check in plan.design.checks if check.kind == "auto"), None):
        async for kinds in _iter_cases(db, plan, lambda case: describe_auto([case], check)):
            counts.update(kinds)
    return dict(counts.most_common())


async def require_scorable_case(db: Connection, plan: ExperimentPlan) -> None:
    """Raise an error if an `auto` check without a judge leaves no case that could pass."""
    checks = plan.design.checks
    if not any(check.kind == "auto" and not check.model_name for check in checks):
        return

    def is_scorable(case: Case) -> bool:
        return not any(needs_missing_judge(check, case) for check in checks) and any(
            CHECK_KINDS[check.kind].get_checked_turns(check, case) for check in checks
        )

    async with aclosing(_iter_cases(db, plan, is_scorable)) as results:
        async for result in results:
            if result:
                return
    raise InvalidInputError(
        "The auto check can score no case of this run: an expected answer that is free text needs "
        "a judge. Give the check a judge model (--judge), or use another check, such as similarity."
    )


async def _iter_cases[T](
    db: Connection, plan: ExperimentPlan, convert: Callable[[Case], T]
) -> AsyncGenerator[T]:
    """Yield `convert` of each case of `plan`. The cases are loaded a page at a time."""
    pager = RowPager(plan.case_count, 1)
    for case_indexes in pager:
        for [(value, text_length)] in await plan.map_cases(
            db,
            [index * plan.design.repeats for index in case_indexes],
            lambda case: (convert(case), case.measure_texts()),
            [plan.main_column],
        ):
            pager.text_length += text_length
            yield value


def _truncate_texts(value: Any) -> Any:
    if isinstance(value, str):
        is_data_url = value.startswith("data:") and ";base64," in value[:_MAX_DATA_URL_LENGTH]
        return truncate_text(value, _MAX_DATA_URL_LENGTH if is_data_url else _MAX_TEXT_LENGTH)
    if isinstance(value, list):
        return list(map(_truncate_texts, value))
    if isinstance(value, dict):
        return {key: _truncate_texts(item) for key, item in value.items()}
    return value
