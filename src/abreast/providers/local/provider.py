"""The `local` provider, which lists, downloads, loads and unloads models on this machine."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import override

from abreast.core.config import ProviderConfig
from abreast.providers.failures import build_provider_error
from abreast.providers.local import files
from abreast.providers.local.process import ModelProcess
from abreast.providers.models import ModelInfo, Phase
from abreast.providers.plugin import Kind, PhaseCallback, Provider, ProviderError
from abreast.providers.wire.ollama import OllamaModel
from abreast.providers.wire.reader import EventStreamReader, JsonObject, StreamError

STARTER_DOWNLOAD_BYTES = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": 272_000_000,
    "HuggingFaceTB/SmolLM2-360M-Instruct": 727_000_000,
}
_STARTER_CONTEXT_WINDOW = 8192
# Models this small are incoherent at the engine's default temperature of 1, and repeat themselves
# near 0.
_STARTER_SAMPLING = {"temperature": 0.3, "top_p": 0.9, "repeat_penalty": 1.1}
_STARTER_MAX_TOKENS, _DEFAULT_MAX_TOKENS = 1024, 4096
_MAX_LOADED_MODELS = 2


class LocalProvider(Provider):
    can_preview = True

    def __init__(self, name: str, config: ProviderConfig, kind: Kind) -> None:
        super().__init__(name, config, kind)
        self._processes: dict[str, ModelProcess] = {}
        self._shutdown_tasks: set[asyncio.Task[None]] = set()
        self._unload_timers: dict[str, asyncio.TimerHandle] = {}
        """The unload timers of the loaded but idle models, least recently used first."""
        self._context_windows: dict[str, int | None] = dict.fromkeys(
            STARTER_DOWNLOAD_BYTES, _STARTER_CONTEXT_WINDOW
        )
        self._model_locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._download_locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    @override
    async def list_models(self) -> list[ModelInfo]:
        return [
            await self.describe(model_id)
            for model_id in (*STARTER_DOWNLOAD_BYTES, *self.config.models)
        ]

    @override
    async def describe(self, model_id: str) -> ModelInfo:
        model_files = await asyncio.to_thread(files.find_model_files, model_id)
        return self.info(
            model_id,
            context_window=self._context_windows.get(model_id)
            or (model_files and model_files.context_window),
            input_price=0,
            output_price=0,
            file_kinds=[],
            download_bytes=None if model_files else STARTER_DOWNLOAD_BYTES.get(model_id),
            starter=model_id in STARTER_DOWNLOAD_BYTES,
        )

    @override
    def needs_admin(self, model_id: str) -> bool:
        return model_id not in (*STARTER_DOWNLOAD_BYTES, *self.config.models)

    @override
    async def fetch(self, model_id: str, report: PhaseCallback) -> None:
        model_files = await asyncio.to_thread(files.find_model_files, model_id)
        if model_files is None:
            await self._download_model(model_id, report)
        if model_id.endswith(".gguf") and model_id not in self._context_windows:
            async with self.loaded(model_id, report):
                # Loading the model records its context window, which only the engine can read from
                # a GGUF file. History selection needs that value.
                pass

    @override
    async def open(self, model_id: str) -> OllamaModel:
        model_files = await asyncio.to_thread(files.find_model_files, model_id)
        template = model_files.chat_template if model_files else ""
        template_markers = {"tools": "tools", "thinking": "enable_thinking"}
        capabilities = [
            capability for capability, marker in template_markers.items() if marker in template
        ]
        return OllamaModel(model_id, partial(self._send_chat_request, model_id), capabilities)

    @override
    @asynccontextmanager
    async def loaded(self, model_id: str, report: PhaseCallback) -> AsyncIterator[None]:
        if self._model_locks[model_id].locked():
            report(Phase(phase="queued", detail=f"Waiting for {model_id}"))
        async with self._model_locks[model_id]:
            if unload_timer := self._unload_timers.pop(model_id, None):
                unload_timer.cancel()
            try:
                if model_id not in self._processes or not self._processes[model_id].is_running:
                    report(Phase(phase="loading", detail=f"Loading {model_id}"))
                    await self._load_model(model_id)
                yield
            finally:
                loop, unload_delay = asyncio.get_running_loop(), self.config.unload_after
                self._unload_timers[model_id] = loop.call_later(
                    unload_delay, self._unload_model, model_id
                )

    @override
    async def close(self) -> None:
        for model_id in list(self._processes):
            self._unload_model(model_id)
        await asyncio.gather(*self._shutdown_tasks)

    async def _download_model(self, model_id: str, report_phase: PhaseCallback) -> None:
        source = files.parse_hub_source(model_id)
        if source:
            report_phase(Phase(phase="downloading", detail=f"Downloading {model_id}"))
            async with self._download_locks[model_id]:
                if not await asyncio.to_thread(files.find_model_files, model_id):
                    await _download_repository(*source, report_phase)
        if not await asyncio.to_thread(files.find_model_files, model_id):
            raise ProviderError(
                f"{model_id} is neither a GGUF file nor a directory with config.json, "
                "tokenizer.json, tokenizer_config.json and safetensors weights."
            )

    async def _load_model(self, model_id: str) -> None:
        """Start a worker for `model_id`, first evicting idle models if too many are loaded."""
        self._unload_model(model_id)
        while self._unload_timers and len(self._processes) >= _MAX_LOADED_MODELS:
            self._unload_model(next(iter(self._unload_timers)))
        model_files = await asyncio.to_thread(files.find_model_files, model_id)
        if model_files is None:
            raise ProviderError(f"The files of {model_id} no longer exist. Try again.")
        process = await ModelProcess.start_process("run", str(model_files.path), offline=True)
        try:
            self._context_windows[model_id] = (await process.receive_event())["window"]
            self._processes[model_id] = process
        except StreamError as error:
            raise ProviderError(f"Could not load {model_id}: {str(error.body)[:600]}") from None
        finally:
            if model_id not in self._processes:
                await process.kill_and_wait()

    def _unload_model(self, model_id: str) -> None:
        if unload_timer := self._unload_timers.pop(model_id, None):
            unload_timer.cancel()
        if process := self._processes.pop(model_id, None):
            self._shutdown_tasks.add(shutdown_task := asyncio.create_task(process.kill_and_wait()))
            shutdown_task.add_done_callback(self._shutdown_tasks.discard)
            # Kill it immediately, because the next model may need its memory.
            process.kill_process()

    async def _send_chat_request(
        self, model_id: str, body: JsonObject, reader: EventStreamReader
    ) -> None:
        exchange, options, is_starter = (
            reader.exchange,
            body["options"],
            model_id in STARTER_DOWNLOAD_BYTES,
        )
        if options.pop("seed", None) is not None:
            exchange.not_applied["seed"] = "The built-in engine takes no seed for one answer."
        if is_starter and not {"temperature", "top_p"} & options.keys():
            options |= _STARTER_SAMPLING
        options.setdefault(
            "num_predict", _STARTER_MAX_TOKENS if is_starter else _DEFAULT_MAX_TOKENS
        )
        exchange.record_request(None, body)
        try:
            await self._processes[model_id].stream_chat(body, reader)
            if not reader.finished:
                raise StreamError("the stream ended before the answer was complete")
        except StreamError as error:
            raise build_provider_error(self, None, error.body) from None
        finally:
            reader.flush_text()
            exchange.finish_output(is_complete=reader.finished)


async def _download_repository(
    repository: str, file: str | None, report_phase: PhaseCallback
) -> None:
    process = await ModelProcess.start_process(
        "download", repository, *filter(None, [file]), offline=False
    )
    try:
        while "idle" not in (event := await process.receive_event()):
            received_bytes, total_bytes = event["received"], event["total"]
            detail = (
                f"Downloading {repository}: "
                f"{received_bytes / 1e6:.0f} of {total_bytes / 1e6:.0f} MB"
            )
            report_phase(
                Phase(
                    phase="downloading",
                    detail=detail,
                    progress=received_bytes / max(1, total_bytes),
                )
            )
    except StreamError as error:
        raise ProviderError(
            f"Could not download {repository} from Hugging Face. Check its name, the network "
            "(set HTTPS_PROXY behind a proxy) and the free disk space; a gated model needs "
            f"HF_TOKEN. Then try again. The cause: {' '.join(str(error.body).split())[:300]}"
        ) from None
    finally:
        await process.kill_and_wait()
