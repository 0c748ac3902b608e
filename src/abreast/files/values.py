"""Renders the JSON value of a table cell as text."""

import json

from pydantic import JsonValue


def render_value(value: JsonValue) -> str:
    """Return a string unchanged, None as `""`, and any other value as JSON, such as `[1, 2]`."""
    if isinstance(value, str):
        return value
    return "" if value is None else json.dumps(value, ensure_ascii=False)
