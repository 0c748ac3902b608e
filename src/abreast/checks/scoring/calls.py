"""Parses expected tool calls, and matches an answer's calls with them."""

import ast
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from abreast.checks.scoring.json_values import find_difference, format_json, parse_expected_json
from abreast.checks.scoring.verdict import Verdict

_NAME_PATTERN = re.compile(r"[\w.:-]+")
_ARGUMENT_KEYS = ("arguments", "args", "parameters", "input")


class Call(NamedTuple):
    name: str
    arguments: Mapping[str, Any] | None = None
    """None matches any arguments."""
    has_alternatives: bool = False
    """Whether each argument is a list of accepted values, in which "" allows its omission."""


def parse_calls(text: str) -> list[Call]:
    """Parse tool names, Python calls, or JSON in OpenAI's or BFCL's format. Raises `ValueError`."""
    try:
        value = parse_expected_json(text.strip())
    except ValueError:
        names = [name.strip() for name in text.split(",")]
        if all(map(_NAME_PATTERN.fullmatch, names)):
            return [Call(name) for name in names]
        return _parse_python_calls(text.strip())
    if isinstance(value, dict):
        value = value.get("tool_calls", [value])
    if not isinstance(value, list):
        raise ValueError("it is not a list of calls")
    return [call for item in value for call in _parse_json_item(item)]


def _parse_json_item(item: Any) -> list[Call]:
    if isinstance(item, str) and not item.startswith(("[", '"')):
        return parse_calls(item)
    if isinstance(item, dict):
        item = item["function"] if isinstance(item.get("function"), dict) else item
        if isinstance(item.get("name"), str):
            arguments = next((item[key] for key in _ARGUMENT_KEYS if key in item), None)
            if isinstance(arguments, str):
                arguments = parse_expected_json(arguments or "{}")
            if arguments is None or isinstance(arguments, dict):
                return [Call(item["name"], arguments)]
        elif item and all(isinstance(arguments, dict) for arguments in item.values()):
            return [Call(name, value, _has_alternatives(value)) for name, value in item.items()]
    raise ValueError(f"{format_json(item)} is not a call")


def _has_alternatives(arguments: Mapping[str, Any]) -> bool:
    return all(isinstance(value, list) for value in arguments.values())


def _parse_python_calls(text: str) -> list[Call]:
    with suppress(SyntaxError, TypeError, ValueError, RecursionError, MemoryError):
        body = ast.parse(text, mode="eval").body
        nodes = body.elts if isinstance(body, ast.List | ast.Tuple) else [body]
        calls = [
            Call(
                ast.unparse(node.func),
                {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in node.keywords},
            )
            for node in nodes
            if isinstance(node, ast.Call) and not node.args
        ]
        format_json(calls)  # This raises for a literal that JSON lacks, such as a set.
        if len(calls) == len(nodes):
            return calls
    raise ValueError("it is neither JSON, tool names, nor calls with keyword arguments")


def normalize_name(name: str) -> str:
    """Replace dots, which providers do not allow in the name of a tool."""
    return name.replace(".", "_")


def format_calls(calls: Sequence[Call]) -> str:
    return ", ".join(
        call.name + ("" if call.arguments is None else f"({format_json(call.arguments)})")
        for call in calls
    )


