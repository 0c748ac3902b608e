"""Detects the fields that hold a question's choices, and how the expected field names one."""

from collections.abc import Sequence
from itertools import chain, combinations, takewhile
from string import ascii_lowercase
from typing import get_args

from abreast.cases import choices, column_names
from abreast.cases.fields import is_blank
from abreast.cases.models import AnswerFormat, Layout
from abreast.cases.table_sample import TableSample
from abreast.core.errors import InvalidInputError

_SUFFIX_SEQUENCES = (
    [str(number) for number in range(len(ascii_lowercase))],
    [str(number + 1) for number in range(len(ascii_lowercase))],
    list(ascii_lowercase),
)
_FORMAT_DESCRIPTIONS = {
    "letter": "a letter, with A for the first choice",
    "label": "the file's own label of a choice",
    "text": "the text of a choice",
    "index0": "a number, with 0 for the first choice",
    "index1": "a number, with 1 for the first choice",
}


def find_choice_fields(sample: TableSample, parents: Sequence[str | None]) -> list[str]:
    """Return the one field that lists the choices, or a field for each choice, or `[]`."""

    def is_choice_list(field: str) -> bool:
        parsed = [choices.parse_choice_list(value) for value in sample.get_values(field)]
        if field.casefold().endswith("answers"):  # Otherwise they are all right answers.
            return bool(parsed) and all(item and item.right_indexes for item in parsed)
        if field.casefold().endswith("options"):  # They may be settings, such as `{"seed": 1}`.
            return any(item and (item.labels or not item.right_indexes) for item in parsed)
        return any(parsed)

    if field := sample.find_field(column_names.CHOICES, parents, is_choice_list):
        return [field]
    for parent in parents:
        children = sample.get_children(parent)
        for prefix in column_names.CHOICE_PREFIXES:
            for suffixes in _SUFFIX_SEQUENCES if prefix else _SUFFIX_SEQUENCES[-1:]:
                keys = takewhile(children.__contains__, (prefix + suffix for suffix in suffixes))
                if len(fields := [children[key] for key in keys]) > 1:
                    return fields
    return []


def list_answer_formats(sample: TableSample, layout: Layout) -> list[AnswerFormat]:
    """Return the formats that fit every row's expected value. Several of them disagree on a row.

    If a row fits none of the formats that fit the earlier rows, the best of those is returned, so
    that the parser reports that row. The list is empty if the first row fits none.
    """
    formats: list[AnswerFormat] = list(get_args(AnswerFormat))
    conflicts: set[tuple[AnswerFormat, AnswerFormat]] = set()
    has_answers = False
    for row in sample.iter_rows():
        cells = {field: sample.read_value(row, field) for field in layout.choices}
        try:
            row_choices = choices.parse_choices(layout, cells)
        except InvalidInputError:
            continue
        path = sample.get_path(layout.expected[-1] or "")
        if not row_choices or is_blank(value := path.get_value(row)):
            continue
        for answer in chain(*map(row_choices.split_selection, choices.list_answers(value))):
            indexes = {name: row_choices.find_index(answer, name) for name in formats}
            matching_formats = [name for name in formats if indexes[name] is not None]
            if not matching_formats and choices.is_withheld(answer):
                continue
            if not matching_formats:
                return formats[:1] if has_answers else []
            formats, has_answers = matching_formats, True
            conflicts.update(
                (a, b) for a, b in combinations(formats, 2) if indexes[a] != indexes[b]
            )
        if len(formats) == 1:
            break
    if "label" in formats:  # The file's own numbering settles whether it counts from 0 or 1.
        formats = [name for name in formats if not name.startswith("index")]
    return formats if conflicts.intersection(combinations(formats, 2)) else formats[:1]


def create_ambiguity_error(field: str | None, formats: Sequence[AnswerFormat]) -> InvalidInputError:
    options = " or to ".join(f"{name} ({_FORMAT_DESCRIPTIONS[name]})" for name in formats)
    return InvalidInputError(
        f"It is not clear which choice {field} names. Set answer_format (--answer-format) "
        f"to {options}."
    )
