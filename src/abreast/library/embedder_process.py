"""The built-in embedder's subprocess, so that the model occupies memory only while it is in use.

It reads requests as JSON lines until its standard input closes. It writes `{"downloaded":
FRACTION}` while it downloads the model, then one response for each request, or `{"error": TEXT}` on
a fatal error. It imports nothing from `abreast`, because `embedder_launcher` may run it on another
interpreter.
"""

import os

# These variables are read at import time. Both libraries send telemetry by default.
os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, override

import numpy as np
import onnxruntime
import pydantic_core
from huggingface_hub import try_to_load_from_cache
from tokenizers import Tokenizer, Truncation

WEIGHTS_FILE = "onnx/model_quantized.onnx"
_MAX_TOKENS = 512
_MIN_TEXTS_FOR_BATCHING = 16
_TOKENS_PER_BATCH = 128
_stdout_lock = threading.Lock()


def _write_message(**message: Any) -> None:
    """Write `message` to standard output as one JSON line. This is thread-safe."""
    with _stdout_lock:
        sys.stdout.buffer.write(pydantic_core.to_json(message) + b"\n")
        sys.stdout.buffer.flush()


def _fetch_model_file(model: str, file_name: str) -> str:
    """Return the local path of the model's `file_name`, downloading it if it is not cached.

    `model` is an absolute directory path or a Hugging Face repository name.
    """
    if Path(model).is_absolute():
        return str(Path(model, file_name))
    if isinstance(cached_path := try_to_load_from_cache(model, file_name), str):
        return cached_path

    from huggingface_hub import hf_hub_download
    from tqdm import tqdm

    class DownloadProgressReporter(tqdm):  # type: ignore[misc]
        @override
        def display(self, *_: object, **__: object) -> None:
            if file_name == WEIGHTS_FILE and self.total:
                _write_message(downloaded=self.n / self.total)

    _write_message(downloaded=0)
    return hf_hub_download(model, file_name, tqdm_class=DownloadProgressReporter)


class OnnxEmbeddingModel:
    def __init__(self, model: str) -> None:
        tokenizer = Tokenizer.from_file(_fetch_model_file(model, "tokenizer.json"))
        tokenizer.padding, tokenizer.truncation = None, Truncation(_MAX_TOKENS)
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(
            _fetch_model_file(model, WEIGHTS_FILE), options
        )
        self._input_names = [model_input.name for model_input in self._session.get_inputs()]

    def embed_texts(self, texts: list[str]) -> list[list[float]]:
        """Return one embedding for each of `texts`, in order.

        Large requests are batched, which is faster and equally close to the unquantized model.
        Small requests are embedded one text at a time, because in a batch each vector depends
        slightly on the other texts.
        """
        token_ids = [self._tokenizer.encode(text).ids for text in texts]
        batch_token_limit = _TOKENS_PER_BATCH if len(texts) >= _MIN_TEXTS_FOR_BATCHING else 0
        pending_indexes = sorted(range(len(texts)), key=lambda index: -len(token_ids[index]))
        vectors: dict[int, list[float]] = {}
        while pending_indexes:
            batch_size = max(1, batch_token_limit // len(token_ids[pending_indexes[0]]))
            batch_indexes, pending_indexes = (
                pending_indexes[:batch_size],
                pending_indexes[batch_size:],
            )
            vectors.update(
                zip(
                    batch_indexes,
                    self._embed_batch([token_ids[index] for index in batch_indexes]),
                    strict=True,
                )
            )
        return [vectors[index] for index in range(len(texts))]

    def _embed_batch(self, sequences_longest_first: list[list[int]]) -> list[list[float]]:
        """Pad the token sequences, run the model, and return their mean-pooled embeddings."""
        input_ids, attention_mask = np.zeros(
            (2, len(sequences_longest_first), len(sequences_longest_first[0])), np.int64
        )
        for row_index, token_ids in enumerate(sequences_longest_first):
            input_ids[row_index, : len(token_ids)], attention_mask[row_index, : len(token_ids)] = (
                token_ids,
                1,
            )
        available_inputs = {
            "input_ids": input_ids,
            "attention_mask": attention_mask,
            "token_type_ids": input_ids * 0,
        }
        hidden_states = self._session.run(
            None, {name: available_inputs[name] for name in self._input_names}
        )[0]
        mean_embeddings = hidden_states.mean(axis=1, where=attention_mask[..., None] == 1)
        # Digits beyond the seventh are noise, and slow down serialization and parsing.
        vectors: list[list[float]] = mean_embeddings.astype(float).round(7).tolist()
        return vectors

    def handle_request(self, request: dict[str, Any]) -> None:
        """Embed the texts of `request`, and write the vectors or an error to standard output."""
        try:
            _write_message(id=request["id"], vectors=self.embed_texts(request["texts"]))
        except Exception as error:  # ONNX Runtime's errors share no base class.
            _write_message(error=str(error))


def _lower_thread_priority() -> None:
    # On other platforms, `nice` applies to the whole process and would also slow down queries.
    if sys.platform == "linux":
        os.nice(10)


def main() -> None:
    """Load the model, then handle urgent requests inline and the others on low-priority threads."""
    try:
        model = OnnxEmbeddingModel(sys.argv[1])
    except Exception as error:
        _write_message(error=str(error) or type(error).__name__)
        return
    with ThreadPoolExecutor(2, initializer=_lower_thread_priority) as background_executor:
        for line in sys.stdin.buffer:
            request = pydantic_core.from_json(line)
            if request["urgent"]:
                model.handle_request(request)
            else:
                background_executor.submit(model.handle_request, request)


if __name__ == "__main__":
    main()
