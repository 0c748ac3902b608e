"""Reads an experiment file, in Abreast's format or in promptfoo's."""

import json
from dataclasses import replace
from pathlib import Path

from abreast.core import limits
from abreast.core.errors import InvalidInputError
from abreast.experiment_files.loaded import LoadedExperiment
from abreast.experiment_files.models import ExperimentFile
from abreast.experiment_files.validation import validate_node
from abreast.experiment_files.yaml_nodes import Node, load_yaml_file

_PROMPTFOO_FIELDS = {
    "prompts",
    "providers",
    "targets",
    "tests",
    "defaultTest",
    "scenarios",
    "redteam",
}


def is_experiment_file(path: Path) -> bool:
    """Return whether `path` is an experiment file, and not a prompt set."""
    if path.suffix.lower() in (".yaml", ".yml") or path.name.startswith("promptfooconfig."):
        return True
    if path.suffix.lower() != ".json":
        return False
    try:
        with path.open("rb") as file:
            # A JSON array is a set, which may be large.
            if not file.peek().lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
                return False
            fields = json.loads(file.read(limits.EXPERIMENT_FILE_BYTES)).keys()
    except OSError, ValueError, RecursionError:
        return False
    return bool(fields >= {"set", "columns"} or fields >= {"providers", "prompts"})


def load_experiment_file(path: Path) -> LoadedExperiment:
    """Read and validate the experiment in `path`. No code that it names is run.

    `InvalidInputError` names the file, line and field at fault.
    """
    if path.suffix.lower() not in (".yaml", ".yml", ".json"):
        raise InvalidInputError(f"{path}: Only a YAML or JSON configuration can be run.")
    root = load_yaml_file(path)
    if not isinstance(root.content, dict):
        raise root.create_error(
            "An experiment file is a mapping with `set` and `columns`. A list of cases belongs "
            "under `cases`, in `set`."
        )
    if not root.content.keys() & {"set", "columns"} and root.content.keys() & _PROMPTFOO_FIELDS:
        from abreast.experiment_files.promptfoo.config import convert_config

        return convert_config(root, path.parent)
    # A field that starts with `x-` only holds anchors.
    fields = {name: node for name, node in root.content.items() if not name.startswith("x-")}
    source = fields.get("set")
    if source and isinstance(source.content, dict) and (cases := source.get("cases")):
        fields["set"] = replace(source, content=source.content | {"cases": _keep_spelling(cases)})
    definition = validate_node(
        ExperimentFile, replace(root, content=fields), {"directory": path.parent}
    )
    if definition.set.cases and "name" not in definition.set.model_fields_set:
        definition.set.name = path.name
    return LoadedExperiment(definition, path.parent)


def _keep_spelling(node: Node, depth: int = 0) -> Node:
    """Make a cell such as `1.10` or `010` text, as it is in a CSV file.

    A number inside an object, such as a tool call's argument, stays a number.
    """
    if isinstance(node.content, list):
        return replace(node, content=[_keep_spelling(item, depth) for item in node.content])
    if isinstance(node.content, dict) and not depth:
        cells = {name: _keep_spelling(cell, 1) for name, cell in node.content.items()}
        return replace(node, content=cells)
    if isinstance(node.content, int | float) and json.dumps(node.content) != node.source:
        return replace(node, content=node.source)
    return node
