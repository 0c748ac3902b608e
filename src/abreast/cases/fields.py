"""Resolves the name of a field, which is a column or a path into one, such as `answers.text[0]`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from abreast.core.errors import AbreastError
from abreast.core.text import parse_json
from abreast.files.table_model import normalize_column_name

_STEP_PATTERN = re.compile(r"""\.([^.\[\]|]+)|\[\s*(?:(-?\d{1,9})|"([^"]*)"|'([^']*)')\s*\]""")
_PATH_PATTERN = re.compile(rf"(?:{_STEP_PATTERN.pattern})+")
_INDEX_PATTERN = re.compile(r"-?\d{1,9}")


@dataclass(frozen=True, slots=True)
class FieldPath:
    column: str
    steps: tuple[str, ...] = ()
    """The keys and indexes to follow inside the column's value."""

    def get_value(self, cells: Mapping[str, Any]) -> Any:
        """Return the field's value in `cells`, or None. Text that holds JSON is entered too."""
        value = cells.get(self.column)
        for step in self.steps:
            value = _get_child(decode_container(value), step)
        return value

    def overlaps_path(self, other: FieldPath) -> bool:
        """Return whether the two fields are the same, or one is inside the other."""
        return self.column == other.column and all(
            normalize_column_name(step) == normalize_column_name(other_step)
            for step, other_step in zip(self.steps, other.steps, strict=False)
        )


@lru_cache(maxsize=256)
def resolve_field(name: str, columns: tuple[str, ...]) -> FieldPath | None:
    """Return the field that `name` denotes, or None. The longest matching column name wins."""
    if name in columns:
        return FieldPath(name)
    columns_by_key = {normalize_column_name(column): column for column in reversed(columns)}
    for end in reversed(range(1, len(name) + 1)):
        if end < len(name) and not (name[end] in ".[" and _PATH_PATTERN.fullmatch(name, end)):
            continue
        prefix = name[:end]
        if (
            column := prefix
            if prefix in columns
            else columns_by_key.get(normalize_column_name(prefix))
        ):
            steps = _STEP_PATTERN.findall(name, end)
            return FieldPath(column, tuple("".join(groups) for groups in steps))
    return None


def decode_container(value: Any) -> Any:
    """Return the array or object that the text `value` holds as JSON, or else `value`."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        try:
            return parse_json(value.encode())
        except ValueError, AbreastError:
            return value
    return value


def is_blank(value: object) -> bool:
    """Return whether `value` is null, whitespace, or an empty array or object."""
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, list | dict) and not value)


def to_list(value: Any) -> list[Any]:
    """Return a list unchanged, a blank value as `[]`, and any other value in a list."""
    return value if isinstance(value, list) else [] if is_blank(value) else [value]


def _get_child(value: Any, step: str) -> Any:
    if isinstance(value, dict):
        if step in value:
            return value[step]
        key = normalize_column_name(step)
        return next(
            (child for name, child in value.items() if normalize_column_name(name) == key), None
        )
    if isinstance(value, list) and _INDEX_PATTERN.fullmatch(step):
        return value[int(step)] if -len(value) <= int(step) < len(value) else None
    return None
