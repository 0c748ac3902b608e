"""Executes `embedder_process.py` on an interpreter that has ONNX Runtime.

ONNX Runtime has no build for Python 3.15. There, the first launch installs Python 3.14 from
conda-forge with the embedder's dependencies, and reports that as a download in progress.
"""

import json
import os
import sys
from importlib.metadata import requires
from importlib.util import find_spec
from pathlib import Path

from abreast.core import programs
from abreast.core.errors import UnavailableError

_PYTHON = ("python 3.14.*", "pip")
_DEPENDENCIES = ("huggingface-hub", "numpy", "onnxruntime", "pydantic", "tokenizers", "tqdm")


def _ensure_interpreter() -> Path:
    """Return a Python 3.14 with `_DEPENDENCIES` at the versions that Abreast pins."""
    pins = [requirement.partition(";")[0].strip() for requirement in requires("abreast") or ()]
    wheels = [pin for pin in pins if pin.partition("==")[0] in _DEPENDENCIES]
    if not programs.is_installed(_PYTHON, wheels):
        print(json.dumps({"downloaded": 0}), flush=True)
    return programs.ensure_installed(_PYTHON, wheels) / "python"


def _build_command() -> tuple[str | Path, ...]:
    """Return the command that runs the embedder, on this interpreter if it has ONNX Runtime."""
    if find_spec("onnxruntime"):
        return sys.executable, "-Pm", "abreast.library.embedder_process"
    # -I isolates the other interpreter from this one's PYTHONPATH and user site-packages.
    return _ensure_interpreter(), "-I", Path(__file__).with_name("embedder_process.py")


def main() -> None:
    try:
        command = _build_command()
    except (UnavailableError, OSError) as error:
        print(json.dumps({"error": str(error)}))
        return
    os.execv(command[0], (*command, *sys.argv[1:]))  # noqa: S606 - no shell is involved


if __name__ == "__main__":
    main()
