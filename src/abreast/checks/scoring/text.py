"""Normalises texts, and finds one in another at word and number boundaries."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from abreast.checks.scoring.verdict import Verdict, shorten_text

# NFKC is not used, because it would turn "10²" into "102".
_TRANSLATIONS = str.maketrans(
    {chr(code): chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}
    | dict.fromkeys("‘’‚‛ʼ", "'")
    | dict.fromkeys("“”„‟", '"')
    | dict.fromkeys("‐‑‒–−﹣", "-")
    | dict.fromkeys("\u00a0\u2002\u2003\u2007\u2009\u202f\u3000", " ")
    | dict.fromkeys("\u00ad\u200b\u2060\ufeff", "")
    | {"…": "...", "ﬁ": "fi", "ﬂ": "fl", "⁄": "/"}
)
CJK_NUMERALS = "〇零一二两三四五六七八九十百千万萬亿億"
UNSPACED_SCRIPTS = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u30ff\u3400-\u9fff\uf900-\ufaff"
_UNSPACED_PATTERN = re.compile(f"[{UNSPACED_SCRIPTS}]")
_HANGUL_PATTERN = re.compile("[\uac00-\ud7af]")
_UNSPACED_WORD_PATTERN = re.compile(f"[{CJK_NUMERALS}]{{2}}|[\u30a1-\u30fa\u30fc]{{2}}")
# Hebrew and Arabic join prepositions and conjunctions to the next word.
_PROCLITIC_PATTERN = re.compile(r"(?<!\w)(?:[והבכלמש]{1,3}|[وف]?[بكل]?(?:ال)?)\Z")
_SIGN_PATTERN = re.compile(r"(?<![\dA-Za-z)%-])-[$€£¥]?\Z|(?<![\w.])\.\Z")
_DIGIT_RUN_PATTERN = re.compile(r"\d+(?:[.,/:]\d+)*")
_LIST_PATTERN = re.compile(r"(?!\d{1,3}(?:,\d{2,3})*,\d{3}\Z)\d+(?:,\d+){2,}")
_ZERO_DECIMALS_PATTERN = re.compile(r"\.0{1,2}(?![.,]?\d)")
_CONTEXT_LENGTH = 40


def normalize_text(text: str) -> str:
    """Return `text` in NFC, with typographic and full-width characters replaced by ASCII."""
    return text if text.isascii() else unicodedata.normalize("NFC", text).translate(_TRANSLATIONS)


def fold_text(text: str) -> str:
    """Return `text` without letter case, Latin accents, emphasis marks and repeated spaces."""
    text = normalize_text(text).casefold()
    if not text.isascii():
        text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text))
        text = unicodedata.normalize("NFC", text)
    return " ".join(re.sub('[*`"\x02\x03]', "", text).split())


def iter_matches(text: str, phrase: str) -> Iterator[int]:
    """Yield each index of `phrase` in `text` at which it splits neither a word nor a number."""
    index = text.find(phrase) if phrase else -1
    while index >= 0:
        if _is_boundary(text, index, is_start=True) and _is_boundary(
            text, index + len(phrase), is_start=False
        ):
            yield index
        index = text.find(phrase, index + 1)


def _is_boundary(text: str, index: int, *, is_start: bool) -> bool:
    if index in (0, len(text)):
        return True
    left, right = text[index - 1], text[index]
    before, after = text[max(0, index - _CONTEXT_LENGTH) : index], text[index : index + 40]
    if (right if is_start else left).isdecimal():
        if is_start and _SIGN_PATTERN.search(before):
            return False
        if not is_start and _ZERO_DECIMALS_PATTERN.match(after):
            return True
        for run in _DIGIT_RUN_PATTERN.finditer(before + after):
            if run.start() < len(before) < run.end():
                return "," in (left, right) and bool(_LIST_PATTERN.fullmatch(run[0]))
        if not is_start:
            return right not in "万萬亿億千百"  # Any other letter starts a unit, as in "12kg".
    if not is_start and after.startswith("'t") and left == "n":
        return False
    if not (_is_word_character(left) and _is_word_character(right)):
        return True
    if unicodedata.category(right)[0] == "M" or _UNSPACED_WORD_PATTERN.match(left + right):
        return False
    if _UNSPACED_PATTERN.search(left + right):
        return True
    if is_start:
        return left.isdecimal() or bool((clitic := _PROCLITIC_PATTERN.search(before)) and clitic[0])
    return bool(_HANGUL_PATTERN.match(right))  # Korean joins particles to the previous word.


def _is_word_character(character: str) -> bool:
    return unicodedata.category(character)[0] in "LMN" and character not in "²³¹"


def score_contains(answer: str, phrases: Sequence[str], options: dict[str, bool]) -> Verdict:
    """Search `answer` for `phrases`. `options` holds the boolean fields of the check."""

    def prepare_text(text: str) -> str:
        if options["literal"]:
            return text.lower() if options["ignore_case"] else text
        text = " ".join(normalize_text(text).split())
        return text.casefold() if options["ignore_case"] else text

    def is_found(phrase: str) -> bool:
        index = text.find(phrase) if options["literal"] else next(iter_matches(text, phrase), -1)
        return index == 0 if options["at_start"] else index >= 0

    text = prepare_text(answer)
    found = [phrase for phrase in phrases if is_found(prepare_text(phrase))]
    verb = "start with" if options["at_start"] else "contain"
    if found and (len(found) == len(phrases) or not options["require_all"]):
        verb = "starts with" if options["at_start"] else "contains"
        return Verdict(True, f"It {verb} {format_list(found, 'and')}.", found[0])
    missing = [phrase for phrase in phrases if phrase not in found]
    detail = f"It does not {verb} {format_list(missing)}"
    if not options["at_start"] and any(prepare_text(phrase) in text for phrase in missing):
        detail += ", except as part of another word or number"
    return Verdict(False, f"{detail}.")


def format_list(texts: Sequence[str], conjunction: str = "or") -> str:
    """Quote each of `texts`, and join them with `conjunction` for use in a sentence."""
    joined_texts = f'" {conjunction} "'.join(texts)
    return f'"{shorten_text(joined_texts, 300)}"'


def score_edit_distance(answer: str, expected: str, maximum: int) -> Verdict:
    """Compute the Levenshtein distance within `maximum` diagonals of the main one."""
    excess = maximum + 1
    row = {index: index for index in range(min(maximum, len(expected)) + 1)}
    for row_index, character in enumerate(answer, 1):
        previous_row, row = row, {0: row_index}
        for index in range(
            max(1, row_index - maximum), min(len(expected), row_index + maximum) + 1
        ):
            row[index] = min(
                previous_row.get(index, excess) + 1,
                row.get(index - 1, excess) + 1,
                previous_row.get(index - 1, excess) + (character != expected[index - 1]),
            )
        if min(row.values()) > maximum:
            break
    distance, subject = row.get(len(expected), excess), format_list([expected])
    if distance > maximum:
        return Verdict(False, f"Its edit distance from {subject} is more than {maximum}.")
    return Verdict(True, f"Its edit distance from {subject} is {distance}.", str(distance))
