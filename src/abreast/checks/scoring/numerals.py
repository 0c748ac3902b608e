"""Parses numbers as people and models write them, and compares their values."""

import re
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction
from unicodedata import normalize

from abreast.checks.scoring.text import CJK_NUMERALS

_SCALES = {
    **dict.fromkeys(("k", "K", "thousand", "tausend"), 10**3),
    **dict.fromkeys(("million", "millions", "millionen", "millones", "milhões", "mio"), 10**6),
    **dict.fromkeys(("billion", "bn", "milliard", "milliards", "milliarde", "milliarden"), 10**9),
    "hundred": 100,
    "dozen": 12,
    "lakh": 10**5,
    "crore": 10**7,
    "trillion": 10**12,
}
# Each item lists the spellings of one unit, without a plural "s".
_UNIT_SPELLINGS = (
    "mm millimeter millimetre, cm centimeter centimetre, m meter metre, km kilometer kilometre, "
    "inch inche, ft foot feet, yd yard, mi mile, mg milligram, g gram, kg kilogram, oz ounce, "
    "lb pound, ml milliliter millilitre, l liter litre, gal gallon, s sec second, min minute, "
    "h hr hour, day, week, month, yr year, cent, usd dollar, eur euro, °c celsius, °f fahrenheit, "
    "mph, kph, kb, mb, gb, tb, hz, kw, kwh"
)
UNITS = {name: names for names in _UNIT_SPELLINGS.split(", ") for name in names.split()}
_UNIT_PATTERN = re.compile(r"[ \x03]*([a-z°]+?)s?\b(?! per\b|/)", re.IGNORECASE)
_CJK_DIGITS = dict(zip("〇零一二两三四五六七八九", (0, 0, 1, 2, 2, *range(3, 10)), strict=True))
_CJK_SCALES = {"十": 10, "百": 100, "千": 1000, "万": 10**4, "萬": 10**4, "亿": 10**8, "億": 10**8}
_CJK_SCALED_PATTERN = re.compile(
    r"(?<![\d.,])(?:\d{1,9}(?:\.\d{1,9})?[千万萬亿億]+(?![米克瓦]))+\d{0,4}"
)
_CJK_WORD_PATTERN = re.compile(f"(?<!第)[{CJK_NUMERALS}]{{1,20}}(?![共下些样起定般直])")
_STOP_WORDS = {
    "en": "the is are and of has so answer it to",
    "de": "der das ist sind und beträgt antwort ergibt kostet wie sie ein eine",
    "fr": "le les est sont et donc réponse une des combien",
    "es": "el los las es y respuesta una cuántos tiene",
    "pt": "é são os uma resposta portanto quantos",
    "it": "il è sono gli risposta quindi quanti",
    "nl": "het zijn een antwoord dus hoeveel",
    "ru": "ответ это и равно сколько",
}
_LANGUAGES_BY_WORD = {word: name for name, words in _STOP_WORDS.items() for word in words.split()}
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_LATEX_REPLACEMENTS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\\(?:text\w{0,2}|math(?:rm|bf|it)|mbox|boxed)\s*\{([^{}]*)\}", r" \1"),
        (r"\{([,.])\}", r"\1"),
        (r"\\!|\\left|\\right|\\displaystyle|\\[()\[\]]", ""),
        (r"\\[,;: ]|\\q?quad", " "),
        (r"\^\{?\\circ\}?", "°"),
        (r"\\([%$])", r"\1"),
        (r"\\approx", "≈"),
        (r"\\times|\\cdot", "×"),
        (r"(?<=\d) ?(?=\\[dt]?frac\{?\d)", " "),
        (r"\\[dt]?frac\s*(?:\{(-?[\d.]+)\}|(\d))\s*(?:\{([\d.]+)\}|(\d))", r"\1\2/\3\4"),
    )
]
_NUMBER_PATTERN = re.compile(
    r"(?P<sign>(?<![\dA-Za-z)%-])-[$€£¥₹]?|(?i:\b(?:negative|minus) |负|マイナス))?"
    r"(?<![\d_])(?<![A-Za-z]-)(?:(?<![A-Za-z])|(?<=USD|EUR|GBP|CHF)|(?<=Rs))"
    r"(?:(?P<whole>\d{1,9})(?: | and )(?=\d{1,3}/\d))?"
    r"(?P<digits>\d{1,3}(?:[ ']\d{3}(?!\d|-[a-z]))+(?:[.,]\d+)?|\d+(?:[.,:]\d+)*|(?<![\w.])\.\d+)"
    r"(?: ?/ ?(?P<denominator>\d+(?:[.,/]\d+)*))?"
    r"(?:[eE](?P<exponent>[-+]?\d{1,3})\b| ?[×x*] ?10\^[{(]?(?P<power>[-+]?\d{1,3})[})]?)?"
    rf"(?:(?P<scale>[kK]|(?i: ?(?:{'|'.join(name for name in _SCALES if name[1:])})))\b)?"
    r"(?P<percent> ?(?:%|(?i:per ?cent|prozent)\b|パーセント))?"
)
_GROUPED_PATTERN = re.compile(r"[1-9]\d{0,2}([.,])(?:\d{2,3}\1)*\d{3}(?:(?!\1)[.,](\d+))?")
_MAX_DIGITS = 400


