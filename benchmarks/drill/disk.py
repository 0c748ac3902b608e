"""Fills the data directory's disk while answers stream, then frees it."""

import os
import pickle
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from abreast.core.directories import is_root
from abreast.core.limits import MEGABYTE
from benchmarks.drill.load import TIMEOUT_SECONDS
from benchmarks.drill.outages import verify_recovery
from benchmarks.drill.scenario import CannotRunError, Scenario
from tests.support.mock_provider import MockProvider
from tests.support.waiting import wait_until

_MOUNT_NAME = "disk"
_MOUNT_AND_EXEC_SCRIPT = 'mount -t tmpfs -o size=200m,mode=700 tmpfs "$0" && exec "$@"'


def run_disk_scenario(scenario):
    """Run on a tmpfs in a private mount namespace, which is freed when its last process exits."""
    mount_point = scenario.directory / _MOUNT_NAME
    mount_point.mkdir()
    user_options = [] if is_root() else ["--map-current-user", "--keep-caps"]
    command_prefix = [
        "unshare",
        "--mount",
        *user_options,
        "sh",
        "-c",
        _MOUNT_AND_EXEC_SCRIPT,
        mount_point,
    ]
    if not shutil.which("unshare") or subprocess.run([*command_prefix, "true"]).returncode:
        raise CannotRunError("Requires `unshare` and permission to create a mount namespace.")
    result = subprocess.run(
        [*command_prefix, sys.executable, "-m", __name__],
        input=pickle.dumps((scenario.directory, scenario.seed, scenario.short)),
        cwd=Path(__file__).parents[2],
        stdout=subprocess.PIPE,
        check=True,
    )
    scenario.notes, scenario.failures = pickle.loads(result.stdout)


def _run_in_namespace(scenario):
    outage_seconds = 0.5 if scenario.short else 10
    with scenario.create_lab(f"{_MOUNT_NAME}/data") as lab:
        lab.start_server()
        # Run before any other request, while the server's first writes are still pending.
        with _fill_disk(scenario.directory / _MOUNT_NAME):
            statuses = {lab.api.get(path).status_code for path in _list_parameterless_paths(lab)}
            scenario.check_condition(500 not in statuses, f"Status 500 on a full disk: {statuses}")
        with scenario.run_load(lab) as load:
            with (
                verify_recovery(scenario, lab, load) as paused_answer,
                _fill_disk(scenario.directory / _MOUNT_NAME),
            ):
                response = wait_until(lambda: _get_upload_rejection(lab), TIMEOUT_SECONDS)
                paused_answer.finish_stream()
                time.sleep(outage_seconds)
            scenario.check_condition(
                response.status_code == 503, f"Expected status 503, got: {response.text}"
            )
            scenario.check_condition(
                "disk is full" in response.text, f"Expected 'disk is full' in: {response.text}"
            )
            if not scenario.short:
                _check_wal_exhaustion(scenario, lab, load, outage_seconds)
        if not scenario.short:
            _check_startup_on_full_disk(scenario, lab)
    scenario.notes.insert(0, f"disk full for {outage_seconds} s per outage")


def _check_wal_exhaustion(scenario, lab, load, outage_seconds):
    """Without space for the next WAL segment, PostgreSQL panics and cannot restart."""
    with (
        verify_recovery(scenario, lab, load) as paused_answer,
        _fill_disk(scenario.directory / _MOUNT_NAME),
    ):
        postmaster = lab.postmaster.process
        with suppress(Exception):
            while True:
                lab.run_sql("select pg_logical_emit_message(true, '', repeat('x', 1000000))")
        wait_until(lambda: not postmaster.is_running(), TIMEOUT_SECONDS)
        paused_answer.finish_stream()
        response = _get_upload_rejection(lab)
        scenario.check_condition(
            "disk is full" in response.text, f"Expected 'disk is full' in: {response.text}"
        )
        time.sleep(outage_seconds)


def _check_startup_on_full_disk(scenario, lab):
    sessions = lab.api.request_json("GET", "/api/sessions")
    lab.stop_server()
    with _fill_disk(scenario.directory / _MOUNT_NAME):
        result = lab.run_command("serve", "--port", "0", "--no-browser", timeout=TIMEOUT_SECONDS)
    stderr = result.stderr
    scenario.check_condition(
        "disk is full" in stderr and "Traceback" not in stderr,
        f"Unexpected startup error: {stderr}",
    )
    scenario.check_condition(
        lab.start_server().api.request_json("GET", "/api/sessions") == sessions,
        "Sessions were lost",
    )


def _list_parameterless_paths(lab):
    paths = [
        path for method, path in lab.api.list_operations() if method == "GET" and "{" not in path
    ]
    return [path for path in paths if "export" not in path]


def _get_upload_rejection(lab):
    response = lab.api.post("/api/attachments?name=a.txt", content=os.urandom(MEGABYTE // 2).hex())
    return None if response.is_success else response


@contextmanager
def _fill_disk(directory):
    """Keep the disk of `directory` full, including any space that other processes free."""
    filler_path, stop_event = directory / "filler", threading.Event()
    with filler_path.open("wb", buffering=0) as file:

        def write_until_full():
            with suppress(OSError):
                while True:
                    file.write(bytes(MEGABYTE))

        def refill_until_stopped():
            while not stop_event.wait(0.01):
                write_until_full()

        write_until_full()
        refill_thread = threading.Thread(target=refill_until_stopped)
        refill_thread.start()
        try:
            yield
        finally:
            stop_event.set()
            refill_thread.join()
            filler_path.unlink()


if __name__ == "__main__":
    directory, seed, short = pickle.load(sys.stdin.buffer)
    child_scenario = Scenario(directory, MockProvider(), seed, short)
    _run_in_namespace(child_scenario)
    pickle.dump((child_scenario.notes, child_scenario.failures), sys.stdout.buffer)
