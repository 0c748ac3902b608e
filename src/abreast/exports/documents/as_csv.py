"""Renders a session as CSV for spreadsheets, with one row per answer."""

import csv
import json
import re
from typing import Any, TextIO

from abreast.exports.documents.evaluations import describe_opinion
from abreast.exports.documents.source import DocumentAnswer, DocumentRow, Json, SessionDocument

SETTING_COLUMNS = (
    *("temperature", "top_p", "max_tokens", "seed", "reasoning_effort"),
    *("context_window", "history_messages", "max_steps", "output_schema"),
)
TELEMETRY_COLUMNS = (
    *("ttft_ms", "duration_ms", "tokens_per_second", "input_tokens", "output_tokens"),
    *("reasoning_tokens", "cached_tokens", "cost_usd", "estimated", "finish_reason"),
    *("not_applied", "omitted_turns"),
)
_COLUMNS = (
    *("prompt_number", "prompt", "pane_number", "pane", "model", "answer", "status", "error"),
    *TELEMETRY_COLUMNS,
    *("system_prompt", *SETTING_COLUMNS, "tools"),
    *("reasoning", "tool_invocations", "attachments", "created_at"),
    *("vote", "vote_blind", "vote_note", "verdicts", "differences", "merged_answer"),
)
_FORMULA_PATTERN = re.compile(r"[\s\x00-\x1f\ufeff]*[=+\-@＝＋－＠]")
# A signed number, such as `-5`, `-1,250.50`, `-$5` or `+1e3`, cannot be a harmful formula.
_NUMBER_PATTERN = re.compile(r" *[+-][$€£¥]?[.,]?[0-9][0-9.,]*(?:[eE][+-]?[0-9]+)? ?[%€]?\s*")
# Excel measures cell length in UTF-16 code units, and a longer cell overflows into the next rows.
_MAX_CELL_CODE_UNITS = 32_767
_TRUNCATION_NOTICE = "… [cut to fit a spreadsheet's cell; the JSON export has it all]"


def write_document(document: SessionDocument, output_file: TextIO) -> None:
    # Excel needs the byte order mark to detect UTF-8.
    output_file.write("\ufeff")
    writer = csv.writer(output_file, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(_COLUMNS)
    for row in document.rows:
        opinion_texts = [_format_opinions(row, kind) for kind in ("differences", "merge")]
        for pane, answer in row.cells:
            if answer:
                setup = answer.setup
                values = (
                    *(row.number, row.prompt, pane.number, pane.get_name(answer), setup.model_name),
                    *(answer.content, answer.status, answer.error),
                    *map(answer.telemetry.get, TELEMETRY_COLUMNS),
                    *(setup.context_text, *map(setup.settings.get, SETTING_COLUMNS), setup.tools),
                    *(answer.reasoning, answer.tool_invocations),
                    *([file.name for file in row.attachments], answer.created_at),
                    *(*_get_vote_values(row.vote, answer), _list_verdicts(row, answer)),
                    *opinion_texts,
                )
                writer.writerow(map(format_cell, values))


def _get_vote_values(
    vote: Json | None, answer: DocumentAnswer
) -> tuple[str | None, bool | None, str | None]:
    """Return the values of the columns `vote`, `vote_blind` and `vote_note` for `answer`."""
    if vote is None:
        return None, None, None
    won_by_key = {voted["key"]: voted["won"] for voted in vote["answers"]}
    result = vote["outcome"]
    if answer.ballot_key not in won_by_key:
        result = "not_voted_on"
    elif result == "best" and not won_by_key[answer.ballot_key]:
        result = "lost"
    return result, vote["blind"], vote["note"]


def _list_verdicts(row: DocumentRow, answer: DocumentAnswer) -> list[Json]:
    """Return the standing of `answer` in each complete verdict that judged it."""
    return [
        {
            "judge": opinion["model_name"],
            "rubric": opinion["rubric"],
            "outcome": opinion["result"]["outcome"],
            **standing,
        }
        for opinion in row.opinions
        if opinion["kind"] == "verdict" and opinion["result"]
        for judged, standing in zip(opinion["answers"], opinion["result"]["standings"], strict=True)
        if judged["key"] == answer.ballot_key
    ]


def _format_opinions(row: DocumentRow, kind: str) -> str:
    """Return the complete opinions of `kind` on `row` as plain text."""
    lines = []
    for opinion in row.opinions:
        if opinion["kind"] == kind and opinion["result"]:
            evaluation = describe_opinion(row, opinion)
            lines += ["", f"[{'. '.join(evaluation.remarks)}]"]
            lines += [evaluation.markdown] if evaluation.markdown else []
            for heading, claims in evaluation.claims:
                for claim in claims:
                    lines.append(f"{heading}: {claim.text} {claim.warning}".rstrip())
                    lines += (f"  {author}: “{text}”" for author, text in claim.quotes)
    return "\n".join(lines[1:])


def format_cell(value: Any) -> Any:
    """Convert `value` to a CSV cell that is safe to open in a spreadsheet.

    Lists and dictionaries become JSON, text that resembles a formula is prefixed with an
    apostrophe, and text over Excel's length limit is truncated.
    """
    if isinstance(value, list | dict):
        value = json.dumps(value, ensure_ascii=False) if value else None
    if not isinstance(value, str):
        return value
    is_formula = _FORMULA_PATTERN.match(value) and not _NUMBER_PATTERN.fullmatch(value)
    text = f"'{value}" if is_formula else value
    utf16_bytes = text[: _MAX_CELL_CODE_UNITS + 1].encode("utf-16-le")
    if len(utf16_bytes) <= 2 * _MAX_CELL_CODE_UNITS:
        return text
    return (
        utf16_bytes[: 2 * (_MAX_CELL_CODE_UNITS - len(_TRUNCATION_NOTICE))].decode(
            "utf-16-le", "ignore"
        )
        + _TRUNCATION_NOTICE
    )
