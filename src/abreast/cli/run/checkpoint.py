"""Records the latest experiment of each design, so that a later command can continue it."""

import hashlib
import os
from pathlib import Path
from typing import Self
from uuid import UUID

from pydantic import BaseModel

from abreast.client import ExperimentChange, NewExperiment

RUNTIME_FIELDS = set(ExperimentChange.model_fields)
"""The fields of an experiment that may change when it is resumed."""


class Checkpoint(BaseModel):
    """The state that is saved between commands. The defaults mean that nothing has run."""

    id: UUID | None = None
    reported: bool = False
    """Whether the experiment finished and its results were written."""
    baseline_digest: str | None = None
    """The digest of the baseline file, if `--out` replaced it with this run's own results."""

    @classmethod
    def load_file(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            return cls()

    def save_file(self, path: Path) -> None:
        path.parent.mkdir(exist_ok=True)
        temp_path = path.with_suffix(f".{os.getpid()}")
        temp_path.write_text(self.model_dump_json())
        temp_path.replace(path)


def build_checkpoint_path(data_dir: Path, request: NewExperiment, *, is_race: bool) -> Path:
    """Return the checkpoint's path, which depends only on what a resumed run cannot change."""
    design = request.model_dump_json(exclude=RUNTIME_FIELDS, exclude_defaults=True)
    digest = hashlib.sha256((design + "race" * is_race).encode()).hexdigest()
    return data_dir / "runs" / digest[:32]


def compute_file_digest(path: Path) -> str | None:
    """Return the SHA-256 digest of the file at `path`, or None if it cannot be read."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None
