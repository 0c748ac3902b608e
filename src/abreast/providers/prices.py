"""Prices and context windows of hosted models, from the table bundled with `genai-prices`."""

import asyncio
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from pydantic_ai.usage import RequestUsage

from abreast.providers.models import ModelInfo

if TYPE_CHECKING:
    from genai_prices import types


async def load_price_table(provider_id: str | None) -> None:
    """Load the price table on first use, in a thread so that active streams are not blocked."""
    if provider_id and not _find_model.cache_info().currsize:
        await asyncio.to_thread(_find_model, provider_id, "")


@lru_cache(maxsize=4096)
def _find_model(provider_id: str, model_id: str) -> tuple[types.Provider, types.ModelInfo] | None:
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider_model(model_id, None, provider_id, None)
    except LookupError:
        return None


def get_model_metadata(provider_id: str | None, model_id: str) -> dict[str, Any]:
    """Return the table's context window and prices as `ModelInfo` fields, or `{}` if unlisted."""
    if not provider_id or not (table_entry := _find_model(provider_id, model_id)):
        return {}
    prices = table_entry[1].get_prices(datetime.now(UTC))
    metadata: dict[str, Any] = {"context_window": table_entry[1].context_window}
    for price_type, table_field in (
        ("input", "input"),
        ("output", "output"),
        ("cached", "cache_read"),
    ):
        if (price := getattr(prices, f"{table_field}_mtok")) is not None:
            metadata[f"{price_type}_price"] = float(getattr(price, "base", price))
    return metadata


def calculate_cost(usage: RequestUsage, model: ModelInfo, provider_id: str | None) -> float | None:
    """Return the cost of `usage` in US dollars, or None if it cannot be determined.

    Output tokens include reasoning tokens, and input tokens include cache reads.
    """
    if model.input_price is None or model.output_price is None:
        return None
    table_metadata = get_model_metadata(provider_id, model.model_id)
    model_prices = (model.input_price, model.output_price, model.cached_price)
    table_prices = (
        table_metadata.get("input_price"),
        table_metadata.get("output_price"),
        table_metadata.get("cached_price"),
    )
    if (
        provider_id
        and model_prices == table_prices
        and (table_entry := _find_model(provider_id, model.model_id))
    ):
        # The table also has tiered prices for long prompts, and the price of cache writes.
        try:
            return float(table_entry[1].calc_price(usage, table_entry[0]).total_price)
        except ValueError:  # The provider's token counts are inconsistent.
            return None
    cached_tokens = min(usage.cache_read_tokens, usage.input_tokens)
    return (
        (usage.input_tokens - cached_tokens) * model.input_price
        + cached_tokens * (model.input_price if model.cached_price is None else model.cached_price)
        + usage.output_tokens * model.output_price
    ) / 1e6