@dataclass(frozen=True, slots=True)
class Number:
    text: str
    start: int
    end: int
    values: tuple[Fraction, ...]
    """Its readings. "1.250" has two in a language with decimal commas, and "3:30" has none."""
    decimals: int = 0
    is_percentage: bool = False
    scale: str = ""
    """A word such as "million", which `values` include."""
    unit: str | None = None
    """Identifies the unit that follows the number, if it is one of `UNITS`."""


def detect_language(text: str) -> str:
    words = re.findall(r"[^\W\d]+", text[-600:].lower())
    counts = Counter(filter(None, map(_LANGUAGES_BY_WORD.get, words)))
    return max(_STOP_WORDS, key=lambda language: counts[language])


def simplify_notation(text: str) -> str:
    """Rewrite LaTeX, superscripts, vulgar fractions and "3万5000" in plain digits."""
    if "\\" in text or "{" in text:
        for pattern, replacement in _LATEX_REPLACEMENTS:
            text = pattern.sub(replacement, text)
    if not text.isascii():
        text = re.sub("[⁰¹²³⁴-⁹⁻]+", lambda match: "^" + match[0].translate(_SUPERSCRIPTS), text)
        text = re.sub(
            " ?([¼-¾⅐-⅞])", lambda match: " " + normalize("NFKC", match[1]).replace("⁄", "/"), text
        )
        text = _CJK_SCALED_PATTERN.sub(_convert_cjk_number, text)
        text = re.sub(r"(\d+)分[之の](\d+)", r"\2/\1", text)
    return text


def has_digits(text: str) -> bool:
    """Return whether `text` has a number in digits. Those of a name such as "CO2" do not count."""
    return bool(_NUMBER_PATTERN.search(text))


def convert_number_words(text: str, language: str) -> str:
    """Rewrite cardinal numbers such as "twenty-one" and "十八" in digits."""
    if not text.isascii():
        text = _CJK_WORD_PATTERN.sub(_convert_cjk_number, text.replace("百分之", "%"))
        text = re.sub(r"%(\d+)", r"\1%", re.sub(r"(?<=\d)点(?=\d)", ".", text))
        text = re.sub(r"(\d+)分[之の](\d+)", r"\2/\1", text)
    if language == "ru":
        return text
    text = re.sub(r"(?i)\b(no|this|that|the|each|which|any) one\b", r"\1", text)
    text = re.sub(r"(?i)\b(?:one|a)[ -]half\b", "1/2", text)
    from text_to_num import alpha2digit

    text = alpha2digit(
        re.sub(r"(?i)(?<=[a-z])-(?=third|quarter|fourth|fifth)", " ", text), language, 0
    )
    text = re.sub(r"(\d+) (?:(\d+)(?:rd|th)s?|quarters?(?= of|\W*$))\b", _format_fraction, text)
    return re.sub(r"\d+(?:st|nd|rd|th)\b", "", text)


def _format_fraction(match: re.Match[str]) -> str:
    return f"{match[1]}/{match[2] or 4}"


def _convert_cjk_number(match: re.Match[str]) -> str:
    total = section = digits = Fraction()
    for token in re.findall(r"[\d.]+|.", match[0]):
        if (scale := _CJK_SCALES.get(token)) is None:
            digits = digits * 10 + (_CJK_DIGITS[token] if token in _CJK_DIGITS else Fraction(token))
        elif scale < _CJK_SCALES["万"]:
            section, digits = section + (digits or 1) * scale, Fraction()
        else:
            lower_part = total % scale + section + digits
            total += (lower_part or (0 if total else 1)) * scale - total % scale
            total *= scale if not lower_part and total > scale else 1
            section = digits = Fraction()
    total += section + digits
    return str(total if total.denominator == 1 else float(total))


