"""Detects the fields that hold a table's prompts or conversations."""

from itertools import count, takewhile

from abreast.cases import column_names, message_formats
from abreast.cases.fields import to_list
from abreast.cases.table_sample import TableSample
from abreast.files.table_model import normalize_column_name
from abreast.files.values import render_value

_ANSWER_PARENT_NAMES = (*column_names.EXPECTED, *column_names.LOGGED, "metadata")


def find_prompt_fields(sample: TableSample) -> list[str]:
    """Return the conversation's field or each turn's, or `[]` if there is none or several."""

    def is_conversation(field: str) -> bool:
        return any(map(message_formats.is_conversation, sample.get_values(field)))

    answer_keys = set(map(normalize_column_name, _ANSWER_PARENT_NAMES))
    parents = [
        parent
        for parent in sample.iter_objects()
        if not parent or normalize_column_name(sample.get_path(parent).column) not in answer_keys
    ]
    for parent in parents:
        fields = _find_turn_fields(sample, parent)
        if conversation := sample.find_field(column_names.CONVERSATION, [parent], is_conversation):
            is_history = len(fields) == 1 and _is_history(sample, conversation, fields[0])
            return fields if is_history else [conversation]
        if len(fields) == 1 and sample.get_children(fields[0]):
            if nested_field := sample.find_field(
                column_names.CONVERSATION, fields, is_conversation
            ):
                return [nested_field]
            # An object is sent whole only if nothing in it is named like an answer.
            has_answer = sample.find_field(column_names.EXPECTED + column_names.LABEL, fields)
            return _find_turn_fields(sample, fields[0]) or ([] if has_answer else fields)
        if fields or sample.find_field(column_names.PROMPT, [parent]):
            return fields
    columns = [
        name for name in sample.table.columns if normalize_column_name(name) not in answer_keys
    ]
    conversations = list(filter(is_conversation, columns))
    return conversations if len(conversations) == 1 else []


def _find_turn_fields(sample: TableSample, parent: str | None) -> list[str]:
    """Return the fields in turn order: `prompt` or `prompt 1`, then `prompt 2` and so on."""
    candidates = {
        name: first_field
        for name in column_names.PROMPT
        if (first_field := sample.find_field([name, f"{name} 1"], [parent]))
    }
    if candidates.keys() == {"instruction", "input"}:
        del candidates["input"]
    if not candidates:

        def is_prompt(field: str) -> bool:  # A `user` column often holds IDs.
            values = map(render_value, sample.get_values(field))
            is_user = field.casefold().endswith("user")
            return not is_user or any(" " in text or not text.isascii() for text in values)

        return to_list(sample.find_field(column_names.OTHER_PROMPT, [parent], is_prompt))
    # Several candidates, such as `question` and `input`, may each hold only part of the prompt.
    if len(candidates) > 1 and not candidates.keys() & {"prompt", "turns"}:
        return []
    name, first_field = next(iter(candidates.items()))
    next_fields = (sample.find_field([f"{name} {n}", f"turn {n}"], [parent]) for n in count(2))
    return [first_field, *map(str, takewhile(bool, next_fields))]


def _is_history(sample: TableSample, conversation_field: str, prompt_field: str) -> bool:
    """Return whether the prompt is a new message in every row, and not one of the conversation."""
    for cells in sample.rows:
        prompt = sample.read_value(cells, prompt_field)
        conversation = render_value(sample.read_value(cells, conversation_field))
        if not isinstance(prompt, str) or render_value([prompt.strip()])[2:-2] in conversation:
            return False
    return True
