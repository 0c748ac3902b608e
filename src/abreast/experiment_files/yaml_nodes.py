"""Parses YAML into nodes that keep their file, line and source text, for error messages.

Scalars follow YAML 1.2's core schema. PyYAML's own loaders follow 1.1, in which `no` is a boolean,
`010` is 8 and `12:30` is 750, so only its parser is used.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from abreast.core import limits
from abreast.core.errors import InvalidInputError
from abreast.experiment_files.local_files import read_text_file

_CONSTANTS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_INTEGER_PATTERN = re.compile(r"[-+]?[0-9]{1,100}|(0o[0-7]{1,100}|0x[0-9a-fA-F]{1,100})")
_FLOAT_PATTERN = re.compile(r"[-+]?(\.[0-9]{1,100}|[0-9]{1,100}(\.[0-9]*)?)([eE][-+]?[0-9]{1,3})?")
_STRING_TAGS = ("!", "tag:yaml.org,2002:str")
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@dataclass(frozen=True, slots=True)
class Node:
    """A YAML value. The `content` of a mapping or a sequence holds further nodes."""

    content: Any
    file: Path
    line: int
    path: str = ""
    """The field's name in the document, such as `columns[0].model`."""
    source: str = ""
    """A scalar's text as written, such as `1.10` for the number 1.1."""

    def get(self, key: str) -> Node | None:
        """Return the value of `key` in this mapping, or None if it is absent or null."""
        child = self.require_mapping().get(key)
        return None if child is None or child.content is None else child

    def require_field(self, key: str) -> Node:
        if child := self.get(key):
            return child
        raise self.create_error(f"The field {key} is required.")

    def require_mapping(self) -> dict[str, Node]:
        if not isinstance(self.content, dict):
            raise self.create_error("Expected a mapping of fields.")
        return self.content

    def require_text(self) -> str:
        if not isinstance(self.content, str):
            raise self.create_error("Expected a string.")
        return self.content

    def list_items(self) -> list[Node]:
        """Return the items of a sequence, or else this node as the only item."""
        return self.content if isinstance(self.content, list) else [self]

    def find_descendant(self, location: Sequence[str | int]) -> Node:
        """Return the deepest node along the Pydantic error `location`."""
        node = self
        for part in location:
            if isinstance(node.content, dict):
                node = node.content.get(part, node)
            elif isinstance(node.content, list) and isinstance(part, int):
                node = node.content[part] if part < len(node.content) else node
        return node

    def to_value(self, keeps_source: Callable[[Node], bool] | None = None) -> Any:
        """Return the content as JSON values. A scalar for which `keeps_source` holds is text."""
        if isinstance(self.content, dict):
            return {key: child.to_value(keeps_source) for key, child in self.content.items()}
        if isinstance(self.content, list):
            return [child.to_value(keeps_source) for child in self.content]
        return self.source if keeps_source and keeps_source(self) else self.content

    def wrap_value(self, value: object) -> Node:
        """Return the JSON `value` as nodes with this node's location. Nodes in it are kept."""
        if isinstance(value, Node):
            return value
        if isinstance(value, dict):
            value = {key: self.wrap_value(item) for key, item in value.items()}
        elif isinstance(value, list):
            value = [self.wrap_value(item) for item in value]
        return replace(
            self, content=value, source=str(value) if isinstance(value, int | float) else ""
        )

    def reject_other_fields(self, *names: str) -> None:
        """Raise an error for the first non-null field of this mapping that is not in `names`."""
        for name, child in self.require_mapping().items():
            if name not in names and child.content is not None:
                raise child.create_error(f"The field {name} has no equivalent in Abreast.")

    @contextmanager
    def locate_errors(self) -> Iterator[None]:
        """Add this node's location to an `InvalidInputError` that has none."""
        try:
            yield
        except LocatedError:
            raise
        except InvalidInputError as error:
            raise self.create_error(error) from None

    def create_error(self, message: object) -> LocatedError:
        field_suffix = f", {self.path}" if self.path else ""
        return LocatedError(f"{self.file}, line {self.line}{field_suffix}: {message}")


class LocatedError(InvalidInputError):
    """An error whose message starts with the file, line and field."""


