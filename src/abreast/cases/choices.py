"""Parses the choices of a multiple-choice question, and finds the right ones."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from string import ascii_uppercase
from typing import Any

from abreast.cases.fields import decode_container, is_blank, to_list
from abreast.cases.models import AnswerFormat, Cells, Layout
from abreast.core import limits
from abreast.core.errors import InvalidInputError
from abreast.files.values import render_value

_TEXT_KEYS = ("text", "choices", "choice", "option", "content", "value", "answer")
_LABEL_KEYS = ("label", "labels", "key", "id", "letter")
_FLAG_KEYS = ("correct", "is_correct", "isCorrect")
_PREFIX_PATTERN = re.compile(r"\s*\(?([A-Za-z])\s?(?:\)|[.:]\s)\s*")
_LABEL_PATTERN = re.compile(r"\(?([A-Za-z]|\d{1,2})(?:\.0)?[).]?")
_FIRST_LABEL_PATTERN = re.compile(r"\s*(\(?)([Aa])( ?\)|[.:] )")
_COLUMN_LABEL_PATTERN = re.compile(r"(?:\d+|[A-Za-z])$")


@dataclass(frozen=True)
class Choices:
    texts: list[str]
    labels: list[str] = field(default_factory=list)
    """The file's own label of each choice, if it has labels."""
    right_indexes: list[int] | None = None
    """The choices that the choices field itself marks as right, if it marks any."""

    def find_index(self, answer: Any, answer_format: AnswerFormat | None) -> int | None:
        """Return the index of the choice that `answer` names in `answer_format`, or None."""
        text = render_value(answer).strip()
        label = match[1].upper() if (match := _LABEL_PATTERN.fullmatch(text)) else text.upper()
        count = len(self.texts)
        match answer_format:
            case "text":
                return self._find_text(text)
            case "letter":
                labels = list(ascii_uppercase[:count])
            case "label":
                labels = [own_label.upper() for own_label in self.labels]
            case _:
                labels = [str(index + (answer_format == "index1")) for index in range(count)]
        return labels.index(label) if label in labels else None

    def split_selection(self, answer: Any) -> list[Any]:
        """Return the letters of a multiple selection such as "AD" or "A, D", or else `[answer]`."""
        if isinstance(answer, str) and answer not in self.texts:
            letters = [*re.sub(r"[\s,;]", "", answer)]
            if letters == sorted(set(ascii_uppercase[: len(self.texts)]).intersection(letters)):
                return letters or [answer]
        return [answer]

    def _find_text(self, text: str) -> int | None:
        if text in self.texts:
            return self.texts.index(text)
        for index, (letter, choice) in enumerate(zip(ascii_uppercase, self.texts, strict=False)):
            if choice.casefold() in (text.casefold(), _strip_letter(text, letter).casefold()):
                return index
        return None

    def format_lines(self) -> str:
        return "\n".join(map("{}. {}".format, ascii_uppercase, self.texts, strict=False))

    def is_listed_in(self, prompt: str) -> bool:
        """Return whether `prompt` already has each choice after its letter."""
        return all(text in prompt for text in self.texts) and all(
            any(f"{letter}{mark}{text}" in prompt for mark in (". ", ") ", ": ", ")", "."))
            for letter, text in zip(ascii_uppercase, self.texts, strict=False)
        )


def parse_choices(layout: Layout, cells: Cells) -> Choices | None:
    """Return the row's choices, or None if it has none."""
    values = [layout.get_value(cells, name) for name in layout.choices]
    if all(map(is_blank, values)):
        return None
    if len(values) > 1:
        choices = _parse_columns(layout.choices, values)
    elif not (parsed := parse_choice_list(values[0])):
        raise InvalidInputError(f"Its {layout.choices[0]} is not a list of choices.")
    else:
        choices = parsed
    if len(choices.texts) > limits.CHOICES_PER_CASE:
        raise InvalidInputError(f"It has more than {limits.CHOICES_PER_CASE} choices.")
    return choices


