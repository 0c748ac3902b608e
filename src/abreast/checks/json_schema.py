"""Checks that the last answer is JSON and conforms to the schema, if the check has one."""

import re
from contextlib import suppress
from typing import Any, override

from abreast.cases import templates
from abreast.cases.checks import Check
from abreast.cases.models import Case
from abreast.checks.base import AnsweredTurn, CheckServices, LastTurnCheckKind, get_options
from abreast.checks.models import CheckResult
from abreast.checks.scoring.json_values import parse_strict_json


class JsonSchemaCheck(LastTurnCheckKind):
    @override
    async def score_turn(
        self, check: Check, turn: AnsweredTurn, services: CheckServices
    ) -> CheckResult:
        schema = _render_schema(check.json_schema or {}, turn.case)
        return await services.worker.run_check(
            "schemas.score_schema", turn.answer, schema, get_options(check)
        )


def _render_schema(node: Any, case: Case, key: str = "") -> Any:
    """Substitute the variables of `case` in each string of the schema `node`."""
    if isinstance(node, str):
        quote = re.escape if key == "pattern" else str
        return templates.render_template(node, case.variables, quote, case.values)
    if isinstance(node, list):
        if key == "enum":
            return [value for item in node for value in _list_readings(item, case)]
        return [_render_schema(item, case) for item in node]
    if not isinstance(node, dict):
        return node
    rendered = {name: _render_schema(value, case, name) for name, value in node.items()}
    if "const" in node and len(readings := _list_readings(node["const"], case)) > 1:
        del rendered["const"]
        rendered["allOf"] = [*rendered.get("allOf", ()), {"enum": readings}]
    return rendered


def _list_readings(constant: Any, case: Case) -> list[Any]:
    """Return the rendered `constant` and, if it is one variable that holds JSON, that value too."""
    readings = [_render_schema(constant, case)]
    if isinstance(constant, str) and re.fullmatch(r"\{\{[^{}]+\}\}", constant):
        with suppress(ValueError):
            readings.append(parse_strict_json(readings[0]))
    return readings
