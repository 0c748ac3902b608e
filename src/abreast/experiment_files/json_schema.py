"""Builds the JSON Schema of an experiment file. Run as a module, it prints the schema."""

import json
from functools import cache
from typing import Any

from abreast.experiment_files.models import ExperimentFile


@cache
def build_json_schema() -> dict[str, Any]:
    """Return the models' schema, with the shorthands that their validators accept."""
    schema = ExperimentFile.model_json_schema()
    definitions = schema["$defs"]
    check_fields = definitions["Check"]["properties"]
    kinds = check_fields["kind"]["enum"]
    dashed_kinds = [kind.replace("_", "-") for kind in kinds]
    check_fields["kind"]["enum"] = [
        *dict.fromkeys([*kinds, *dashed_kinds, *(f"not-{kind}" for kind in dashed_kinds)])
    ]
    check_fields["json_schema"]["anyOf"].append({"type": "string"})
    check_fields["value"]["anyOf"].append({"type": ["number", "boolean"]})
    for name, field in definitions["SetSource"]["properties"].items():
        if name.endswith("_column") and field.get("type") == "array":
            field["type"] = ["array", "string"]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **schema,
        "patternProperties": {"^x-": {}},
    }


if __name__ == "__main__":
    print(json.dumps(build_json_schema(), indent=2, ensure_ascii=False))
