import asyncio
import signal
import subprocess
from importlib.metadata import version

import httpx2
import pytest
import uvicorn

from abreast.server.http_server import _UvicornServer
from tests.support.lab import COMMAND
from tests.support.waiting import wait_until


def test_version_and_help_options_print_and_exit():
    def get_output(option):
        return subprocess.check_output([*COMMAND, option], text=True)

    assert get_output("--version") == f"abreast {version('abreast')}\n"
    assert "Commands:" in get_output("-h")


def test_default_command_serves_and_opens_browser_with_single_use_url(create_lab, tmp_path):
    opened_url_file, browser_script = tmp_path / "opened", tmp_path / "browser"
    browser_script.write_text(f'#!/bin/sh\nprintf %s "$1" > "{opened_url_file}"\n')
    browser_script.chmod(0o700)
    lab = create_lab(env={"BROWSER": str(browser_script)})
    lab.process = subprocess.Popen(
        [*COMMAND, "--data-dir", lab.data_dir, "--port", "0"], env=lab.env, stdout=subprocess.PIPE
    )

    sign_in_url = wait_until(lambda: opened_url_file.exists() and opened_url_file.read_text())

    assert (lab.data_dir / "token").read_text() not in sign_in_url
    assert [httpx2.get(sign_in_url).status_code for _ in range(2)] == [303, 401]
    printed_url = lab.process.stdout.readline().decode().split()[-1]
    assert [httpx2.get(printed_url).status_code for _ in range(2)] == [303, 401]


def test_link_command_fails_without_a_running_server(create_lab):
    result = create_lab().run_command("link")
    assert (result.returncode, result.stdout, "No lab runs" in result.stderr) == (1, "", True)


def test_uvicorn_installs_its_signal_handlers_only_in_capture_signals():
    """This pins the undocumented method that `server/http_server.py` overrides."""

    class Server(_UvicornServer):
        async def main_loop(self):
            self.handler = signal.getsignal(signal.SIGTERM)

    server = Server(uvicorn.Config(lambda *_: None, port=0, lifespan="off", log_config=None))
    asyncio.run(server.serve())
    assert server.handler == signal.getsignal(signal.SIGTERM)


def test_serve_on_used_port_prints_url_for_same_lab_and_fails_for_other_lab(lab, create_lab):
    same_lab_result = lab.run_command("serve", "--port", str(lab.port), "--no-browser")
    other_lab_result = create_lab().run_command("serve", "--port", str(lab.port), "--no-browser")

    link = same_lab_result.stdout.split()[-1]
    assert (same_lab_result.returncode, lab.token in link) == (0, False)
    assert [httpx2.get(link).status_code for _ in range(2)] == [303, 401]
    assert (
        other_lab_result.returncode,
        "Choose another with --port" in other_lab_result.stderr,
    ) == (1, True)


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ("port = ", "line 1"),
        ("prot = 1", "prot"),
        ('[providers.a]\nkind = "openai-compatible"\napikey = "hunter2"', "providers.a.apikey"),
        ('[providers.a]\nkind = "telepathy"', "telepathy"),
    ],
)
def test_invalid_setting_is_reported_without_secret_or_traceback(
    create_lab, settings, expected_message
):
    result = create_lab(settings=settings).run_command(
        "serve", "--port", "0", "--no-browser", timeout=120
    )
    assert result.returncode == 1
    assert expected_message in result.stderr
    assert "hunter2" not in result.stderr
    assert "Traceback" not in result.stderr