def parse_choice_list(value: Any) -> Choices | None:
    """Parse one field that holds all the choices. Only their texts ever reach the prompt."""
    value = decode_container(value)
    if isinstance(value, str):
        return _parse_lettered_text(value)
    if isinstance(value, dict):
        if isinstance(texts := _get_first(value, _TEXT_KEYS), list):
            labels = to_list(_get_first(value, _LABEL_KEYS))
            if "labels" in value and _are_flags(labels):
                return _build_choices(texts, flags=labels)
            return _build_choices(texts, labels)
        items = {key: item for key, item in value.items() if not is_blank(item)}
        if items and all(map(_LABEL_PATTERN.fullmatch, items)) and not _are_flags(items.values()):
            return _build_choices(list(items.values()), list(items))
        return (
            _build_choices(list(items), flags=list(items.values()))
            if _are_flags(items.values())
            else None
        )
    if not isinstance(value, list) or not value:
        return None
    if not any(isinstance(item, dict) for item in value):
        return _build_choices(value)
    if not all(
        isinstance(item, dict) and _get_first(item, _TEXT_KEYS) is not None for item in value
    ):
        return None
    texts, labels, flags = (
        [_get_first(item, keys) for item in value] for keys in (_TEXT_KEYS, _LABEL_KEYS, _FLAG_KEYS)
    )
    return _build_choices(texts, [] if None in labels else labels, flags)


def list_answers(value: Any) -> list[Any]:
    """Return the right answers in an expected cell."""
    return [answer for answer in to_list(value) if not is_blank(answer)]


def find_right_letters(layout: Layout, choices: Choices, value: Any) -> list[str]:
    """Return the letters of the choices that the expected cell `value` names."""
    if layout.expected[-1] in layout.choices:
        return [ascii_uppercase[index] for index in choices.right_indexes or ()]
    letters = []
    for answer in list_answers(value):
        items = choices.split_selection(answer)
        indexes = [choices.find_index(item, layout.answer_format) for item in items]
        if None not in indexes:
            letters.append(", ".join(ascii_uppercase[index or 0] for index in indexes))
        elif not is_withheld(answer):
            raise InvalidInputError(
                f"Its expected answer, {render_value(answer)[:100]}, is none of its "
                f"{len(choices.texts)} choices. If {', '.join(layout.choices)} holds no choices, "
                "set `choice_column` to an empty value."
            )
    return letters


def is_withheld(answer: Any) -> bool:
    """Return whether `answer` is -1, the label of a test split whose answers are not published."""
    return answer in (-1, "-1")


def _parse_lettered_text(text: str) -> Choices | None:
    """Parse a text such as "A) x B) y", whose labels are consecutive and in one format."""
    if not (first := _FIRST_LABEL_PATTERN.match(text)):
        return None
    texts, rest = [], text[first.end() :]
    for letter in ascii_uppercase[1:]:
        label = first[1] + (letter if first[2] == "A" else letter.lower()) + first[3]
        choice, *remainder = re.split(rf"\s{re.escape(label)}", rest, maxsplit=1)
        if not remainder:
            break
        texts.append(choice.strip().rstrip(",;"))
        rest = remainder[0]
    return _build_choices([*texts, rest]) if texts else None


def _parse_columns(names: Sequence[str], values: list[Any]) -> Choices:
    while is_blank(values[-1]):
        values.pop()
    if any(map(is_blank, values)):
        blank_name = next(
            name for name, value in zip(names, values, strict=False) if is_blank(value)
        )
        raise InvalidInputError(f"Its choice {blank_name} is empty, but a later one is not.")
    labels = [match[0] for name in names if (match := _COLUMN_LABEL_PATTERN.search(name))]
    are_labels = len(set(labels)) == len(names) and labels[0] in ("0", "1", "a", "A")
    return _build_choices(values, labels if are_labels else [])


def _build_choices(
    texts: list[Any], labels: Sequence[Any] = (), flags: Sequence[Any] = ()
) -> Choices:
    choices = [render_value(text).strip() for text in texts]
    stripped = list(map(_strip_letter, choices, ascii_uppercase, strict=False))
    if len(stripped) == len(choices) and all(map(str.__ne__, choices, stripped, strict=True)):
        choices = stripped
    own_labels = [
        match[1] if (match := _LABEL_PATTERN.fullmatch(label)) else label
        for label in map(render_value, labels)
    ]
    right_indexes = [index for index, flag in enumerate(flags[: len(choices)]) if flag in (1, True)]
    return Choices(choices, own_labels[: len(choices)], right_indexes or None)


def _strip_letter(text: str, letter: str) -> str:
    match = _PREFIX_PATTERN.match(text)
    return text[match.end() :] if match and match[1].upper() == letter else text


def _are_flags(values: Any) -> bool:
    return all(value in (0, 1) for value in values) and 1 in values


def _get_first(item: dict[str, Any], keys: Sequence[str]) -> Any:
    return next((item[key] for key in keys if item.get(key) is not None), None)
