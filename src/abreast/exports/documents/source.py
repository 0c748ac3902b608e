"""Parses the snapshot of a session's active branch that `snapshot.write_active_branch` writes."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from abreast.exports.documents.omissions import SnapshotRedactor
from abreast.exports.redaction import OmittedPart

Json = dict[str, Any]


@dataclass(frozen=True)
class DocumentSetup:
    model_name: str
    context_text: str
    settings: Json
    """The settings whose value is not null."""
    tools: list[str]

    @classmethod
    def from_row(cls, row: Json) -> DocumentSetup:
        settings = {name: value for name, value in row["settings"].items() if value is not None}
        return cls(row["model_name"], row["context_text"], settings, row["tools"])


@dataclass(frozen=True)
class DocumentPane:
    number: int
    """The one-based pane number. It distinguishes panes of one model without relying on colour."""
    title: str | None
    colour: int
    master: bool
    setup: DocumentSetup
    totals: Json

    @property
    def name(self) -> str:
        return self.title or self.setup.model_name

    def get_name(self, answer: DocumentAnswer) -> str:
        """Return the pane's title, or else the name of the model that wrote `answer`."""
        return self.title or answer.setup.model_name


@dataclass(frozen=True)
class DocumentAnswer:
    setup: DocumentSetup
    """The set-up that generated the answer, which may differ from the pane's current set-up."""
    content: str
    reasoning: str
    tool_invocations: list[Json]
    telemetry: Json
    status: str
    error: str | None
    created_at: str
    ballot_key: str

    @property
    def is_eligible(self) -> bool:
        """Return whether a person or a judge can evaluate the answer."""
        return self.status == "complete" or (self.status == "stopped" and self.content != "")


@dataclass(frozen=True)
class DocumentAttachment:
    name: str
    media_type: str
    size: int
    data: str | None
    """The Base64 content, if the attachment is an image and the format embeds images."""


@dataclass(frozen=True)
class DocumentRow:
    number: int
    prompt: str
    attachments: list[DocumentAttachment]
    cells: list[tuple[DocumentPane, DocumentAnswer | None]]
    vote: Json | None
    opinions: list[Json]
    """The finished opinions. Like `vote`, each has `answers`, whose `key` is a `ballot_key`."""


@dataclass(frozen=True)
class SessionDocument:
    title: str
    exported_at: datetime
    panes: list[DocumentPane]
    rows: Iterator[DocumentRow]
    omitted_parts: list[OmittedPart]


def read_document(lines: Iterator[bytes]) -> SessionDocument:
    """Parse the header from the first of `lines`. The remaining lines are parsed lazily as rows."""
    header = json.loads(next(lines))
    redactor = SnapshotRedactor(header["omit"])
    redactor.redact_header(header)
    setups = {id_: DocumentSetup.from_row(row) for id_, row in header["setups"].items()}
    panes = {
        pane["id"]: DocumentPane(
            number,
            pane["title"],
            pane["colour"],
            pane["master"],
            DocumentSetup.from_row(pane),
            pane["totals"],
        )
        for number, pane in enumerate(header["panes"], 1)
    }

    def read_row(number: int, row: Json) -> DocumentRow:
        redactor.redact_row(row)
        answers = {}
        for fields in row["answers"]:
            chat_id, setup_id = fields.pop("chat_id"), fields.pop("setup_id")
            if chat_id in panes:
                answers[chat_id] = DocumentAnswer(setups[setup_id], **fields)
        files = [DocumentAttachment(**file) for file in row["attachments"]]
        return DocumentRow(
            number,
            row["content"],
            files,
            [(pane, answers.get(chat_id)) for chat_id, pane in panes.items()],
            row["vote"],
            row["opinions"],
        )

    rows = (read_row(number, json.loads(line)) for number, line in enumerate(lines, 1))
    exported_at = datetime.fromisoformat(header["exported_at"])
    return SessionDocument(header["title"], exported_at, [*panes.values()], rows, header["omit"])
