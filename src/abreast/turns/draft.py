"""The in-memory state of a running answer, and the replay of a saved answer as events."""

import asyncio
from collections.abc import Iterator, Sequence
from uuid import UUID

import pydantic_core
from pydantic_ai.messages import ModelResponse

from abreast.core.schema import Output
from abreast.generation.answer import Answer
from abreast.generation.models import Step
from abreast.live.log import LiveLog
from abreast.providers.models import Phase
from abreast.sessions.models import Message
from abreast.tools.models import ToolInvocation
from abreast.turns.models import (
    AnswerRef,
    DeltaEvent,
    DoneEvent,
    PhaseEvent,
    StartEvent,
    StepEvent,
    ToolEvent,
)


class TextBuffer:
    """Tracks how much of the append-only list `chunks` has been saved to the database."""

    def __init__(self, chunks: list[str]) -> None:
        self.chunks = chunks
        self.saved_length = 0
        self._saved_chunk_count = 0

    def get_unsaved_chunks(self) -> list[str]:
        return self.chunks[self._saved_chunk_count :]

    def mark_chunks_saved(self, chunks: list[str]) -> None:
        self._saved_chunk_count += len(chunks)
        self.saved_length += sum(map(len, chunks))


class AnswerDraft:
    """The `AnswerListener` that publishes each addition to `answer` as a live event.

    Events are buffered until `enable_publishing` is called, after the message row is committed.
    """

    def __init__(self, live_log: LiveLog, channel: UUID, ref: AnswerRef) -> None:
        self.ref = ref
        self.answer = Answer(ref.message_id)
        self.content = TextBuffer(self.answer.content_chunks)
        self.reasoning = TextBuffer(self.answer.reasoning_chunks)
        self.publishing_enabled = asyncio.Event()
        self._live_log = live_log
        self._channel = channel
        self._pending_events: list[tuple[str, bytes]] = []
        # Deltas are the hot path, so their JSON is built from a precomputed prefix.
        self._delta_prefix = ref.model_dump_json().encode()[:-1] + b',"delta":'

    def restore_message(self, message: Message, responses: Sequence[ModelResponse]) -> None:
        """Initialize the draft from the saved `message`, and publish its content again."""
        answer = self.answer
        answer.content_chunks.append(message.content)
        answer.reasoning_chunks.append(message.reasoning)
        answer.steps, answer.tool_calls = message.steps, message.tool_invocations
        answer.responses, answer.telemetry = list(responses), message.telemetry
        for name, event in _replay_content_events(message):
            self.publish_event(name, event)

    def enable_publishing(self) -> None:
        """Publish the buffered events, and publish all later events immediately."""
        self.publishing_enabled.set()
        while self._pending_events:
            self._publish_encoded_event(*self._pending_events.pop(0))

    def get_column_values(self) -> tuple[object, ...]:
        """Return the row's id, content, reasoning, steps, tool_invocations and replay values."""
        answer = self.answer
        return (
            answer.id,
            answer.content,
            answer.reasoning,
            answer.steps,
            answer.tool_calls,
            answer.reply.serialize_replay(),
        )

    def on_text(self, delta: str) -> None:
        self._publish_encoded_event(
            "text", self._delta_prefix + pydantic_core.to_json(delta) + b"}"
        )

    def on_reasoning(self, delta: str) -> None:
        self._publish_encoded_event(
            "reasoning", self._delta_prefix + pydantic_core.to_json(delta) + b"}"
        )

    def on_step(self, step: Step) -> None:
        self.publish_event("step", StepEvent(**dict(self.ref), **dict(step)))

    def on_phase(self, phase: Phase) -> None:
        self.publish_event("phase", PhaseEvent(**dict(self.ref), **dict(phase)))

    def on_tool_call(self, call: ToolInvocation) -> None:
        self.publish_event("tool", ToolEvent(**dict(self.ref), **dict(call)))

    def publish_event(self, name: str, event: Output) -> None:
        self._publish_encoded_event(name, event.model_dump_json().encode())

    def _publish_encoded_event(self, name: str, data: bytes) -> None:
        if self.publishing_enabled.is_set():
            self._live_log.publish_event(self._channel, self.ref.message_id, name, data)
        else:
            self._pending_events.append((name, data))


def replay_events(message: Message) -> Iterator[tuple[str, Output]]:
    """Yield the (name, data) events of the saved `message`, from `start` to `done`."""
    ref = dict(AnswerRef(chat_id=message.chat_id, message_id=message.id))
    yield "start", StartEvent(**ref, prompt_id=message.prompt_id, model_name=message.model_name)
    yield from _replay_content_events(message)
    done_event = DoneEvent(
        **ref, status=message.status, telemetry=message.telemetry, error=message.error
    )
    yield "done", done_event


def _replay_content_events(message: Message) -> Iterator[tuple[str, Output]]:
    """Yield the reasoning, text, step and tool events of `message`, in step order."""
    ref = dict(AnswerRef(chat_id=message.chat_id, message_id=message.id))
    content_offset = reasoning_offset = 0
    for step in (*message.steps, None):
        if reasoning := message.reasoning[reasoning_offset : step.reasoning_end if step else None]:
            yield "reasoning", DeltaEvent(**ref, delta=reasoning)
        if text := message.content[content_offset : step.content_end if step else None]:
            yield "text", DeltaEvent(**ref, delta=text)
        if step:
            content_offset, reasoning_offset = step.content_end, step.reasoning_end
            yield "step", StepEvent(**ref, **dict(step))
            for call in message.tool_invocations:
                if call.step == step.index:
                    yield "tool", ToolEvent(**ref, **dict(call))
