"""Stops the embedded PostgreSQL server if the last command that used it is killed.

Every command holds a shared lock on one file, which the kernel releases however the command exits.
This process waits for the exclusive lock.

Usage: python -m abreast.db.watchdog LOCK_FILE DATA_DIRECTORY
"""

import fcntl
import sys
from pathlib import Path


def main(lock_path: str, directory: str) -> None:
    with Path(lock_path).open() as lock_handle:
        fcntl.flock(lock_handle, fcntl.LOCK_EX)
        # This import is deferred to reduce the memory use of the waiting process.
        from abreast.db.cluster import stop_postmaster

        stop_postmaster(Path(directory))


if __name__ == "__main__":
    main(*sys.argv[1:])
