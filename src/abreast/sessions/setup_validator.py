"""Validation that rejects set-ups with an unknown provider or tool source, or an invalid schema."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends

from abreast.core import limits
from abreast.core.errors import InvalidInputError, TooLargeError
from abreast.generation.models import Setup
from abreast.providers.registry import ProviderRegistryDep
from abreast.sessions.models import ChatChange
from abreast.tools.registry import ToolRegistryDep


@dataclass
class SetupValidator:
    providers: ProviderRegistryDep
    tools: ToolRegistryDep

    def validate_setups(self, *chats: Setup | ChatChange) -> None:
        for chat in chats:
            if chat.model_name:
                self.providers.validate_model(chat.model_name)
            self.tools.validate_source_names(chat.tools or ())
        settings = [chat.settings for chat in chats if chat.settings]
        validate_schemas(
            (chat_settings.output_schema for chat_settings in settings), "output_schema"
        )


def validate_schemas(schemas: Iterable[dict[str, Any] | None], field_name: str) -> None:
    """Validate the JSON schemas of one request, and enforce the limit on their total size.

    Equal schemas are counted once. Error messages refer to the schemas as `field_name`.
    """
    distinct_schemas = {json.dumps(schema): schema for schema in schemas if schema}.values()
    if sum(map(_count_schema_nodes, distinct_schemas)) > limits.SCHEMA_NODES:
        raise TooLargeError(
            f"{field_name} is too large. The schemas of one request may hold "
            f"{limits.SCHEMA_NODES:,} objects and booleans."
        )
    for schema in distinct_schemas:
        _validate_schema(schema, field_name)


def _count_schema_nodes(value: Any) -> int:
    """Count the objects and booleans in `value`: each may be a subschema, slow to validate."""
    if isinstance(value, dict):
        return 1 + sum(map(_count_schema_nodes, value.values()))
    return (
        sum(map(_count_schema_nodes, value)) if isinstance(value, list) else isinstance(value, bool)
    )


def _validate_schema(schema: dict[str, Any], field_name: str) -> None:
    import jsonschema

    validator_class = jsonschema.validators.validator_for(
        {"$schema": str(schema.get("$schema"))}, default=jsonschema.Draft202012Validator
    )
    # `check_schema` is not used, because it also requires patterns to be valid Python regexes.
    if error := next(validator_class(validator_class.META_SCHEMA).iter_errors(schema), None):
        error_path, error_message = error.json_path, error.message[:300]
        raise InvalidInputError(
            f"{field_name} is not a JSON schema. At {error_path}: {error_message}"
        )


SetupValidatorDep = Annotated[SetupValidator, Depends()]
