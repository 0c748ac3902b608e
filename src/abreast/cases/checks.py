"""Defines a check, and parses the `KIND[=VALUE]` syntax of the command line."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, Self, get_args

from pydantic import Field, ValidationError, model_validator

from abreast.core import limits
from abreast.core.errors import InvalidInputError
from abreast.core.fields import ModelName, PromptText
from abreast.core.schema import Input, describe_errors

CheckKindName = Literal[
    "auto",
    "equals",
    "contains",
    "number",
    "choice",
    "json",
    "tool_call",
    "regex",
    "json_schema",
    "similarity",
    "edit_distance",
    "judge",
    "word_count",
    "cost",
    "latency",
    "python",
    "case",
]
LIMIT_KINDS = ("cost", "latency", "word_count")
_VALUELESS_KINDS = (*LIMIT_KINDS, "json_schema", "case")
# `ignore_case` and `threshold` are absent, because stored designs have them on any kind.
_KINDS_BY_FIELD: Mapping[str, tuple[str, ...]] = {
    "values": ("auto", "equals", "contains", "number", "choice", "json", "regex", "similarity"),
    "require_all": ("contains", "regex"),
    "literal": ("equals", "contains", "regex", "json", "json_schema"),
    "at_start": ("contains",),
    "embedded": ("json_schema",),
    "json_schema": ("json_schema",),
    "tolerance": ("number",),
    "ordered": ("tool_call",),
    "minimum": ("word_count", "python"),
    "maximum": (*LIMIT_KINDS, "edit_distance"),
    "model_name": ("judge", "case", "auto"),
    "version": ("python",),
}
_LIMIT_PATTERN = re.compile(r"\s*\$?(\d+\.?\d*|\.\d+)\s*(ms|s)?\s*")


class Check(Input):
    kind: CheckKindName
    value: PromptText | None = None
    """The text to compare the last answer with, which may contain `{{variables}}`.

    If it is omitted, each answer is compared with its expected answer. For a `judge` check, it is
    the rubric. For a `python` check, it is the function, such as `checks.py:is_polite`.
    """
    values: list[PromptText] = Field(default=[], max_length=limits.VALUES_PER_CHECK)
    """Several texts in place of `value`. The answer passes if it matches any of them."""
    require_all: bool = False
    """Whether the answer must match all of `values`."""
    name: str | None = Field(default=None, min_length=1, max_length=200)
    """The label of the check in results."""
    negate: bool = False
    """Whether to invert the result. A check that could not run is not inverted."""
    ignore_case: bool = False
    literal: bool = False
    """Whether to take the texts exactly as they are.

    Word boundaries, Unicode normalisation, trimming and the escaping of variables in a regular
    expression are off, and JSON must be the whole answer.
    """
    at_start: bool = False
    """Whether a `contains` check requires the text at the start of the answer."""
    json_schema: dict[str, Any] | None = None
    """The schema of a `json_schema` check. If it is omitted, any valid JSON passes."""
    embedded: bool = False
    """Whether a `json_schema` check accepts JSON that has other text around it."""
    tolerance: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    """The largest absolute difference that passes a `number` check."""
    ordered: bool = False
    """Whether a `tool_call` check requires the calls in the expected order."""
    threshold: float = Field(default=0.8, ge=-1, le=1)
    """The minimum cosine similarity that passes a `similarity` check."""
    minimum: float | None = Field(default=None, allow_inf_nan=False)
    """The lowest `word_count`, or the lowest number from a `python` check, that passes."""
    maximum: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    """The highest `cost` (US dollars), `latency` (ms), `word_count` or `edit_distance` to pass."""
    model_name: ModelName | None = None
    """The model of a `judge` check, or the judge that an `auto` or `case` check may use."""
    version: str | None = Field(default=None, max_length=200)
    """Identifies the code of a `python` check, so that only that code gives its scores."""

    @model_validator(mode="after")
    def _validate_kind_fields(self) -> Self:
        kind = self.kind
        for field, kinds in _KINDS_BY_FIELD.items():
            value = getattr(self, field)
            if kind not in kinds and value is not None and value is not False and value != []:
                raise ValueError(f"Only a {' or '.join(kinds)} check takes `{field}`")
        if self.value is not None and (
            kind in _VALUELESS_KINDS or self.values or not (self.literal or self.value.strip())
        ):
            raise ValueError(f"Omit the value of this {kind} check")
        if kind == "python" and not self.value:
            raise ValueError("A python check needs a function, such as checks.py:is_polite")
        if kind in _KINDS_BY_FIELD["maximum"] and self.maximum is None and self.minimum is None:
            raise ValueError(f"A {kind} check needs a `maximum`")
        return self

    @property
    def has_value(self) -> bool:
        return self.value is not None or bool(self.values)

    @property
    def needs_expected(self) -> bool:
        """Return whether the check is meaningless for a case without expected values."""
        return not self.has_value and self.kind not in (*_VALUELESS_KINDS, "judge")

    @property
    def label(self) -> str:
        """Return `name`, or else the kind as it is written on the command line."""
        return self.name or "not-" * self.negate + self.kind.replace("_", "-")

    def list_templates(self) -> list[str]:
        """Return the texts of the check in which `{{variables}}` are substituted."""
        if self.kind == "python":
            return []
        return [*filter(None, [self.value]), *self.values, *_iter_strings(self.json_schema)]


def _iter_strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iter_strings(item)


def build_check(**fields: Any) -> Check:
    """Return the check with `fields`, or raise `InvalidInputError`."""
    try:
        return Check(**fields)
    except ValidationError as error:
        reason = describe_errors(error.errors()).removeprefix(": ")
        raise InvalidInputError(f"The {fields.get('kind')} check is invalid. {reason}.") from None


def parse_check(
    text: str,
    *,
    judge: str | None = None,
    threshold: float = 0.8,
    ignore_case: bool = False,
    load_schema: Callable[[str], Any] | None = None,
) -> Check:
    """Parse `[not-]KIND[=VALUE]`, such as `number`, `not-contains=sorry` or `latency=2s`.

    `judge`, `threshold` and `ignore_case` are applied to the kinds that use them. The value of
    `json-schema` is JSON, or a path for `load_schema`, which only a client may pass.
    """
    name, has_value, value = text.partition("=")
    name = name.strip().replace("_", "-")
    kind = name.removeprefix("not-").replace("-", "_")
    fields: dict[str, Any] = {"negate": name.startswith("not-")}
    if kind == "tool_call_ordered":
        kind, fields["ordered"] = "tool_call", True
    if kind not in get_args(CheckKindName):
        names = ", ".join(get_args(CheckKindName)).replace("_", "-")
        raise InvalidInputError(f"There is no check named {name[:100]}, only: {names}.")
    if kind in LIMIT_KINDS or kind == "edit_distance":
        fields["maximum"] = _parse_limit(kind, value)
    elif kind == "json_schema" and has_value:
        fields["json_schema"] = _parse_schema(value, load_schema)
    elif has_value:
        fields["value"] = value
    if kind in _KINDS_BY_FIELD["model_name"]:
        fields["model_name"] = judge
    if kind == "similarity":
        fields["threshold"] = threshold
    elif kind in ("equals", "contains", "regex", "auto", "json", "tool_call", "edit_distance"):
        fields["ignore_case"] = ignore_case
    return build_check(kind=kind, **fields)


def _parse_limit(kind: str, value: str) -> float:
    match = _LIMIT_PATTERN.fullmatch(value)
    if not match or (match[2] and kind != "latency"):
        example = {"cost": "0.01, in US dollars", "latency": "2s or latency=500ms"}.get(kind, "5")
        name = kind.replace("_", "-")
        raise InvalidInputError(f"The {name} check needs a limit, such as {name}={example}.")
    return float(match[1]) * (1000 if match[2] == "s" else 1)


def _parse_schema(value: str, load_schema: Callable[[str], Any] | None) -> Any:
    try:
        if load_schema and not value.lstrip().startswith("{"):
            return load_schema(value)
        return json.loads(value)
    except (OSError, ValueError, RecursionError) as error:
        raise InvalidInputError(f"Cannot read the schema in {value[:200]}: {error}") from None
