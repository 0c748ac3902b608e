"""Runs `abreast.cli.main` in a fork of a process that has already imported the server's modules.

Imports take most of a command's start time. A fork is still a process of its own, with its own
environment, signal handlers and exit code.
"""

import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.support.preloaded_modules"])


def can_fork(env):
    """Return whether `env` overrides only variables that no import reads."""
    return all(
        name.startswith(("ABREAST_", "PYTEST_"))
        or name.endswith(("_API_KEY", "_BASE_URL"))
        or os.environ.get(name) == value
        for name, value in env.items()
    )


def run_forked_command(arguments, env, input="", timeout=None):
    """Run `abreast` with `arguments` and the text `input`, and return a `CompletedProcess`."""
    with TemporaryDirectory() as directory:
        stdin_path, stderr_path = Path(directory, "stdin"), Path(directory, "stderr")
        stdin_path.write_text(input)
        process = ForkedCommand(arguments, env, stderr_path, stdin_path)
        try:
            stdout, _ = process.communicate(timeout)
        finally:
            process.send_signal(signal.SIGKILL)
        stderr = stderr_path.read_text()
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


class ForkedCommand:
    """The subset of `subprocess.Popen` that tests use. `stdout` is a text pipe."""

    def __init__(self, arguments, env, stderr_path, stdin_path=os.devnull):
        reader, writer = _CONTEXT.Pipe(duplex=False)
        self.args = ["abreast", *map(str, arguments)]
        self._process = _CONTEXT.Process(
            target=_run_command, args=(self.args, env, stdin_path, writer, stderr_path), daemon=True
        )
        stderr_path.touch()
        with reader, writer:
            self._process.start()
            self.stdout = os.fdopen(os.dup(reader.fileno()))
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def send_signal(self, signal_number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal_number)

    def terminate(self):
        self._process.terminate()

    def kill(self):
        self._process.kill()

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def communicate(self, timeout=None):
        """Read `stdout` in a thread, because a full pipe would block the command's exit."""
        executor = ThreadPoolExecutor(1)
        output = executor.submit(self.stdout.read)
        executor.shutdown(wait=False)
        self.wait(timeout)
        with self.stdout:
            return output.result(), None


def _run_command(argv, env, stdin_path, stdout_pipe, stderr_path):
    from abreast.cli import main

    with Path(stdin_path).open() as stdin, stdout_pipe, Path(stderr_path).open("a") as stderr:
        # `multiprocessing` has reopened `sys.stdin` on another descriptor.
        for descriptor in {0, sys.stdin.fileno()}:
            os.dup2(stdin.fileno(), descriptor)
        os.dup2(stdout_pipe.fileno(), 1)
        os.dup2(stderr.fileno(), 2)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = argv
    main()
