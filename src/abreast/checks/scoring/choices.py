"""Extracts the options that an answer to a multiple-choice question selects."""

import re
from collections.abc import Mapping, Sequence
from string import ascii_uppercase

from abreast.checks.scoring import numerals, statements
from abreast.checks.scoring.statements import ALTERNATIVE_WORDS, BOLD_PATTERN, CONCLUSION_PATTERN
from abreast.checks.scoring.text import fold_text, iter_matches, normalize_text
from abreast.checks.scoring.verdict import Verdict

_DEFAULT_OPTIONS = dict.fromkeys("ABCDEFGHIJ", "")
_MAX_CLAUSE_LENGTH = 1000
_LABEL_PATTERN = re.compile(r"(?:^|(?<=\s))[-*\x02 ]*\(?([A-Za-z])(?:[.):]\x03?[ \t]|[)、])", re.M)
_LETTER_PATTERN = re.compile(
    r"(?<![A-Za-zÀ-ɏ\d'°&+-])(?<![A-Za-z]\.)(?:([A-Z])(?![A-Za-zÀ-ɏ\d'&+#]|[-.][A-Za-z])"
    r"|(?<!\w\()([a-z])(?=\)|[.\x03]*\Z))"
)
# After one of these words, "A" and "I" are letters, and not an article and a pronoun.
_WORD_AFTER_LETTER = re.compile(
    r" (?:is|and|or|because|since|as|but|seems|appears|looks|fits|matches|best describes|with|for"
    r"|(?:would|must|should|could|might) be|ist|oder|und|ou|et|est)\b"
)
_PREFIX_PATTERN = re.compile(
    r"(?:[\s\x02$*_`\"'(\[{「【]|(?:option|choice|letter|therefore|thus|clearly|definitely|probably"
    r"|most likely|likely|either|both)s?\b,?|选项|選択肢)*",
    re.IGNORECASE,
)
_JOINER_PATTERN = re.compile(
    rf"(?:[\s\x02\x03$()\[\].]*(?:[,/&、和とか]|\b(?:and|und|et)\b|{ALTERNATIVE_WORDS}))+"
    r"(?: options?)?[\s\x02$(\[]*",
    re.IGNORECASE,
)
_SELECTION_PATTERN = re.compile(
    r"\b(?:I(?:'d|'ll| would| will)? (?:choose|pick|select|say|go with)|my choice is|going with"
    r"|closest (?:\w+ )?is|it(?:'s| is| must be))\b|选择?",
    re.IGNORECASE,
)
_APPROVAL_PATTERN = re.compile(
    r"(?<!not )(?<!n't )(?<!not the )\b(?:correct|right answer|the answer|best answer|is right)\b"
    r"|[✓✔✅]|(?<!不)正确|正しい",
    re.IGNORECASE,
)
_REJECTION_PATTERN = re.compile(
    r"(?:\b(?:incorrect|wrong|false|ruled out|eliminated)\b|\b(?:is|are)(?: not|n't)\b"
    r"|错误|不正确|[✗❌])",
    re.IGNORECASE,
)
_NO_OPTION_PATTERN = re.compile(r"\W*(?:[A-Z]\W*\Z|(?i:none|neither)\b)|\W*\((?:[A-Z]|\d+)\)\W*\Z")


def find_options(prompt: str, choices: Sequence[str]) -> dict[str, str]:
    """Return the text of each option by letter, from `choices` or the last list in `prompt`."""
    if choices:
        return dict(zip(ascii_uppercase, choices, strict=False))
    text = normalize_text(prompt[-8000:])
    labels = _find_label_sequence(text)
    ends = [*(label.start() for label in labels[1:]), len(text)]
    return {
        label[1].upper(): text[label.end() : end].strip().partition("\n")[0].strip(" ,;")
        for label, end in zip(labels, ends, strict=False)
    }


def _find_label_sequence(text: str) -> list[re.Match[str]]:
    """Return the last run of at least two labels "A.", "B.", ... in `text`."""
    runs: list[list[re.Match[str]]] = []
    for label in _LABEL_PATTERN.finditer(text):
        if label[1] in "Aa":
            runs.append([label])
        elif runs and ord(label[1]) == ord(runs[-1][-1][1]) + 1:
            runs[-1].append(label)
    return next((run for run in reversed(runs) if len(run) > 1), [])


