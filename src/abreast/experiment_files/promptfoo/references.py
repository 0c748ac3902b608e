"""Resolves the `$ref` pointers, globs and `file://` references of a promptfoo configuration."""

import glob
import re
from dataclasses import dataclass, replace
from pathlib import Path

from abreast.core import limits
from abreast.core.errors import InvalidInputError
from abreast.experiment_files.local_files import FILE_SCHEME, read_text_file, resolve_path
from abreast.experiment_files.yaml_nodes import Node, load_yaml_file

DATA_SUFFIXES = (".yaml", ".yml", ".json")
_SCRIPT_PATTERN = re.compile(r"^(exec|package):|\.(py|[cm]?[jt]s|rb|go|sh|bash|pl|exe)(:[\w.]+)?$")
# The `$ref` of a JSON schema belongs to the schema.
_SCHEMA_FIELDS = ("value", "response_format", "tools", "functions")


def reject_script(reference: str) -> None:
    """Raise `InvalidInputError` if `reference` names a program or a remote resource."""
    if _SCRIPT_PATTERN.search(reference) or "://" in reference.removeprefix(FILE_SCHEME):
        raise InvalidInputError(f"Loading from {reference[:200]} has no equivalent.")


def expand_glob(reference: str, directory: Path) -> list[Path]:
    """Return the files that match `reference`, in alphabetical order."""
    path = resolve_path(reference, directory)
    pattern = reference.removeprefix(FILE_SCHEME)
    if not re.search(r"[*?\[]", pattern):
        return [path]
    names = glob.glob(pattern, root_dir=directory, recursive=True)  # noqa: PTH207
    return [directory / name for name in sorted(names) if (directory / name).is_file()]


def require_files(reference: str, directory: Path) -> list[Path]:
    reject_script(reference)
    if paths := expand_glob(reference, directory):
        return paths
    raise InvalidInputError(f"No file matches {reference}.")


def is_file_reference(value: object) -> bool:
    return isinstance(value, str) and value.startswith(FILE_SCHEME)


def load_file_value(reference: str, directory: Path) -> object:
    """Return the data of a JSON or YAML file, or the trimmed text of any other."""
    reject_script(reference)
    path = resolve_path(reference, directory)
    if path.suffix in DATA_SUFFIXES:
        return load_yaml_file(path).to_value()
    return read_text_file(path).strip()


def load_data_node(node: Node, directory: Path) -> Node:
    """Return the document in the file that `node` names, or `node` if it is not a string."""
    if not isinstance(node.content, str):
        return node
    with node.locate_errors():
        reject_script(node.content)
        return resolve_pointers(load_yaml_file(resolve_path(node.content, directory)))


def resolve_pointers(root: Node) -> Node:
    """Return `root` with each `{$ref: "FILE#/POINTER"}` replaced by its target."""
    return _PointerResolver({root.file: root}).resolve_node(root, 0)


@dataclass
class _PointerResolver:
    documents: dict[Path, Node]
    node_count: int = 0

    def resolve_node(self, node: Node, depth: int) -> Node:
        self.node_count += 1
        if depth > limits.JSON_DEPTH or self.node_count > limits.EXPERIMENT_FILE_VALUES:
            raise node.create_error("The $ref pointers are circular, or expand to too many values.")
        if isinstance(node.content, list):
            items = [self.resolve_node(item, depth + 1) for item in node.content]
            return replace(node, content=items)
        if not isinstance(node.content, dict):
            return node
        fields = {
            name: child if name in _SCHEMA_FIELDS else self.resolve_node(child, depth + 1)
            for name, child in node.content.items()
        }
        if not (pointer := fields.pop("$ref", None)):
            return replace(node, content=fields)
        target = self.resolve_node(self._find_target(pointer), depth + 1)
        return replace(node, content=target.require_mapping() | fields) if fields else target

    def _find_target(self, pointer: Node) -> Node:
        file_name, _, fragment = pointer.require_text().partition("#")
        with pointer.locate_errors():
            reject_script(file_name)
            path = resolve_path(file_name, pointer.file.parent) if file_name else pointer.file
            if path not in self.documents:
                self.documents[path] = load_yaml_file(path)
        target = self.documents[path]
        for token in filter(None, fragment.split("/")):
            token = token.replace("~1", "/").replace("~0", "~")
            parent, target = target, target.find_descendant([token])
            if target is parent and token.isdecimal():
                target = parent.find_descendant([int(token)])
            if target is parent:
                raise pointer.create_error(f"Nothing is at {pointer.content}.")
        return target