class CallMatcher:
    """Compares calls. An omitted argument equals the default that its tool's schema declares."""

    def __init__(self, tools: Sequence[Mapping[str, Any]], *, ignore_case: bool) -> None:
        self._mode = "ignore_case" * ignore_case
        self.defaults_by_tool: dict[str, dict[str, Any]] = {}
        for tool in tools:
            function = _get_object(tool, "function") or tool
            properties = _get_object(_get_object(function, "parameters"), "properties")
            self.defaults_by_tool[normalize_name(str(function.get("name")))] = {
                name: schema["default"]
                for name, schema in properties.items()
                if isinstance(schema, dict) and "default" in schema
            }

    def score_calls(
        self, calls: Sequence[Call], expected: Sequence[Call], *, ordered: bool, allow_extra: bool
    ) -> Verdict:
        extracted = format_calls(calls) or None
        candidates = [
            [index for index, call in enumerate(calls) if not self._find_mismatch(call, item)]
            for item in expected
        ]
        assignment: dict[int, int] = {}
        missing = [
            item
            for index, item in enumerate(expected)
            if not _assign_call(index, candidates, assignment, set())
        ]
        extra = [call for index, call in enumerate(calls) if index not in assignment]
        if missing:
            return Verdict(False, self._describe_missing_call(missing[0], extra), extracted)
        if extra and not (allow_extra and expected):
            return Verdict(False, f"It makes an unexpected call: {format_calls(extra)}", extracted)
        if ordered and not _is_subsequence(candidates):
            names = ", ".join(call.name for call in expected)
            return Verdict(False, f"Its calls are not in the expected order: {names}", extracted)
        detail = f"It calls {format_calls(expected)}." if expected else "It calls no tool."
        return Verdict(True, detail, extracted)

    def _describe_missing_call(self, expected: Call, extra: Sequence[Call]) -> str:
        for call in extra:
            if normalize_name(call.name) == normalize_name(expected.name):
                return f"In its call of {call.name}, {self._find_mismatch(call, expected)}."
        return f"It does not call {format_calls([expected])}."

    def _find_mismatch(self, call: Call, expected: Call) -> str | None:
        name = normalize_name(expected.name)
        if normalize_name(call.name) != name:
            return "the name differs"
        if expected.arguments is None:
            return None
        if expected.has_alternatives:
            return _find_unaccepted_argument(call.arguments or {}, expected.arguments)
        defaults = self.defaults_by_tool.get(name, {})
        actual = {**defaults, **(call.arguments or {})}
        return find_difference(actual, {**defaults, **expected.arguments}, self._mode, "arguments")


def _get_object(parent: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    return value if isinstance(value := parent.get(key), dict) else {}


def _find_unaccepted_argument(actual: Mapping[str, Any], accepted: Mapping[str, Any]) -> str | None:
    for name in {**accepted, **actual}:
        if name not in accepted:
            return f"arguments.{name} is not expected"
        if name not in actual:
            if "" not in accepted[name]:
                return f"arguments.{name} is missing"
        elif not any(_is_accepted(actual[name], value) for value in accepted[name]):
            value = format_json(actual[name])
            return f"arguments.{name} is {value}, not one of {format_json(accepted[name])}"
    return None


def _is_accepted(actual: Any, accepted: Any) -> bool:
    """Compare as BFCL does, which ignores letter case, spaces and some punctuation in strings."""
    if isinstance(actual, dict) and isinstance(accepted, dict) and _has_alternatives(accepted):
        return not _find_unaccepted_argument(actual, accepted)
    if isinstance(actual, list) and isinstance(accepted, list):
        return len(actual) == len(accepted) and all(
            map(_is_accepted, actual, accepted, strict=True)
        )
    if isinstance(actual, str) and isinstance(accepted, str):
        actual, accepted = (re.sub(r"[ ,./\-_*^]", "", text) for text in (actual, accepted))
    return not find_difference(actual, accepted, "ignore_case")


def _assign_call(
    expected_index: int, candidates: list[list[int]], assignment: dict[int, int], visited: set[int]
) -> bool:
    """Extend the bipartite matching `assignment` along an augmenting path."""
    for index in sorted(candidates[expected_index], key=assignment.__contains__):
        if index not in visited:
            visited.add(index)
            if index not in assignment or _assign_call(
                assignment[index], candidates, assignment, visited
            ):
                assignment[index] = expected_index
                return True
    return False


def _is_subsequence(candidates: list[list[int]]) -> bool:
    position = -1
    for indexes in candidates:
        if not (later := [index for index in indexes if index > position]):
            return False
        position = later[0]
    return True
