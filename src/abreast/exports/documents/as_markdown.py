"""Renders a session as Markdown: a summary of the panes, then each prompt with its answers."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

from abreast.exports.documents import formatting
from abreast.exports.documents.evaluations import STANDING_LABELS, Evaluation, describe_evaluations
from abreast.exports.documents.safe_markdown import (
    escape_markdown,
    sanitize_markdown,
    wrap_in_code_fence,
)
from abreast.exports.documents.source import (
    DocumentAnswer,
    DocumentPane,
    DocumentSetup,
    SessionDocument,
)


def write_document(document: SessionDocument, output_file: TextIO) -> None:
    output_file.writelines(f"{block}\n\n" for block in _render_blocks(document) if block)


def _render_blocks(document: SessionDocument) -> Iterator[str]:
    yield f"# {escape_markdown(document.title)}"
    yield f"Exported from Abreast on {document.exported_at:%Y-%m-%d at %H:%M} UTC."
    yield _render_table(
        ["Pane", *formatting.TOTAL_LABELS],
        (
            [f"{pane.number} · {pane.name}", *formatting.format_totals(pane)]
            for pane in document.panes
        ),
    )
    yield escape_markdown(formatting.LEGEND)
    yield "## Set-ups"
    for pane in document.panes:
        yield f"### {_format_pane_name(pane)}{' (master)' if pane.master else ''}"
        yield from _render_setup("Model", pane.setup)
    for row in document.rows:
        yield f"## Prompt {row.number}"
        yield wrap_in_code_fence(row.prompt) if row.prompt.strip() else ""
        yield "\n".join(
            f"- Attached: {escape_markdown(formatting.format_file_label(attachment))}"
            for attachment in row.attachments
        )
        for pane, answer in row.cells:
            if answer:
                yield f"### {pane.number} · {escape_markdown(pane.get_name(answer))}"
                yield from _render_answer(pane, answer)
        for evaluation in describe_evaluations(row):
            yield from _render_evaluation(evaluation)


def _render_table(labels: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Render a table whose first column is text, and whose other columns are right-aligned."""
    table = [
        labels,
        ["---", *["---:"] * (len(labels) - 1)],
        *([*map(escape_markdown, cells)] for cells in rows),
    ]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in table)


def _render_evaluation(evaluation: Evaluation) -> Iterator[str]:
    yield f"### {evaluation.title}"
    yield evaluation.outcome and f"**{escape_markdown(evaluation.outcome)}**"
    if evaluation.remarks:
        yield f"*{escape_markdown('. '.join(evaluation.remarks))}*"
    if evaluation.standings:
        yield _render_table(STANDING_LABELS, evaluation.standings)
    yield from _render_labelled_texts([*evaluation.texts, *evaluation.details])
    for heading, claims in evaluation.claims:
        yield f"#### {heading}"
        lines = []
        for claim in claims:
            lines.append(f"- {escape_markdown(claim.text)}")
            lines += (f"  - {escape_markdown(f'{name}: “{text}”')}" for name, text in claim.quotes)
            lines += [f"  - *{claim.warning}*"] if claim.warning else []
        yield "\n".join(lines) or "Nothing was listed."
    yield sanitize_markdown(evaluation.markdown)


def _format_pane_name(pane: DocumentPane) -> str:
    return f"{pane.number} · {escape_markdown(pane.name)}"


def _render_setup(label: str, setup: DocumentSetup) -> Iterator[str]:
    yield escape_markdown(
        f"{label}: {' · '.join([setup.model_name, *formatting.format_settings(setup)])}"
    )
    yield from _render_labelled_texts(formatting.format_long_settings(setup))


def _render_labelled_texts(texts: list[tuple[str, str]]) -> Iterator[str]:
    return (f"{escape_markdown(label)}:\n\n{wrap_in_code_fence(text)}" for label, text in texts)


def _render_answer(pane: DocumentPane, answer: DocumentAnswer) -> Iterator[str]:
    if answer.setup != pane.setup:
        yield from _render_setup("Answered with an earlier set-up", answer.setup)
    if answer.reasoning:
        yield from _render_labelled_texts(
            [(formatting.format_reasoning_label(answer), answer.reasoning)]
        )
    for call in answer.tool_invocations:
        yield f"**{escape_markdown(formatting.format_tool_label(call))}**"
        yield from _render_labelled_texts(formatting.format_tool_texts(call))
    yield sanitize_markdown(answer.content)
    if incomplete_reason := formatting.format_incomplete_reason(answer):
        yield f"> **{escape_markdown(incomplete_reason)}**"
    metrics = [" ".join(metric) for metric in formatting.format_telemetry(answer.telemetry).items()]
    yield f"*{escape_markdown(' · '.join([*metrics, *formatting.format_notes(answer)]))}*"
