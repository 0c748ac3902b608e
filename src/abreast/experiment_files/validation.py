"""Validates YAML nodes as a model, with errors that name the file, line and field."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import cache
from typing import Any

from pydantic import BaseModel, ValidationError

from abreast.core.text import sanitize_json
from abreast.experiment_files.yaml_nodes import LocatedError, Node

_MAX_ERRORS = 5


def validate_node[T: BaseModel](
    model_type: type[T], node: Node, context: Mapping[str, object] | None = None
) -> T:
    """Validate `node` as `model_type`.

    Where text is expected, an unquoted number or boolean is taken as written, such as `1.10`.
    """
    text_nodes: set[int] = set()
    while True:
        try:
            value = sanitize_json(node.to_value(lambda scalar: id(scalar) in text_nodes))
            return model_type.model_validate(value, context=context)
        except ValidationError as validation_error:
            errors = validation_error.errors()
        new_text_nodes = {
            id(scalar)
            for error in errors
            if error["type"] == "string_type"
            and isinstance((scalar := node.find_descendant(error["loc"])).content, int | float)
        }
        if new_text_nodes <= text_nodes:
            messages = _iter_messages(model_type, node, errors[:_MAX_ERRORS])
            raise LocatedError("\n".join(dict.fromkeys(messages)))
        text_nodes.update(new_text_nodes)


def _iter_messages(
    model_type: type[BaseModel], root: Node, errors: Sequence[Mapping[str, Any]]
) -> Iterator[str]:
    for error in errors:
        name = str(error["loc"][-1]) if error["loc"] else ""
        message = error["msg"].removeprefix("Value error, ").removesuffix(".") + "."
        if error["type"] == "missing":
            message = f"The field {name} is required."
        elif error["type"] == "model_type":
            message = "Expected a mapping of fields."
        elif error["type"] == "extra_forbidden":
            message = f"There is no field {name} here."
            if matches := get_close_matches(name, _list_field_names(model_type) - {name}, 1):
                message += f" Did you mean {matches[0]}?"
        yield str(root.find_descendant(error["loc"]).create_error(message))


@cache
def _list_field_names(model_type: type[BaseModel]) -> frozenset[str]:
    schema = model_type.model_json_schema()
    definitions = (schema, *schema.get("$defs", {}).values())
    return frozenset(name for item in definitions for name in item.get("properties", ()))
