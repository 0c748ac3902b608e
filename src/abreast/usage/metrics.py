"""Prometheus metrics and a log record for each HTTP response and each answer.

No label has a user-supplied value. Model names are therefore not labels, since users can enter any
name.
"""

import logging
import os
import time
from collections.abc import Awaitable, Iterable
from contextlib import suppress
from functools import cache
from http import HTTPMethod
from typing import Annotated
from uuid import UUID

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from abreast.auth.users import CurrentAdmin
from abreast.core.errors import UnavailableError
from abreast.core.logs import build_log_extra
from abreast.core.routing import inject_service
from abreast.db.pool import DatabaseDep
from abreast.providers.models import Telemetry
from abreast.providers.registry import ProviderRegistry
from abreast.usage.metrics_directory import MULTIPROCESS_DIR_VARIABLE

router = APIRouter(tags=["Health"])

_log = logging.getLogger(__name__)
_LATENCY_BUCKETS_SECONDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)


class Metrics:
    def __init__(self, providers: ProviderRegistry, *, ephemeral: bool) -> None:
        """With `ephemeral`, for a one-command server that nothing scrapes, count no answers."""
        # The import is deferred because the library reads `PROMETHEUS_MULTIPROC_DIR` when it is
        # imported.
        from prometheus_client import CollectorRegistry, Counter, Histogram

        self._providers = providers
        self._is_ephemeral = ephemeral
        self._registry = CollectorRegistry()

        def create_counter(name: str, description: str, *labels: str) -> Counter:
            return Counter(name, description, labels, "abreast", registry=self._registry)

        def create_histogram(name: str, description: str, *labels: str) -> Histogram:
            return Histogram(
                name,
                description,
                labels,
                "abreast",
                registry=self._registry,
                buckets=_LATENCY_BUCKETS_SECONDS,
            )

        self._request_counter = create_counter(
            "http_requests", "Requests", "method", "route", "status"
        )
        self._response_latency = create_histogram(
            "http_reply_seconds", "Time until the response started", "route"
        )
        # These map label values to a child metric. The cache saves each answer five lookups.
        self._answer_counter = cache(
            create_counter("answers", "Answers that ended", "provider", "status").labels
        )
        self._token_counter = cache(
            create_counter("tokens", "Tokens", "provider", "direction").labels
        )
        self._cost_counter = cache(
            create_counter("cost_usd", "Cost, where the price is known", "provider").labels
        )
        self._first_token_latency = cache(
            create_histogram("first_token_seconds", "Time to the first token", "provider").labels
        )

    def instrument_app(self, app: ASGIApp) -> ASGIApp:
        """Wrap `app` to record the status and latency of each response."""

        async def handle_request(scope: Scope, receive: Receive, send: Send) -> None:
            started_at = time.monotonic()

            # This is not a coroutine, so each chunk of a stream costs only one comparison.
            def forward_message(message: Message) -> Awaitable[None]:
                if message["type"] == "http.response.start":
                    self._record_response(scope, message["status"], time.monotonic() - started_at)
                return send(message)

            await app(scope, receive, forward_message)

        return handle_request

    def _record_response(self, scope: Scope, status: int, seconds: float) -> None:
        """Record a response under its route pattern, as the URL may contain a token or query."""
        route = getattr(scope.get("route"), "path", "other")
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
        self._request_counter.labels(method, route, status).inc()
        self._response_latency.labels(route).observe(seconds)
        user_id = getattr(scope.get("user"), "id", None)
        milliseconds = round(seconds * 1000, 1)
        _log.info(
            "request",
            extra=build_log_extra(
                method=method, route=route, status=status, ms=milliseconds, user=user_id
            ),
        )

    def record_answer(
        self,
        user_id: UUID,
        message_id: UUID,
        model_name: str,
        status: str,
        steps: Iterable[Telemetry],
    ) -> None:
        """Record an answer's status, and the tokens, cost and latency of its `steps`."""
        provider = model_name.partition(":")[0]
        if provider not in self._providers.model_caches:
            provider = "other"
        if not self._is_ephemeral:
            self._count_answer(provider, status, steps)
        if _log.isEnabledFor(logging.INFO):
            extra = build_log_extra(id=message_id, provider=provider, status=status, user=user_id)
            _log.info("answer", extra=extra)

    def _count_answer(self, provider: str, status: str, steps: Iterable[Telemetry]) -> None:
        if status != "waiting":
            self._answer_counter(provider, status).inc()
        for step in steps:
            self._token_counter(provider, "input").inc(max(0, step.input_tokens or 0))
            self._token_counter(provider, "output").inc(max(0, step.output_tokens or 0))
            if step.cost_usd is not None:
                self._cost_counter(provider).inc(max(0, step.cost_usd))
            if step.ttft_ms is not None:
                self._first_token_latency(provider).observe(step.ttft_ms / 1000)

    def render_text(self, open_answers: dict[str, int] | None) -> bytes:
        """Render all metrics in the Prometheus text format.

        `open_answers` maps each status to its answer count, and is None if the database is
        unavailable.
        """
        from prometheus_client import CollectorRegistry, generate_latest
        from prometheus_client.core import GaugeMetricFamily
        from prometheus_client.multiprocess import MultiProcessCollector

        database_up_gauge = GaugeMetricFamily(
            "abreast_database_up", "1 if the database responds", int(open_answers is not None)
        )
        open_answers_gauge = GaugeMetricFamily(
            "abreast_open_answers", "Unfinished answers on all nodes", labels=["status"]
        )
        for status, count in (open_answers or {}).items():
            open_answers_gauge.add_metric([status], count)

        class GaugeCollector:
            def collect(self) -> list[GaugeMetricFamily]:
                return [database_up_gauge, open_answers_gauge]

        registry = CollectorRegistry()
        registry.register(GaugeCollector())
        if MULTIPROCESS_DIR_VARIABLE in os.environ:
            MultiProcessCollector(registry)
        else:
            registry.register(self._registry)
        return generate_latest(registry)


@router.get("/metrics", operation_id="get_metrics", response_class=PlainTextResponse)
async def get_metrics(
    _: CurrentAdmin, database: DatabaseDep, metrics: Annotated[Metrics, inject_service(Metrics)]
) -> PlainTextResponse:
    """Return the metrics in the Prometheus text format. Only admins may call this."""
    open_answers = None
    with suppress(UnavailableError):
        async with database.open_anonymous_transaction() as db:
            [row] = await db.fetch("select * from abreast.open_answers()")
            open_answers = dict(row)
    return PlainTextResponse(
        metrics.render_text(open_answers), media_type="text/plain; version=0.0.4"
    )
