"""An HTTPX transport that intercepts an SDK's requests and replays the responses to it."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from functools import reduce
from typing import Any, override

import httpx2

from abreast.providers.exchange import Exchange, get_current_exchange
from abreast.providers.plugin import ProviderError
from abreast.providers.request import UNSUPPORTED_SETTING_MESSAGE
from abreast.providers.wire.http import ProviderHttpClient
from abreast.providers.wire.reader import JsonObject
from abreast.providers.wire.sdk_reader import SdkReader

# Other SDK headers describe this machine, or come from environment variables that were set for
# another provider.
_FORWARDED_HEADERS = ("anthropic-beta",)
_REASONING_DISABLED_VALUES = (("type", "disabled"), ("enabled", False), ("thinking_budget", 0))
_REPLAY_BATCH_SIZE = 16
_encode_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class SdkTransport(httpx2.AsyncBaseTransport):
    """Sends an SDK's requests through `ProviderHttpClient`, and returns the reader's events."""

    def __init__(
        self,
        http: ProviderHttpClient,
        reader_class: type[SdkReader],
        adapt_body: Callable[[JsonObject], None],
    ) -> None:
        """Create the transport. `adapt_body` edits a request body in place for the provider."""
        self._http = http
        self._reader_class = reader_class
        self._adapt_body = adapt_body

    def create_client(self) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(transport=self, trust_env=False, timeout=None)

    @override
    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        headers = {
            name: request.headers[name] for name in _FORWARDED_HEADERS if name in request.headers
        }
        events = await self.send_request(
            str(request.url), json.loads(await request.aread()), headers
        )
        return httpx2.Response(
            200, headers={"content-type": "text/event-stream"}, content=_replay_events(events)
        )

    async def send_request(
        self, url: str, body: JsonObject, headers: Mapping[str, str]
    ) -> Iterable[JsonObject]:
        """Send `body` to `url`, and return the response's events once the stream has ended."""
        exchange = get_current_exchange()
        self._adapt_body(body)
        _record_unapplied_settings(exchange, body, self._reader_class.setting_paths)
        data = _encode_json(body).encode()
        reader = self._reader_class(exchange)
        exchange.record_request(url, body)
        try:
            await self._http.stream_response(url, data, reader, headers)
        except ProviderError as error:
            exchange.failure = error
            raise
        return reader.get_events()


async def _replay_events(events: Iterable[JsonObject]) -> AsyncIterator[bytes]:
    for count, event in enumerate(events, 1):
        event_line = f"event: {event['type']}\n" if "type" in event else ""
        yield f"{event_line}data: {json.dumps(event)}\n\n".encode()
        if count % _REPLAY_BATCH_SIZE == 0:
            await asyncio.sleep(0)


def _record_unapplied_settings(
    exchange: Exchange, body: JsonObject, setting_paths: Mapping[str, tuple[str, ...]]
) -> None:
    """Record in `exchange.not_applied` each chat setting that `body` omits or changes.

    Checking the final body detects a change regardless of which layer made it.
    """
    is_reasoning_forced = exchange.profile.get("thinking_always_enabled")
    for name, requested_value in vars(exchange.settings).items():
        if requested_value is None or name in ("context_window", "history_messages", "max_steps"):
            continue
        candidate_values = (
            reduce(_get_field, path.split("."), body) for path in setting_paths.get(name, ())
        )
        sent_value = next((value for value in candidate_values if value is not None), None)
        if sent_value is None:
            # Omitting an effort of "none" is correct for a model that does not reason by default.
            if (
                requested_value != "none"
                or is_reasoning_forced
                or exchange.profile.get("thinking_enabled_by_default")
            ):
                exchange.not_applied.setdefault(name, UNSUPPORTED_SETTING_MESSAGE)
        elif name == "output_schema" and sent_value != requested_value:
            exchange.not_applied[name] = "It was rewritten into a form that the provider takes."
        elif isinstance(sent_value, dict) and name == "reasoning_effort":
            # The effort was sent as a token budget or as an on/off flag.
            if requested_value == "none" and not any(
                disabled_value in sent_value.items()
                for disabled_value in _REASONING_DISABLED_VALUES
            ):
                exchange.not_applied[name] = "The model always reasons."
        elif (sent_value.lower() if isinstance(sent_value, str) else sent_value) != requested_value:
            exchange.not_applied[name] = (
                f"It was sent as {sent_value}, the nearest that the model takes."
            )


def _get_field(value: Any, key: str) -> Any:
    return value.get(key) if isinstance(value, dict) else None