def load_yaml_file(path: Path) -> Node:
    return parse_yaml(read_text_file(path), path)


def parse_yaml(text: str, file: Path) -> Node:
    """Parse the one YAML or JSON document in `text`. Errors name `file`."""
    try:
        return _Composer(yaml.parse(text, _Loader), file).compose_document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        context = f" {error.context}" if error.context else ""
        raise Node(None, file, line).create_error(
            f"Invalid YAML: {error.problem}{context}."
        ) from None
    except yaml.YAMLError as error:
        raise LocatedError(f"{file}: Invalid YAML: {str(error).splitlines()[0]}.") from None


def resolve_plain_scalar(text: str) -> str | int | float | None:
    """Return the value of the unquoted scalar `text`."""
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    if match := _INTEGER_PATTERN.fullmatch(text):
        return int(text, 0 if match[1] else 10)
    return float(text) if _FLOAT_PATTERN.fullmatch(text) and math.isfinite(float(text)) else text


@dataclass
class _Composer:
    events: Iterator[Any]
    file: Path
    anchors: dict[str, tuple[Node, int]] = field(default_factory=dict)
    """Each anchor's node and its expanded size."""
    expanded_size: int = 0
    """The characters and values so far, with each alias counted as what it repeats."""

    def compose_document(self) -> Node:
        root = None
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                node = self._compose_node(event, "", 0)
                if root:
                    raise node.create_error("The file may hold only one YAML document.")
                root = node
        return root or Node(None, self.file, 1)

    def _compose_node(self, event: Any, path: str, depth: int) -> Node:
        node, start_size = (
            Node(None, self.file, event.start_mark.line + 1, path),
            self.expanded_size,
        )
        if depth > limits.JSON_DEPTH:
            raise replace(node, path="").create_error(f"Values may nest {limits.JSON_DEPTH} deep.")
        if isinstance(event, yaml.AliasEvent):
            return self._resolve_alias(event.anchor or "", node)
        if event.tag and event.tag not in _STRING_TAGS:
            raise node.create_error(f"The YAML tag {event.tag} is not supported.")
        content: object
        source = event.value if isinstance(event, yaml.ScalarEvent) else ""
        self.expanded_size += 1 + len(source)
        if isinstance(event, yaml.ScalarEvent):
            content = source if event.style or event.tag else resolve_plain_scalar(source)
        elif isinstance(event, yaml.SequenceStartEvent):
            content = [
                self._compose_node(item, f"{path}[{index}]", depth + 1)
                for index, item in enumerate(self._iter_child_events())
            ]
        else:
            content = self._compose_mapping(path, depth + 1)
        node = Node(content, self.file, node.line, path, source)
        if event.anchor:
            self.anchors[event.anchor] = node, self.expanded_size - start_size
        return node

    def _resolve_alias(self, anchor: str, location: Node) -> Node:
        if anchor not in self.anchors:
            raise location.create_error(f"The anchor &{anchor} is not defined before its alias.")
        node, size = self.anchors[anchor]
        self.expanded_size += size
        if self.expanded_size > limits.EXPERIMENT_FILE_BYTES:
            max_megabytes = limits.EXPERIMENT_FILE_BYTES // limits.MEGABYTE
            raise location.create_error(f"The aliases expand to more than {max_megabytes} MB.")
        return node

    def _iter_child_events(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def _compose_mapping(self, path: str, depth: int) -> dict[str, Node]:
        fields: dict[str, Node] = {}
        merged_fields: dict[str, Node] = {}
        for key_event in self._iter_child_events():
            key = self._compose_node(key_event, path, depth)
            if isinstance(key.content, dict | list):
                raise key.create_error("A value that starts with {{ must be in quotes.")
            name = key.source
            value = self._compose_node(next(self.events), f"{path}.{name}".lstrip("."), depth)
            if name in fields:
                raise key.create_error(f"The field {name} is given twice.")
            if name == "<<":
                for mapping in value.list_items():
                    merged_fields = mapping.require_mapping() | merged_fields
            else:
                # A nested block starts below its key, but an error should point at the key.
                is_block = isinstance(value.content, dict | list) and value.line > key.line
                fields[name] = replace(value, line=key.line) if is_block else value
        return merged_fields | fields
