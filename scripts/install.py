"""Installs a checkout into .venv, and skips each step whose inputs have not changed.

Usage: install.py [--dev]. It imports only the standard library.
"""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

type Command = Sequence[str | Path]

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
VENV_PYTHON = VENV / "bin" / "python"
LOCK_FILE = ROOT / "requirements.lock"
PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()
PIP_INSTALL = ("-m", "pip", "install", "--quiet", "--no-deps", "--only-binary=:all:")
BOOTSTRAP_PACKAGES = ("--constraint", LOCK_FILE, "filelock", "platformdirs", "py-rattler")
"""What `abreast.core.programs` imports to install Python or Node.js from conda-forge."""

FAILURE_CAUSES = {
    r"No space left|ENOSPC|quota exceeded": "The disk is full.",
    r"ensurepip is not available": "Python lacks venv. On Debian or Ubuntu, install python3-venv.",
    r"CERTIFICATE_VERIFY_FAILED|SELF_SIGNED_CERT|UNABLE_TO_(GET|VERIFY)": (
        "The package registry's TLS certificate is not trusted."
    ),
    r"Retrying \(|Connection\w*Error|Timeout|ENOTFOUND|EAI_AGAIN|ECONN|ETIMEDOUT": (
        "The package registry is unreachable. Check the network (set HTTPS_PROXY behind a proxy)."
    ),
    r"No matching distribution|ResolutionImpossible": (
        f"A dependency has no wheel for Python {PYTHON_VERSION} on this platform."
    ),
}
"""Patterns in a failed command's output. The first match wins: without a network, pip also
reports that no distribution matches."""


def run_command(description: str, command: Command) -> str:
    """Return the stdout of `command`. If it fails, exit with its output and the cause."""
    print(f"==> Installing {description}", file=sys.stderr, flush=True)
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, errors="replace")
    if result.returncode == 0:
        return result.stdout
    output = result.stdout + result.stderr
    causes = (cause for pattern, cause in FAILURE_CAUSES.items() if re.search(pattern, output))
    cause = next(causes, "The output above gives the cause.")
    sys.exit(f"{output}\nCould not install {description}. {cause}")


def run_step(description: str, inputs: Iterable[Path], command: Command) -> None:
    """Run `command`, unless it last succeeded with the same contents of `inputs`."""
    digest = hashlib.sha256()
    for path in sorted(inputs):
        digest.update(bytes(path) + path.read_bytes())
    stamp = VENV / f"{description}.installed"
    if not stamp.exists() or stamp.read_text() != digest.hexdigest():
        run_command(description, command)
        stamp.write_text(digest.hexdigest())


def has_required_version(python: str | Path) -> bool:
    """Return whether `python` runs and is the version in .python-version."""
    try:
        result = subprocess.run([python, "--version"], capture_output=True, text=True)
    except OSError:
        return False
    return result.stdout.startswith(f"Python {PYTHON_VERSION}.")


def find_python() -> str:
    """Return an interpreter of `PYTHON_VERSION`: this one, one on the PATH, or conda-forge's."""
    for python in (sys.executable, shutil.which(f"python{PYTHON_VERSION}")):
        if python and has_required_version(python):
            return python
    with tempfile.TemporaryDirectory() as directory:
        python = f"{directory}/bin/python"
        run_command("a temporary environment", [sys.executable, "-m", "venv", directory])
        run_command("the conda-forge client", [python, *PIP_INSTALL, *BOOTSTRAP_PACKAGES])
        script = (
            "import sys; sys.path.insert(0, 'src'); from abreast.core import programs;"
            "print(programs.ensure_installed([sys.argv[1]]) / 'python')"
        )
        command = [python, "-c", script, f"python {PYTHON_VERSION}.*"]
        return run_command(f"Python {PYTHON_VERSION} from conda-forge", command).strip()


def ensure_virtual_environment() -> None:
    """Create .venv. Replace one that is incomplete, was moved, or has another Python version."""
    stamp = VENV / "location"
    if has_required_version(VENV_PYTHON) and stamp.exists() and stamp.read_text() == str(VENV):
        return
    run_command("a virtual environment", [find_python(), "-m", "venv", "--clear", VENV])
    stamp.write_text(str(VENV))


def install_packages(*, include_dev: bool) -> None:
    pip = (VENV_PYTHON, *PIP_INSTALL)
    run_step("Python packages", [LOCK_FILE], [*pip, "-r", LOCK_FILE])
    if include_dev:
        dev_lock_file = ROOT / "requirements-dev.lock"
        run_step("development tools", [dev_lock_file], [*pip, "-r", dev_lock_file])
    run_step("Abreast", [ROOT / "pyproject.toml"], [*pip, "--no-build-isolation", "-e", ROOT])


def build_page() -> None:
    if not (ROOT / "src" / "abreast" / "static").exists():
        (VENV / "the page.installed").unlink(missing_ok=True)
    entries = [path for path in (ROOT / "web").iterdir() if path.name != "node_modules"]
    sources = [path for entry in entries for path in (entry, *entry.rglob("*")) if path.is_file()]
    run_step("the page", sources, [VENV_PYTHON, ROOT / "scripts" / "build_page.py"])


def main() -> None:
    os.environ["PIP_DISABLE_PIP_VERSION_CHECK"] = "1"
    ensure_virtual_environment()
    run_step(
        "the conda-forge client", [LOCK_FILE], [VENV_PYTHON, *PIP_INSTALL, *BOOTSTRAP_PACKAGES]
    )
    with ThreadPoolExecutor() as executor:
        page_build = executor.submit(build_page)
        install_packages(include_dev="--dev" in sys.argv)
        page_build.result()


if __name__ == "__main__":
    main()
