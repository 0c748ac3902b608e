"""Sends the model requests of one answer, with queueing, retries, timeouts and telemetry."""

import asyncio
import re
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack, nullcontext
from functools import partial
from typing import Any, NamedTuple, Protocol, Self
from uuid import UUID

from pydantic_ai.messages import ModelMessage, ModelMessagesTypeAdapter, ModelResponse
from pydantic_ai.tools import ToolDefinition

from abreast.providers import prices, telemetry
from abreast.providers.exchange import Exchange, StreamListener
from abreast.providers.failures import (
    ConnectionDroppedError,
    RequestRejectedError,
    RetryableProviderError,
    StreamInterruptedError,
)
from abreast.providers.idle_timeout import IdleTimeout, IdleTimeoutError
from abreast.providers.models import (
    REJECTED_SETTING_PREFIX,
    ModelInfo,
    Phase,
    SentRequest,
    Settings,
    Telemetry,
)
from abreast.providers.plugin import Provider, ProviderError
from abreast.providers.registry import ProviderRegistry
from abreast.providers.request import request_model
from abreast.providers.retries import BackgroundRetries, ChatRetries, RetryPolicy

_BASE64_PATTERN = re.compile(r"(data:[\w/.+-]+;base64,)?[\w+/-]{1000,}={0,2}", re.ASCII)


class RequestGate(Protocol):
    """Admits each attempt of one step's request, once the attempt holds its concurrency slots."""

    async def admit_request(self) -> None:
        """Return when the request may be sent, or raise. This precedes every attempt."""

    async def withdraw_request(self, *, is_billable: bool) -> None:
        """End the admission of an attempt that will be repeated, before any backoff."""


class _Retry(NamedTuple):
    """The outcome of an attempt that will be repeated."""

    attempted_at: float
    delay_seconds: float
    reason: str
    is_billable: bool = False


class _WaitTimer:
    """Times one wait at a time. A wait counts only if a phase was reported during it."""

    __slots__ = ("_field_name", "_started_at", "_step", "is_reported")

    def measure_wait(
        self, step: Telemetry | _Preparation, field_name: str, start_time: float | None = None
    ) -> Self:
        """Return a context manager that adds its block's duration to `field_name` of `step`."""
        self._step, self._field_name = step, field_name
        self._started_at, self.is_reported = start_time or time.monotonic(), False
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        if self.is_reported:
            step, name = self._step, self._field_name
            elapsed_ms = (time.monotonic() - self._started_at) * 1000
            setattr(step, name, (getattr(step, name) or 0) + elapsed_ms)


class _Preparation:
    load_ms: float | None = None
    """The time that `Provider.fetch` took before the first step."""


