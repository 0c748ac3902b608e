"""Selects the number that one sentence gives as its result."""

import re
from collections.abc import Callable
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from abreast.checks.scoring import numerals, statements
from abreast.checks.scoring.numerals import Number
from abreast.checks.scoring.statements import ALTERNATIVE_WORDS
from abreast.checks.scoring.text import UNSPACED_SCRIPTS


def compile_caseless(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


PADDING = r"[\s\x02\x03$€£¥₹*_`\"]*"
_HEDGE_WORDS = r"(?:(?:about|around|approximately|roughly|exactly|either|just|only)\b|[≈~约約])"
LEADING_PATTERN = compile_caseless(rf"(?:{PADDING}(?:{_HEDGE_WORDS}|[a-z] ?=))*{PADDING}")
_OPERATOR_BEFORE = compile_caseless(
    r"(?:[+×÷√^±]|[\w)](?:\*| \* )|\d x|[\d)] -|\\[a-z]+[{(]?|sqrt\(|\}\{)[ ${(]*\Z"
)
_OPERATOR_AFTER = re.compile(
    r" ?(?:[+×÷^√π±]|[*x] ?[\d($]|(?:minus|plus|times|divided by) [\d$]"
    r"|- +[\d$(]|\\[a-z]|pi\b|sqrt|/[\\(√π])|[xyz]\b"
)
_EXPONENT_BEFORE = re.compile(r"[\^_][{(]?-?\Z")
_RESULT_BEFORE = compile_caseless(rf"[=≈]{PADDING}\Z")
_COPULA_BEFORE = compile_caseless(
    r"(?:\b(?:is|are|was|were|be|equals?|gives?|leaves?|leaving|total of|ist|sind|est|es)\b"
    rf"|[:是为は]|等于|共有?){PADDING}(?:{_HEDGE_WORDS}{PADDING})?\Z"
)
_TOTAL_AFTER = compile_caseless(
    rf"{PADDING}(?:\w+ ){{0,2}}(?:in total|total|altogether|in all|left)\b"
)
_CONTEXT_BEFORE = compile_caseless(
    r"\b(?:in|for|after|over|per|of|at|from|on|by|with|within|during|than|every|each|all|the|step"
    rf"|(?:first|last|next))(?<!total of)(?<!profit of){PADDING}\Z"
)
_MONTHS = r"\b(?:january|february|march|april|may|june|july|august|(?:septem|octo|novem|decem)ber)"
_LABEL_BEFORE = compile_caseless(
    rf"(?:{_MONTHS}|\b(?:step|day|part|question|problem)|第) ?\Z|[\w.] ?\[\Z"
)
_LABEL_AFTER = compile_caseless(r"(?:st|nd|rd|th)\b|-[a-z]| decimal| significant")
_ALTERNATIVE_GAP = compile_caseless(
    rf"{PADDING}(?:(?!{ALTERNATIVE_WORDS})(?:[^\W\d]|[°€ \x03]){{0,20}}?)?[,( ]*"
    rf"(?:(?:but )?(?:{ALTERNATIVE_WORDS}|(?:it )?(?:could|might) be)[, ]*)+"
    rf"(?:(?:it )?(?:is|\w+ be) )?"
    rf"{_HEDGE_WORDS}?{PADDING}|{PADDING}(?:,|,? ?and|to|-|~|、|か|到|至){PADDING}"
)
DOUBT_PATTERN = compile_caseless(
    rf"\W*(?:{ALTERNATIVE_WORDS}|(?:but )?it (?:could|might|may) (?:also )?be\b)"
)
_ASKED_UNIT_PATTERN = compile_caseless(r"\bhow (?:many|much)(?: more)?(?: in)? ([a-z]{3,}?)s?\b")
_YEAR_QUESTION_PATTERN = compile_caseless(r"\b(?:what|which) year\b|^when\b|哪一?年|何年")
_PARENTHESES_PATTERN = re.compile(
    rf"(?<=[\w\x03%.$€])(?: |(?<=[{UNSPACED_SCRIPTS}]))\([^()]*\)(?! ?[-+*/×=])"
)


class FinalNumber(NamedTuple):
    text: str
    number: Number | None = None
    """None if `text` is an expression or gives several values."""
    is_ambiguous: bool = False


class SentenceReader:
    """Reads the sentences of an answer to `prompt`, whose numbers and units rule candidates out."""

    def __init__(self, prompt: str, language: str) -> None:
        self._prompt = prompt
        self._language = language

    def read_sentence(
        self, sentence: str, *, allow_words: bool = False, prefer_first: bool = False
    ) -> FinalNumber | None:
        """Return the result in the main clause of `sentence`, or else in any part of it."""
        sentence = sentence[-1000:]
        clause = statements.remove_justification(sentence)
        if not prefer_first and re.search(r"\b(?:which|so|therefore)\b", sentence[len(clause) :]):
            clause = sentence
        main_clause = _PARENTHESES_PATTERN.sub(
            lambda match: match[0] if DOUBT_PATTERN.match(match[0]) else "", clause
        )
        for text in dict.fromkeys((main_clause, clause if prefer_first else sentence)):
            if allow_words and not numerals.has_digits(text):
                text = numerals.convert_number_words(text, self._language)
            numbers = [
                number
                for number in numerals.find_numbers(text, self._language)
                if not statements.is_negated(text, number.start)
                and not _match_preceding_text(_EXPONENT_BEFORE, text, number)
            ]
            if numbers:
                return self._select_number(text, numbers, prefer_first=prefer_first)
        return None

    def _select_number(
        self, text: str, numbers: list[Number], *, prefer_first: bool
    ) -> FinalNumber:
        def is_operand(number: Number) -> bool:
            is_followed = _OPERATOR_AFTER.match(text, number.end)
            return bool(is_followed) or _match_preceding_text(_OPERATOR_BEFORE, text, number)

        def is_label(number: Number) -> bool:
            is_followed = _LABEL_AFTER.match(text, number.end)
            is_year = len(number.text) == len("2000")
            return bool(is_followed) or (
                not is_year and _match_preceding_text(_LABEL_BEFORE, text, number)
            )

        asked_units = _ASKED_UNIT_PATTERN.findall(self._prompt.lower())[-1:]
        preferences: list[Callable[[Number], object]] = [
            lambda number: not is_operand(number) and not is_label(number),
            lambda number: (
                text.count("\x02", 0, number.start) > text.count("\x03", 0, number.start)
            ),
            lambda number: (
                prefer_first
                and LEADING_PATTERN.fullmatch(text, 0, number.start)
                and "=" not in text[number.end :]
            ),
            lambda number: re.search(r", (?:so|therefore|thus)\b", text[: number.start]),
            lambda number: _match_preceding_text(_RESULT_BEFORE, text, number),
            lambda number: not self.is_given(number),
            lambda number: (
                _YEAR_QUESTION_PATTERN.search(self._prompt) and re.fullmatch(r"\d{4}", number.text)
            ),
            lambda number: not _match_preceding_text(_CONTEXT_BEFORE, text, number),
            lambda number: _TOTAL_AFTER.match(text, number.end),
            lambda number: _get_unit(text, number) in asked_units,
            lambda number: _match_preceding_text(_COPULA_BEFORE, text, number),
        ]
        candidates = numbers
        for is_preferred in preferences:
            if len(candidates) > 1:
                candidates = [*filter(is_preferred, candidates)] or candidates
        selected = candidates[0 if prefer_first and "=" not in text else -1]
        if is_operand(selected) or not selected.values:
            return FinalNumber(statements.remove_bold_marks(text).strip(" ."))
        for left, right in pairwise(numbers):
            if selected in (left, right) and _ALTERNATIVE_GAP.fullmatch(
                text, left.end, right.start
            ):
                other = right if selected is left else left
                units = _get_unit(text, left), _get_unit(text, right)
                if all(units) and units[0] != units[1]:  # "120 minutes, or 2 hours"
                    selected = right if units[1] in asked_units else left
                elif not (is_label(other) or is_operand(other) or is_restatement(left, right)):
                    return FinalNumber(text[left.start : right.end], is_ambiguous=True)
        return FinalNumber(selected.text, selected)

    def is_given(self, number: Number) -> bool:
        """Return whether the prompt itself contains `number`."""
        return number.values in self._given_values

    @cached_property
    def _given_values(self) -> set[tuple[Fraction, ...]]:
        return {number.values for number in numerals.find_numbers(self._prompt)}


def _match_preceding_text(pattern: re.Pattern[str], text: str, number: Number) -> bool:
    return bool(pattern.search(text, max(0, number.start - 30), number.start))


def _get_unit(text: str, number: Number) -> str:
    match = re.match(
        r"[ \x03]*(?!(?:or|and|to|but|oder|ou)\b)([a-z°]+)", text[number.end :].lower()
    )
    return match[1].removesuffix("s") if match else ""


def is_restatement(left: Number, right: Number) -> bool:
    return numerals.are_equal(left, right, None) or numerals.are_equal(right, left, None)
