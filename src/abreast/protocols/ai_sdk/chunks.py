"""Translates one answer's events into the chunks of the AI SDK's UI message stream."""

from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import aclosing
from itertools import groupby
from typing import Any

import pydantic_core

from abreast.live import sse
from abreast.live.events import LiveEvent
from abreast.protocols.ai_sdk.models import ClientMessage
from abreast.turns.models import DoneEvent, StartEvent, StepEvent, ToolEvent

Chunk = dict[str, Any]

_FINISH_REASONS: dict[str | None, str] = {
    "stop": "stop",
    "length": "length",
    "content_filter": "content-filter",
    "tool_call": "tool-calls",
}
# A tool call's part passes through these stages in order. A call that needs no approval skips the
# two approval stages.
(
    _STAGE_NONE,
    _STAGE_INPUT_AVAILABLE,
    _STAGE_APPROVAL_REQUESTED,
    _STAGE_APPROVAL_RESPONDED,
    _STAGE_FINISHED,
) = range(5)
_STAGES_BY_STATE = {
    "input-available": _STAGE_INPUT_AVAILABLE,
    "approval-requested": _STAGE_APPROVAL_REQUESTED,
    "approval-responded": _STAGE_APPROVAL_RESPONDED,
}


class ChunkTranslator:
    """A stateful translator from one answer's events to chunks.

    The events always begin with `start`. Steps and tool call stages that `client_message` already
    contains are not sent again.
    """

    def __init__(self, client_message: ClientMessage | None = None) -> None:
        parts = client_message.parts if client_message else []
        self.finished = False
        self._client_step_count = sum(part.type == "step-start" for part in parts)
        self._tool_call_stages = {
            part.tool_call_id: _STAGES_BY_STATE.get(part.state, _STAGE_FINISHED)
            for part in parts
            if part.tool_call_id is not None
        }
        self._step_telemetry: list[Any] = []
        """The telemetry of each finished step, which is one provider request."""
        self._step_index = -1
        self._open_parts: list[str] = []
        self._last_step_with_text: int | None = None

    def translate_events(self, events: Iterable[LiveEvent]) -> Iterator[Chunk]:
        """Yield the chunks for `events`, merging consecutive deltas of the same kind."""
        for name, event_group in groupby(events, lambda event: event.name):
            data = [event.data for event in event_group]
            if name in ("text", "reasoning"):
                delta = "".join(pydantic_core.from_json(item)["delta"] for item in data)
                yield from self._emit_delta(name, delta)
            elif name == "tool":
                # A live answer emits a step's read-only calls before its writes, so a saved answer
                # uses the same order.
                for call in sorted(map(ToolEvent.model_validate_json, data), key=_is_write):
                    yield from self._advance_tool_call(call)
            elif name == "step":
                for step in map(StepEvent.model_validate_json, data):
                    yield from self._start_step()
                    yield from self._close_parts("reasoning", "text")
                    self._step_telemetry.append(step.telemetry.model_dump(mode="json"))
            elif name == "start":
                start = StartEvent.model_validate_json(data[0])
                metadata = {"status": "streaming", "model_name": start.model_name}
                yield Chunk(type="start", messageId=str(start.message_id), messageMetadata=metadata)
            elif name == "done":
                yield from self._finish_message(DoneEvent.model_validate_json(data[0]))
                return

    def _start_step(self) -> Iterator[Chunk]:
        """Finish the previous step and start the next, unless the current step is still open."""
        if self._step_index < len(self._step_telemetry):
            yield from self._finish_step()
            self._step_index = len(self._step_telemetry)
            if self._step_index >= self._client_step_count:
                yield Chunk(type="start-step")

    def _finish_step(self) -> Iterator[Chunk]:
        yield from self._close_parts("reasoning", "text")
        if self._step_index >= self._client_step_count:
            yield Chunk(type="finish-step")

    def _emit_delta(self, kind: str, delta: str) -> Iterator[Chunk]:
        yield from self._start_step()
        if kind == "text":
            yield from self._close_parts("reasoning")
            if self._last_step_with_text not in (None, self._step_index):
                delta = delta.removeprefix("\n\n")  # Parts need no separator.
            self._last_step_with_text = self._step_index
        if self._step_index >= self._client_step_count:
            if kind not in self._open_parts:
                self._open_parts.append(kind)
                yield Chunk(type=f"{kind}-start", id=f"{kind}-{self._step_index}")
            yield Chunk(type=f"{kind}-delta", id=f"{kind}-{self._step_index}", delta=delta)

    def _close_parts(self, *kinds: str) -> Iterator[Chunk]:
        for kind in kinds:
            if kind in self._open_parts:
                self._open_parts.remove(kind)
                yield Chunk(type=f"{kind}-end", id=f"{kind}-{self._step_index}")

    def _advance_tool_call(self, call: ToolEvent) -> Iterator[Chunk]:
        """Yield the chunks for the stages of `call` that the client has not received yet."""
        for stage, chunk in _build_tool_call_chunks(call):
            if stage > self._tool_call_stages.get(call.tool_call_id, _STAGE_NONE):
                self._tool_call_stages[call.tool_call_id] = stage
                yield chunk

    def _finish_message(self, done: DoneEvent) -> Iterator[Chunk]:
        self.finished = True
        yield from self._finish_step()
        metadata = done.model_dump(mode="json", include={"status", "telemetry", "error"})
        metadata["steps"] = self._step_telemetry
        yield Chunk(type="finish", finishReason=_get_finish_reason(done), messageMetadata=metadata)
        if done.status in ("error", "interrupted"):
            yield Chunk(type="error", errorText=done.error or "The answer was interrupted.")


