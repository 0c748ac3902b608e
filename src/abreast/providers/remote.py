"""Providers that are accessed over HTTP. Each is parameterized by a `RemoteKind` in `kinds.py`."""

import asyncio
import gc
import json
import re
import time
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, override

from pydantic_ai.exceptions import UserError
from pydantic_ai.messages import ModelRequest
from pydantic_ai.models import Model

from abreast.core.config import ProviderConfig
from abreast.providers import listings, sdks
from abreast.providers.direct_chat import DirectChatModel
from abreast.providers.exchange import Exchange
from abreast.providers.models import ModelInfo, Settings
from abreast.providers.plugin import DirectModel, Kind, PhaseCallback, Provider, ProviderError
from abreast.providers.request import request_model
from abreast.providers.wire.chat import ChatReader
from abreast.providers.wire.http import ProviderHttpClient
from abreast.providers.wire.ollama import OllamaModel
from abreast.providers.wire.reader import EventStreamReader, JsonObject
from abreast.providers.wire.sdk_reader import SdkReader
from abreast.providers.wire.transport import SdkTransport

_MODEL_CACHE_SIZE = 256
# A full context window can need tens of gigabytes, so a larger one must be set explicitly.
_OLLAMA_DEFAULT_CONTEXT_WINDOW = 8192
_OLLAMA_METADATA_TTL_SECONDS = 60

# Dropped settings are reported with the answer, so Pydantic AI's warnings are redundant.
warnings.filterwarnings("ignore", module=r"pydantic_ai\.(models|profiles)")


@dataclass(frozen=True)
class RemoteKind(Kind):
    """A provider type with an HTTP API: its SDK, stream reader, endpoints and request format."""

    sdk: sdks.SdkLoader = sdks.create_chat_factory
    reader: type[SdkReader] = ChatReader
    path: str = ""
    """The API's path prefix, appended to the base URL unless that already ends with it."""
    key_header: tuple[str, str] = ("authorization", "Bearer {}")
    headers: Mapping[str, str] = field(default_factory=dict)
    list_path: str | None = "/models"
    listing: Callable[[Any], listings.ModelEntries] = listings.parse_openai_models
    model_in_url: bool = False
    key_check_path: str | None = None
    """The path to request to validate the API key, if `list_path` cannot be used for that."""
    renamed: Mapping[str, str | None] = field(default_factory=dict)
    """Maps request fields to this provider's names for them, or to None if unsupported."""
    added: Mapping[str, Any] = field(default_factory=dict)
    answer_after_results: str | None = None
    """An assistant message to insert between a tool result and a user message, if required."""


class _HttpProvider(Provider):
    can_preview = restores_large_payloads = True
    kind: RemoteKind

    def __init__(self, name: str, config: ProviderConfig, kind: RemoteKind) -> None:
        super().__init__(name, config, kind)
        self._base_url = (config.base_url or kind.base_url or "").removesuffix(
            kind.path
        ) + kind.path
        headers = dict(kind.headers)
        if config.api_key:
            header_name, header_template = kind.key_header
            headers[header_name] = header_template.format(config.api_key.get_secret_value())
        self._http = ProviderHttpClient(self, self._base_url, headers)
        self._supported_parameters: dict[str, list[str] | None] = {}
        self.list_seconds = 600 if kind.needs_key else 0

    @override
    async def list_models(self) -> list[ModelInfo]:
        if self.config.models or not self.kind.list_path:
            return [self.info(model_id) for model_id in self.config.models]
        return await self._fetch_models(self.kind.list_path)

    @override
    async def test(self) -> list[ModelInfo]:
        if self.kind.key_check_path:
            await self._http.request_json(self.kind.key_check_path)
        elif self.config.models and self.kind.list_path:
            await self._fetch_models(self.kind.list_path)
        return await self.list_models()

    @override
    async def close(self) -> None:
        await self._http.close_session()

    async def _fetch_models(self, path: str) -> list[ModelInfo]:
        response_body, models = await self._http.request_json(path), []
        try:
            for model_id, metadata in self.kind.listing(response_body):
                self._supported_parameters[model_id] = metadata.pop("parameters", None)
                models.append(self.info(model_id, **metadata))
        except AttributeError, LookupError, TypeError, ValueError:
            raise ProviderError(
                f"{self.name} returned an invalid model list. Check its base URL and its kind."
            ) from None
        return models


