"""Validates and writes the files that `--out` names."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from abreast.client import Client
from abreast.client.experiments import ExportFormat
from abreast.core.errors import InvalidInputError
from abreast.experiments.models import Experiment

_FORMATS: dict[str, ExportFormat] = {
    ".csv": "csv",
    ".json": "json",
    ".html": "html",
    ".md": "markdown",
    ".xml": "junit",
    ".yaml": "yaml",
    ".yml": "yaml",
}


def validate_output_paths(paths: Iterable[Path], input_paths: Sequence[Path]) -> None:
    """Raise `InvalidInputError` unless each of `paths` can be written without losing an input."""
    for path in paths:
        if path.suffix.lower() not in _FORMATS:
            raise InvalidInputError(f"--out {path} must end in one of: {', '.join(_FORMATS)}.")
        if path.exists() and any(other.exists() and path.samefile(other) for other in input_paths):
            raise InvalidInputError(
                f"--out names the prompt set itself, or its experiment: {path}."
            )
        if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
            raise InvalidInputError(f"Cannot write {path.name} in {path.parent}.")


def is_same_file(path: Path, other_path: str | None) -> bool:
    return other_path is not None and os.path.realpath(path) == os.path.realpath(other_path)


async def save_results(client: Client, experiment: Experiment, path: Path) -> None:
    """Export the results to `path` atomically, so that no reader sees a partial file."""
    temp_path = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with temp_path.open("wb") as file:
            await client.experiments.export(experiment, file, _FORMATS[path.suffix.lower()])
        temp_path.replace(path)
    except OSError as error:
        raise InvalidInputError(
            f"Cannot write {path}: {error.strerror}. Run it again to save the same results."
        ) from error
    finally:
        temp_path.unlink(missing_ok=True)
