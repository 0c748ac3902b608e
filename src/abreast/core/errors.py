"""Exceptions with a user-facing message and an HTTP status code."""

import errno


class AbreastError(Exception):
    """Base class of user-facing errors. The message states the cause and any remedy."""

    status = 500


class InvalidInputError(AbreastError):
    status = 422


class UnauthorizedError(AbreastError):
    status = 401


class ForbiddenError(AbreastError):
    status = 403


class NotFoundError(AbreastError):
    status = 404

    def __init__(self, resource_name: str) -> None:
        super().__init__(f"There is no such {resource_name}.")


class ConflictError(AbreastError):
    status = 409


class SealedError(ConflictError):
    """Raised when an operation needs answers that blind mode hides until a vote or reveal."""

    def __init__(self, subject: str = "This session") -> None:
        super().__init__(f"{subject} has sealed answers. Vote on them, or reveal them, first.")


class TooLargeError(AbreastError):
    status = 413


class TooManyRequestsError(AbreastError):
    status = 429

    def __init__(self, message: str, retry_after: int) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        """The number of seconds to wait before retrying."""


class UnavailableError(AbreastError):
    status = 503


class StatementTimeoutError(AbreastError):
    """Raised when a working database cancels a statement, or does not finish it in time.

    It is not an `UnavailableError`, because waiting and retrying may never succeed.
    """

    status = 503


class DiskFullError(UnavailableError):
    def __init__(self, disk_owner: str) -> None:
        super().__init__(f"{disk_owner} disk is full. Free some space there, then try again.")


def is_out_of_space(error: BaseException) -> bool:
    """Return whether `error` reports a full disk or an exceeded disk quota."""
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
