"""Runs an MCP server, redacts its stderr, and stops it if Abreast is killed.

The server inherits stdin and stdout, so no message passes through this process. This script imports
only the standard library, to start quickly.

Usage: python -IS mcp_supervisor.py PARENT_PID SECRET_VARIABLE_NAMES_JSON COMMAND...
"""

import json
import os
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import IO
from urllib.parse import quote, unquote, urlsplit

_MIN_SECRET_LENGTH = 4
"""Redacting a shorter value, such as `1`, would make the log unreadable."""
_READ_BYTES = 64 * 1024
_POLL_SECONDS = 0.2
_TERMINATION_SECONDS = 2


def _list_secret_forms(values: Iterable[str]) -> list[bytes]:
    """Return the forms in which `values` may appear within one line of a log, longest first."""
    secrets = set()
    for value in values:
        secrets |= {value, *value.splitlines(), re.sub(r"(?i)^(bearer|basic|token) ", "", value)}
        with suppress(ValueError):
            if password := urlsplit(value).password:
                secrets |= {password, unquote(password)}
    forms = {
        os.fsencode(form)
        for secret in map(str.strip, secrets)
        if len(secret) >= _MIN_SECRET_LENGTH
        for form in (secret, json.dumps(secret)[1:-1], repr(secret)[1:-1], quote(secret, safe=""))
    }
    return sorted(forms, key=len, reverse=True)


def _copy_redacted(source: IO[bytes], secrets: list[bytes]) -> None:
    """Copy `source` to stderr, replacing `secrets`. A full disk drops lines instead of blocking."""
    overlap_length, pending = max(map(len, secrets), default=0), b""
    while (chunk := source.readline(_READ_BYTES)) or pending:
        text = pending + chunk
        for secret in secrets:
            text = text.replace(secret, b"[redacted]")
        # The end of an incomplete line may be the start of a secret.
        is_complete = not chunk or chunk.endswith(b"\n")
        end = len(text) if is_complete else max(len(text) - overlap_length, 0)
        with suppress(OSError):
            os.write(2, text[:end])
        pending = text[end:]


def main(parent_pid: str, secret_names_json: str, *command: str) -> None:
    if os.getpgrp() != os.getpid():
        os.setpgid(0, 0)
    # The MCP client signals the whole process group. This process exits after the server has.
    signal.signal(signal.SIGTERM, lambda *_: None)
    try:
        server = subprocess.Popen(command, stderr=subprocess.PIPE)
    except OSError as error:
        sys.exit(f"Could not start {command[0]}: {error.strerror}")
    # Close this process's ends of the pipes, so that the client sees the server's exit.
    os.close(0)
    os.close(1)
    secrets = _list_secret_forms(os.environ[name] for name in json.loads(secret_names_json))

    def wait_for_server() -> None:
        if server.stderr:
            _copy_redacted(server.stderr, secrets)
        server.wait()

    (thread := threading.Thread(target=wait_for_server, daemon=True)).start()
    while thread.is_alive() and os.getppid() == int(parent_pid):
        thread.join(_POLL_SECONDS)
    if os.getppid() != int(parent_pid):
        os.killpg(0, signal.SIGTERM)
        thread.join(_TERMINATION_SECONDS)
        os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main(*sys.argv[1:])
