"""Validates an answer against a JSON Schema. Only the check worker imports this module."""

from typing import Any

import jsonschema
import referencing

from abreast.checks.scoring.json_values import find_json_values, format_json, parse_strict_json
from abreast.checks.scoring.verdict import Verdict
from abreast.core.model_output import iter_bracketed_spans


def score_schema(answer: str, schema: dict[str, Any], options: dict[str, bool]) -> Verdict:
    """Pass if the answer, or with `embedded` any JSON in it, conforms to `schema`."""
    if not options["embedded"]:
        try:
            values = [parse_strict_json(answer)]
        except ValueError as error:
            return Verdict(False, f"It is not JSON: {error}")
    elif options["literal"]:
        spans = iter_bracketed_spans(answer, "{")
        values = [value for span in spans for value in find_json_values(span)]
    else:
        values = [value for value in find_json_values(answer) if isinstance(value, dict | list)]
    validator_class = jsonschema.validators.validator_for(schema)
    format_checker = validator_class.FORMAT_CHECKER if options["literal"] else None
    # With an empty registry, no `$ref` is fetched from the network or the disk.
    validator = validator_class(
        schema, registry=referencing.Registry(), format_checker=format_checker
    )
    verdict = Verdict(False, "It holds no valid JSON.")
    for value in values:
        if not (violation := next(validator.iter_errors(value), None)):
            detail = "Its JSON conforms to the schema." if schema else "Its JSON is valid."
            return Verdict(True, detail, format_json(value))
        detail = f"At {violation.json_path}: {violation.message}"
        verdict = Verdict(False, detail, format_json(value))
    return verdict
