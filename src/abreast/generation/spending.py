"""The access check and the cost reservation that precede each provider request."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from uuid import UUID, uuid4

from pydantic_ai.messages import BinaryContent, ModelMessage
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.usage import RequestUsage

from abreast.generation.models import Setup
from abreast.generation.request_builder import TOKENS_PER_FILE, iter_request_files
from abreast.generation.services import GenerationServices
from abreast.providers import prices
from abreast.providers.models import ModelInfo, Telemetry
from abreast.providers.telemetry import count_bytes, iter_request_texts
from abreast.usage.ledger import Purpose, UsageEntry
from abreast.usage.reservations import Reservation

_UNBOUNDED_OUTPUT_TOKENS = 131_072
# These bound the output that a provider bills and never delivers, such as hidden reasoning: the
# rate at which it is generated, and the time that a provider takes to notice a closed connection.
_MAX_UNSEEN_TOKENS_PER_SECOND = 1000
_DISCONNECT_SECONDS = 1
# These allowances cover the tokens that a provider adds to the input: its chat template, its
# instructions for tools and schemas, and its encoding of an image or of a PDF's pages.
_MAX_TEMPLATE_TOKENS = 32
_MAX_TOKENS_PER_TEXT = 8
_MAX_INSTRUCTION_TOKENS = 1000
_MAX_TOKENS_PER_IMAGE = 50_000


@dataclass(frozen=True, slots=True)
class Attribution:
    """Who pays for an answer, and what the ledger records it as."""

    user_id: UUID
    purpose: Purpose
    experiment_id: UUID | None = None
    """The experiment whose cap applies, and whose `spent_usd` includes the cost."""
    max_streams: int | None = None
    """If set, a request waits while the user has this many answers in flight, on all nodes."""


def bound_file_tokens(media_type: str, size: int) -> int:
    """Return the most input tokens that an image or a PDF of `size` bytes can count as."""
    return max(_MAX_TOKENS_PER_IMAGE, 0 if media_type.startswith("image/") else size)


def build_reservation(
    answer_id: UUID,
    step_index: int,
    attribution: Attribution,
    setup: Setup,
    model: ModelInfo,
    price_table: str | None,
    messages: Sequence[ModelMessage],
    tools: Sequence[ToolDefinition],
) -> Reservation:
    """Return the reservation for one request. Its bound counts each input byte as a token."""
    settings = setup.settings
    text_sizes = list(map(count_bytes, iter_request_texts(messages, tools)))
    if settings.output_schema:
        text_sizes.append(len(json.dumps(settings.output_schema)))
    files = list(iter_request_files(messages))
    input_tokens = -(-sum(text_sizes) // 4) + TOKENS_PER_FILE * len(files)
    bound_usd = input_usd = initial_bound_usd = None
    max_usd_per_second = 0.0
    if model.input_price == model.output_price == 0:
        bound_usd = input_usd = initial_bound_usd = 0.0
    elif model.input_price is not None:
        file_tokens = sum(
            bound_file_tokens(
                file.media_type, len(file.data) if isinstance(file, BinaryContent) else 0
            )
            for file in files
        )
        max_usage = RequestUsage(
            input_tokens=sum(text_sizes)
            + _MAX_TOKENS_PER_TEXT * len(text_sizes)
            + _MAX_TEMPLATE_TOKENS
            + (_MAX_INSTRUCTION_TOKENS if tools or settings.output_schema else 0)
            + min(file_tokens, model.context_window or file_tokens),
            output_tokens=settings.max_tokens
            or min(model.context_window or _UNBOUNDED_OUTPUT_TOKENS, _UNBOUNDED_OUTPUT_TOKENS),
        )
        bound_usd = prices.calculate_cost(max_usage, model, price_table)
        input_usd = input_tokens * model.input_price / 1e6
        max_input = RequestUsage(input_tokens=max_usage.input_tokens)
        max_input_usd = prices.calculate_cost(max_input, model, price_table)
        if bound_usd is not None and max_input_usd is not None:
            # `model.output_price` would miss the higher price tier of a long prompt.
            token_usd = (bound_usd - max_input_usd) / max_usage.output_tokens
            max_usd_per_second = token_usd * _MAX_UNSEEN_TOKENS_PER_SECOND
            initial_bound_usd = max_input_usd + max_usd_per_second * _DISCONNECT_SECONDS
    return Reservation(
        answer_id,
        step_index,
        attribution.user_id,
        attribution.experiment_id,
        attribution.purpose,
        setup.model_name,
        bound_usd,
        is_bounded=settings.max_tokens is not None or model.output_price == 0,
        input_tokens=input_tokens,
        input_usd=input_usd,
        initial_bound_usd=initial_bound_usd,
        max_usd_per_second=max_usd_per_second,
        max_streams=attribution.max_streams,
    )


class SpendingGate:
    """The `RequestGate` of one step, which holds `reservation` while an attempt is in flight."""

    def __init__(self, services: GenerationServices, reservation: Reservation) -> None:
        self._services = services
        self._reservation = reservation
        self._is_reserved = self._has_experiment_cap = False
        self._admitted_at = 0.0

    async def admit_request(self) -> None:
        providers, reservation = self._services.providers, self._reservation
        providers.validate_model(reservation.model_name)
        await providers.authorize_model(reservation.model_name, reservation.user_id)
        self._has_experiment_cap = await self._services.reservations.reserve_request(reservation)
        self._is_reserved, self._admitted_at = True, time.monotonic()

    async def withdraw_request(self, *, is_billable: bool) -> None:
        """Release the reservation. A billable attempt gets an estimated entry with its own id."""
        reservation, reservations = self._reservation, self._services.reservations
        entries = self.record_usage(None)
        if is_billable:
            entry = replace(
                reservation.build_entry(),
                message_id=uuid4(),
                input_tokens=reservation.input_tokens,
                output_tokens=0,
                cost_usd=self._bound_unknown_cost(None) if self._has_cap else reservation.input_usd,
                estimated=True,
            )
            reservations.record_entry(entry)
            entries.append(entry)
        await reservations.settle_entries(entries)

    def record_usage(self, telemetry: Telemetry | None) -> list[UsageEntry]:
        """Record the end of the reserved attempt and return its entry, if there is one."""
        if not self._is_reserved:
            return []
        self._is_reserved, entry = False, self._reservation.build_entry()
        if telemetry and telemetry.input_tokens is not None:
            entry.input_tokens, entry.output_tokens = (
                telemetry.input_tokens,
                telemetry.output_tokens,
            )
            entry.cost_usd, entry.estimated = telemetry.cost_usd, telemetry.estimated
            # An estimate misses hidden reasoning, so only a bound keeps a cap.
            is_cost_unknown = entry.estimated or entry.cost_usd is None or entry.cost_usd < 0
            if self._has_cap and is_cost_unknown:
                entry.cost_usd, entry.estimated = self._bound_unknown_cost(entry.cost_usd), True
        self._services.reservations.record_entry(entry)
        return [entry]

    @property
    def _has_cap(self) -> bool:
        return self._has_experiment_cap or self._services.reservations.has_monthly_cap

    def _bound_unknown_cost(self, estimated_usd: float | None) -> float | None:
        """Return the amount that a cap counts for the attempt that has just ended.

        `estimated_usd` covers the output that was received, which may exceed the assumed rate.
        """
        reservation = self._reservation
        elapsed_usd = reservation.compute_elapsed_bound(time.monotonic() - self._admitted_at)
        if self._has_experiment_cap or elapsed_usd is None or reservation.bound_usd is None:
            return reservation.bound_usd
        received_usd = max(0, (estimated_usd or 0) - (reservation.input_usd or 0))
        return min(reservation.bound_usd, elapsed_usd + received_usd)