class Remote(_HttpProvider):
    """A provider whose requests `SdkTransport` sends, built by Pydantic AI or `DirectChatModel`."""

    def __init__(self, name: str, config: ProviderConfig, kind: RemoteKind) -> None:
        super().__init__(name, config, kind)
        self._transport = SdkTransport(self._http, kind.reader, self._adapt_request_body)
        self._has_direct_path = kind.sdk is sdks.create_chat_factory
        self._factory_future: asyncio.Future[sdks.ModelFactory] | None = None
        self._models: dict[str, Model] = {}

    @override
    async def warm_up(self) -> None:
        if not self._has_direct_path:
            await self._get_model_factory()

    @override
    async def open(self, model_id: str) -> Model | DirectModel:
        if self._has_direct_path:
            return DirectChatModel(
                model_id, self._base_url, self._transport, self._open_library_model
            )
        return await self._open_library_model(model_id)

    async def _open_library_model(self, model_id: str) -> Model:
        if model_id not in self._models:
            if self.kind.model_in_url and not re.fullmatch(r"\w[\w.-]*", model_id):
                raise ProviderError(f"{model_id} is not the name of a model at {self.name}.")
            model_factory = await self._get_model_factory()
            if len(self._models) >= _MODEL_CACHE_SIZE:
                self._models.clear()
            try:
                model = model_factory(model_id)
                _ = model.profile  # This lazy property validates the model name.
            except UserError as error:
                raise ProviderError(str(error)) from None
            self._models[model_id] = model
        return self._models[model_id]

    async def _get_model_factory(self) -> sdks.ModelFactory:
        if self._factory_future is None:
            self._factory_future = asyncio.ensure_future(asyncio.to_thread(self._import_sdk))
        return await asyncio.shield(self._factory_future)

    def _import_sdk(self) -> sdks.ModelFactory:
        with sdks.import_lock:
            model_factory = self.kind.sdk(self._base_url, self._transport)
            # SDKs import many modules on first use, so a dry run triggers that in this thread.
            dry_run_exchange, prompt = (
                Exchange(Settings(), None, None),
                ModelRequest.user_text_prompt(""),
            )
            with suppress(Exception):
                asyncio.run(
                    request_model(self, model_factory("any/model"), dry_run_exchange, [prompt], ())
                )
            gc.freeze()
        return model_factory

    def _adapt_request_body(self, body: JsonObject) -> None:
        """Modify `body` in place to use the fields and message order that the provider accepts."""
        for name, provider_field in self.kind.renamed.items():
            if (value := body.pop(name, None)) is not None and provider_field:
                body[provider_field] = value
        body |= self.kind.added
        if placeholder_answer := self.kind.answer_after_results:
            messages = body["messages"]
            for index in range(len(messages) - 1, 0, -1):
                if (messages[index - 1]["role"], messages[index]["role"]) == ("tool", "user"):
                    messages.insert(index, {"role": "assistant", "content": placeholder_answer})
        # OpenAI defaults `type` to "message", but llama.cpp requires it.
        for item in body.get("input", ()):
            if "role" in item:
                item.setdefault("type", "message")
        # OpenRouter silently ignores unsupported parameters. Its model list names the supported
        # ones, so remove the others here, which reports them as not applied.
        if supported_parameters := self._supported_parameters.get(body.get("model", "")):
            for name in {"temperature", "top_p", "seed", "reasoning"} - set(supported_parameters):
                body.pop(name, None)


class OllamaProvider(_HttpProvider):
    """A provider that uses Ollama's native API.

    Ollama's OpenAI-compatible endpoint accepts no context window and silently truncates prompts.
    """

    def __init__(self, name: str, config: ProviderConfig, kind: RemoteKind) -> None:
        super().__init__(name, config, kind)
        self._metadata_cache: dict[str, tuple[float, JsonObject]] = {}

    @override
    async def fetch(self, model_id: str, report: PhaseCallback) -> None:
        if self._metadata_cache.get(model_id, (0, {}))[0] < time.monotonic():
            metadata = await self._http.request_json("/api/show", {"model": model_id})
            if not isinstance(metadata, dict):
                raise ProviderError(
                    f"{self.name} returned no JSON object from Ollama's /api/show. Check its URL."
                )
            self._metadata_cache[model_id] = (
                time.monotonic() + _OLLAMA_METADATA_TTL_SECONDS,
                metadata,
            )

    @override
    async def describe(self, model_id: str) -> ModelInfo:
        if model_id not in self._metadata_cache:
            return self.info(model_id)
        metadata = self._metadata_cache[model_id][1]
        model_info = metadata.get("model_info") or {}
        max_context_length = model_info.get(
            f"{model_info.get('general.architecture')}.context_length",
            _OLLAMA_DEFAULT_CONTEXT_WINDOW,
        )
        num_ctx_match = re.search(
            r"^num_ctx\s+(\d+)", metadata.get("parameters") or "", re.MULTILINE
        )
        return self.info(
            model_id,
            context_window=int(num_ctx_match[1])
            if num_ctx_match
            else min(max_context_length, _OLLAMA_DEFAULT_CONTEXT_WINDOW),
            file_kinds=["image"] if "vision" in metadata.get("capabilities", ["vision"]) else [],
        )

    @override
    async def open(self, model_id: str) -> OllamaModel:
        with suppress(ProviderError):  # Previews must work while Ollama is unreachable.
            await self.fetch(model_id, lambda _: None)
        capabilities = self._metadata_cache.get(model_id, (0, {}))[1].get(
            "capabilities", ["tools", "thinking"]
        )
        return OllamaModel(model_id, self._send_chat_request, capabilities)

    async def _send_chat_request(self, body: JsonObject, reader: EventStreamReader) -> None:
        url, data = f"{self._base_url}/api/chat", json.dumps(body).encode()
        reader.exchange.record_request(url, body)
        await self._http.stream_response(url, data, reader)
