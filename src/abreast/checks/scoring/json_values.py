"""Finds and compares JSON values. An answer's invalid JSON is never repaired."""

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from abreast.checks.scoring.statements import find_statements, prepare_answer
from abreast.checks.scoring.text import normalize_text
from abreast.checks.scoring.verdict import Verdict, shorten_text
from abreast.core.model_output import iter_bracketed_spans

_FENCE_PATTERN = re.compile(r"```(?:json[c5]?\b)?(.*?)```", re.DOTALL | re.IGNORECASE)


def parse_strict_json(text: str) -> Any:
    """Parse `text`, or raise `ValueError`, also for NaN and for excessive nesting."""
    try:
        return json.loads(text, parse_constant=_reject_constant)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _reject_constant(constant: str) -> None:
    raise ValueError(f"{constant} is not a valid JSON value")


def parse_expected_json(text: str) -> Any:
    """Parse JSON, or a Python literal as pandas writes it to a CSV file. Raises `ValueError`."""
    try:
        return parse_strict_json(text)
    except ValueError:
        if fence := _FENCE_PATTERN.fullmatch(text.strip()):
            return parse_strict_json(fence[1])
        if text.startswith(("{", "[")) and len(text) < 100_000:
            with suppress(SyntaxError, TypeError, ValueError, RecursionError, MemoryError):
                return json.loads(json.dumps(ast.literal_eval(text)))
        raise


def is_json_container(text: str) -> bool:
    """Return whether the expected value `text` is an object or an array."""
    with suppress(ValueError):
        return text.startswith(("{", "[", "```")) and isinstance(
            parse_expected_json(text), dict | list
        )
    return False


def find_json_values(answer: str) -> list[Any]:
    """Return the whole answer's value, or else those in code fences, or else those in its prose."""
    for texts in ([answer], _FENCE_PATTERN.findall(answer), iter_bracketed_spans(answer)):
        values = []
        for text in texts:
            with suppress(ValueError):
                values.append(parse_strict_json(text))
        if values:
            return values
    return []


def find_difference(actual: Any, expected: Any, mode: str = "", path: str = "$") -> str | None:
    """Describe the first difference. `mode` is "literal", "ignore_case" or empty."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        if missing := [key for key in expected if key not in actual]:
            return f"{path}.{missing[0]} is missing"
        if extra := [key for key in actual if key not in expected]:
            return f"{path}.{extra[0]} is not expected"
        pairs = [(actual[key], expected[key], f"{path}.{key}") for key in expected]
    elif isinstance(expected, list) and isinstance(actual, list):
        if len(actual) != len(expected):
            return f"{path} has {len(actual)} items, not {len(expected)}"
        pairs = [(actual[index], item, f"{path}[{index}]") for index, item in enumerate(expected)]
    elif _normalize_scalar(actual, mode) == _normalize_scalar(expected, mode):
        return None
    else:
        return f"{path} is {format_json(actual)}, not {format_json(expected)}"
    differences = (find_difference(left, right, mode, at) for left, right, at in pairs)
    return next(filter(None, differences), None)


def _normalize_scalar(value: Any, mode: str) -> tuple[bool, Any]:
    if isinstance(value, str) and mode != "literal":
        value = normalize_text(value).casefold() if mode else normalize_text(value)
    return isinstance(value, bool), value


def format_json(value: Any) -> str:
    return shorten_text(json.dumps(value, ensure_ascii=False))


def score_json(answer: str, references: Sequence[str], options: dict[str, bool]) -> Verdict:
    """Compare the answer, or with `embedded` the JSON in it, with `references`."""
    mode = "ignore_case" if options["ignore_case"] else "literal" * options["literal"]
    try:
        accepted = [parse_expected_json(reference) for reference in references]
    except ValueError as error:
        return Verdict(None, f"The expected value is not JSON: {error}")
    try:
        values = [parse_strict_json(answer)]
    except ValueError as error:
        if not options["embedded"] or not (values := find_json_values(answer)):
            return Verdict(False, f"It is not valid JSON: {error}")
    # A citation such as [1] is not a candidate for an expected object.
    values = [value for value in values if type(value) in map(type, accepted)] or values
    if len(values) > 1:
        stated = find_statements(prepare_answer(answer))[:1]
        stated_values = [value for item in stated for value in find_json_values(item.text)]
        values = [value for value in stated_values if value in values] or values
    extracted = format_json(values[-1])
    if any(find_difference(value, values[-1], mode) for value in values[:-1]):
        return Verdict(False, "It is ambiguous, because it holds different JSON values.", extracted)
    differences = [find_difference(values[-1], expected, mode) for expected in accepted]
    if all(differences):
        return Verdict(False, f"Its JSON differs: {differences[0]}.", extracted)
    return Verdict(True, "Its JSON equals the expected value.", extracted)
