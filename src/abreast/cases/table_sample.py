"""Finds a table's fields by name, and reads their values, for the detection of its layout."""

import ast
import io
import tokenize
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

from abreast.cases.fields import FieldPath, decode_container, is_blank, resolve_field
from abreast.cases.message_formats import is_message
from abreast.cases.models import Cells
from abreast.core import limits
from abreast.core.errors import AbreastError, InvalidInputError
from abreast.core.text import exceeds_value_limit, parse_json
from abreast.files.table_model import normalize_column_name
from abreast.files.tables import Table
from abreast.files.values import render_value

_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 200, 4 * limits.MEGABYTE
_MAX_DEPTH, _MAX_CHILDREN = 3, 100
_MAX_LITERAL_LENGTH = 500_000


def decode_cell(value: Any) -> Any:
    """Return the array or object that a text holds as JSON or as pandas writes it, or `value`."""
    value = decode_container(value)
    if not isinstance(value, str) or not value.startswith(("['", "[{'", "{'", '["')):
        return value
    if len(value) > _MAX_LITERAL_LENGTH or exceeds_value_limit(value, limits.JSON_VALUES):
        return value
    try:
        with warnings.catch_warnings(action="ignore"):
            literal = ast.literal_eval(_convert_numpy_syntax(value))
        return parse_json(render_value(literal).encode(errors="surrogatepass"))
    except (
        ValueError,
        TypeError,
        SyntaxError,
        RecursionError,
        MemoryError,
        tokenize.TokenError,
        AbreastError,
    ):
        return value


def _convert_numpy_syntax(text: str) -> str:
    """Add the commas that NumPy omits in `['a' 'b']`, and unwrap `array([...], dtype=object)`."""
    tokens: list[str] = []
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        if not token.string.strip() or token.string == "array":
            continue
        if tokens[-2:] == ["dtype", "="]:
            del tokens[-3:]
            continue
        if tokens and tokens[-1][-1] in "'\"}" and token.string[0] in "'\"{":
            tokens.append(",")
        tokens.append(token.string)
    return " ".join(tokens)


class TableSample:
    """A table, and its first rows."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._columns = tuple(table.columns)
        self.rows: list[Cells] = []
        length = 0
        for cells in islice(self.iter_rows(), _SAMPLE_ROWS):
            self.rows.append(cells)
            if (length := length + len(repr(list(cells.values())))) > _SAMPLE_CHARACTERS:
                break
        self._values: dict[str, list[Any]] = {}
        self._children: dict[str | None, dict[str, str]] = {
            None: {normalize_column_name(column): column for column in self._columns}
        }

    def iter_rows(self) -> Iterator[Cells]:
        """Read the whole table again, without its invalid rows."""
        return (row.cells for row in self.table.iter_rows() if not row.error)

    @cached_property
    def is_text(self) -> bool:
        """Whether the cells are all text, so that a list can only be written as JSON in one."""
        return all(isinstance(cell, str) for cells in self.rows for cell in cells.values())

    def get_path(self, field: str) -> FieldPath:
        return resolve_field(field, self._columns) or FieldPath(field)

    def read_value(self, cells: Cells, field: str) -> Any:
        """Return the decoded value of `field` in `cells`."""
        path = self.get_path(field)
        return decode_cell(path.get_value({path.column: decode_cell(cells.get(path.column))}))

    def get_values(self, field: str) -> list[Any]:
        """Return the decoded values of `field` in the first rows, except the blank ones."""
        if field not in self._values:
            values = (self.read_value(cells, field) for cells in self.rows)
            self._values[field] = [value for value in values if not is_blank(value)]
        return self._values[field]

    def iter_values(self, field: str) -> Iterator[Any]:
        """Yield what `get_values` returns, but for the whole table."""
        values = (self.read_value(cells, field) for cells in self.iter_rows())
        return (value for value in values if not is_blank(value))

    def get_children(self, parent: str | None) -> dict[str, str]:
        """Map the normalised keys of the object in `parent`, or of the row, to their fields."""
        if parent is not None and parent not in self._children:
            values = self.get_values(parent)
            is_object = all(isinstance(value, dict) and not is_message(value) for value in values)
            keys = dict.fromkeys(key for value in values if is_object for key in value)
            self._children[parent] = {
                normalize_column_name(key): f"{parent}.{key}"
                for key in islice(keys, _MAX_CHILDREN)
                if self.get_path(f"{parent}.{key}").steps[-1:] == (key,)
            }
        return self._children[parent]

    def iter_objects(self) -> Iterator[str | None]:
        """Yield None, for the row, and then the fields that hold objects, breadth first."""
        level: list[str | None] = [None]
        for _ in range(_MAX_DEPTH + 1):
            yield from level
            fields = (field for parent in level for field in self.get_children(parent).values())
            level = list(islice(filter(self.get_children, fields), _MAX_CHILDREN))

    def find_field(
        self,
        names: Sequence[str],
        parents: Sequence[str | None],
        accept: Callable[[str], bool] = bool,
    ) -> str | None:
        """Return the accepted field with the earliest of `names`, in the earliest of `parents`."""
        for parent in parents:
            children = self.get_children(parent)
            for name in names:
                field = (
                    children.get(normalize_column_name(name))
                    if parent
                    else self.table.find_column(name)
                )
                if field and accept(field):
                    return field
        return None

    def require_field(self, name: str) -> str:
        """Return the field that a user's `name` denotes, or raise `InvalidInputError`."""
        if column := name if name in self._columns else self.table.find_column(name):
            return column
        if resolve_field(name, self._columns) and any(True for _ in self.iter_values(name)):
            return name
        raise InvalidInputError(f"It has no column named {name}, only: {', '.join(self._columns)}.")
