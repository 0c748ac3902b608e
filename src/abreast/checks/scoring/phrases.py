"""Normalises short references and answers, so that different spellings of one are equal."""

import re

from abreast.checks.scoring import numerals
from abreast.checks.scoring.text import fold_text

_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july", "august", "september"),
    *("october", "november", "december"),
)
_MONTHS_BY_NAME = {name: month for month in _MONTHS for name in (month, month[:3])}
_MONTH = rf"({'|'.join(_MONTHS_BY_NAME)})\b"
_DAY = r"(\d\d?)(?:st|nd|rd|th)?\b(?![.:]\d)"
_DATE_PATTERN = re.compile(rf"\b{_DAY} (?:of )?{_MONTH}|\b{_MONTH} (?:the )?{_DAY}")
_ISO_DATE_PATTERN = re.compile(r"\b(\d{4})-(0[1-9]|1[0-2])-(\d\d)\b")
_PREFIX_PATTERN = re.compile(rf"\A(?:(?:the|an?) (?=\w\w)|(?:in|on) (?=\d|{_MONTH}))")
_COMPOUND_HYPHEN_PATTERN = re.compile(r"(?<=\w)[-_](?=[^\W\d])")
_PUNCTUATION_PATTERN = re.compile(r",(?!\d)|(?<=[^\W\d])\.(?= )")
_INITIAL_DOT = r"(?<=\b[^\W\d])\."
_INITIAL_PATTERN = re.compile(rf"{_INITIAL_DOT}(?=[^\W\d]\b)")
_INITIAL_GAP_PATTERN = re.compile(rf"{_INITIAL_DOT} ?(?=[^\W\d]\b)")
_MATH_SPAN_PATTERN = re.compile(r"\$(?! )([^$]+)(?<! )\$(?!\d)")


def fold_phrase(text: str) -> str:
    """Return `text` without case and punctuation, with digits for numbers and dates day first."""
    text = fold_text(numerals.simplify_notation(_MATH_SPAN_PATTERN.sub(r"\1", text)))
    text = _INITIAL_PATTERN.sub("", text).replace(" & ", " and ")
    from text_to_num import alpha2digit

    text = alpha2digit(_COMPOUND_HYPHEN_PATTERN.sub(" ", text), "en", 0)
    text = " ".join(_PUNCTUATION_PATTERN.sub(" ", text).split())
    return _DATE_PATTERN.sub(_format_date, _ISO_DATE_PATTERN.sub(_format_iso_date, text))


def list_phrases(reference: str) -> list[str]:
    """Return the folded spellings of `reference`, whose initials may be joined or spaced."""
    spellings = dict.fromkeys(_INITIAL_GAP_PATTERN.sub(gap, reference) for gap in (".", ". "))
    phrases = [_PREFIX_PATTERN.sub("", fold_phrase(text).strip(" .!。")) for text in spellings]
    if (digits := numerals.convert_number_words(phrases[0], "en")).isdecimal():
        phrases.append(digits)
    return [phrase or reference for phrase in phrases]


def _format_date(match: re.Match[str]) -> str:
    return f"{int(match[1] or match[4])} {_MONTHS_BY_NAME[match[2] or match[3]]}"


def _format_iso_date(match: re.Match[str]) -> str:
    return f"{int(match[3])} {_MONTHS[int(match[2]) - 1]} {match[1]}"
