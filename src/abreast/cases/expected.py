"""Parses the expected answers of a row that is not a multiple-choice question."""

from typing import Any

from abreast.cases import logs, message_formats
from abreast.cases.fields import is_blank, to_list
from abreast.cases.models import Cells, Layout
from abreast.core.errors import InvalidInputError
from abreast.files.values import render_value


def parse_expected(
    layout: Layout, cells: Cells, turn_count: int, template_count: int = 0
) -> tuple[list[str | None], list[str]]:
    """Return the expected answer of each turn, and all right answers of the last one.

    `turn_count` is 0 in a set of variables, where `template_count` templates make the turns.
    """
    values = [layout.get_value(cells, field) for field in layout.expected]
    filled_values = [value for value in values if not is_blank(value)]
    if len(filled_values) == 1 and _is_list_of_turns(
        layout, filled_values[0], turn_count, template_count
    ):
        values = filled_values[0]
    elif layout.expected[-1] and not any(layout.expected[:-1]):
        values = [None] * (turn_count - 1) + values[-1:]
    else:
        values = (values + [None] * turn_count)[:turn_count]
    answers = [_list_right_answers(layout, value) for value in values]
    return [texts[0] if texts else None for texts in answers], answers[-1] if answers else []


def _is_list_of_turns(layout: Layout, value: Any, turn_count: int, template_count: int) -> bool:
    if not isinstance(value, list) or layout.is_expected_json:
        return False
    if message_formats.is_conversation(value):
        return False
    if turn_count > 1 and len(value) != turn_count:
        raise InvalidInputError(
            f"Its expected answers ({len(value)}) do not match its turns ({turn_count}). Give a "
            'list with one for each turn, "" where there is none, or one text for the last.'
        )
    return layout.version == 1 or 1 < len(value) == (turn_count or template_count)


def _list_right_answers(layout: Layout, value: Any) -> list[str]:
    if isinstance(value, str):
        return [value] if value.strip() else []
    if layout.is_expected_json or layout.version == 1:
        return [] if value is None else [render_value(value)]
    if message_formats.is_conversation(items := to_list(value)):
        text = logs.get_final_text(message_formats.parse_messages(items))
        return [text] if text else []
    if isinstance(value, dict):
        # TriviaQA has a `value` and its `aliases`.
        has_aliases = isinstance(value.get("aliases"), list)
        items = [value.get("value"), *value["aliases"]] if has_aliases else [value]
    texts = (render_value(answer) for item in items for answer in _list_spans(item))
    return list(dict.fromkeys(text for text in texts if text.strip()))


def is_span(value: object) -> bool:
    """Return whether `value` is an extractive answer with its offset, as in SQuAD."""
    return isinstance(value, dict) and "text" in value and "answer_start" in value


def _list_spans(item: Any) -> list[Any]:
    return to_list(item["text"]) if is_span(item) else [item]
