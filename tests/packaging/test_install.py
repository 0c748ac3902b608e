"""`scripts/install`, on a copy of the scripts whose package index cannot serve the lock file."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def checkout(tmp_path):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    shutil.copy(ROOT / ".python-version", tmp_path)
    (tmp_path / "requirements.lock").write_text("filelock==1.0\n")
    return tmp_path


def run_install(checkout, **pip_settings):
    """Return the stderr of a failed install whose only pip settings are `pip_settings`."""
    environment = {"PATH": os.environ["PATH"], "PYTHON": sys.executable}
    environment |= {"PIP_CONFIG_FILE": os.devnull, **pip_settings}
    result = subprocess.run(
        [checkout / "scripts" / "install"], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 1
    return result.stderr


def test_install_replaces_an_outdated_venv_and_reports_the_cause_of_each_failure(checkout):
    venv = checkout / ".venv"
    (venv / "bin").mkdir(parents=True)
    (venv / "location").write_text(str(venv))
    (venv / "bin" / "python").write_text("#!/bin/sh\necho Python 3.11.7\n")
    (venv / "bin" / "python").chmod(0o755)
    sdist_directory = checkout / "index" / "filelock-1.0"
    sdist_directory.mkdir(parents=True)
    (sdist_directory / "setup.py").write_text("raise SystemExit('compiled from source')")
    shutil.make_archive(sdist_directory, "gztar", sdist_directory.parent, sdist_directory.name)

    missing_wheel_stderr = run_install(
        checkout, PIP_NO_INDEX="1", PIP_FIND_LINKS=str(sdist_directory.parent)
    )
    with socket.create_server(("127.0.0.1", 0)) as unresponsive_server:
        index_url = f"http://127.0.0.1:{unresponsive_server.getsockname()[1]}"
        network_failure_stderr = run_install(
            checkout, PIP_INDEX_URL=index_url, PIP_RETRIES="1", PIP_TIMEOUT="0.1"
        )

    version = (ROOT / ".python-version").read_text().strip()
    installed_version = subprocess.check_output([venv / "bin" / "python", "--version"], text=True)
    assert installed_version.startswith(f"Python {version}.")
    assert missing_wheel_stderr.endswith(f"has no wheel for Python {version} on this platform.\n")
    assert "network" not in missing_wheel_stderr
    assert "The package registry is unreachable" in network_failure_stderr
    assert "a virtual environment" not in network_failure_stderr
