"""The HTTP client for all provider requests. No SDK receives the API key; this client sends it."""

import asyncio
import ipaddress
import json
import ssl
import urllib.request
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, cached_property
from typing import Any, cast, override
from urllib.parse import urlsplit

import aiohttp
import truststore
from aiohttp.abc import AbstractStreamWriter
from aiohttp.http import StreamWriter

from abreast.core import limits
from abreast.providers.exchange import Exchange
from abreast.providers.failures import (
    ConnectionDroppedError,
    ConnectionFailedError,
    StreamInterruptedError,
    build_provider_error,
)
from abreast.providers.plugin import Provider, ProviderError
from abreast.providers.wire.read_throttle import read_response
from abreast.providers.wire.reader import EventStreamReader, StreamError
from abreast.providers.wire.socket_timer import ArrivalSlot, SocketTimer

_CONNECT_TIMEOUT_SECONDS = 15
_JSON_REQUEST_TIMEOUT_SECONDS = 15
_DRAIN_TIMEOUT_SECONDS = 0.05
_MAX_RESPONSE_BYTES = 32 * limits.MEGABYTE


class _TimedPayload(aiohttp.BytesPayload):
    """A request body that starts the exchange's timer when its last chunk is written.

    Latency therefore excludes the time for which other work occupied the event loop until then.
    """

    def __init__(self, body: bytes, exchange: Exchange) -> None:
        super().__init__(b"")
        self.arrivals = ArrivalSlot()
        self._chunks = list(exchange.large_payloads.restore_payloads(body))
        self._total_bytes = sum(map(len, self._chunks))
        self._exchange = exchange

    @property
    @override
    def size(self) -> int:
        return self._total_bytes

    @override
    async def write_with_length(self, writer: AbstractStreamWriter, length: int | None) -> None:
        transport = cast(StreamWriter, writer).transport
        for chunk in self._chunks:
            if transport:  # Otherwise the connection is lost, and `write` raises.
                self._exchange.sent = SocketTimer.attach_timer(transport).record_write(
                    self.arrivals
                )
            await writer.write(chunk)


class ProviderHttpClient:
    def __init__(self, provider: Provider, base_url: str, headers: Mapping[str, str]) -> None:
        self._provider = provider
        self._base_url = base_url
        self._host = urlsplit(base_url).netloc
        self._headers = {"user-agent": "abreast", "content-type": "application/json", **headers}
        self._session: aiohttp.ClientSession | None = None

    async def request_json(self, path: str, body: object = None) -> Any:
        """GET `path`, or POST `body` to it if given, and return the parsed response body."""
        name, data = self._provider.name, None if body is None else aiohttp.JsonPayload(body)
        try:
            async with (
                asyncio.timeout(_JSON_REQUEST_TIMEOUT_SECONDS),
                await self._send_request(self._base_url + path, data, {}) as response,
            ):
                return await _read_json(response)
        except TimeoutError, aiohttp.ClientError:
            raise ProviderError(f"{name} did not respond at {self._base_url}.") from None

    async def stream_response(
        self,
        url: str,
        body: bytes,
        reader: EventStreamReader,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        """POST `body` to `url`, and feed the streamed response to `reader`.

        Raise `ProviderError` unless the stream marks the answer as complete.
        """
        name, payload = self._provider.name, _TimedPayload(body, reader.exchange)
        try:
            async with await self._send_request(url, payload, headers or {}) as response:
                try:
                    await read_response(response, reader, payload.arrivals)
                finally:
                    reader.flush_text()
                    reader.exchange.finish_output(is_complete=reader.finished)
                # Releasing the response sets an exception too, so this must precede that.
                is_disconnected = response.content.exception() is not None
                if reader.closed and not response.content.at_eof():
                    # Draining the response lets the next request reuse this connection.
                    with suppress(TimeoutError, aiohttp.ClientError):
                        async with asyncio.timeout(_DRAIN_TIMEOUT_SECONDS):
                            await response.content.readany()
        except StreamError as error:
            raise build_provider_error(self._provider, None, error.body) from None
        if not (reader.has_started or is_disconnected):
            raise ProviderError(f"{name} returned no stream events. Check its base URL and kind.")
        if not reader.finished:
            raise StreamInterruptedError(
                f"The connection to {name} ended in mid-answer. Try again."
            )

    async def close_session(self) -> None:
        if self._session:
            await self._session.close()

    async def _send_request(
        self, url: str, body: aiohttp.Payload | None, headers: Mapping[str, str]
    ) -> aiohttp.ClientResponse:
        """Return a successful response, which the caller must release, or raise `ProviderError`."""
        name, host = self._provider.name, self._host
        if self._session is None:
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, ssl=_get_ssl_context()),
                timeout=aiohttp.ClientTimeout(total=None, connect=_CONNECT_TIMEOUT_SECONDS),
                cookie_jar=aiohttp.DummyCookieJar(),
            )
        try:
            response = await self._session.request(
                "GET" if body is None else "POST",
                url,
                data=body,
                headers={**headers, **self._headers},
                proxy=self._proxy,
                allow_redirects=False,  # A redirect would send the API key to another URL.
            )
        except aiohttp.ClientSSLError as error:
            raise ProviderError(
                f"No secure connection to {name} at {host}: {error.__cause__}. Check whether its "
                "URL is http or https, and that this machine trusts its certificate."
            ) from None
        except aiohttp.ClientConnectorError, TimeoutError:
            raise ConnectionFailedError(
                f"Could not connect to {name} at {host}. Check that it is running, and its URL."
            ) from None
        except aiohttp.ClientConnectionError as error:
            error.__traceback__ = None  # The connection keeps the error, in a reference cycle.
            raise ConnectionDroppedError(
                f"{name} closed the connection before it answered."
            ) from None
        except aiohttp.ClientError:
            raise ProviderError(
                f"{name} at {host} returned an invalid HTTP response. Check its URL."
            ) from None
        if response.status < 300:
            return response
        error_body = None
        async with response:
            with suppress(aiohttp.ClientError):
                error_body = await _read_json(response)
        raise build_provider_error(self._provider, response.status, error_body, response.headers)

    @cached_property
    def _proxy(self) -> str | None:
        """Return the proxy URL for this provider, or None for a direct connection.

        The result is cached, whereas aiohttp's `trust_env` would use a thread for each request.
        """
        url_parts = urlsplit(self._base_url)
        host = url_parts.hostname or ""
        with suppress(ValueError):
            if host == "localhost" or ipaddress.ip_address(host).is_loopback:
                return None
        bypass = urllib.request.proxy_bypass(host)
        return None if bypass else urllib.request.getproxies().get(url_parts.scheme)


async def _read_json(response: aiohttp.ClientResponse) -> Any:
    """Return the response body parsed as JSON, or its first 5,000 bytes as text if that fails."""
    data = bytearray()
    while len(data) < _MAX_RESPONSE_BYTES and (chunk := await response.content.readany()):
        data += chunk
    try:
        return json.loads(data)
    except ValueError, RecursionError:
        return data[:5000].decode(errors="replace")


@cache
def _get_ssl_context() -> ssl.SSLContext:
    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
