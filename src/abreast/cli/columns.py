"""Renders answers side by side in a terminal."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from uuid import UUID

from rich import box
from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from abreast.client import DoneEvent, Event, PhaseEvent, ReasoningEvent, TextEvent
from abreast.providers.models import Telemetry

_COLOURS = ("blue", "yellow", "green", "magenta", "cyan", "red")
_MIN_COLUMN_WIDTH = 28
# The terminal would execute an escape sequence in an answer.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@dataclass
class TerminalPane:
    """The state of one chat's answer, accumulated from its stream events."""

    model_name: str
    message_id: UUID | None = None
    text: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    status: str = "streaming"
    phase_label: str = ""
    error: str | None = None
    telemetry: Telemetry | None = None

    def apply_event(self, event: Event) -> None:
        self.message_id = event.message_id
        match event:
            case TextEvent() | ReasoningEvent():
                (self.text if isinstance(event, TextEvent) else self.reasoning).append(event.delta)
                self.phase_label = ""
            case PhaseEvent():
                percentage = "" if event.progress is None else f" {event.progress:.0%}"
                self.phase_label = (event.detail or event.phase) + percentage
            case DoneEvent():
                self.status, self.error, self.telemetry = event.status, event.error, event.telemetry
                if revision := event.revision:
                    self.text, self.reasoning = [revision.content], [revision.reasoning]


@contextmanager
def show_columns(panes: Sequence[TerminalPane]) -> Iterator[None]:
    """Display the last lines of `panes` while they stream, and the full answers on exit."""
    console = Console()
    try:
        with Live(
            get_renderable=lambda: _render_tables(console, panes, tail=True),
            console=console,
            transient=True,
            auto_refresh=console.is_terminal,
            refresh_per_second=10,
        ):
            yield
    finally:
        if any(pane.message_id for pane in panes):
            console.print(_render_tables(console, panes, tail=False))


def format_heading(model_name: str) -> str:
    """Insert a line break after the last slash of `model_name`.

    Otherwise a narrow column would wrap in the middle of the model's name.
    """
    return "/\n".join(model_name.rsplit("/", 1))


def create_plain_text(text: str, style: str = "") -> Text:
    """Convert untrusted `text` to a `Text` without markup or control characters."""
    return Text(_CONTROL_CHARACTERS.sub("\ufffd", text.replace("\r\n", "\n")), style)


def sanitize_terminal_text(text: str) -> str:
    """Replace non-printable characters with spaces, so that `text` cannot control the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def _render_tables(console: Console, panes: Sequence[TerminalPane], *, tail: bool) -> Group:
    """Render `panes` as rows of columns. With `tail`, keep only the last lines that fit."""
    panes_per_row = min(len(panes), max(1, console.width // _MIN_COLUMN_WIDTH))
    start_indexes = range(0, len(panes), panes_per_row)
    width = max(1, console.width // panes_per_row - 3)
    height = max(1, console.height // len(start_indexes) - 9)
    tables = []
    for start in start_indexes:
        table = Table(box=box.MINIMAL, expand=True, show_footer=True, show_edge=False)
        bodies = []
        for index, pane in enumerate(panes[start : start + panes_per_row], start):
            title = create_plain_text(
                format_heading(pane.model_name), _COLOURS[index % len(_COLOURS)]
            )
            table.add_column(
                title, _render_telemetry(pane), footer_style="none", ratio=1, overflow="fold"
            )
            body = _render_body(pane)
            if tail:
                lines = list(body[-width * height :].wrap(console, width)) if body else []
                body = Text("\n").join(lines[-height:])
            bodies.append(body)
        table.add_row(*bodies)
        tables.append(table)
    # The terminal echoes ^C, which would wrap after a full line and leave a stale line at the top.
    # The trailing empty line prevents that.
    return Group(*tables, "") if tail else Group(*tables)


def _render_body(pane: TerminalPane) -> Text:
    parts = (
        create_plain_text("".join(pane.reasoning).strip(), "dim italic"),
        create_plain_text("".join(pane.text).strip()),
        create_plain_text(pane.error or "", "red"),
    )
    return Text("\n\n").join(part for part in parts if part)


def _render_telemetry(pane: TerminalPane) -> Text:
    """Render a pane's footer: its phase while it streams, and its telemetry afterwards."""
    if pane.status == "streaming":
        return create_plain_text(pane.phase_label or "…", "dim")
    telemetry = dict(pane.telemetry or ())
    estimate_prefix = "~" if telemetry.get("estimated") else ""
    formats = {
        "ttft_ms": "{:,.0f} ms to first token",
        "tokens_per_second": estimate_prefix + "{:,.0f} tokens/s",
        "input_tokens": estimate_prefix + "{:,} in",
        "output_tokens": estimate_prefix + "{:,} out",
        "cost_usd": estimate_prefix + ("${:.6f}" if telemetry.get("cost_usd") else "$0"),
    }
    parts = [pane.status] if pane.status != "complete" else []
    parts += (
        template.format(telemetry[key])
        for key, template in formats.items()
        if telemetry.get(key) is not None
    )
    truncation_labels = {"length": "cut by the token limit", "content_filter": "cut by a filter"}
    parts += filter(None, [truncation_labels.get(telemetry.get("finish_reason", ""))])
    parts += (f"{name} not applied" for name in telemetry.get("not_applied", ()))
    return create_plain_text(" · ".join(parts), "dim")
