import json
import signal
import sys

import psutil

from tests.support.agents import NOTES_SERVER_COMMAND
from tests.support.processes import has_exited
from tests.support.waiting import wait_until

SECRETS = {
    "API_KEY": 'sk-"hunter2"',
    "DATABASE_URL": "postgresql://user:hunter%403@localhost/notes",
    "PRIVATE_KEY": "hunter4\nhunter5",
    "DEBUG": "1",
}
# It logs its secrets, starts a child that ignores SIGTERM and stdin, and executes the MCP server.
LAUNCHER_SCRIPT = """
import json, os, signal, subprocess, sys
print("Version 1", json.dumps(dict(os.environ)), "hunter@3", file=sys.stderr)
print(os.environ["PRIVATE_KEY"], file=sys.stderr)
print("x" * (64 * 1024 - 6) + os.environ["API_KEY"], file=sys.stderr)
print(os.environ["API_KEY"], end="\\nStarted\\n", file=sys.stderr, flush=True)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
subprocess.Popen(["sleep", "600"])
os.execv(sys.argv[1], sys.argv[1:])
"""


def test_secrets_are_redacted_in_the_log_and_no_process_survives_sigkill(create_lab, tmp_path):
    command = [sys.executable, "-c", LAUNCHER_SCRIPT, *map(str, [*NOTES_SERVER_COMMAND, tmp_path])]
    variables = "".join(f"{name} = {json.dumps(value)}\n" for name, value in SECRETS.items())
    settings = f"[tools.notes]\ncommand = {json.dumps(command)}\n[tools.notes.env]\n{variables}"
    lab = create_lab(settings=settings).start_server()
    assert lab.api.request_json("GET", "/api/tool-sources/notes/tools")["items"]
    [supervisor] = [
        child
        for child in psutil.Process(lab.process.pid).children()
        if "mcp_supervisor.py" in " ".join(child.cmdline())
    ]
    processes = [supervisor, *supervisor.children(recursive=True)]

    lab.stop_server(signal.SIGKILL)

    assert len(processes) == 3
    wait_until(lambda: all(map(has_exited, processes)))
    log = (lab.data_dir / "tools.log").read_text()
    assert "hunter" not in log
    assert log.startswith("Version 1 ")
    assert "x[redacted]\n[redacted]\nStarted\n" in log
