"""Streams a ballot's answers at the same rate, because output speed can identify a model."""

from collections.abc import AsyncGenerator, Iterable, Mapping
from contextlib import aclosing
from uuid import UUID

from abreast.live import sse
from abreast.live.events import LiveEvent
from abreast.turns.models import DeltaEvent, DoneEvent
from abreast.votes.models import BallotText

# Text is released in multiples of this many characters. If it were cut at the slowest answer's
# token boundaries, that answer could be identified as the one that always ends in a whole word.
_CHUNK_LENGTH = 16


def get_visible_length(running_lengths: Iterable[int]) -> int | None:
    """Return how many characters of each answer may be shown, or None if no answer is running.

    The limit is the smallest of `running_lengths`, rounded down to a multiple of `_CHUNK_LENGTH`.
    """
    return min((length - length % _CHUNK_LENGTH for length in running_lengths), default=None)


def encode_frame(deltas: dict[UUID, str]) -> bytes:
    return f"event: text\ndata: {BallotText(deltas=deltas).model_dump_json()}\n\n".encode()


def _is_final_event(event: LiveEvent) -> bool:
    return event.name == "done" and DoneEvent.model_validate_json(event.data).status != "waiting"


async def stream_synchronized_frames(
    batches: AsyncGenerator[list[LiveEvent]], keys_by_message_id: Mapping[UUID, UUID]
) -> AsyncGenerator[bytes]:
    """Yield server-sent event frames that advance all answers in `batches` at the same rate.

    `keys_by_message_id` holds each message's ballot key, in ballot order. Frames have no event IDs,
    because IDs would reveal how many events the models produced.
    """
    buffers = dict.fromkeys(keys_by_message_id, "")
    running_ids = set(keys_by_message_id)
    async with aclosing(batches):
        async for events in batches:
            for event in events:
                if event.name == "text":
                    buffers[event.message_id] += DeltaEvent.model_validate_json(event.data).delta
                elif _is_final_event(event):
                    running_ids.discard(event.message_id)
            visible_length = get_visible_length(
                len(buffers[message_id]) for message_id in running_ids
            )
            deltas = {
                keys_by_message_id[message_id]: text[:visible_length]
                for message_id, text in buffers.items()
            }
            if any(deltas.values()):
                buffers = {
                    message_id: text[len(deltas[keys_by_message_id[message_id]]) :]
                    for message_id, text in buffers.items()
                }
                yield encode_frame(deltas)
            elif not events:
                yield sse.HEARTBEAT
