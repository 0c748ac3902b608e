"""Defines the baseline and the gates of an experiment file."""

import re
from typing import Annotated, Any, Literal, Self
from uuid import UUID

from pydantic import Field, model_validator

from abreast.core import limits
from abreast.core.schema import Input
from abreast.experiments.decision_settings import GateSettings

_EXPERIMENT_PATTERN = re.compile(
    r"(?:https?://\S+/experiments/)?([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})(?:[/?#]\S*)?",
    re.IGNORECASE,
)


class Gates(GateSettings):
    """The conditions for exit status 0. Without any, every checked cell must pass."""


class BaselineSource(Input):
    """The baseline: one of the experiment's columns, or the results of an earlier run."""

    column: (
        Annotated[int, Field(ge=1, le=limits.CHATS_PER_SESSION, strict=True)]
        | Annotated[str, Field(min_length=1, max_length=1000)]
        | None
    ) = None
    """A column's number from 1, or its name. With `file` or `experiment`, it is a column there."""
    file: str | None = Field(default=None, min_length=1)
    """A results file, as `--out FILE.json` writes it."""
    experiment: UUID | Literal["last"] | None = None
    """An experiment's id, or `last` for the latest finished run of a set with the same name."""

    @model_validator(mode="after")
    def _require_one_run(self) -> Self:
        if self.file and self.experiment:
            raise ValueError("Give either `file` or `experiment`")
        return self


def parse_column_reference(reference: str) -> int | str:
    """Return `reference` as a column's number if it is a valid one, and otherwise as a name."""
    is_number = re.fullmatch("[0-9]{1,2}", reference)
    return (
        int(reference)
        if is_number and 1 <= int(reference) <= limits.CHATS_PER_SESSION
        else reference
    )


def parse_baseline(reference: object, column_names: list[Any]) -> object:
    """Convert the syntax of `--baseline` to the fields of a `BaselineSource`.

    One of `column_names` is a column, even if it looks like a file or an experiment.
    """
    if isinstance(reference, int) and not isinstance(reference, bool):
        reference = str(reference)
    if not isinstance(reference, str):
        return reference
    if reference not in column_names:
        if match := _EXPERIMENT_PATTERN.fullmatch(reference):
            return {"experiment": match[1]}
        if reference == "last":
            return {"experiment": reference}
        if reference.lower().endswith(".json") or reference.startswith("file://"):
            return {"file": reference}
    return {"column": parse_column_reference(reference)}
