"""Extracts the mathematical expression that an answer gives as its result."""

import re

from abreast.checks.scoring import statements

_MATH_SPAN_PATTERN = re.compile(
    r"\$\$(.{1,500}?)\$\$|\\\[(.{1,500}?)\\\]|\\\((.{1,500}?)\\\)|(?<!\\)\$([^$\n]{1,500})\$",
    re.DOTALL,
)
_SPAN_SEPARATOR_PATTERN = re.compile(rf"(?:[\s,]|and|{statements.ALTERNATIVE_WORDS})+")
_FUNCTION_NAMES = r"(?:sqrt|sin|cos|tan|log|ln|exp|pi)"
_WORD_PATTERN = re.compile(
    rf"(?<![\\a-z{{])(?!{_FUNCTION_NAMES}\b)(?:[a-z]{{3,}}|is|it|of|so|to)\b", re.I
)
_EXPRESSION_PATTERN = re.compile(
    r"\\[a-zA-Z]{2,}|[√π∞]|[\w)}]\^[\w({-]|sqrt\(|\A[(\[][-\d./ ]+,[-\d./, ]+(?:\)|(?<=\(.)\]|\])\Z"
    r"|\A-?[\d./]+(?:, ?-?[\d./]+)+\Z|\A[a-z](?: [-+=] [a-z])+\Z"
    r"|\A(?=.*\d)(?=.*[a-z])-?\w{1,4}(?: ?[+=] ?-?\w{1,4}| - \w{1,4})+\Z"
    r"|\A(?=.*(?:[\w)] ?[+=<>] ?[-(]?\w|\)/|/\(|\), ?\())[-+*/=<>()., \da-z]+\Z|\w_\{\w"
)
_REPLACEMENTS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\\left|\\right|\\[!,;]|\\displaystyle|(?<!\\)\$|\\[()\[\]]", ""),
        (r"\\[dt]frac", r"\\frac"),
        (r"(?:√|(?<!\\)sqrt)(?:\(([^()]*)\)|(\d+|[a-z]))", r"\\sqrt{\1\2}"),
        (r"π|(?<![\\a-z])pi\b", r"\\pi "),
        (r"∞", r"\\infty "),
        (r"∪", r"\\cup "),
        (r"[×·]", r"\\cdot "),
        (r"²", "^2"),
        (r"³", "^3"),
        (r"\*\*", "^"),
    )
]


def is_expression(text: str) -> bool:
    """Return whether the expected value `text` is a formula, and not prose that contains one."""
    text = _join_spans(text)
    without_text = re.sub(r"\\(?:text\w*|mathrm|operatorname|mbox|begin|end) ?\{[^}]*\}", "", text)
    is_formula = _EXPRESSION_PATTERN.search(text) or re.fullmatch(r"\$[^$]+\$\.?", text)
    return len(text) <= 500 and bool(is_formula) and not _WORD_PATTERN.search(without_text)


def _join_spans(text: str) -> str:
    """Rewrite "$1$, $2$" and "$1$ or $2$" as the list "$1, 2$"."""
    return re.sub(r"\$(?:,? (?:and|or) |, ?)\$", ", ", text)


def convert_to_latex(text: str) -> str:
    """Rewrite Unicode and ASCII notation as LaTeX, and remove delimiters and spacing commands."""
    text = _join_spans(statements.remove_bold_marks(text))
    for pattern, replacement in _REPLACEMENTS:
        text = pattern.sub(replacement, text)
    return text.strip().removesuffix(".").strip()


def extract_expression(answer: str, *, is_truncated: bool) -> str | None:
    """Return the final expression of `answer` as LaTeX. Alternatives are returned as a list."""
    text = statements.prepare_answer(answer)
    for statement, form in statements.find_statements(text):
        if form == "delimited":
            return convert_to_latex(statement)
        if span := _MATH_SPAN_PATTERN.match(statement.lstrip(statements.BOLD_START)):
            if form == "sentence" or "\n" not in statement[span.end() :].strip():
                line_end = statement.find("\n", span.end())
                statement = statement[: line_end if line_end >= 0 else None]
        elif form == "sentence":
            statement = statements.get_first_sentence(statement)
        if expression := _read_expression(statement, prefer_first=form == "sentence"):
            return expression
    return None if is_truncated else _read_expression(text, prefer_first=False)


def _read_expression(text: str, *, prefer_first: bool) -> str | None:
    groups: list[list[str]] = []
    end = 0
    for span in _MATH_SPAN_PATTERN.finditer(text):
        if not groups or not _SPAN_SEPARATOR_PATTERN.fullmatch(text, end, span.start()):
            groups.append([])
        groups[-1].append(span[span.lastindex or 0])
        end = span.end()
    if groups:
        return convert_to_latex(", ".join(groups[0 if prefer_first else -1]))
    for sentence in reversed(statements.split_sentences(text)):
        clause = re.sub(r",? (?:or|and) ", ", ", statements.remove_justification(sentence))
        parts = [part.strip(" ,:") for part in _WORD_PATTERN.split(clause)]
        if parts := [part for part in parts if re.search(r"[\d\\√π^]", part)]:
            return convert_to_latex(parts[0 if prefer_first else -1])
    return None
