"""Parsers for providers' model lists. Each yields the id and metadata of every chat model."""

import re
from collections.abc import Iterator
from typing import Any

ModelEntries = Iterator[tuple[str, dict[str, Any]]]

_NON_CHAT_MODEL_PATTERN = re.compile(
    r"embed|whisper|dall-e|moderation|transcribe|realtime|rerank|\btts\b|gpt-image|gpt-audio"
    r"|^sora|^(davinci|babbage)-|\bocr\b"
)
_CONTEXT_WINDOW_FIELDS = ("context_length", "context_window", "max_context_length", "max_model_len")


def parse_openai_models(response_body: Any) -> ModelEntries:
    for entry in response_body if isinstance(response_body, list) else response_body["data"]:
        if _NON_CHAT_MODEL_PATTERN.search(entry["id"].lower()):
            continue
        context_windows = [
            *map(entry.get, _CONTEXT_WINDOW_FIELDS),
            (entry.get("meta") or {}).get("n_ctx"),
        ]
        metadata: dict[str, Any] = {"context_window": next(filter(None, context_windows), None)}
        # OpenRouter's prices are per token, or -1 if variable.
        pricing = entry.get("pricing") or {}
        price_fields = {"input": "prompt", "output": "completion", "cached": "input_cache_read"}
        for price_type, provider_field in price_fields.items():
            if provider_field in pricing and 0 <= (price := float(pricing[provider_field])) < 1:
                metadata[f"{price_type}_price"] = round(price * 1e6, 6)
        if "image" not in (entry.get("architecture") or {}).get("input_modalities", ["image"]):
            metadata["file_kinds"] = ["pdf"]
        metadata["parameters"] = entry.get("supported_parameters")
        yield entry["id"], metadata


def parse_anthropic_models(response_body: Any) -> ModelEntries:
    for entry in response_body["data"]:
        yield entry["id"], {"context_window": entry.get("max_input_tokens") or None}


def parse_gemini_models(response_body: Any) -> ModelEntries:
    for entry in response_body["models"]:
        model_id = entry["name"].removeprefix("models/")
        supports_chat = "generateContent" in entry.get("supportedGenerationMethods", ())
        if supports_chat and not _NON_CHAT_MODEL_PATTERN.search(model_id):
            yield model_id, {"context_window": entry.get("inputTokenLimit")}


def parse_ollama_models(response_body: Any) -> ModelEntries:
    for entry in response_body["models"]:
        if not _NON_CHAT_MODEL_PATTERN.search(entry["name"].lower()):
            yield entry["name"], {}
