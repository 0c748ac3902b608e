"""Suspends, stops or kills an embedded or external PostgreSQL while answers stream."""

import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress

import psutil

from abreast.db.cluster import find_postmaster, stop_postmaster
from abreast.db.embedded import EmbeddedPostgres, prepare_subprocess_options
from benchmarks.drill.load import TIMEOUT_SECONDS
from benchmarks.drill.paused_answer import PausedAnswer
from tests.support.waiting import wait_until


def run_embedded_scenario(scenario, lab):
    _run_outages(scenario, lab, lab.data_dir / "postgres", restart=None)


def run_external_scenario(scenario):
    """Run the outages on a database that Abreast accesses by URL and cannot restart."""
    external_directory = scenario.directory / "external"
    external_directory.mkdir()
    database, directory = EmbeddedPostgres(external_directory), external_directory / "postgres"
    with (
        database.hold_usage_lock(),
        scenario.create_lab(env={"ABREAST_DATABASE_URL": database.ensure_running()}) as lab,
    ):
        command = find_postmaster(directory).process.cmdline()

        def ensure_started():
            if not (postmaster := find_postmaster(directory)):
                # PostgreSQL exits immediately while the killed server's backends still exist.
                with suppress(psutil.TimeoutExpired):
                    output_options = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
                    psutil.Popen(
                        command, **output_options, **prepare_subprocess_options(directory)
                    ).wait(1)
            return postmaster and postmaster.port

        _run_outages(
            scenario,
            lab.start_server(),
            directory,
            lambda: wait_until(ensure_started, TIMEOUT_SECONDS),
        )


@contextmanager
def verify_recovery(scenario, lab, load):
    """Verify recovery from the outage in the block.

    Yields a `PausedAnswer` to finish during the outage. A second one stays open throughout.
    """
    finished_during_outage, finished_after_outage = (
        PausedAnswer(scenario, lab),
        PausedAnswer(scenario, lab),
    )
    yield finished_during_outage
    finished_during_outage.expect_complete()
    load.wait_for_prompts()
    finished_after_outage.expect_state("streaming", PausedAnswer.PREFIX)
    finished_after_outage.finish_stream()
    finished_after_outage.expect_complete()


def _run_outages(scenario, lab, directory, restart):
    outage_seconds = 0.5 if scenario.short else 10
    outages = {
        "suspended": _suspend_database,
        "shut down": _stop_database,
        "killed": _kill_database,
    }
    if scenario.short:
        del outages["shut down"]
    with scenario.run_load(lab) as load:
        for inject_outage in outages.values():
            with verify_recovery(scenario, lab, load) as paused_answer:
                with inject_outage(directory):
                    paused_answer.finish_stream()
                    time.sleep(outage_seconds)
                if restart:
                    restart()
    scenario.notes.insert(0, f"{', '.join(outages)}, for {outage_seconds} s each")


@contextmanager
def _suspend_database(directory):
    postmaster = find_postmaster(directory).process
    postmaster.suspend()
    with ExitStack() as resume_stack:
        resume_stack.callback(postmaster.resume)
        for child in postmaster.children():
            with suppress(psutil.NoSuchProcess):
                child.suspend()
                resume_stack.callback(child.resume)
        yield


@contextmanager
def _stop_database(directory):
    with _block_restart(directory):
        stop_postmaster(directory)
        yield


@contextmanager
def _kill_database(directory):
    postmaster = find_postmaster(directory).process
    with _block_restart(directory):
        for process in (postmaster, *postmaster.children()):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        yield


@contextmanager
def _block_restart(directory):
    """Prevent Abreast's automatic restart: PostgreSQL rejects a `directory` with mode 0770."""
    directory.chmod(0o770)
    try:
        yield
    finally:
        directory.chmod(0o700)