def parse_expected_letters(expected: str, options: Mapping[str, str]) -> set[str]:
    """Return the letters of `expected`, such as "B", "(b)", "A, C" or an option's text."""
    text, letters = normalize_text(expected).strip(), options or _DEFAULT_OPTIONS
    match = re.fullmatch(r"\(?([A-Za-z])(?:[.):]+(?: .+)?)?", text)
    if match and match[1].upper() in letters:
        return {match[1].upper()}
    for letter, option in options.items():
        if _fold_option(option) == _fold_option(text):
            return {letter}
    listed = re.sub(r"[\s,;\[\]\"']|and", "", text)
    is_list = options or listed != text
    return set(listed) if is_list and set(listed) <= letters.keys() else set()


def _fold_option(text: str) -> str:
    return fold_text(numerals.simplify_notation(text)).strip(" .。$")


class ChoiceExtractor:
    def __init__(self, options: Mapping[str, str]) -> None:
        self._options = {
            letter: _fold_option(text) for letter, text in (options or _DEFAULT_OPTIONS).items()
        }
        self.has_alternatives = False
        """Whether the letters were offered as alternatives, and not as one multiple selection."""

    def extract_letters(self, answer: str, *, is_truncated: bool) -> set[str]:
        text = statements.prepare_answer(answer)
        labels = _find_label_sequence(text)
        for statement, form in statements.find_statements(text):
            if labels and form == "label" and len(text) - len(statement) <= labels[0].end() + 2:
                continue  # The label is "A:" in a list of the options, or it introduces that list.
            clause = statements.get_first_sentence(numerals.simplify_notation(statement))
            if letters := self._read_leading(clause) or (
                form != "label" and self._read_mentions(statements.remove_justification(clause))
            ):
                return letters
            if _NO_OPTION_PATTERN.match(clause):
                # Options that the reasoning mentioned are not selected, but a later one may be.
                return self._read_selection(statements.split_sentences(statement))
        listed_lines, text = _split_option_list(text, labels)
        text = numerals.simplify_notation(text).strip()
        sentences = statements.split_sentences(text)
        if letters := self._read_selection(sentences):
            return letters
        if is_truncated:
            return self._read_leading(sentences[0]) if sentences else set()
        for is_selected in (_APPROVAL_PATTERN.search, lambda line: "\x02" in line):
            letters = {letter for letter, line in listed_lines.items() if is_selected(line)}
            if letters and len(letters) < len(listed_lines):
                return letters
        emphasized = " ; ".join(BOLD_PATTERN.findall(text))
        conclusions = [*filter(CONCLUSION_PATTERN.match, sentences)][-1:]
        main_clauses = [*map(statements.remove_justification, sentences)]
        for part in (*conclusions, emphasized, "\n".join(main_clauses)):
            if letters := self._read_mentions(part):
                return letters
        return set()

    def _read_selection(self, sentences: Sequence[str]) -> set[str]:
        """Read "I choose B" or "B is correct", or else a letter that opens or ends the answer."""
        for sentence in reversed(sentences):
            for match in reversed([*_SELECTION_PATTERN.finditer(sentence)]):
                if letters := self._read_leading(sentence[match.end() :]):
                    return letters
            if (approval := _APPROVAL_PATTERN.search(sentence)) and "?" not in sentence:
                clause = re.split(r";|\b(?:but|while|so)\b", sentence[: approval.start()])[-1]
                if letters := self._read_mentions(clause):
                    return letters
        for sentence in (*sentences[-1:], *sentences[:1]):
            is_label = re.match(r"[\x02(\[]*[A-Za-z][\x03)\]]*(?:[.:)]| -|\Z)", sentence)
            is_candidate = is_label and not _REJECTION_PATTERN.search(sentence)
            if is_candidate and (letters := self._read_leading(sentence)):
                return letters
        return set()

    def _read_leading(self, clause: str) -> set[str]:
        """Return the options at the start of `clause`: letters, or else an option's whole text."""
        start = prefix.end() if (prefix := _PREFIX_PATTERN.match(clause)) else 0
        folded = _fold_option(clause[start:])
        named = {letter for letter, text in self._options.items() if text[1:] and text == folded}
        if len(named) == 1:
            return named
        run = re.match(r"[A-Z]{2,}(?![A-Za-z])", clause[start:])
        if run and [*run[0]] == sorted(self._options.keys() & run[0]):
            return set(run[0])
        letters: set[str] = set()
        while letter := self._read_letter(clause, start):
            letters.add(letter)
            end = start + 1
            rest = _fold_option(clause[end:].lstrip(".):- \x03"))
            if rest and rest != self._options[letter] and rest in self._options.values():
                self.has_alternatives = True  # The letter and the text name different options.
                return letters | {key for key, text in self._options.items() if text == rest}
            if (option := self._options[letter]) and rest.startswith(option):
                end = max(end, clause.casefold().find(option, end) + len(option))
            if not (joiner := _JOINER_PATTERN.match(clause, end)):
                break
            start = joiner.end()
            if _REJECTION_PATTERN.search(clause, start, start + 15):
                break
            if self._read_letter(clause, start) and re.search(
                f"(?i){ALTERNATIVE_WORDS}|/", joiner[0]
            ):
                self.has_alternatives = True
        return letters

    def _read_letter(self, text: str, index: int) -> str | None:
        match = _LETTER_PATTERN.match(text, index)
        if not match or (letter := match[0].upper()) not in self._options:
            return None
        rest, before = text[index + 1 : index + 200], text[max(0, index - 10) : index]
        if (
            letter in "AI"
            and re.match(r" \x02?[^\W_]", rest)
            and not _WORD_AFTER_LETTER.match(rest)
        ):
            option = self._options[letter]
            is_labelled = re.search(r"(?i)(?:option|choice) \Z", before)
            if not is_labelled and not (option and _fold_option(rest).startswith(option)):
                return None
        return letter

    def _read_mentions(self, text: str) -> set[str]:
        """Return the options that `text` names by letter or text and does not reject."""
        letters: set[str] = set()
        for clause in re.split(r"\n|;|,? \b(?:but|while|whereas)\b", text):
            if _REJECTION_PATTERN.search(clause) or clause.endswith("?"):
                continue
            clause = clause[-_MAX_CLAUSE_LENGTH:]
            folded, spans = _fold_option(clause), list[range]()
            for letter, option in sorted(self._options.items(), key=lambda item: -len(item[1])):
                for index in iter_matches(folded, option) if option.isdigit() or option[1:] else ():
                    if not any(index in span for span in spans):
                        spans.append(range(index, index + len(option)))
                        letters.update(() if statements.is_negated(folded, index) else letter)
            for match in _LETTER_PATTERN.finditer(clause):
                index = len(_fold_option(clause[: match.end()])) - 1
                is_in_option = any(index in span for span in spans)
                if not is_in_option and not statements.is_negated(clause, match.start()):
                    letters.update(self._read_letter(clause, match.start()) or ())
        if len(letters) > 1 and re.search(f"(?i){ALTERNATIVE_WORDS}", text):
            self.has_alternatives = True
        return letters


