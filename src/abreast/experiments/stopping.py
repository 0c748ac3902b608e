"""Distinguishes the errors that stop a run from those that are a cell's own result."""

from abreast.core.errors import AbreastError, UnavailableError
from abreast.experiments.models import RunStatus
from abreast.usage.caps import CapReachedError


class RunStoppedError(Exception):
    """The run must stop, and the current cell stays pending.

    If `status` is None, the run returns to the queue for another process.
    """

    def __init__(self, status: RunStatus | None = None, notice: str | None = None) -> None:
        super().__init__(notice)
        self.status = status
        self.notice = notice

    @classmethod
    def from_error(cls, error: AbreastError) -> RunStoppedError:
        """Return the stop for an `error` that is not a model's failure, such as a cap."""
        if isinstance(error, UnavailableError):
            return cls()
        is_capped = isinstance(error, CapReachedError) and error.scope == "experiment"
        return cls("capped" if is_capped else "halted", str(error))
