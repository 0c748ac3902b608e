"""Locates reasoning and JSON in the text that a model wrote."""

import re
from collections.abc import Iterator

REASONING_TAGS = {"<think>": "</think>", "[THINK]": "[/THINK]"}
"""The closing tag of each opening tag."""
_STRUCTURE_PATTERN = re.compile(r'"(?:[^"\\]|\\.)*+"|[{}\[\]]', re.DOTALL)


def split_reasoning(text: str) -> tuple[str, str]:
    """Return the reasoning that opens `text`, which may be empty, and the rest.

    The opening tag is absent if the chat template supplied it. A closing tag that is quoted, in
    code, or after an opening tag in the middle of the text, is ordinary text.
    """
    for open_tag, close_tag in REASONING_TAGS.items():
        reasoning, is_closed, rest = text.partition(close_tag)
        if reasoning.lstrip().startswith(open_tag):
            return reasoning.lstrip().removeprefix(open_tag), rest.lstrip()
        if is_closed and open_tag not in reasoning and not _is_quoted(reasoning, rest):
            return reasoning, rest.lstrip()
    return "", text


def _is_quoted(before: str, after: str) -> bool:
    is_in_quotes = before.endswith(("`", '"', "'")) and after.startswith(before[-1])
    is_in_sentence = bool(re.search(r"\w \Z", before[-2:]) and re.match(r" [a-z]|[.,]", after))
    is_in_json = (
        before.lstrip().startswith('{"') and after.rstrip().endswith("}") and "{" not in after
    )
    return is_in_quotes or is_in_sentence or is_in_json or before.count("```") % 2 == 1


def iter_bracketed_spans(text: str, openers: str = "{[") -> Iterator[str]:
    """Yield each outermost span of `text` from one of `openers` to its closing bracket.

    A span that looks like JSON and is never closed extends to the end, so that the values nested in
    truncated JSON are not mistaken for the whole.
    """
    start_pattern = re.compile(
        rf"[{re.escape(openers)}](?=\s*(?:[\"'{{}}\[\]\d/-]|true|false|null|\w+:))"
    )
    end = 0
    while start := start_pattern.search(text, end):
        depth, end = 0, len(text)
        for token in _STRUCTURE_PATTERN.finditer(text, start.start()):
            depth += (token[0] in "{[") - (token[0] in "}]")
            if not depth:
                end = token.end()
                break
        yield text[start.start() : end]
