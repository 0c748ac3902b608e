"""Computes the keys that identify a case and its conversation in any file, order or run."""

import json
from collections.abc import Iterable, Mapping
from hashlib import blake2b
from typing import Any, NamedTuple
from uuid import UUID

from abreast.cases.conversation import build_messages
from abreast.cases.fields import FieldPath, is_blank
from abreast.cases.models import FILES_KEY, Case, Cells, Layout
from abreast.files.table_model import normalize_column_name
from abreast.files.values import render_value

_ANNOTATION_NAMES = frozenset(
    map(
        normalize_column_name,
        [
            *("id", "#", "no", "index", "idx", "key", "uid", "uuid", "row", "row id", "case id"),
            *("test id", "task id", "question id", "example id", "sample id", "request id"),
            *("custom id", "note", "notes", "comment", "comments", "remark", "remarks"),
            *("timestamp", "created", "created at", "updated at", "split", "metadata"),
            *("unnamed: 0", "column 1", "label", "explanation", "rationale"),
        ],
    )
)
"""The columns that describe a row, and are not its input."""
_encode_json = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


class RowKeys(NamedTuple):
    input_key: bytes
    """A hash of the request alone."""
    variant_key: bytes
    """A hash of the request and of the row's other input variables."""
    cluster_key: bytes | None
    """None if the case stands alone."""


class KeyResolver:
    """Collects the keys of a set's rows, to tell apart those that differ only in variables."""

    def __init__(self, layout: Layout) -> None:
        self._has_variants = bool(layout.prompts and find_input_fields(layout))
        self._first_variants: dict[int, int] = {}
        self.shared_keys: set[bytes] = set()
        """The input keys that occur with several variant keys."""

    def add_keys(self, keys: RowKeys) -> None:
        if not self._has_variants:
            return
        variant = hash(keys.variant_key)
        if self._first_variants.setdefault(hash(keys.input_key), variant) != variant:
            self.shared_keys.add(keys.input_key)


def resolve_keys(rows: Iterable[RowKeys], shared_keys: set[bytes]) -> tuple[list[UUID], list[UUID]]:
    """Return the case keys and the cluster keys of `rows`."""
    case_keys, cluster_keys = list[UUID](), list[UUID]()
    for keys in rows:
        case_key = UUID(bytes=keys.variant_key if keys.input_key in shared_keys else keys.input_key)
        case_keys.append(case_key)
        cluster_keys.append(UUID(bytes=keys.cluster_key) if keys.cluster_key else case_key)
    return case_keys, cluster_keys


def find_input_fields(layout: Layout) -> dict[str, FieldPath]:
    """Return the fields that have no role and that a template could use, by a hash of the name."""
    return {
        hash_json(normalize_column_name(name)).hex(): layout.resolve_path(name)
        for name in (*layout.columns, *layout.nested_fields)
        if layout.has_no_role(name)
        and normalize_column_name(name.rpartition(".")[2]) not in _ANNOTATION_NAMES
        and not name.startswith("__")
    }


def compute_keys(
    layout: Layout,
    cells: Cells,
    case: Case,
    input_fields: Mapping[str, FieldPath],
    cluster_key: bytes | None = None,
) -> RowKeys:
    """Return the keys of `case`, which was parsed from `cells` without templates."""
    variables = {
        name: text
        for name, path in input_fields.items()
        if (text := render_value(path.get_value(cells))).strip()
    }
    request: list[Any] = [
        build_messages(case.model_copy(update={"files": []}) if case.files else case)
        if case.turns
        else [case.system, variables, case.choices],
        case.turns[1:],
        case.tools,
        [file.get("sha256") for file in cells.get(FILES_KEY) or ()],
    ]
    input_key = hash_json(request)
    variant_key = hash_json([input_key.hex(), variables]) if variables and case.turns else input_key
    if not is_blank(conversation_id := layout.get_value(cells, layout.conversation_id)):
        cluster_key = hash_json(["conversation", render_value(conversation_id)])
    return RowKeys(input_key, variant_key, cluster_key)


def hash_json(value: object) -> bytes:
    """Return a 16-byte hash of `value` that does not depend on the order of object keys."""
    return blake2b(_encode_json(value).encode(), digest_size=16).digest()