def _is_write(call: ToolEvent) -> bool:
    return call.run_key is not None and not call.read_only


def _build_tool_call_chunks(call: ToolEvent) -> Iterator[tuple[int, Chunk]]:
    """Yield each stage that `call` has reached, in order, with the chunk that reports it."""
    metadata_fields = {"source", "read_only", "shared", "outcome_unknown", "duration_ms"}
    id_fields = Chunk(toolCallId=call.tool_call_id)
    # `providerExecuted` prevents the client from executing the tool call itself.
    common_fields = Chunk(
        id_fields, providerExecuted=True, toolMetadata=call.model_dump(include=metadata_fields)
    )
    input_fields = Chunk(toolName=call.tool_name, input=call.args, dynamic=True)
    yield _STAGE_INPUT_AVAILABLE, Chunk(common_fields | input_fields, type="tool-input-available")
    # The client looks up `approvalId` across the whole chat, but a tool call ID is unique only
    # within its message.
    approval_fields = Chunk(approvalId=f"{call.message_id}:{call.tool_call_id}")
    if call.state == "waiting" or call.approved is not None:
        yield (
            _STAGE_APPROVAL_REQUESTED,
            Chunk(id_fields | approval_fields, type="tool-approval-request"),
        )
    if call.approved is not None:
        yield (
            _STAGE_APPROVAL_RESPONDED,
            Chunk(approval_fields, type="tool-approval-response", approved=call.approved),
        )
    if call.is_open:
        return
    if call.approved is False:
        yield _STAGE_FINISHED, Chunk(id_fields, type="tool-output-denied")
    elif call.state == "result":
        yield (
            _STAGE_FINISHED,
            Chunk(common_fields, type="tool-output-available", output=call.result),
        )
    else:
        reason = "This call was cancelled." if call.state == "cancelled" else call.result or ""
        yield _STAGE_FINISHED, Chunk(common_fields, type="tool-output-error", errorText=reason)


def _get_finish_reason(done: DoneEvent) -> str:
    if done.status == "complete" and done.telemetry:
        return _FINISH_REASONS.get(done.telemetry.finish_reason, "other")
    return {"waiting": "tool-calls", "stopped": "other"}.get(done.status, "error")


async def stream_frames(
    batches: AsyncGenerator[list[LiveEvent]], client_message: ClientMessage | None
) -> AsyncGenerator[bytes]:
    """Yield SSE frames for each batch of events, or a heartbeat if a batch produces no chunks."""
    translator = ChunkTranslator(client_message)
    async with aclosing(batches):
        async for events in batches:
            yield b"".join(map(_encode_frame, translator.translate_events(events))) or sse.HEARTBEAT
            if translator.finished:
                break
        else:
            # Without an error chunk, the client would treat the partial answer as complete.
            yield _encode_frame(Chunk(type="error", errorText="The stream was cut off. Resume it."))
    yield b"data: [DONE]\n\n"


def _encode_frame(chunk: Chunk) -> bytes:
    return b"data: " + pydantic_core.to_json(chunk) + b"\n\n"