class ModelCall:
    """Sends the requests of one answer to one model, and accumulates their telemetry."""

    def __init__(
        self,
        registry: ProviderRegistry,
        model_name: str,
        settings: Settings,
        user_id: UUID | None = None,
        *,
        background: bool = False,
    ) -> None:
        """Create the call. If `user_id` is None, it has the permissions of a non-admin user.

        With `background`, each request takes one of the provider's background slots, and waits out
        rate limits and outages. If one lasts too long, the error is `ProviderUnavailableError`.
        """
        self.steps: list[Telemetry] = []
        """The telemetry of each `stream_response` call, including failed and cancelled ones."""
        self._registry = registry
        self._model_name = model_name
        self._settings = settings
        self._user_id = user_id
        self._background = background
        self._model_info: ModelInfo | None = None
        self._preparation = _Preparation()
        self._wait_timer = _WaitTimer()

    async def describe_model(self, listener: StreamListener | None = None) -> ModelInfo:
        """Authorize the model and return its metadata, including the context window.

        With a `listener`, first run `Provider.fetch`, which may download the model. Without one,
        skip that slow step.
        """
        if self._model_info:
            return self._model_info
        provider, model_id = await self._registry.authorize_model(self._model_name, self._user_id)
        if listener is None:
            return await self._registry.describe_model(provider, model_id)
        self._registry.validate_model(self._model_name)
        with self._wait_timer.measure_wait(self._preparation, "load_ms"):
            await self._fetch_model(provider, model_id, listener)
        self._model_info = await self._registry.describe_model(provider, model_id)
        return self._model_info

    async def preview_request(
        self, messages: Sequence[ModelMessage], tools: Sequence[ToolDefinition] = ()
    ) -> SentRequest:
        """Return the request that `stream_response` would send, with file data truncated.

        If the provider supports previews, the same code builds the request and stops before sending
        it.
        """
        exchange = self._create_exchange(await self.describe_model(), None)
        provider, model_id = self._registry.resolve_model(self._model_name)
        if not provider.can_preview:
            body = ModelMessagesTypeAdapter.dump_python(list(messages), mode="json")
            return SentRequest(url=None, body=_truncate_file_data(body))
        try:
            await request_model(provider, await provider.open(model_id), exchange, messages, tools)
        except Exception:
            if exchange.request is None:
                raise
        request = exchange.request or SentRequest(url=None, body=None)
        return SentRequest(url=request.url, body=_truncate_file_data(request.body))

    async def stream_response(
        self,
        messages: Sequence[ModelMessage],
        listener: StreamListener,
        tools: Sequence[ToolDefinition] = (),
        gate: RequestGate | None = None,
    ) -> ModelResponse:
        """Run one step: stream the answer's deltas to `listener`, and return the full response.

        Each tool call in the response has a unique id and its arguments as a string. A failed
        request raises `ProviderError`.
        """
        model_info = await self.describe_model(listener)
        provider, model_id = self._registry.resolve_model(self._model_name)
        step = Telemetry()
        self.steps.append(step)
        slots = provider.background_limiter if self._background else None
        async with slots.acquire_slot(self._user_id) if slots else nullcontext():
            retries = (
                BackgroundRetries(provider, model_id, self._user_id)
                if self._background
                else ChatRetries()
            )
            while True:
                if retries.must_wait:
                    with self._wait_timer.measure_wait(
                        step, "queue_ms" if step.retry_ms is None else "retry_ms"
                    ):
                        detail = f"Waiting for {provider.name} to accept more requests"
                        self._report_phase(listener, Phase(phase="queued", detail=detail))
                        await retries.begin_attempt()
                else:
                    await retries.begin_attempt()
                outcome = None
                try:
                    outcome = await self._send_attempt(
                        provider, model_info, messages, tools, listener, gate, retries
                    )
                finally:
                    retries.end_attempt(succeeded=isinstance(outcome, ModelResponse))
                if isinstance(outcome, ModelResponse):
                    return outcome
                if gate:
                    await gate.withdraw_request(is_billable=outcome.is_billable)
                with self._wait_timer.measure_wait(
                    step, "retry_ms", start_time=outcome.attempted_at
                ):
                    detail = f"Trying again in {outcome.delay_seconds:.0f} s. {outcome.reason}"
                    self._report_phase(listener, Phase(phase="retrying", detail=detail))
                    await asyncio.sleep(outcome.delay_seconds)

    def get_telemetry(self) -> Telemetry:
        """Return the aggregated telemetry of all steps, even after a failure or a cancellation."""
        if (load_ms := self._preparation.load_ms) is None:
            return telemetry.aggregate_steps(self.steps)
        return telemetry.aggregate_steps([Telemetry(load_ms=load_ms), *self.steps])

    async def _fetch_model(
        self, provider: Provider, model_id: str, listener: StreamListener
    ) -> None:
        """Run `Provider.fetch`. For a background call, retry it like a request."""
        report_phase = partial(self._report_phase, listener)
        try:
            return await provider.fetch(model_id, report_phase)
        except RetryableProviderError:
            if not self._background:
                raise
        retries, is_fetched = BackgroundRetries(provider, model_id, self._user_id), False
        while not is_fetched:
            await retries.begin_attempt()
            try:
                await provider.fetch(model_id, report_phase)
                is_fetched = True
            except RetryableProviderError as error:
                retries.handle_error(error)
            finally:
                retries.end_attempt(succeeded=is_fetched)
        return None

    async def _send_attempt(
        self,
        provider: Provider,
        model_info: ModelInfo,
        messages: Sequence[ModelMessage],
        tools: Sequence[ToolDefinition],
        listener: StreamListener,
        gate: RequestGate | None,
        retries: RetryPolicy,
    ) -> ModelResponse | _Retry:
        """Send the request once. A rejected setting or a transient error before output retries."""
        step, model = self.steps[-1], await provider.open(model_info.model_id)
        async with AsyncExitStack() as exit_stack:
            await self._acquire_model(provider, model_info.model_id, listener, exit_stack)
            if gate:
                await gate.admit_request()
            if step.queue_ms or step.load_ms or step.retry_ms or self._preparation.load_ms:
                listener.on_phase(Phase(phase="answering"))
            exchange = self._create_exchange(model_info, listener)
            response, retry, is_billable = None, None, False
            try:
                async with IdleTimeout(provider, exchange):
                    response = await request_model(provider, model, exchange, messages, tools)
                return response
            except RequestRejectedError as error:
                if not self._drop_rejected_setting(error, step):
                    raise
                return (retry := _Retry(exchange.sent.earliest, 0, error.provider_message))
            except RetryableProviderError as error:
                if exchange.has_output:
                    raise StreamInterruptedError(str(error)) from None
                is_billable = isinstance(error, ConnectionDroppedError)
                delay_seconds = retries.handle_error(error)
                retry = _Retry(exchange.sent.earliest, delay_seconds, str(error), is_billable)
                return retry
            except asyncio.CancelledError, IdleTimeoutError:
                # A provider bills the input on receipt. A plugin's own transport does not report
                # when it sends, so its request counts as sent.
                is_billable = exchange.streams_directly or not provider.can_preview
                raise
            except ProviderError:
                is_billable = exchange.has_response
                raise
            finally:
                if not retry and (
                    usage := telemetry.measure_step(
                        step, exchange, messages, response, tools, is_billable=is_billable
                    )
                ):
                    step.cost_usd = exchange.cost_usd
                    if step.cost_usd is None or self._registry.has_price_override(model_info):
                        step.cost_usd = prices.calculate_cost(
                            usage, model_info, provider.kind.prices
                        )

    async def _acquire_model(
        self,
        provider: Provider,
        model_id: str,
        listener: StreamListener,
        exit_stack: AsyncExitStack,
    ) -> None:
        """Hold a concurrency slot and keep the model loaded until `exit_stack` closes."""
        step = self.steps[-1]
        if concurrency_limiter := provider.concurrency_limiter:
            with self._wait_timer.measure_wait(step, "queue_ms"):
                if concurrency_limiter.locked():
                    detail = f"Waiting for {provider.name} to finish another answer"
                    self._report_phase(listener, Phase(phase="queued", detail=detail))
                await exit_stack.enter_async_context(concurrency_limiter)
        with self._wait_timer.measure_wait(step, "load_ms"):
            load_context = provider.loaded(model_id, partial(self._report_phase, listener))
            await exit_stack.enter_async_context(load_context)

    def _create_exchange(self, model_info: ModelInfo, listener: StreamListener | None) -> Exchange:
        context_window = self._settings.context_window or model_info.context_window
        return Exchange(self._settings, context_window, listener)

    def _drop_rejected_setting(self, error: RequestRejectedError, step: Telemetry) -> bool:
        """Unset one setting that `error` names, record it in `step`, and return True if so."""
        rejected_settings = [
            name for name in error.rejected_settings if getattr(self._settings, name) is not None
        ]
        if rejected_settings:
            # If temperature and top_p are rejected as a combination, this drops top_p.
            self._settings = self._settings.model_copy(update={rejected_settings[-1]: None})
            step.not_applied[rejected_settings[-1]] = (
                REJECTED_SETTING_PREFIX + error.provider_message
            )
        return bool(rejected_settings)

    def _report_phase(self, listener: StreamListener, phase: Phase) -> None:
        self._wait_timer.is_reported = True
        listener.on_phase(phase)


def _truncate_file_data(value: Any, key: str = "") -> Any:
    """Return a copy of `value` with each long base64 file cut to a prefix and its length."""
    if isinstance(value, dict):
        return {name: _truncate_file_data(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_truncate_file_data(item, key) for item in value]
    is_file = key in ("data", "images", "url", "image_url", "file_data")
    if is_file and isinstance(value, str) and _BASE64_PATTERN.fullmatch(value):
        return f"{value[:60]}… ({len(value):,} characters)"
    return value
