"""Hatchling's build hook: builds the page into the wheel."""

import subprocess
import sys
from pathlib import Path
from typing import Any, override

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class PageHook(BuildHookInterface):  # type: ignore[type-arg]
    @override
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":  # In a checkout, install.py rebuilds the page.
            return
        if subprocess.call([sys.executable, Path(self.root, "scripts", "build_page.py")]):
            sys.exit("Could not build the page. The output above gives the cause.")