def _split_option_list(text: str, labels: Sequence[re.Match[str]]) -> tuple[dict[str, str], str]:
    """Return the lines of a repeated list of options by letter, and `text` without that list."""
    if not labels:
        return {}, text
    last_end = text.find("\n", labels[-1].end())
    ends = [*(label.start() for label in labels[1:]), last_end if last_end >= 0 else len(text)]
    lines = {
        label[1].upper(): text[label.start() : end] for label, end in zip(labels, ends, strict=True)
    }
    return lines, f"{text[: labels[0].start()]}\n{text[ends[-1] :]}"


def score_choice(
    answer: str, references: Sequence[str], options: Mapping[str, str], is_truncated: bool
) -> Verdict:
    accepted = [parse_expected_letters(reference, options) for reference in references]
    if not any(accepted):
        return Verdict(None, f"The expected value is not one of the options: {references[0]}")
    extractor = ChoiceExtractor(options)
    letters = extractor.extract_letters(answer, is_truncated=is_truncated)
    if not letters:
        return Verdict(False, "No choice could be extracted from it.")
    extracted = ", ".join(sorted(letters))
    if letters in accepted and not (extractor.has_alternatives and len(letters) > 1):
        return Verdict(True, f"It chooses {extracted}, as expected.", extracted)
    if len(letters) > 1 and (extractor.has_alternatives or max(map(len, accepted)) == 1):
        return Verdict(False, "It is ambiguous, because it names several options.", extracted)
    expected = " or ".join(", ".join(sorted(item)) for item in accepted if item)
    return Verdict(False, f"It chooses {extracted}, not {expected}.", extracted)
