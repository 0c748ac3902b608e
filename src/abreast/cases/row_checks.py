"""Parses the checks that a row gives its own case."""

from typing import Any

from abreast.cases.checks import Check, build_check, parse_check
from abreast.cases.fields import decode_container, is_blank, to_list
from abreast.cases.models import Cells, Layout
from abreast.cases.promptfoo_assertions import convert_assertions
from abreast.core import limits
from abreast.core.errors import InvalidInputError
from abreast.files.table_model import normalize_column_name
from abreast.files.values import render_value


def parse_row_checks(layout: Layout, cells: Cells) -> list[Check]:
    """Return the checks in the row's check fields.

    `__expected` and `assert` hold promptfoo's assertions. Any other field holds `KIND[=VALUE]`
    texts, one on each line, or objects of either kind.
    """
    checks: list[Check] = []
    for field in layout.checks:
        if is_blank(value := layout.get_value(cells, field)):
            continue
        if field.startswith("__"):
            checks += convert_assertions(render_value(value).strip())
            continue
        value = decode_container(value)
        is_promptfoo = normalize_column_name(field).rpartition(".")[2].startswith("assert")
        items = value.splitlines() if isinstance(value, str) else to_list(value)
        for item in items[: limits.CHECKS_PER_CASE + 1]:
            checks += [] if is_blank(item) else _parse_item(item, is_promptfoo=is_promptfoo)
    if len(checks) > limits.CHECKS_PER_CASE:
        raise InvalidInputError(f"It has more than {limits.CHECKS_PER_CASE} checks.")
    for check in checks:
        if check.kind in ("python", "case"):
            raise InvalidInputError(f"A {check.kind} check belongs to an experiment, not to a row.")
        if check.model_name:
            raise InvalidInputError("The judge belongs to an experiment. Remove `model_name`.")
    return checks


def _parse_item(item: Any, *, is_promptfoo: bool) -> list[Check]:
    if isinstance(item, dict) and "kind" in item:
        return [build_check(**item)]
    if is_promptfoo or not isinstance(item, str):
        return convert_assertions(item)
    return [parse_check(item.strip())]
