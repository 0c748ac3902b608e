"""Converts promptfoo's assertions to checks that pass and fail the same answers."""

import json
import re
from collections.abc import Mapping
from typing import Any

from abreast.cases.checks import Check, build_check
from abreast.core.errors import InvalidInputError

_CONTAINS_PATTERN = re.compile(r"(i?)contains(?:-(any|all))?")
_CONVERTED_TYPES = [
    "contains",
    "contains-all",
    "contains-any",
    "icontains",
    "icontains-all",
    "icontains-any",
    "equals",
    "regex",
    "starts-with",
    "is-json",
    "contains-json",
    "similar",
    "similar:cosine",
    "levenshtein",
    "word-count",
    "cost",
    "latency",
    "llm-rubric",
    "factuality",
    "model-graded-factuality",
    "model-graded-closedqa",
]
_OTHER_TYPES = [
    "agent-rubric",
    "answer-relevance",
    "bleu",
    "classifier",
    "contains-html",
    "contains-sql",
    "contains-xml",
    "context-faithfulness",
    "context-recall",
    "context-relevance",
    "conversation-relevance",
    "finish-reason",
    "g-eval",
    "gleu",
    "guardrails",
    "is-html",
    "is-refusal",
    "is-sql",
    "is-valid-function-call",
    "is-xml",
    "javascript",
    "is-valid-openai-function-call",
    "is-valid-openai-tools-call",
    "meteor",
    "moderation",
    "perplexity",
    "pi",
    "perplexity-score",
    "python",
    "rouge-l",
    "rouge-n",
    "rouge-s",
    "ruby",
    "search-rubric",
    "similar:dot",
    "skill-used",
    "similar:euclidean",
    "tool-call-f1",
    "trace-error-spans",
    "trace-span-count",
    "trace-span-duration",
    "webhook",
    "trajectory:goal-success",
    "trajectory:step-count",
    "trajectory:tool-args-match",
    "trajectory:tool-sequence",
    "trajectory:tool-used",
]
_TEXT_PATTERN = re.compile(
    rf"(not-)?({'|'.join(sorted(_CONVERTED_TYPES + _OTHER_TYPES, key=len, reverse=True))})"
    r"(?:\((\d+(?:\.\d+)?)\))?(?::(.*))?",
    re.DOTALL,
)
_TYPES_BY_PREFIX = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}
_LIST_ITEM_PATTERN = re.compile(r'\s*(?:"((?:\\["\\]|""|[^"])*+)"\s*(?=,|\Z)|([^,]+))')
_UNSUPPORTED_KEYS = ("transform", "contextTransform", "rubricPrompt")
_FACTUALITY_RUBRIC = (
    "The answer does not contradict this reference in any fact. It may say more or less than the "
    "reference.\n\nReference: "
)
_RUBRIC_PREFIXES = {
    "llm-rubric": "",
    "model-graded-closedqa": "",
    "factuality": _FACTUALITY_RUBRIC,
    "model-graded-factuality": _FACTUALITY_RUBRIC,
}


def convert_assertions(assertion: object, *, judge: str | None = None) -> list[Check]:
    """Return the checks of an assertion object, an `__expected` text, or a list of either.

    The caller resolves `file://` values and `$ref`, and maps an assertion's `provider` to `judge`.
    Raises `InvalidInputError`, with the assertion's type, if it has no equivalent.
    """
    if isinstance(assertion, list):
        return [check for item in assertion for check in convert_assertions(item, judge=judge)]
    if isinstance(assertion, str):
        assertion = parse_assertion_text(assertion)
    if not isinstance(assertion, Mapping) or not isinstance(assertion.get("type"), str):
        raise InvalidInputError(f"An assertion needs a type: {str(assertion)[:200]}")
    type_name = assertion["type"]
    if assertion.get("weight") == 0:
        return []  # In promptfoo, such an assertion always passes.
    if type_name == "assert-set" and assertion.get("threshold") is None:
        return convert_assertions(assertion.get("assert", []), judge=judge)
    for key in _UNSUPPORTED_KEYS:
        if assertion.get(key):
            raise InvalidInputError(f"The `{key}` of a {type_name} assertion has no equivalent.")
    fields = _convert_fields(type_name.removeprefix("not-"), assertion, judge)
    name = str(assertion.get("metric") or type_name)[:200]
    return [build_check(**fields, negate=type_name.startswith("not-"), name=name)]


