"""Parses the event stream. Each event type has its own class, for use in `match` statements."""

from collections.abc import AsyncIterator

from abreast.turns.models import DeltaEvent, DoneEvent, PhaseEvent, StartEvent, StepEvent, ToolEvent


class TextEvent(DeltaEvent):
    """A delta of the answer's text."""


class ReasoningEvent(DeltaEvent):
    """A delta of the model's reasoning."""


Event = StartEvent | PhaseEvent | TextEvent | ReasoningEvent | StepEvent | ToolEvent | DoneEvent
_EVENT_TYPES_BY_NAME: dict[bytes | None, type[Event]] = {
    b"start": StartEvent,
    b"phase": PhaseEvent,
    b"text": TextEvent,
    b"reasoning": ReasoningEvent,
    b"step": StepEvent,
    b"tool": ToolEvent,
    b"done": DoneEvent,
}


async def read_events(chunks: AsyncIterator[bytes]) -> AsyncIterator[Event]:
    """Parse server-sent events from `chunks`, skipping comments and unknown event types."""
    buffer = b""
    async for chunk in chunks:
        *frames, buffer = (buffer + chunk).split(b"\n\n")
        for frame in frames:
            fields = dict(line.partition(b": ")[::2] for line in frame.split(b"\n"))
            if event_type := _EVENT_TYPES_BY_NAME.get(fields.get(b"event")):
                yield event_type.model_validate_json(fields[b"data"])
