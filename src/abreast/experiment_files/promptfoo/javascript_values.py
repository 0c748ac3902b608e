"""Converts JSON values as JavaScript does, so that templates render as in Nunjucks."""

import json
import math
import operator
import re
from decimal import Decimal
from typing import Any

from jinja2 import Undefined

from abreast.core.errors import InvalidInputError

WHITESPACE = " \t\n\v\f\r\xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff" + "".join(
    map(chr, range(0x2000, 0x200B))
)
"""The characters that `String.prototype.trim` removes."""
_NUMBER_PATTERN = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_COMPARISONS = {"eq": operator.eq, "gt": operator.gt, "gteq": operator.ge}
_COMPARISONS |= {"lt": operator.lt, "lteq": operator.le}


def is_nullish(value: object) -> bool:
    return value is None or isinstance(value, Undefined)


def is_truthy(value: object) -> bool:
    return isinstance(value, list | dict) or (bool(value) and value == value)


def format_value(value: object) -> str:
    """Return the text of `{{ value }}`."""
    if isinstance(value, str):
        return value
    if is_nullish(value):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return _format_number(float(value))
    if isinstance(value, list):
        return ",".join(map(format_value, value))
    if isinstance(value, dict):
        return "[object Object]"
    raise InvalidInputError("The template prints a value that is not JSON.")


def convert_to_string(value: object) -> str:
    """Return `String(value)`."""
    if is_nullish(value):
        return "null" if value is None else "undefined"
    return format_value(value)


def _format_number(number: float) -> str:
    if not math.isfinite(number):
        return json.dumps(number)
    if number == 0 or 1e-6 <= abs(number) < 1e21:
        return format(Decimal(repr(number + 0)).normalize(), "f")
    return re.sub(r"e([-+])0", r"e\1", repr(number))


def convert_to_number(value: object) -> float:
    """Return `Number(value)`."""
    if isinstance(value, int | float):
        return value
    text = "" if value is None else convert_to_string(value).strip(WHITESPACE)
    return float(text or 0) if not text or _NUMBER_PATTERN.fullmatch(text) else math.nan


def list_entries(mapping: dict[str, Any]) -> list[tuple[str, Any]]:
    """Return `Object.entries(mapping)`, which has the integer keys first, in ascending order."""
    return sorted(
        mapping.items(),
        key=lambda entry: (
            int(entry[0]) if re.fullmatch("0|[1-9][0-9]{0,8}", entry[0]) else math.inf
        ),
    )


def dump_json(value: object, indent: int = 0, level: int = 0) -> str:
    """Return `JSON.stringify(value, null, indent)`."""
    if isinstance(value, dict):
        brackets, colon = "{}", ": " if indent else ":"
        items = [
            dump_json(key) + colon + dump_json(item, indent, level + 1)
            for key, item in list_entries(value)
        ]
    elif isinstance(value, list):
        brackets, items = "[]", [dump_json(item, indent, level + 1) for item in value]
    elif isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    else:
        return "null" if is_nullish(value) else format_value(value)
    if not indent or not items:
        return brackets[0] + ",".join(items) + brackets[1]
    outer, inner = ("\n" + " " * indent * depth for depth in (level, level + 1))
    return brackets[0] + inner + f",{inner}".join(items) + outer + brackets[1]


def compare_values(left: Any, operator_name: str, right: Any) -> bool:
    """Apply the loose comparison that Jinja's parser calls `operator_name`."""
    if operator_name in ("ne", "notin"):
        return not compare_values(left, "eq" if operator_name == "ne" else "in", right)
    if operator_name == "in":
        if isinstance(right, list):
            return any(
                item == left and isinstance(item, bool) == isinstance(left, bool) for item in right
            )
        return convert_to_string(left) in right
    if operator_name == "eq":
        if is_nullish(left) or is_nullish(right):
            return is_nullish(left) and is_nullish(right)
        if isinstance(left, list | dict) and isinstance(right, list | dict):
            return left is right
    if all(isinstance(value, str | list | dict) for value in (left, right)):
        left, right = format_value(left), format_value(right)
    else:
        left, right = convert_to_number(left), convert_to_number(right)
    return bool(_COMPARISONS[operator_name](left, right))


def apply_arithmetic(left: object, symbol: str, right: object) -> object:
    """Apply `+`, `-`, `*`, `/` or `%`."""
    if symbol == "+" and any(isinstance(value, str | list | dict) for value in (left, right)):
        return convert_to_string(left) + convert_to_string(right)
    operations = {"+": operator.add, "-": operator.sub, "*": operator.mul}
    operation = (operations | {"/": operator.truediv, "%": math.fmod})[symbol]
    return operation(float(convert_to_number(left)), float(convert_to_number(right)))
