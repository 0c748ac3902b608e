"""Builds the page with conda-forge's Node.js. `build_page.py ARGS` runs `npm ARGS` in web/."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def run_npm(*arguments: str) -> int:
    """Return the exit status of `npm` with `arguments`."""
    sys.path.insert(0, str(ROOT / "src"))  # Abreast is not installed while it is being built.
    from abreast.core import programs
    from abreast.core.errors import AbreastError

    try:
        binaries = programs.ensure_installed(programs.NODE)
    except AbreastError as error:
        sys.exit(str(error))
    environment = os.environ | {"PATH": f"{binaries}{os.pathsep}{os.environ.get('PATH', '')}"}
    return subprocess.call([binaries / "npm", *arguments], cwd=ROOT / "web", env=environment)


if __name__ == "__main__":
    sys.exit(run_npm(*sys.argv[1:]) if sys.argv[1:] else run_npm("ci") or run_npm("run", "build"))
