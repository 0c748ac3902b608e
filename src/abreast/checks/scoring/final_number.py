"""Extracts the number that an answer gives as its result. The expected value has no influence."""

import re
from collections.abc import Iterator, Sequence

from abreast.checks.scoring import numerals, statements
from abreast.checks.scoring.numerals import Number
from abreast.checks.scoring.sentence_numbers import (
    DOUBT_PATTERN,
    LEADING_PATTERN,
    PADDING,
    FinalNumber,
    SentenceReader,
    compile_caseless,
    is_restatement,
)
from abreast.checks.scoring.statements import CONCLUSION_PATTERN
from abreast.checks.scoring.text import normalize_text
from abreast.checks.scoring.verdict import Verdict

_UNIT = r"(?:[ /]?(?:[^\W\d]|[°$€£²³])+(?:\^\{?-?\d\}?)?){0,3}+"
_PLAIN_NUMBER_SUFFIX = compile_caseless(
    rf"{PADDING}(?![a-z]\b(?<![mglsh])|π){_UNIT}{PADDING}[.!。]?{PADDING}"
    r"| \((?:[^\W\d]|[ $€£°/'.-]){2,30}\)"  # A unit in parentheses, as in "9 (apples)".
)
_VARIABLE_PATTERN = re.compile(r"[a-z]{1,3}\b")
_FORMULA_PATTERN = re.compile(r"[\\(\[^<>≤≥|]|\d(?:!|[a-z]{1,3}\b)")
_AFTERWORD_PATTERN = compile_caseless(
    r"\W*(?:(?:(?:let(?:'s| me| us)|to|we can|you can|i can|as a|quick|sanity|double)[ -])*"
    r"(?:check|checking|verify|verifying|verification|confirm)\b|proof\b|indeed\b|note\b|n\.b\.|p\.s\."
    r"|this (?:checks|matches|is consistent)|let me know|for (?:comparison|reference)"
    r"|if you(?:'d| (?:have any|need|meant|want|would like))"
    r"|confidence\b|sources?\b|probe\b|vérif|验证|检验|验算|注意|検算|確認)"
)
_BOLD_VALUE_PATTERN = compile_caseless(r"\x02(?!step|part)[^\x03\d]*\d[^\x03:]*(?:\x03(?!:)|\Z)")
_EXPLANATION_PATTERN = compile_caseless(
    r"\W*(?:here(?:'s| is) (?:how|why|the)|explanation|breakdown|reasoning|step 1\b"
    r"|steps:|解析|理由)"
)
_INTRODUCTION_PATTERN = compile_caseless(
    r"\b(?:let|we|first|given|to (?:find|solve|calculate))\b|:\W*\Z"
)
_LIST_MARKER_PATTERN = re.compile(r"(?m)^[ #\x02]*(?:\d{1,2}[.)]|[-*•])\x03? +(?=\S)")


def parse_plain_number(text: str, language: str = "en") -> Number | None:
    """Return the number if `text` is one, with at most a currency and a unit."""
    text = numerals.simplify_notation(text).strip()
    numbers = numerals.find_numbers(text, language)
    if (
        numbers
        and numbers[0].values
        and LEADING_PATTERN.fullmatch(text, 0, numbers[0].start)
        and _PLAIN_NUMBER_SUFFIX.fullmatch(text, numbers[0].end)
        and (numbers[0].unit or not _VARIABLE_PATTERN.match(text, numbers[0].end))
    ):
        return numbers[0]
    return None


