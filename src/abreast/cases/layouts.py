"""Detects the roles of a table's fields. A field that has no role never reaches a prompt."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

from abreast.cases import choice_detection, column_names, message_formats, templates
from abreast.cases.case_files import is_file_field
from abreast.cases.choices import parse_choice_list
from abreast.cases.expected import is_span
from abreast.cases.fields import to_list
from abreast.cases.models import Layout, SetOptions
from abreast.cases.prompt_detection import find_prompt_fields
from abreast.cases.table_sample import TableSample
from abreast.files.table_model import normalize_column_name
from abreast.files.values import render_value

_PROMPTFOO_CHECK_PATTERN = re.compile(r"__expected\d*")


def detect_layout(sample: TableSample, options: SetOptions) -> Layout:
    """Return the layout of a table. Fields that `options` name take precedence."""
    return _LayoutDetector(sample, options).build_layout()


def _is_pair(value: object) -> bool:
    return isinstance(value, list) and len(value) == 2 and all(isinstance(v, str) for v in value)


class _LayoutDetector:
    def __init__(self, sample: TableSample, options: SetOptions) -> None:
        self._sample, self._options = sample, options
        self._claimed_fields = {
            sample.require_field(name)
            for option, names in options
            if option.endswith("_column")
            for name in to_list(names)
            if name
        }
        self._prompts = self._select_fields(
            options.prompt_column,
            lambda: [f for f in find_prompt_fields(sample) if f not in self._claimed_fields],
        )
        prompt_values = [value for field in self._prompts for value in sample.get_values(field)]
        self._is_log = any(map(message_formats.holds_messages, prompt_values))
        self._parents: list[str | None] = [None]
        if self._prompts and sample.get_path(self._prompts[0]).steps:
            self._parents.insert(0, self._prompts[0].rpartition(".")[0] or None)
        # A column that most prompts use as a variable is an input, whatever its name.
        usage_counts = Counter(
            column
            for value in prompt_values
            if not self._is_log
            for column in {
                v.field.column
                for v in templates.find_variables(render_value(value), sample.table.columns)
            }
        )
        self._claimed_fields |= {
            name for name, n in usage_counts.items() if 2 * n > len(sample.rows)
        }

    def build_layout(self) -> Layout:
        options, sample = self._options, self._sample
        layout = Layout(
            version=2, columns=sample.table.columns, prompts=self._prompts, expected=[None], tags=[]
        )
        layout.tools = self._select_field(options.tools_column, column_names.TOOLS, self._are_tools)
        system_names = (
            *column_names.SYSTEM,
            *(["instructions"] if self._is_log or self._parents[0] else []),
        )
        layout.system = self._select_field(options.system_column, system_names)
        layout.history = self._select_field(
            options.history_column,
            (*column_names.HISTORY, *column_names.CONVERSATION),
            self._is_history,
        )
        layout.files = self._select_fields(options.file_column, self._find_file_fields)
        layout.checks = self._select_fields(options.check_column, self._find_check_fields)
        layout.tags = self._select_fields(options.tag_column, self._find_tag_fields)
        layout.conversation_id = self._select_field(
            options.conversation_id_column,
            column_names.CONVERSATION_ID,
            parents=self._list_all_parents(),
        )
        layout.context = self._select_fields(options.context_column, self._find_context_fields)
        layout.is_context_last = any(
            normalize_column_name(f).endswith("instruction") for f in self._prompts
        )
        layout.choices = self._select_fields(options.choice_column, self._find_choice_fields)
        self._set_answer_fields(layout)
        if layout.choices:
            self._set_answer_format(layout)
        elif field := layout.expected[-1]:
            layout.is_expected_json = options.json_expected or self._has_json_lists(field)
        if parent := self._parents[0]:
            layout.nested_fields = list(sample.get_children(parent).values())
        return Layout(**dict(layout))  # A copy has no cached properties.

    def _set_answer_fields(self, layout: Layout) -> None:
        options, parents = self._options, self._list_all_parents()
        layout.expected_calls = self._select_field(
            options.expected_calls_column, column_names.EXPECTED_CALLS, self._are_not_counts
        )
        if layout.tools and options.expected_calls_column is None and not layout.expected_calls:
            layout.expected_calls = self._select_field(None, column_names.EXPECTED, self._are_calls)
        expected_names = column_names.EXPECTED + (
            column_names.CHOICE_ANSWER if layout.choices else ()
        )
        expected = self._select_field(options.expected_column, expected_names, parents=parents)
        if expected and not options.expected_column:
            expected = self._find_answer_text(expected)
        is_missing = not expected or next(self._sample.iter_values(expected), None) is None
        may_have_label = options.expected_column is None and is_missing and not self._is_log
        if may_have_label and (
            layout.choices
            or not self._prompts
            or not self._sample.find_field(column_names.LOGGED, self._parents)
        ):
            expected = self._select_field(None, column_names.LABEL) or expected
        if self._prompts or not expected or options.logged_column:
            # Beside a ground truth, an `answer` is what the evaluated system gave.
            is_truth = bool(
                expected and re.search("truth|expected|reference", expected, re.IGNORECASE)
            )
            logged_names = (*column_names.LOGGED, *["answer"] * is_truth)
            layout.logged = self._select_field(
                options.logged_column,
                logged_names,
                lambda f: not (expected or "").startswith(f"{f}."),
            )
        layout.expected = self._list_expected_fields(expected)
        if any(layout.expected) or options.expected_column is not None:
            return
        if self._has_marked_choices(layout):
            layout.expected[-1] = layout.choices[0]
        elif layout.logged or self._is_log:
            layout.expected[-1] = layout.logged or self._prompts[0]
            layout.is_expected_from_log = True

    def _has_marked_choices(self, layout: Layout) -> bool:
        """Return whether the field of the choices itself marks the right ones."""
        return bool(layout.choices) and any(
            (choices := parse_choice_list(value)) and choices.right_indexes
            for value in self._sample.get_values(layout.choices[0])
        )

    def _list_expected_fields(self, field: str | None) -> list[str | None]:
        expected = [
            self._sample.find_field(
                [f"{name} {turn}" for name in column_names.EXPECTED],
                self._parents,
                self._is_unclaimed,
            )
            if self._options.expected_column is None
            else None
            for turn in range(1, max(len(self._prompts), 1) + 1)
        ]
        # An unnumbered `expected` column belongs to the first turn if the last turn has a numbered
        # one, such as `expected 2`. Otherwise it belongs to the last turn.
        if field and field not in self._prompts and not (expected[0] and expected[-1]):
            expected[0 if expected[-1] else -1] = field
        return expected

    def _find_answer_text(self, field: str) -> str:
        """Return the field of the texts in an `answers` object, or else `field` itself."""
        is_plural = normalize_column_name(field).endswith("answers")
        return (is_plural and self._sample.find_field(["text", "spans"], [field])) or field

    def _set_answer_format(self, layout: Layout) -> None:
        field = layout.expected[-1]
        is_bare = not self._options.choice_column and all(len(name) == 1 for name in layout.choices)
        if layout.is_expected_from_log or field in (None, *layout.choices):
            formats = []
        elif self._options.answer_format:
            formats = [self._options.answer_format]
        else:
            formats = choice_detection.list_answer_formats(self._sample, Layout(**dict(layout)))
            if not (formats or self._options.expected_column) and self._has_marked_choices(layout):
                layout.expected[-1] = layout.choices[0]  # `field` holds an explanation.
        # Columns named a, b and c may as well be variables, such as the operands of a sum.
        is_lettered = len(layout.choices) > 2 and all(map(str.isupper, layout.choices))
        if is_bare and not ({"letter"} & {*formats} or (is_lettered and (formats or not field))):
            layout.choices = []
        elif len(formats) > 1:
            raise choice_detection.create_ambiguity_error(field, formats)
        else:
            layout.answer_format = formats[0] if formats else None

    def _has_json_lists(self, field: str) -> bool:
        """Return whether `field` holds lists of other values than texts, in one-turn rows."""
        if normalize_column_name(field).endswith(("answers", "references")):
            return False
        if (
            any(
                isinstance(v, list)
                and not self._is_log
                and len(v) > 1
                and all(isinstance(t, str) for t in v)
                for f in self._prompts
                for v in self._sample.get_values(f)
            )
            or len(self._prompts) > 1
        ):
            return False
        lists = [value for value in self._sample.get_values(field) if isinstance(value, list)]
        return any(
            not (isinstance(item, str) or is_span(item) or message_formats.is_message(item))
            for value in lists
            for item in value
        )

    def _select_fields(
        self, names: Sequence[str], detect_fields: Callable[[], list[str]]
    ) -> list[str]:
        fields = (
            [self._sample.require_field(name) for name in names if name]
            if names
            else detect_fields()
        )
        self._claimed_fields.update(fields)
        return fields

    def _select_field(
        self,
        name: str | None,
        default_names: Sequence[str],
        accept: Callable[[str], bool] = bool,
        parents: Sequence[str | None] = (),
    ) -> str | None:
        def detect_fields() -> list[str]:
            return to_list(
                self._sample.find_field(
                    default_names,
                    parents or self._parents,
                    lambda f: self._is_unclaimed(f) and accept(f),
                )
            )

        return next(iter(self._select_fields([] if name is None else [name], detect_fields)), None)

    def _is_unclaimed(self, field: str) -> bool:
        return field not in self._claimed_fields

    def _list_all_parents(self) -> list[str | None]:
        """Return the prompt's parent, the row, and the objects that datasets keep answers in."""
        names = ["outputs", "metadata", "vars", "item"]
        nested = (
            self._sample.find_field([name], [None], lambda f: bool(self._sample.get_children(f)))
            for name in names
        )
        return [*self._parents, *filter(None, nested)]

    def _list_unclaimed_fields(self) -> list[str]:
        fields = (f for parent in self._parents for f in self._sample.get_children(parent).values())
        return list(filter(self._is_unclaimed, fields))

    def _find_file_fields(self) -> list[str]:
        fields = dict.fromkeys([*self._list_unclaimed_fields(), *self._sample.table.columns])
        return [
            f
            for f in fields
            if f not in self._prompts and is_file_field(f, self._sample.get_values(f))
        ]

    def _find_check_fields(self) -> list[str]:
        fields = filter(_PROMPTFOO_CHECK_PATTERN.fullmatch, self._list_unclaimed_fields())
        return [*fields, *to_list(self._select_field(None, column_names.CHECKS))]

    def _find_tag_fields(self) -> list[str]:
        return [
            field
            for name in column_names.TAGS
            if (field := self._sample.find_field([name], self._parents))
        ]

    def _find_choice_fields(self) -> list[str]:
        if self._is_log:
            return []
        fields = choice_detection.find_choice_fields(self._sample, self._parents)
        # Choices that a prompt lists by itself are not lettered here, so their answer is not.
        return fields if all(map(self._is_unclaimed, fields)) else []

    def _find_context_fields(self) -> list[str]:
        if self._is_log or not self._prompts:
            return []
        fields = []
        if normalize_column_name(self._prompts[0]).endswith("instruction"):
            fields += to_list(self._select_field(None, ["input"]))
        field = self._select_field(None, column_names.CONTEXT)
        if not field and self._sample.find_field(column_names.EXPECTED, self._parents):
            field = self._select_field(None, column_names.OTHER_CONTEXT, self._holds_texts)
        if field:
            # An object may hold labels beside its text.
            children = self._sample.get_children(field)
            text_field = self._sample.find_field(
                [*column_names.CONTEXT, "text", "content", "passage text"], [field]
            )
            fields.append(text_field if children and text_field else field)
        return fields

    def _holds_texts(self, field: str) -> bool:
        return all(isinstance(value, str) for value in self._sample.get_values(field))

    def _is_history(self, field: str) -> bool:
        values = self._sample.get_values(field)
        if not values and "history" in field.casefold():
            values = list(takewhile(bool, [next(self._sample.iter_values(field), None)]))
        return bool(self._prompts) and any(
            message_formats.is_conversation(value)
            or (
                "history" in field.casefold()
                and isinstance(value, list)
                and all(map(_is_pair, value))
            )
            for value in values
        )

    def _are_tools(self, field: str) -> bool:
        values = self._sample.get_values(field)
        return not values or any(
            "name" in render_value(v) and isinstance(v, list | dict) for v in values
        )

    def _are_not_counts(self, field: str) -> bool:
        return not any(render_value(value).isdigit() for value in self._sample.get_values(field))

    def _are_calls(self, field: str) -> bool:
        def is_call(item: Any) -> bool:
            return isinstance(item, dict) and (
                "function" in item or {"name", "arguments"} <= item.keys()
            )

        values = self._sample.get_values(field)
        return bool(values) and all(is_call(item) for value in values for item in to_list(value))
