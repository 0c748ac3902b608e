"""Locates a model's files in a directory, a GGUF file or the Hugging Face cache."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from abreast.providers.plugin import ProviderError

_HUB_ID_PATTERN = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:/((?:\w[\w.-]*/)*\w[\w.-]*\.gguf))?")


@dataclass(frozen=True)
class LocalModelFiles:
    path: Path
    context_window: int | None = None
    chat_template: str = ""


def parse_hub_source(model_id: str) -> tuple[str, str | None] | None:
    """Parse `model_id` into a Hugging Face repository and an optional GGUF file name.

    Return None if `model_id` is a filesystem path.
    """
    if model_id.startswith(("/", "~")):
        return None
    if match := _HUB_ID_PATTERN.fullmatch(model_id):
        return match[1], match[2]
    raise ProviderError(
        "A local model is named owner/model or owner/model/file.gguf on Hugging Face, "
        "or by the full path of its directory or GGUF file."
    )


def find_model_files(model_id: str) -> LocalModelFiles | None:
    """Return the local files of `model_id`, or None if any is missing. No network is used."""
    try:
        source = parse_hub_source(model_id)
        path = _get_cache_path(*source) if source else Path(model_id).expanduser()
        if path.suffix == ".gguf":
            return LocalModelFiles(path) if path.is_file() else None
        index_path = path / "model.safetensors.index.json"
        shards = (
            json.loads(index_path.read_bytes())["weight_map"].values()
            if index_path.exists()
            else ()
        )
        required_files = {"tokenizer.json", *(shards or ["model.safetensors"])}
        if not all((path / name).exists() for name in required_files):
            return None
        config = json.loads((path / "config.json").read_bytes())
        template = json.loads((path / "tokenizer_config.json").read_bytes()).get("chat_template")
        if (template_path := path / "chat_template.jinja").exists():
            template = template_path.read_text("utf-8")
        context_window = config.get("text_config", config).get("max_position_embeddings")
        return LocalModelFiles(path, context_window, str(template or ""))
    except OSError, ValueError, KeyError, RuntimeError:
        return None


def _get_cache_path(repository: str, file: str | None) -> Path:
    from huggingface_hub.constants import HF_HUB_CACHE

    repository_directory = Path(HF_HUB_CACHE, f"models--{repository.replace('/', '--')}")
    return (
        repository_directory
        / "snapshots"
        / (repository_directory / "refs" / "main").read_text().strip()
        / (file or "")
    )
