"""Removes the omitted parts from a session's snapshot, before any renderer reads it."""

from collections.abc import Collection
from typing import Any

from abreast.exports.redaction import PLACEHOLDER, OmittedPart, QuoteRedactor, map_strings


class SnapshotRedactor:
    """Modifies the header and then each row in place. A row can quote any earlier tool result."""

    def __init__(self, omit: Collection[OmittedPart]) -> None:
        self._omit = omit
        self._redactor = QuoteRedactor()

    def redact_header(self, header: dict[str, Any]) -> None:
        if "cases" in self._omit:
            header["title"] = "Session"  # The default title is the start of the first prompt.
        setups = [*header["setups"].values(), *header["panes"]]
        if "system_prompts" in self._omit:
            self._redactor.add_texts(setup["context_text"] for setup in setups)
            for setup in setups:
                setup["context_text"] = setup["context_text"] and PLACEHOLDER
        self._redact_quotes(header, "title")
        for setup in setups:
            self._redact_quotes(setup, "title", "settings")

    def redact_row(self, row: dict[str, Any]) -> None:
        """Also remove reasoning, errors and a judge's reasons, which can paraphrase a request."""
        if not self._omit:
            return
        calls = [call for answer in row["answers"] for call in answer["tool_invocations"]]
        if "tool_results" in self._omit:
            for call in calls:
                if call.get("result") is not None:
                    self._redactor.add_texts([str(call["result"])])
                    call["result"] = PLACEHOLDER
        for call in calls:
            self._redact_quotes(call, "args", "result")
        for answer in row["answers"]:
            answer.update(reasoning="", error=None)
            self._redact_quotes(answer, "content")
        for opinion in row["opinions"]:
            opinion["error"] = opinion["error"] and PLACEHOLDER
            for reading in (opinion["result"] or {}).get("readings", ()):
                reading["reasons"] = PLACEHOLDER
            self._redact_quotes(opinion, "rubric", "result")
        self._redact_quotes(row, "content")
        self._redact_quotes(row["vote"] or {}, "note")

    def _redact_quotes(self, fields: dict[str, Any], *names: str) -> None:
        for name in fields.keys() & names:
            fields[name] = map_strings(fields[name], self._redactor.redact_text)
