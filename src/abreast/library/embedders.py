"""Embeds texts with the built-in model, Ollama, or an OpenAI-compatible endpoint."""

import asyncio
import os
import signal
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from typing import Any, NewType, override

import aiohttp
import pydantic_core
from pydantic import FiniteFloat, TypeAdapter

from abreast.core.config import EmbedderConfig
from abreast.core.errors import UnavailableError
from abreast.core.text import sanitize_text

DIMENSIONS = 768
Vector = NewType("Vector", str)
"""An embedding in pgvector's text format, padded with zeros to `DIMENSIONS`."""

_RawVectors = list[list[float]]
_VECTORS_ADAPTER = TypeAdapter(list[list[FiniteFloat]])
_TEXTS_PER_REQUEST = 32
_MIN_TRUNCATION_LENGTH = 100


class EmbedderError(UnavailableError):
    """An embedding failure. The indexer waits `retry_seconds` before it uses the embedder again."""

    retry_seconds = 2


class _InputRejectedError(EmbedderError):
    """A rejection that an overlong text may have caused. Servers use different statuses for it."""


class Embedder(ABC):
    """The base class of embedders. It adds task prefixes, batches texts and validates vectors."""

    download_progress: float | None = None
    """The downloaded fraction of the model, or None if no download is in progress."""

    def __init__(self, config: EmbedderConfig, model: str) -> None:
        self._config = config
        self._model = model
        self.name = f"{config.kind}:{model}"
        is_nomic = "nomic-embed-text" in model.lower()
        self._prefixes = ("search_query: ", "search_document: ") if is_nomic else ("", "")

    async def embed_query(self, text: str) -> Vector:
        """Embed a search query, at a higher priority than documents."""
        return (await self._embed_texts([self._prefixes[0] + text], high_priority=True))[0]

    async def embed_documents(self, texts: Sequence[str]) -> list[Vector]:
        """Embed `texts` for indexing, in low-priority batches."""
        vectors = []
        for start in range(0, len(texts), _TEXTS_PER_REQUEST):
            batch = [self._prefixes[1] + text for text in texts[start : start + _TEXTS_PER_REQUEST]]
            vectors += await self._embed_texts(batch, high_priority=False)
        return vectors

    async def _embed_texts(self, texts: list[str], *, high_priority: bool) -> list[Vector]:
        """Compute the vectors of `texts`, validate them, and pad them to `DIMENSIONS`."""
        vectors = await self._compute_vectors(texts, high_priority=high_priority)
        if len(vectors) != len(texts) or not all(map(any, vectors)):
            raise EmbedderError(f"{self.name} did not return a non-zero vector for each text.")
        if len(vectors[0]) > DIMENSIONS:
            raise self._create_dimension_error(len(vectors[0]))
        return [
            Vector(pydantic_core.to_json(vector + [0] * (DIMENSIONS - len(vector))).decode())
            for vector in vectors
        ]

    def _create_dimension_error(self, dimension_count: int) -> EmbedderError:
        return EmbedderError(
            f"{self.name} gives {dimension_count} dimensions, and cannot be made to give "
            f"{DIMENSIONS}, the maximum that Abreast stores. "
            "Choose another model under [embedder] in abreast.toml."
        )

    @abstractmethod
    async def _compute_vectors(self, texts: list[str], *, high_priority: bool) -> _RawVectors: ...

    @abstractmethod
    async def close_embedder(self) -> None: ...


class BuiltInEmbedder(Embedder):
    """Runs the model in a subprocess, which starts on demand and is stopped when it is idle."""

    def __init__(self, config: EmbedderConfig) -> None:
        super().__init__(config, config.model or "Xenova/all-MiniLM-L6-v2")
        self._process: asyncio.subprocess.Process | None = None
        self._reader_task: asyncio.Task[None] | None = None
        self._start_lock = asyncio.Lock()
        self._pending_requests: dict[int, asyncio.Future[_RawVectors]] = {}
        self._request_ids = count()

    @override
    async def _compute_vectors(self, texts: list[str], *, high_priority: bool) -> _RawVectors:
        async with self._start_lock:
            if self._process is None:
                self._process = await asyncio.create_subprocess_exec(
                    *(sys.executable, "-Pm", "abreast.library.embedder_launcher", self._model),
                    stdin=asyncio.subprocess.PIPE,
                    stdout=asyncio.subprocess.PIPE,
                    stderr=asyncio.subprocess.DEVNULL,
                    start_new_session=True,
                    limit=2**24,
                )
                self._reader_task = asyncio.create_task(self._read_responses(self._process))
        request_id = next(self._request_ids)
        self._pending_requests[request_id] = asyncio.get_running_loop().create_future()
        if (pipe := self._process.stdin) and not pipe.is_closing():
            request = {"id": request_id, "texts": texts, "urgent": high_priority}
            pipe.write(pydantic_core.to_json(request) + b"\n")
        return await self._pending_requests[request_id]

    async def _read_responses(self, process: asyncio.subprocess.Process) -> None:
        """Resolve pending requests from the output of `process` until it fails, exits or is idle.

        Then fail the remaining requests and kill the process.
        """
        cause = "its subprocess exited"
        try:
            while message := await self._read_next_message(process):
                if "error" in message:
                    cause = message["error"].splitlines()[0].rstrip(".")
                    break
                self.download_progress = message.get("downloaded")
                if (
                    "id" in message
                    and not (response_future := self._pending_requests.pop(message["id"])).done()
                ):
                    response_future.set_result(message["vectors"])
        finally:
            hint = (
                "Check the network (set HTTPS_PROXY behind a proxy) and the free disk space, or "
                "choose another model under [embedder] in abreast.toml."
            )
            failed_action = "run" if self.download_progress is None else "download"
            error = EmbedderError(f"Could not {failed_action} {self._model}: {cause}. {hint}")
            if self.download_progress is not None:
                # Back off, or each keystroke in a search would start a process while offline.
                error.retry_seconds = 60
            for response_future in self._pending_requests.values():
                if not response_future.done():
                    response_future.set_exception(error)
            self._process, self._pending_requests, self.download_progress = None, {}, None
            # Kill the whole process group, because the launcher may be running pip.
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()

    async def _read_next_message(self, process: asyncio.subprocess.Process) -> Any:
        """Return the next message, or None if `process` exited or was idle for `unload_after`."""
        while process.stdout:
            try:
                async with asyncio.timeout(self._config.unload_after):
                    line = await process.stdout.readline()
                return pydantic_core.from_json(line) if line.endswith(b"\n") else None
            except TimeoutError:
                if not self._pending_requests:
                    break
        return None

    @override
    async def close_embedder(self) -> None:
        if self._reader_task:
            if self._process:
                self._reader_task.cancel()
            await asyncio.wait([self._reader_task])


