"""Measures the memory and CPU cost of requests to a server with a memory limit.

Durations use the server's CPU time, so they are independent of other load on the machine.
"""

import multiprocessing
import re
import resource
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx2
import psutil

from abreast.core.limits import MEGABYTE

MEMORY_LIMIT_MEGABYTES = 2048
_PING_INTERVAL_SECONDS = 0.02


@dataclass
class Cost:
    megabytes: float = 0
    """The increase in the server's peak RSS."""
    seconds: float = 0
    stall_seconds: float = 0
    """The maximum delay of a trivial request, which also applies to every stream."""

    def __str__(self):
        stall = 1000 * self.stall_seconds
        return f"+{self.megabytes:.0f} MB, {self.seconds:.2f} s, stall {stall:.0f} ms"


class Meter:
    def __init__(self, lab):
        self._url, self._server = lab.url, psutil.Process(lab.process.pid)
        self._proc_directory = Path("/proc", str(lab.process.pid))
        # Ping from a subprocess, so that this process's large requests cannot delay the pings.
        self._context = multiprocessing.get_context("spawn")
        self._max_stall = self._context.Value("d")

    @contextmanager
    def limit_memory(self):
        self._server.rlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT_MEGABYTES * MEGABYTE,) * 2)
        ready_event = self._context.Event()
        arguments = self._url, self._server.pid, self._max_stall, ready_event
        ping_process = self._context.Process(target=_measure_stalls, args=arguments, daemon=True)
        ping_process.start()
        try:
            ready_event.wait()
            yield self
        finally:
            ping_process.kill()
            ping_process.join()

    @contextmanager
    def measure_cost(self):
        (self._proc_directory / "clear_refs").write_text("5")  # Resets the peak RSS (VmHWM).
        cost, initial_peak, initial_cpu_seconds = (
            Cost(),
            self._read_peak_megabytes(),
            _get_cpu_seconds(self._server),
        )
        self._max_stall.value = 0
        yield cost
        cost.megabytes = max(0, self._read_peak_megabytes() - initial_peak)
        cost.seconds = _get_cpu_seconds(self._server) - initial_cpu_seconds
        time.sleep(3 * _PING_INTERVAL_SECONDS)
        cost.stall_seconds = self._max_stall.value

    def _read_peak_megabytes(self):
        return (
            int(re.search(r"VmHWM:\s+(\d+)", (self._proc_directory / "status").read_text())[1])
            / 1024
        )


def _get_cpu_seconds(process):
    times = process.cpu_times()
    return times.user + times.system


def _measure_stalls(url, pid, max_stall, ready_event):
    server = psutil.Process(pid)
    with httpx2.Client(timeout=None) as client:
        while True:
            initial_cpu_seconds = _get_cpu_seconds(server)
            client.get(f"{url}/api")  # Returns 401 without a database query.
            max_stall.value = max(max_stall.value, _get_cpu_seconds(server) - initial_cpu_seconds)
            ready_event.set()
            time.sleep(_PING_INTERVAL_SECONDS)
