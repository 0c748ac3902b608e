"""Loads named statements from a `.sql` file."""

import re
from pathlib import Path


def load_queries(module_file: str) -> dict[str, str]:
    """Read the `.sql` file beside a module. Each statement follows a line `-- name: NAME`."""
    text = Path(module_file).with_suffix(".sql").read_text()
    _, *parts = re.split(r"^-- name: (\w+)\n", text, flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))
