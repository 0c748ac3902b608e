"""The model worker subprocess. Its commands are `download REPOSITORY [FILE]` and `run PATH`.

It writes one JSON event per line to standard output. `run` reads requests in Ollama's format from
standard input. An empty line interrupts the answer, and an `idle` event follows every answer.
"""

import ctypes
import fnmatch
import json
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

_CONFIG_FILE_PATTERNS = [
    "*config.json",
    "tokenizer.json",
    "special_tokens_map.json",
    "chat_template.jinja",
]
_WEIGHT_FILE_PATTERNS = ["model*.safetensors", "model.safetensors.index.json"]
_PR_SET_PDEATHSIG = 1


class ModelWorker:
    def __init__(self) -> None:
        self._event_output = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)  # The engine logs to standard output.
        self._requests: queue.Queue[dict[str, Any]] = queue.Queue()
        self._is_interrupted = False
        if sys.platform == "linux":
            # Have the kernel kill this process when its parent exits. The thread below cannot
            # detect that while the engine holds the GIL.
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        threading.Thread(target=self._read_requests, daemon=True).start()

    def emit_event(self, **event: Any) -> None:
        print(json.dumps(event), file=self._event_output, flush=True)

    def _read_requests(self) -> None:
        for line in sys.stdin.buffer:
            self._is_interrupted = not line.strip()
            if not self._is_interrupted:
                self._requests.put(json.loads(line))
        os._exit(0)  # The server closed the pipe or exited.

    def download_model(self, repository: str, file: str | None = None) -> None:
        """Download the model in `repository`, or only its GGUF `file`, and emit progress events."""
        from huggingface_hub import HfApi, hf_hub_download
        from tqdm import tqdm

        entries = HfApi().list_repo_tree(repository, recursive="/" in (file or ""))
        sizes = {entry.path: getattr(entry, "size", 0) for entry in entries}

        def select_files(patterns: list[str]) -> list[str]:
            return [name for pattern in patterns for name in fnmatch.filter(sizes, pattern)]

        weight_files = select_files([file] if file else _WEIGHT_FILE_PATTERNS)
        config_files = [] if file else select_files(_CONFIG_FILE_PATTERNS)
        if not weight_files:
            raise ValueError(f"the repository contains no {file or 'safetensors weights'}")
        total_bytes, completed_bytes, last_reported_at = (
            sum(sizes[name] for name in config_files + weight_files),
            0,
            0.0,
        )
        emit_event = self.emit_event

        class DownloadProgress(tqdm):  # type: ignore[misc]
            received_bytes = 0

            def update(self, n: float | None = 1) -> None:
                nonlocal last_reported_at
                self.received_bytes += int(n or 0)
                if time.monotonic() - last_reported_at > 0.25:
                    last_reported_at = time.monotonic()
                    emit_event(
                        received=min(total_bytes, completed_bytes + self.received_bytes),
                        total=total_bytes,
                    )

        # The weights are downloaded last, so their presence implies a complete download.
        for name in config_files + weight_files:
            hf_hub_download(repository, name, tqdm_class=DownloadProgress)
            completed_bytes += sizes[name]
        self.emit_event(idle=True)

    def serve_model(self, model_path: str) -> None:
        """Load the model at `model_path`, and answer requests until the process exits."""
        import mistralrs

        path = Path(model_path)
        is_gguf = path.suffix == ".gguf"
        model_selector: Any = mistralrs.Which
        runner = mistralrs.Runner(
            model_selector.GGUF(str(path.parent), path.name)
            if is_gguf
            else model_selector.Plain(model_path),
            in_situ_quant=None if is_gguf else "Q8_0",
            token_source="none",  # noqa: S106 - not a token
            prefix_cache_n=4,
        )
        self.emit_event(idle=True, window=runner.max_sequence_length())
        while True:
            body = self._requests.get()
            try:
                request = mistralrs.ChatCompletionRequest(**_build_engine_request(body))
                self._relay_chunks(runner.send_chat_completion_request(request))
            except (ValueError, TypeError) as error:
                self.emit_event(error=str(error))
            self.emit_event(idle=True)

    def _relay_chunks(self, chunks: Any) -> None:
        """Emit `chunks` as Ollama events until they end or the answer is interrupted.

        Returning releases the iterator, which stops generation in the engine.
        """
        for chunk in chunks:
            if self._is_interrupted:
                return
            choice, usage = chunk.choices[0], chunk.usage
            calls = [
                {"function": {"name": call.function.name, "arguments": call.function.arguments}}
                for call in choice.delta.tool_calls or ()
            ]
            text, thinking = choice.delta.content, choice.delta.reasoning_content
            self.emit_event(
                message={"content": text, "thinking": thinking, "tool_calls": calls},
                done=bool(choice.finish_reason),
                done_reason=choice.finish_reason,
                prompt_eval_count=usage.prompt_tokens if usage else 0,
                eval_count=usage.completion_tokens if usage else 0,
            )


def _build_engine_request(body: dict[str, Any]) -> dict[str, Any]:
    from mistralrs import ToolChoice

    options = body["options"]
    request = {
        "model": "default",
        "stream": True,
        "messages": [_build_engine_message(message) for message in body["messages"]],
        "max_tokens": options["num_predict"],
        "temperature": options.get("temperature"),
        "top_p": options.get("top_p"),
        "repetition_penalty": options.get("repeat_penalty"),
    }
    if "format" in body:
        request |= {"grammar_type": "json_schema", "grammar": json.dumps(body["format"])}
    if "tools" in body:
        schemas = [json.dumps(tool) for tool in body["tools"]]
        request |= {"tool_schemas": schemas, "tool_choice": ToolChoice.Auto}
    if "think" in body:
        request |= {"enable_thinking": bool(body["think"])}
        request |= {"reasoning_effort": body["think"]} if body["think"] else {}
    return request


def _build_engine_message(message: dict[str, Any]) -> dict[str, Any]:
    """Convert an Ollama `message` to the engine's format.

    The engine's Python API accepts only text, so tool calls are appended to the content as JSON.
    """
    calls = (json.dumps(call["function"]) for call in message.get("tool_calls", ()))
    content = "\n".join(filter(None, [message["content"], *calls]))
    return {"role": message["role"], "content": content}


if __name__ == "__main__":
    worker = ModelWorker()
    try:
        commands: dict[str, Callable[..., None]] = {
            "download": worker.download_model,
            "run": worker.serve_model,
        }
        commands[sys.argv[1]](*sys.argv[2:])
    except BaseException as error:  # An engine panic does not derive from `Exception`.
        worker.emit_event(error=str(error) or type(error).__name__)
    os._exit(0)