class NumberExtractor:
    """Reads one answer to `prompt`."""

    def __init__(self, answer: str, prompt: str) -> None:
        self._text = statements.prepare_answer(answer)
        self._prompt = normalize_text(prompt[-2000:])
        self.language = numerals.detect_language(f"{self._prompt[-300:]} {self._text[-300:]}")
        self._reader = SentenceReader(self._prompt, self.language)

    def extract_stated_number(self) -> FinalNumber | None:
        """Return the number in the last explicit statement that has one."""
        for text, form in statements.find_statements(self._text):
            if form == "delimited":
                text = re.sub(r"\A\\\w+\{\([A-E]\) ?\}(?:\\? )*(?=\S)", "", text)
                if "!" not in text.replace("\\!", "") and (
                    number := parse_plain_number(text, self.language)
                ):
                    return FinalNumber(number.text, number)
                result = self._reader.read_sentence(
                    numerals.simplify_notation(text), allow_words=True
                )
                is_formula = _FORMULA_PATTERN.search(numerals.simplify_notation(text))
                if result and (
                    result.is_ambiguous or not is_formula or re.search("(?<![<>])=", text)
                ):
                    return result
                return FinalNumber(text)
            text = numerals.simplify_notation(text).lstrip("$ \n")
            sentences = statements.split_sentences(text) or [""]
            is_direct = self._starts_with_number(sentences[0]) and "=" not in sentences[0][3:]
            is_sentence = form == "sentence" and not re.match(r"(?:\w+ed|found|given) by ", text)
            if is_sentence or (is_direct and not _LIST_MARKER_PATTERN.match(text)):
                result = self._reader.read_sentence(
                    sentences[0], allow_words=True, prefer_first=True
                )
                result = self._add_doubt(result, sentences[1:2])
            else:
                result = self._read_prose(text)
            if result:
                return result
        return None

    def extract_implied_number(self) -> FinalNumber | None:
        """Return the result of an answer that has no explicit statement."""
        return self._read_prose(numerals.simplify_notation(self._text))

    def _starts_with_number(self, sentence: str) -> bool:
        numbers = numerals.find_numbers(sentence)
        return bool(numbers and LEADING_PATTERN.fullmatch(sentence, 0, numbers[0].start))

    def _read_prose(self, text: str) -> FinalNumber | None:
        if len(_LIST_MARKER_PATTERN.findall(text)) > 1 or text.startswith(("- ", "* ")):
            text = _LIST_MARKER_PATTERN.sub("", text)
        has_digits = numerals.has_digits(text)
        sentences = [*_skip_afterwords(statements.split_sentences(text))]
        for index in reversed(range(len(sentences))):
            sentence = sentences[index]
            is_conclusion = bool(CONCLUSION_PATTERN.match(sentence))
            if result := self._reader.read_sentence(
                sentence, allow_words=is_conclusion or not has_digits
            ):
                if DOUBT_PATTERN.match(sentence) and index:
                    earlier = self._reader.read_sentence(sentences[index - 1])
                    return self._add_doubt(earlier, [sentence]) or result
                return (
                    result
                    if is_conclusion
                    else self._read_headline(sentences[: index + 1]) or result
                )
        return None

    def _read_headline(self, sentences: Sequence[str]) -> FinalNumber | None:
        """Return a result that precedes its explanation: alone, in bold, or as a plain fact."""
        if len(sentences) == 1:
            return None
        first, last = sentences[0], sentences[-1]
        if (number := parse_plain_number(first, self.language)) and len(first.split()) <= 2:
            return FinalNumber(number.text, number)
        headlines = [sentence for sentence in sentences if _BOLD_VALUE_PATTERN.search(sentence)]
        if _EXPLANATION_PATTERN.match(sentences[1]) and not _INTRODUCTION_PATTERN.search(first):
            headlines = [first]
        if len(headlines) == 1 and not re.search(r"[=≈]", headlines[0]):
            result = self._reader.read_sentence(headlines[0])
            is_intermediate = result and result.text in last.rpartition("=")[0]
            if (
                result
                and result.number
                and not (is_intermediate or self._reader.is_given(result.number))
            ):
                return result
        prompt_words = set(re.findall(r"[^\W\d]{3,}", self._prompt.lower())) - {"the", "and"}
        if (
            not any("=" in sentence for sentence in sentences)
            and len(prompt_words & set(re.findall(r"\w+", first.lower()))) >= 2
            and not re.search(r"\d", numerals.convert_number_words(self._prompt, self.language))
        ):
            return self._reader.read_sentence(first, allow_words=True)
        return None

    def _add_doubt(
        self, result: FinalNumber | None, following: Sequence[str]
    ) -> FinalNumber | None:
        """Mark `result` as ambiguous if the next sentence offers another value."""
        for sentence in filter(DOUBT_PATTERN.match, following):
            other = self._reader.read_sentence(sentence)
            if not (result and result.number and other and other.number):
                continue
            if not is_restatement(result.number, other.number):
                return FinalNumber(f"{result.text} or {other.text}", is_ambiguous=True)
        return result


def _skip_afterwords(sentences: Sequence[str]) -> Iterator[str]:
    """Yield `sentences` without the verifications and notes that follow a result."""
    has_number = is_afterword = False
    for sentence in sentences:
        if has_number and _AFTERWORD_PATTERN.match(sentence):
            is_afterword = True
        elif (CONCLUSION_PATTERN.match(sentence) and "=" not in sentence) or re.match(
            r"(?i)\W*(?:now|next|then|wait|step \d)\b", sentence
        ):
            is_afterword = False
        if not is_afterword:
            has_number = has_number or bool(re.search(r"\d", sentence))
            yield sentence


def score_number(
    answer: str, references: Sequence[str], prompt: str, tolerance: float | None, is_truncated: bool
) -> Verdict:
    """Compare the final number of `answer` with `references`, each of which is a plain number.

    If the result is an expression, `passed` is None and `extracted` is the expression.
    """
    extractor = NumberExtractor(answer, prompt)
    result = extractor.extract_stated_number()
    if not result and is_truncated:
        return Verdict(False, "It reached the token limit before it stated a final answer.")
    if not (result := result or extractor.extract_implied_number()):
        return Verdict(False, "No number could be extracted from it.")
    text = statements.remove_bold_marks(result.text)
    if result.is_ambiguous:
        return Verdict(False, "It is ambiguous, because it gives several values.", text)
    if not result.number:
        return Verdict(None, f"Its final answer is not a number: {text}", text)
    for reference in references:
        expected = parse_plain_number(reference, extractor.language)
        if expected and numerals.are_equal(result.number, expected, tolerance, prompt):
            return Verdict(True, f"Its final number, {text}, equals {reference}.", text)
    return Verdict(False, f"Its final number is {text}, not {' or '.join(references)}.", text)


def extract_reference_number(reference: str) -> str | None:
    """Return the final number of an expected answer in prose, such as "It costs $5."."""
    extractor = NumberExtractor(reference, "")
    result = extractor.extract_stated_number() or extractor.extract_implied_number()
    return result.text if result and result.number and re.search(r"\d", reference) else None
