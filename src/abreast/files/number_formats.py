"""Renders a number with an Excel format code (ECMA-376, section 18.8.31), as in the en-US locale.

Padding is omitted. A date whose text depends on the locale is rendered in ISO 8601.
"""

import operator
import re
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import lru_cache

from abreast.files import date_formats

SYSTEM_DATE_CODE = "[$-F800]yyyy-mm-dd"
_MAX_CODE_LENGTH = 255
_EXCEL_PRECISION = Context(prec=15, rounding=ROUND_HALF_UP)
_ROUNDING_CONTEXT = Context(prec=2000, rounding=ROUND_HALF_UP)
_TOKEN_PATTERN = re.compile(
    r'"[^"]*"?|[\\_*].|\[[^\]]*\]|general|am/pm|a/p|e[+-]|y+|m+|d+|h+|s+|.',
    re.IGNORECASE | re.DOTALL,
)
_CONDITION_PATTERN = re.compile(r"\[(<=|>=|<>|<|>|=) *(-?\d+(?:\.\d+)?)\]")
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}
_PLACEHOLDERS = ("0", "#", "?")


@dataclass(frozen=True)
class _Section:
    """One of the parts of a format code that semicolons separate."""

    tokens: list[str]
    """A literal starts with a double quote, and has no closing one."""
    condition: tuple[str, Decimal] | None
    locale: str

    def accepts_number(self, number: Decimal) -> bool:
        return self.condition is None or _COMPARISONS[self.condition[0]](number, self.condition[1])


def format_number(value: str, code: str, uses_1904_epoch: bool = False) -> str:
    """Return the decimal number `value` as Excel displays it in a cell with the format `code`."""
    number = Decimal(value)
    if not number.is_finite() or abs(number.adjusted()) > 308:
        return value
    # Excel writes a long number with an exponent. Other programs write every digit of an ID.
    if not value.lstrip("-").isdigit():
        number = _EXCEL_PRECISION.plus(number)
    if code == "General" or len(code) > _MAX_CODE_LENGTH:
        return _format_general(number)
    section, shows_sign = _select_section(_parse_code(code), number)
    if any(map(date_formats.is_date_token, section.tokens)):
        text = date_formats.format_date(number, section.tokens, section.locale, uses_1904_epoch)
        return text.strip() if text else _format_general(number)
    parts = _format_tokens(abs(number), section.tokens)
    is_zero = not any(part.strip("0.,% ") for part in parts if not part.startswith('"'))
    text = " ".join("".join(part.removeprefix('"') for part in parts).split())
    return "-" + text if shows_sign and number < 0 and not is_zero else text


@lru_cache(maxsize=1024)
def _parse_code(code: str) -> list[_Section]:
    sections = []
    tokens: list[str] = []
    condition, locale = None, ""
    for token in [*_TOKEN_PATTERN.findall(code), ";"]:
        if token == ";":
            sections.append(_Section(tokens, condition, locale))
            tokens, condition, locale = [], None, ""
        elif match := _CONDITION_PATTERN.fullmatch(token):
            condition = match[1], Decimal(match[2])
        elif token.startswith("[$"):
            currency, _, locale = token[2:-1].partition("-")
            tokens.append('"' + currency)
        elif token[0] in '"\\':
            tokens.append('"' + (token[1:] if token[0] == "\\" else token.strip('"')))
        elif date_formats.is_date_token(token.lower()) or token[0] not in "[_*":  # Not a color.
            tokens.append(token.lower() if re.fullmatch("(?i)[ymdhs[].*", token) else token)
    # A last section that has the text placeholder does not apply to numbers.
    if len(sections) > 1 and "@" in sections[-1].tokens:
        sections.pop()
    return sections[:3]


def _select_section(sections: list[_Section], number: Decimal) -> tuple[_Section, bool]:
    """Return the section for `number`, and whether a minus sign must be added to its output."""
    if any(section.condition for section in sections):
        section = next(filter(lambda section: section.accepts_number(number), sections), None)
        if section is None:
            return _Section(["General"], None, ""), True
        is_for_negatives = not any(section.accepts_number(Decimal(x)) for x in ("1e-99", "1e99"))
        return section, not is_for_negatives
    if number < 0 and len(sections) > 1:
        return sections[1], False
    return sections[2 if number == 0 and len(sections) > 2 else 0], True


def _format_general(number: Decimal) -> str:
    if not number:
        return "0"
    if -10 < number.adjusted() < 21:
        return f"{number.normalize(_ROUNDING_CONTEXT):f}"
    return f"{number.normalize():E}"


