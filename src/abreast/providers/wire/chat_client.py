"""An OpenAI client that passes chat completion arguments directly to the transport.

The SDK's own code path checks each message against its type, and builds and parses an HTTP exchange
that never reaches a socket. That took half of an answer's time, and more in a long chat.
"""

from collections.abc import AsyncIterator, Iterable
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Self, override

from openai import AsyncOpenAI, NotGiven, Omit
from openai.types.chat import ChatCompletionChunk

from abreast.providers.wire.reader import JsonObject
from abreast.providers.wire.transport import SdkTransport

_SDK_ONLY_ARGUMENTS = ("extra_headers", "timeout")


class DirectOpenAIClient(AsyncOpenAI):
    def __init__(self, transport: SdkTransport, **options: Any) -> None:
        super().__init__(**options)
        self._transport = transport
        self._url = str(self.base_url).rstrip("/") + "/chat/completions"

    @cached_property
    @override
    def chat(self) -> Any:
        return SimpleNamespace(completions=SimpleNamespace(create=self._create_completion))

    async def _create_completion(
        self, extra_body: JsonObject | None, **arguments: object
    ) -> _ChunkStream:
        body = {
            name: value
            for name, value in (arguments | (extra_body or {})).items()
            if name not in _SDK_ONLY_ARGUMENTS and not isinstance(value, Omit | NotGiven)
        }
        return _ChunkStream(await self._transport.send_request(self._url, body, {}))


class _ChunkStream:
    """Implements the subset of the SDK's stream interface that Pydantic AI uses."""

    def __init__(self, events: Iterable[JsonObject]) -> None:
        self._events = events

    async def __aiter__(self) -> AsyncIterator[ChatCompletionChunk]:
        for event in self._events:
            yield ChatCompletionChunk.model_validate(event)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        pass

    async def close(self) -> None:
        pass