def parse_assertion_text(text: str) -> dict[str, Any]:
    """Return the assertion object of an `__expected` cell, such as `icontains:paris`."""
    prefix, has_prefix, rest = text.partition(":")
    if has_prefix and prefix in _TYPES_BY_PREFIX:
        return {"type": _TYPES_BY_PREFIX[prefix], "value": rest}
    if script := re.match(r"file://.*\.(py|[cm]?[jt]s)(?::|$)", text):
        return {"type": "python" if script[1] == "py" else "javascript", "value": text}
    if not (match := _TEXT_PATTERN.fullmatch(text)):
        return {"type": "equals", "value": text}
    negation, type_name, threshold, value = match.groups()
    default_threshold = {"similar": 0.8, "cost": 0.75, "latency": 0.75, "levenshtein": 0.75}
    return {
        "type": (negation or "") + type_name,
        "value": value and value.strip(),
        "threshold": float(threshold) if threshold else default_threshold.get(type_name),
    }


def _convert_fields(
    type_name: str, assertion: Mapping[str, Any], judge: str | None
) -> dict[str, Any]:
    if type_name not in _CONVERTED_TYPES:
        hint = " Write it as a python check." if type_name in ("javascript", "python") else ""
        subject = "assert-set with a threshold" if type_name == "assert-set" else type_name[:100]
        raise InvalidInputError(f"promptfoo's assertion {subject} has no equivalent.{hint}")
    value, threshold = assertion.get("value"), assertion.get("threshold")
    if isinstance(value, str) and value.startswith(("file://", "package:")):
        raise InvalidInputError(f"The {type_name} assertion cannot load {value[:200]} here.")
    if type_name in ("cost", "latency"):
        return {"kind": type_name, "maximum": threshold}
    if type_name in ("is-json", "contains-json"):
        schema = _parse_schema(value) if isinstance(value, str) else value
        embedded = type_name == "contains-json"
        return {"kind": "json_schema", "json_schema": schema, "embedded": embedded, "literal": True}
    if value is None or value == [] or (value == "" and type_name != "equals"):
        raise InvalidInputError(f"The {type_name} assertion needs a value.")
    if type_name in _RUBRIC_PREFIXES:
        rubric = _RUBRIC_PREFIXES[type_name] + _format_value(value)
        return {"kind": "judge", "value": rubric, "model_name": judge}
    if match := _CONTAINS_PATTERN.fullmatch(type_name):
        fields = {"kind": "contains", "literal": True, "ignore_case": bool(match[1])}
        if not match[2]:
            return fields | {"value": _format_value(value)}
        items = value if isinstance(value, list) else _split_list(_format_value(value))
        return fields | {"values": [*map(_format_value, items)], "require_all": match[2] == "all"}
    text = _format_value(value)
    match type_name:
        case "equals":
            kind = "json" if isinstance(value, dict | list) else "equals"
            return {"kind": kind, "value": text, "literal": True}
        case "regex":
            return {"kind": "regex", "value": text, "literal": True}
        case "starts-with":
            return {"kind": "contains", "value": text, "literal": True, "at_start": True}
        case "levenshtein":
            maximum = 5 if threshold is None else threshold
            return {"kind": "edit_distance", "value": text, "maximum": maximum}
        case "word-count":
            bounds = value if isinstance(value, dict) else {"min": value, "max": value}
            return {
                "kind": "word_count",
                "minimum": bounds.get("min"),
                "maximum": bounds.get("max"),
            }
    texts = {"values": value} if isinstance(value, list) else {"value": text}
    return {"kind": "similarity", "threshold": 0.75 if threshold is None else threshold, **texts}


def _format_value(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _split_list(text: str) -> list[str]:
    """Split `text` at the commas that are outside double quotes."""
    return [
        re.sub(r'\\(["\\])|"(")', r"\1\2", quoted) if quoted else bare.strip()
        for quoted, bare in _LIST_ITEM_PATTERN.findall(text)
        if quoted or bare.strip()
    ]


def _parse_schema(text: str) -> object:
    import yaml

    try:
        return yaml.safe_load(text)
    except (yaml.YAMLError, RecursionError) as error:
        raise InvalidInputError(f"The assertion's schema is not JSON or YAML: {error}") from None