def find_numbers(text: str, language: str = "en") -> list[Number]:
    """Return the numbers of `text`, which has been through `simplify_notation`."""
    return [_build_number(match, language) for match in _NUMBER_PATTERN.finditer(text)]


def _build_number(match: re.Match[str], language: str) -> Number:
    unit_match = _UNIT_PATTERN.match(match.string, match.end())
    unit = UNITS.get(unit_match[1].lower()) if unit_match else None
    if match[0].isdecimal() and len(match[0]) <= _MAX_DIGITS:  # Fraction arithmetic is slow.
        return Number(match[0], *match.span(), (Fraction(int(match[0])),), unit=unit)
    readings = _read_digits(match["digits"], language)
    values = [Fraction(reading) for reading in readings]
    decimals = len(readings[0].partition(".")[2]) if readings else 0
    if match["denominator"]:
        divisors = [*map(Fraction, _read_digits(match["denominator"], language))]
        values = [value / divisor for value in values for divisor in divisors if divisor]
        decimals = 0
    scale = (match["scale"] or "").strip().lower()
    exponent = int(match["exponent"] or match["power"] or 0)
    factor = Fraction(10) ** exponent * _SCALES.get(scale, 1) * (-1 if match["sign"] else 1)
    values = [(value + int(match["whole"] or 0)) * factor for value in values]
    return Number(
        match[0],
        *match.span(),
        tuple(values),
        decimals - exponent if decimals and not scale else 0,
        bool(match["percent"]),
        scale,
        unit,
    )


def _read_digits(digits: str, language: str) -> list[str]:
    """Return each reading of `digits`, with a decimal point and without group separators."""
    digits = digits.replace(" ", "").replace("'", "")
    if len(digits) > _MAX_DIGITS:
        return []
    readings = []
    has_one_separator = re.fullmatch(r"\d*[.,]?\d+", digits)
    grouped = _GROUPED_PATTERN.fullmatch(digits)
    if has_one_separator and not (grouped and "," in digits and language == "en"):
        readings.append(digits.replace(",", "."))
    if grouped and not (readings and language == "en"):
        readings.append(digits.replace(grouped[1], "").replace(",", "."))
    return readings


def are_equal(answer: Number, expected: Number, tolerance: float | None, prompt: str = "") -> bool:
    """Return whether the numbers agree. 25% also equals 0.25 and 25."""
    if answer.unit and expected.unit and answer.unit != expected.unit:
        return False
    factors = [Fraction(1)]
    if answer.is_percentage != expected.is_percentage:
        factors.append(Fraction(1, 100) if answer.is_percentage else Fraction(100))
    for number, exponent in ((answer, -1), (expected, 1)):
        # "How many million ...?" can be answered with or without the word.
        if number.scale[1:] and answer.scale != expected.scale and number.scale in prompt.lower():
            factors.append(Fraction(_SCALES[number.scale]) ** exponent)
    return any(
        _are_values_equal(value * factor, answer, expected_value, expected, tolerance, factor)
        for value in answer.values
        for factor in factors
        for expected_value in expected.values
    )


def _are_values_equal(
    value: Fraction,
    answer: Number,
    expected_value: Fraction,
    expected: Number,
    tolerance: float | None,
    factor: Fraction,
) -> bool:
    difference = abs(value - expected_value)
    if tolerance is not None:
        return difference <= Fraction(str(tolerance))
    if not difference:
        return True
    # A long decimal expansion can carry a floating-point error.
    if max(answer.decimals, expected.decimals) > 9 and difference * 10**9 <= abs(expected_value):
        return True
    if expected.decimals >= 2 and difference * 2 * Fraction(10) ** expected.decimals <= 1:
        return abs(expected_value) * 10**expected.decimals >= 100 or _is_recurring(value)
    unit = factor / Fraction(10) ** answer.decimals
    is_precise = bool(answer.decimals) and abs(value) >= 100 * unit
    is_inexact = _is_recurring(expected_value) or expected.decimals > 9
    return is_precise and is_inexact and difference * 2 <= unit


def _is_recurring(value: Fraction) -> bool:
    return bool(pow(10, value.denominator.bit_length(), value.denominator))
