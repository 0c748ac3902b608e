"""Defines an experiment that has been read and validated, and is ready to run."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from abreast.experiment_files.models import ExperimentFile


@dataclass(frozen=True)
class ProviderAddress:
    """A model server that a file names by its address, and not as a connected provider."""

    kind: str
    base_url: str
    api_key: str | None = field(repr=False)
    list_priced_models: set[str] = field(default_factory=set, compare=False)
    """The models that get OpenAI's list price, unless they have a price already."""


@dataclass(frozen=True)
class LoadedExperiment:
    definition: ExperimentFile
    directory: Path
    """The directory to which the paths of Python functions are relative."""
    notes: list[str] = field(default_factory=list)
    """What the user should know about how the file was interpreted."""
    unused_variables: list[str] | None = None
    """For a converted set, the user's variables that nothing uses, in place of its columns."""
    providers: dict[str, ProviderAddress] = field(default_factory=dict)
    """The providers to connect before the run, by the name that the columns use."""
    functions: dict[str, Callable[..., Any]] = field(default_factory=dict)
    """The functions of external columns and `python` checks that are not in a file."""