class RemoteEmbedder(Embedder):
    """Calls Ollama's `/api/embed` or OpenAI's `/embeddings`, which accept the same request."""

    def __init__(self, config: EmbedderConfig) -> None:
        super().__init__(config, config.model or "nomic-embed-text")
        self._is_ollama = config.kind == "ollama"
        base_url = (config.base_url or "http://127.0.0.1:11434").rstrip("/")
        self._url = base_url + ("/api/embed" if self._is_ollama else "/embeddings")
        self._api_key = config.api_key.get_secret_value() if config.api_key else None
        self._http_session: aiohttp.ClientSession | None = None
        self._options: dict[str, int] = {}

    @override
    async def _compute_vectors(self, texts: list[str], *, high_priority: bool) -> _RawVectors:
        vectors = await self._request_with_truncation(texts, self._options)
        # Models with fewer dimensions reject the `dimensions` option, so it is sent only when the
        # vectors are too long.
        if vectors and (dimension_count := len(vectors[0])) > DIMENSIONS:
            dimension_options = {"dimensions": DIMENSIONS}
            try:
                vectors = await self._request_with_truncation(texts, dimension_options)
            except EmbedderError as error:
                raise EmbedderError(
                    f"{self._create_dimension_error(dimension_count)} {error}"
                ) from error
            self._options = dimension_options
        return vectors

    async def _request_with_truncation(
        self, texts: list[str], options: dict[str, int]
    ) -> _RawVectors:
        """Request embeddings, bisecting a rejected batch and truncating a rejected text.

        Without truncation, one text with too many tokens would block all pending texts.
        """
        try:
            return await self._request_embeddings(texts, options)
        except _InputRejectedError:
            if midpoint := len(texts) // 2:
                first_half_vectors = await self._request_with_truncation(texts[:midpoint], options)
                return first_half_vectors + await self._request_with_truncation(
                    texts[midpoint:], options
                )
            if len(texts[0]) <= _MIN_TRUNCATION_LENGTH:
                raise
            return await self._request_with_truncation(
                [texts[0][: len(texts[0]) * 2 // 3]], options
            )

    async def _request_embeddings(self, texts: list[str], options: dict[str, int]) -> _RawVectors:
        self._http_session = self._http_session or aiohttp.ClientSession(
            headers={"authorization": f"Bearer {self._api_key}"} if self._api_key else None,
            timeout=aiohttp.ClientTimeout(total=120, sock_connect=5),
            trust_env=True,
        )
        try:
            request = {"model": self._model, "input": texts, **options}
            async with self._http_session.post(self._url, json=request) as response:
                body = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise EmbedderError(
                f"Could not reach the embedder {self.name} ({type(error).__name__}). Start it, "
                "or correct `base_url` under [embedder] in abreast.toml."
            ) from error
        if not response.ok:
            raise self._create_status_error(response.status, body)
        try:
            payload = pydantic_core.from_json(body)
            if self._is_ollama:
                return _VECTORS_ADAPTER.validate_python(payload["embeddings"])
            rows = sorted(payload["data"], key=lambda row: row.get("index", 0))
            return _VECTORS_ADAPTER.validate_python([row["embedding"] for row in rows])
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise EmbedderError(
                f"The response from {self.name} contains no embeddings. "
                "Check `kind` and `base_url` under [embedder] in abreast.toml."
            ) from error

    def _create_status_error(self, status: int, body: bytes) -> EmbedderError:
        """Build the error for an HTTP error `status`, with the response `body` as a note.

        Every user sees the message, so it omits the body, which may quote an API key or another
        user's text.
        """
        if status == 404 and self._is_ollama:
            hint = f"Run `ollama pull {self._model}`."
        elif status in (401, 403):
            hint = "Check `api_key` under [embedder] in abreast.toml."
        else:
            hint = "`abreast doctor` shows its response."
        error_class = _InputRejectedError if status in (400, 413, 422, 500) else EmbedderError
        error = error_class(f"{self.name} refused with status {status}. {hint}")
        response_text = sanitize_text(body.decode(errors="replace"))
        error.add_note(
            (response_text.replace(self._api_key, "…") if self._api_key else response_text)[:300]
        )
        return error

    @override
    async def close_embedder(self) -> None:
        if self._http_session:
            await self._http_session.close()


def create_embedder(config: EmbedderConfig) -> Embedder | None:
    """Return the embedder that `config` selects, or None if its `kind` is `off`."""
    if config.kind == "off":
        return None
    return BuiltInEmbedder(config) if config.kind == "built-in" else RemoteEmbedder(config)
