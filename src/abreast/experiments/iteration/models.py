"""Defines the API models of the experiment history and of derived prompt sets."""

from uuid import UUID

from pydantic import Field

from abreast.core import limits
from abreast.core.schema import Input, Output
from abreast.experiments.models import Experiment
from abreast.generation.models import Title
from abreast.statistics.models import PassRate


class DesignChange(Output):
    """One difference between an experiment and its original."""

    subject: str
    """What changed, such as `Repeats` or `System prompt of mini`."""
    before: str | None
    """An excerpt of the original's value, or null if it had none."""
    after: str | None


class HistoryEntry(Experiment):
    pass_rates: list[PassRate | None]
    """The pass rate of each column. They are null while the experiment runs or has no check."""
    original_id: UUID | None
    """The parent, or else the baseline experiment, or else the previous run with the same title."""
    changes: list[DesignChange]
    """The differences from the original."""
    scoring_key: str
    """A hash of the set, the sample and the checks. Rates with different keys are not comparable.
    """


class FailureSetOptions(Input):
    """Options for a prompt set of the cases that failed a check in any repeat."""

    experiment_id: UUID
    name: Title | None = None
    column: int | None = Field(default=None, ge=0, lt=limits.CHATS_PER_SESSION)
    """The zero-based index of the column whose failures count. The default is every column."""
    tag: Title | None = None
    include_errors: bool = False
    """Whether a cell that ended in an error counts as a failure."""


class SessionSetOptions(Input):
    """Options for a prompt set with one case for each prompt of a session."""

    session_id: UUID
    name: Title | None = None
    """The default is the session's title."""
    with_history: bool = True
    """Whether a case includes the earlier turns and their attachments."""
