"""Measures the private memory of processes.

Mapped files and PostgreSQL's shared buffers are excluded. They have a fixed size but become
resident gradually, which would look like a leak.
"""

from contextlib import suppress

import psutil

from abreast.core.limits import MEGABYTE


def get_server_megabytes(lab):
    return _sum_private_megabytes([psutil.Process(lab.process.pid)])


def get_database_megabytes(lab):
    postmaster = lab.postmaster.process
    return _sum_private_megabytes([postmaster, *postmaster.children()])


def _sum_private_megabytes(processes):
    total_bytes = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            memory = process.memory_info()
            total_bytes += memory.rss - memory.shared
    return total_bytes / MEGABYTE