def _format_tokens(number: Decimal, tokens: list[str]) -> list[str]:
    """Return `tokens` with the placeholders replaced by the digits of the non-negative `number`."""
    if not any(token in _PLACEHOLDERS for token in tokens):
        return [
            _format_general(number) if token.lower() in ("general", "@") else _quote_token(token)
            for token in tokens
        ]
    number = number.scaleb(2 * tokens.count("%"), _ROUNDING_CONTEXT)
    for index, token in enumerate(tokens):
        if token.lower() in ("e+", "e-"):
            return _format_scientific(number, tokens[:index], token, tokens[index + 1 :])
    symbols = "".join(token if len(token) == 1 else " " for token in tokens)
    if match := re.search(r"([0#?]+)/([1-9]\d*|[0#?]+)", symbols):
        return _format_fraction(number, tokens, match)
    # Each comma after the last placeholder of the integer or decimal part divides by 1,000.
    comma_count = sum(map(len, re.findall(r"(?<=[0#?]),++(?![0#?])", symbols)))
    return _format_decimal(number.scaleb(-3 * comma_count, _ROUNDING_CONTEXT), tokens)


def _quote_token(token: str) -> str:
    return token if token.startswith('"') else '"' + token


def _split_at_decimal_point(tokens: list[str]) -> tuple[list[str], list[str]]:
    index = tokens.index(".") if "." in tokens else len(tokens)
    return tokens[:index], tokens[index:]


def _count_placeholders(tokens: list[str]) -> int:
    return sum(token in _PLACEHOLDERS for token in tokens)


def _round_number(number: Decimal, decimal_count: int) -> Decimal:
    return number.quantize(Decimal(1).scaleb(-decimal_count), context=_ROUNDING_CONTEXT)


def _format_decimal(number: Decimal, tokens: list[str]) -> list[str]:
    integer_tokens, decimal_tokens = _split_at_decimal_point(tokens)
    rounded_number = _round_number(number, _count_placeholders(decimal_tokens))
    integer_digits, _, decimal_digits = f"{rounded_number:f}".partition(".")
    if not _count_placeholders(integer_tokens):
        integer_tokens = [*integer_tokens, "#"]
    digits = iter(decimal_digits.rstrip("0"))
    return _format_integer(int(integer_digits), integer_tokens) + [
        next(digits, "0" if token == "0" else "") if token in _PLACEHOLDERS else _quote_token(token)
        for token in decimal_tokens
        if token != ","
    ]


def _format_integer(integer: int, tokens: list[str]) -> list[str]:
    """Fill the placeholders from the right. The first one takes all remaining digits."""
    indexes = [index for index, token in enumerate(tokens) if token in _PLACEHOLDERS]
    parts = ["" if token in (",", *_PLACEHOLDERS) else _quote_token(token) for token in tokens]
    if not indexes:
        return parts
    has_separators = "," in tokens[indexes[0] : indexes[-1]]
    digits = str(integer or "")[::-1]
    for position in range(max(len(digits), len(indexes))):
        index = indexes[max(0, len(indexes) - 1 - position)]
        if digit := digits[position : position + 1] or ("0" if tokens[index] == "0" else ""):
            separator = "," if has_separators and position and position % 3 == 0 else ""
            parts[index] = digit + separator + parts[index]
    return parts


def _format_scientific(
    number: Decimal, mantissa_tokens: list[str], marker: str, exponent_tokens: list[str]
) -> list[str]:
    integer_tokens, decimal_tokens = _split_at_decimal_point(mantissa_tokens)
    step = max(1, _count_placeholders(integer_tokens))
    exponent = number.adjusted() // step * step if number else 0
    if _round_number(number.scaleb(-exponent), _count_placeholders(decimal_tokens)) >= 10**step:
        exponent += step
    sign = "-" if exponent < 0 else marker[1].strip("-")
    return [
        *_format_decimal(number.scaleb(-exponent), mantissa_tokens),
        '"' + marker[0] + sign,
        *_format_integer(abs(exponent), exponent_tokens),
    ]


def _format_fraction(number: Decimal, tokens: list[str], match: re.Match[str]) -> list[str]:
    """Render a fraction. The groups of `match` are the numerator's and the denominator's tokens."""
    if match[2][0] in _PLACEHOLDERS:
        fraction = Fraction(number).limit_denominator(10 ** len(match[2]) - 1)
        numerator, denominator = fraction.as_integer_ratio()
    else:
        denominator = int(match[2])
        numerator = int(_round_number(number * denominator, 0))
    prefix_tokens, integer = tokens[: match.start()], 0
    if has_integer_part := _count_placeholders(prefix_tokens):
        integer, numerator = divmod(numerator, denominator)
    if has_integer_part and not numerator:
        fraction_text = "" if integer or "0" in prefix_tokens else "0"
    else:
        fraction_text = f"{numerator}/{denominator}"
    suffix_parts = map(_quote_token, tokens[match.end() :])
    return [*_format_integer(integer, prefix_tokens), fraction_text, *suffix_parts]
