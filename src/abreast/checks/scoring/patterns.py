"""Searches an answer for regular expressions. Only the check worker calls `score_patterns`."""

import re
from collections.abc import Callable, Sequence

from abreast.checks.scoring.text import format_list
from abreast.checks.scoring.verdict import Verdict


def compile_pattern(
    pattern: str, *, literal: bool, ignore_case: bool = False
) -> Callable[[str], str | None]:
    """Return a function that returns the first match, or raise `ValueError`.

    A `literal` pattern has JavaScript's syntax, and any other has Python's.
    """
    import regress

    try:
        if literal:
            regex = regress.Regex(pattern, "i" * ignore_case)
            return lambda text: (
                text.encode()[match.range()].decode() if (match := regex.find(text)) else None
            )
        compiled = re.compile(pattern, re.IGNORECASE if ignore_case else 0)
    except (re.error, regress.RegressError, RecursionError, OverflowError) as error:
        raise ValueError(f"{pattern} is not a regular expression: {error}.") from None
    return lambda text: match[0] if (match := compiled.search(text)) else None


def score_patterns(answer: str, patterns: Sequence[str], options: dict[str, bool]) -> Verdict:
    literal, ignore_case = options["literal"], options["ignore_case"]
    matches = {
        pattern: compile_pattern(pattern, literal=literal, ignore_case=ignore_case)(answer)
        for pattern in patterns
    }
    missing = [pattern for pattern, match in matches.items() if match is None]
    found = [pattern for pattern in matches if pattern not in missing]
    if not found or (missing and options["require_all"]):
        return Verdict(False, f"It has no match for {format_list(missing)}.")
    return Verdict(True, f"It has a match for {format_list(found, 'and')}.", matches[found[0]])
