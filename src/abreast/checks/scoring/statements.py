"""Finds where an answer states its result, such as `\\boxed{}` or "The answer is"."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from abreast.checks.scoring.text import normalize_text

BOLD_START, BOLD_END = "\x02", "\x03"
BOLD_PATTERN = re.compile(f"{BOLD_START}([^{BOLD_START}{BOLD_END}]*){BOLD_END}")
ALTERNATIVE_WORDS = (
    r"(?:\b(?:or|maybe|perhaps|possibly|alternatively|oder|ou|oppure|или)\b"
    r"|或者|或|还是|または|あるいは|もしくは)"
)
NEGATION_PATTERN = re.compile(
    r"(?:\b(?:not|non|never|neither|nor|cannot|rather than|instead of|nicht|pas|unlike|eliminat\w+"
    r"|rul\w+ out)|n't|不是|并非|而非|排除)(?: (?:be|an?|the|in|option|choice))*[\s\x02($€£\"]*\Z",
    re.IGNORECASE,
)
CONCLUSION_PATTERN = re.compile(
    r"\W*(?:(?:so|therefore|thus|hence|in total|in all|altogether|overall|in conclusion|finally"
    r"|actually|correction|also ist|daher|somit|donc|por lo tanto|portanto|quindi)\b"
    r"|所以|因此|综上|故|したがって|よって|従って|つまり)|\s*∴",
    re.IGNORECASE,
)
_HEAD_LENGTH, _TAIL_LENGTH = 2_000, 10_000
_MAX_STATEMENTS = 20
_EMPHASIS_PATTERN = re.compile(r"(?<![\d)])\*\*(?=\S)([^*\n]{1,300}(?:\*(?!\*)[^*\n]{1,100})*)\*\*")
_ANNOTATION_PATTERN = re.compile(r"<<[^<>\n]{0,100}=[^<>\n]{0,100}>>")
_BOX_PATTERN = re.compile(r"\\(?:boxed|fbox)\s*(?:\{|([\w.-]+))")
_BOX_SEPARATOR_PATTERN = re.compile(
    rf"(?:[\s$,;]|\\[()\[\], ]|\\q?quad|\\text\{{|\}}|\band\b|\w ?=|{ALTERNATIVE_WORDS})*"
)
_TAG_PATTERN = re.compile(
    r"<(answer|final_answer)>([^<]{1,500})</\1>"
    r'|"(?:final_)?answer"\s*:\s*("[^"\n]{1,500}"|[^\s,}\[{"]+)'
    r"|^#### *((?![^\W\d]{2})[^\n]{1,200})\s*\Z",
    re.IGNORECASE | re.MULTILINE,
)
_NOUNS = (
    r"answers?|antwort|ergebnis|lösung|réponse|résultat|respuesta|resultado|resposta|risposta"
    r"|antwoord|ответ|(?:final|end) result|(?:correct|right|best) (?:option|choice)s?"
)
_MARKER_PATTERN = re.compile(
    rf"\b(?:{_NOUNS})(?: (?:finale?|correcta|correcte|correta|here"
    r"|to (?:the|this|your) (?:question|problem)))?[\x03 ]*"
    r"(?:(?P<verb>(?:is|are|was|(?:would|should|must|will) be|ist|lautet|est|es|é|è)\b:?|=)"
    r"|:|(?<=answer)[\x03 ]*\n|(?<=answer\x03)\n)"
    r"|(?:答案|答え|正解|解答|回答|정답|답)(?P<cjk_verb>应该是|应为|是|为|為|は|은)"
    r"|(?:答案|答え|正解|解答|回答|答|정답)[\x03 ]*[:】]|(?P<choose>故选|应选)"
    r"|^(?-i:A):",
    re.IGNORECASE | re.MULTILINE,
)
_HYPOTHETICAL_PATTERN = re.compile(
    r"\b(?:if|whether|suppose|assume|assuming|think that|might think|wrong|incorrect|tempting"
    r"|intuitive|naive|common|previous|original|your|their|his|her)\b(?: \w+){0,2} \Z",
    re.IGNORECASE,
)
_REMARK_PATTERN = re.compile(
    r"(?:(?:well|not|quite|indeed|also) )?(?:correct|known|clear|simple|obvious|reasonable)"
    r"(?:[.,:!]| since| because|\Z)"
)
_NEXT_QUESTION_PATTERN = re.compile(r"\n(?:Q|Question): ")
_SENTENCE_END_PATTERN = re.compile(
    r"\n+|(?<=[。])|(?<=[.!?])(?<!\b[A-Z]\.)(?<!approx\.)(?<!\b(?:Mr|Dr|St|Rs|ca|vs)\.)"
    r"(?<!Mrs\.)\x03? +(?![a-z])"
)
_JUSTIFICATION_PATTERN = re.compile(
    r"(?<=\S)(?<!\band),? +(?:because|since|given that|weil|denn|parce que|car il|porque)\b"
    r"|, (?:which|as|where|assuming|although|though|while|whereas)\b|,?(?:因为|なぜなら)",
    re.IGNORECASE,
)


class Statement(NamedTuple):
    text: str
    form: Literal["delimited", "sentence", "label"]
    """`text` is exactly the value, follows "the answer is", or follows a label such as "Answer:".

    In the last two forms, it extends to the end of the answer.
    """


def prepare_answer(answer: str) -> str:
    """Normalise `answer`, mark its bold spans, and omit the middle of a very long one."""
    if len(answer) > _HEAD_LENGTH + _TAIL_LENGTH:
        answer = f"{answer[:_HEAD_LENGTH]}\n\n{answer[-_TAIL_LENGTH:]}"
    text = normalize_text(answer).replace("\r", "").strip()
    # A base model goes on to invent and answer another question.
    question = _NEXT_QUESTION_PATTERN.search(text)
    if question and find_statements(text[: question.start()]):
        text = text[: question.start()].rstrip()
    if "**" in text:
        text = _EMPHASIS_PATTERN.sub(rf"{BOLD_START}\1{BOLD_END}", text)
    return _ANNOTATION_PATTERN.sub("", text) if "<<" in text else text


def remove_bold_marks(text: str) -> str:
    return text.replace(BOLD_START, "").replace(BOLD_END, "")


def find_statements(text: str) -> list[Statement]:
    """Return the statements of the prepared `text`, last first, so a correction takes priority."""
    found = [*_iter_boxes(text)]
    for match in _TAG_PATTERN.finditer(text):
        value = (match[2] or match[3] or match[4]).strip().strip('"')
        found.append((match.start(), Statement(value, "delimited")))
    for match in _MARKER_PATTERN.finditer(text):
        if not _HYPOTHETICAL_PATTERN.search(text, max(0, match.start() - 40), match.start()):
            rest = text[match.end() :].lstrip(f" :\n\t{BOLD_END}")
            if match.lastgroup and _REMARK_PATTERN.match(rest):
                continue
            found.append(
                (match.start(), Statement(rest, "sentence" if match.lastgroup else "label"))
            )
    return [statement for _, statement in sorted(found, reverse=True)[:_MAX_STATEMENTS]]


def _iter_boxes(text: str) -> Iterator[tuple[int, Statement]]:
    """Yield the content of each box. Adjacent boxes, as in "x or y", are one list."""
    values: list[str] = []
    end = 0
    for match in _BOX_PATTERN.finditer(text):
        if match.start() < end:
            continue
        closing_index = match.end() if match[1] else _find_closing_brace(text, match.end())
        if closing_index is None:
            return
        if not _BOX_SEPARATOR_PATTERN.fullmatch(text, end, match.start()):
            values = []
        value, end = (match[1] or text[match.end() : closing_index]).strip(), closing_index + 1
        if value:
            values += [value] * (value not in values)
            yield match.start(), Statement(", ".join(values), "delimited")


def _find_closing_brace(text: str, start: int) -> int | None:
    depth = 1
    for match in re.compile(r"\\.|[{}]").finditer(text, start):
        depth += {"{": 1, "}": -1}.get(match[0], 0)
        if not depth:
            return match.start()
    return None


def split_sentences(text: str) -> list[str]:
    return [part for part in map(str.strip, _SENTENCE_END_PATTERN.split(text)) if part]


def get_first_sentence(text: str) -> str:
    return _SENTENCE_END_PATTERN.split(text, maxsplit=1)[0].strip()


def remove_justification(sentence: str) -> str:
    """Return `sentence` up to a subordinate clause such as "because ..."."""
    return _JUSTIFICATION_PATTERN.split(sentence, maxsplit=1)[0]


def is_negated(text: str, index: int) -> bool:
    """Return whether a negation such as "not" directly precedes `index`."""
    return bool(NEGATION_PATTERN.search(text, max(0, index - 30), index))


def reduce_reference(expected: str) -> str:
    """Return the final answer of a worked solution, or else `expected` without outer spaces."""
    expected = expected.strip()
    if match := re.search(r"(?:\A|\s)#### *(\S[^\n]*)\Z", expected[-300:]):
        return match[1]
    if len(expected) > len("A: 1") and not expected.startswith(("{", "[")):
        for statement in find_statements(prepare_answer(expected)):
            value = remove_bold_marks(statement.text)
            if statement.form == "delimited":
                return value
            if re.fullmatch(r"\$[^$]+\$\.?|\S+", value):
                return value.removesuffix(".")
    return expected
