"""Replaces large files and prompts with placeholders while libraries build a request.

Those libraries would copy each payload several times per chat without yielding to the event loop.
Instead, a payload is encoded once for all chats, and replaces its placeholder when the request body
is written.
"""

import asyncio
import base64
import re
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import replace
from weakref import WeakValueDictionary

import pydantic_core
from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelRequest,
    SystemPromptPart,
    UserContent,
    UserPromptPart,
)

_CHUNK_SIZE = 3 * 2**16  # A multiple of 3, so that base64 chunks concatenate without padding.


class _EncodedPayload:
    """A payload encoded in chunks as the content of a JSON string: escaped text or base64."""

    def __init__(self, value: str | bytes) -> None:
        self._value = value  # This reference prevents the reuse of `id(value)`, the cache key.
        self.placeholder = secrets.token_hex(16)  # Hex digits are valid in every base64 alphabet.
        self.chunks: list[bytes] = []

    async def encode_chunks(self) -> None:
        """Encode the remaining chunks, yielding to the event loop after each.

        Concurrent callers share the progress in `chunks`, so any of them can be cancelled safely.
        """
        while chunk := self._value[
            len(self.chunks) * _CHUNK_SIZE : (len(self.chunks) + 1) * _CHUNK_SIZE
        ]:
            if isinstance(chunk, str):
                self.chunks.append(pydantic_core.to_json(chunk)[1:-1])
            else:
                self.chunks.append(base64.b64encode(chunk))
            await asyncio.sleep(0)


_payloads_by_value_id: WeakValueDictionary[int, _EncodedPayload] = WeakValueDictionary()


class LargePayloadStore:
    """Holds the payloads that were extracted from one request."""

    def __init__(self) -> None:
        self._payloads_by_placeholder: dict[bytes, _EncodedPayload] = {}

    async def extract_payloads(self, messages: Sequence[ModelMessage]) -> list[ModelMessage]:
        """Return `messages` with placeholders for large prompts and files, and encode those."""
        replaced_messages = [
            self._replace_request_payloads(message)
            if isinstance(message, ModelRequest) and not message.metadata
            else message
            for message in messages
        ]
        for payload in self._payloads_by_placeholder.values():
            await payload.encode_chunks()
        return replaced_messages

    def restore_payloads(self, body: bytes) -> Iterator[bytes]:
        """Yield `body` in chunks, with each placeholder replaced by its encoded payload."""
        if not self._payloads_by_placeholder:
            yield body
            return
        for part in re.split(b"(%b)" % b"|".join(self._payloads_by_placeholder), body):
            yield from (
                self._payloads_by_placeholder[part].chunks
                if part in self._payloads_by_placeholder
                else [part]
            )

    def _replace_request_payloads(self, request: ModelRequest) -> ModelRequest:
        parts = list(request.parts)
        for index, part in enumerate(parts):
            if not isinstance(part, UserPromptPart | SystemPromptPart):
                continue
            if isinstance(part, UserPromptPart) and not isinstance(part.content, str):
                parts[index] = replace(
                    part, content=list(map(self._replace_item_payload, part.content))
                )
            elif isinstance(part.content, str) and len(part.content) > _CHUNK_SIZE:
                parts[index] = replace(part, content=self._register_payload(part.content))
        return request if parts == request.parts else replace(request, parts=parts)

    def _replace_item_payload(self, item: UserContent) -> UserContent:
        if isinstance(item, str) and len(item) > _CHUNK_SIZE:
            return self._register_payload(item)
        if isinstance(item, BinaryContent) and len(item.data) > _CHUNK_SIZE:
            placeholder = base64.b64decode(self._register_payload(item.data))
            return BinaryContent(placeholder, media_type=item.media_type)
        return item

    def _register_payload(self, value: str | bytes) -> str:
        """Add `value` to this request's payloads, and return its placeholder."""
        payload = _payloads_by_value_id.setdefault(id(value), _EncodedPayload(value))
        self._payloads_by_placeholder[payload.placeholder.encode()] = payload
        return payload.placeholder
