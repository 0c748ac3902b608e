"""Derives the version of a module from everything that it has read, as ccache does for headers.

A manifest lists the dependencies that runs of a module have reported, with their fingerprints. Its
random name is the version. A dependency is added before any answer that may depend on it is
uploaded, so an answer is valid for as long as every fingerprint in its version's manifest matches.
"""

import json
import os
import secrets
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from abreast.user_code.fingerprints import UNTRACED, Fingerprints, compute_fingerprint

_MAX_MANIFESTS_PER_MODULE = 16


class Manifest:
    def __init__(self, directory: Path) -> None:
        """Select the newest manifest in the module's `directory` that matches, or create one.

        If `directory` is not writable, the version is new each time, so no answer is reused.
        """
        self.is_consistent = True
        """False once a dependency has had two fingerprints, or could not be saved."""
        self._path = directory / secrets.token_hex(8)
        self._fingerprints: Fingerprints = {}
        try:
            directory.mkdir(0o700, parents=True, exist_ok=True)
            self._select_manifest(directory)
            self._path.touch(0o600)
        except OSError:
            self.is_consistent = False

    @property
    def version(self) -> str:
        return self._path.name

    @property
    def has_untraced_dependency(self) -> bool:
        return UNTRACED in self._fingerprints

    def add_dependencies(self, dependencies: Iterable[tuple[str, str]]) -> None:
        lines = []
        for dependency, fingerprint in dependencies:
            if dependency not in self._fingerprints:
                self._fingerprints[dependency] = fingerprint
                lines.append(json.dumps([dependency, fingerprint]) + "\n")
            elif self._fingerprints[dependency] != fingerprint:
                self.is_consistent = False
        if lines:
            try:
                # Without O_CREAT, a deleted manifest cannot return with only some of its entries.
                with open(os.open(self._path, os.O_WRONLY | os.O_APPEND), "w") as file:  # noqa: PTH123
                    file.write("".join(lines))
                    file.flush()
                    os.fsync(file.fileno())
            except OSError:
                self.is_consistent = False

    def _select_manifest(self, directory: Path) -> None:
        get_fingerprint = cache(lambda dependency: compute_fingerprint(dependency, os.environ))
        paths = sorted(directory.iterdir(), key=os.path.getmtime, reverse=True)
        for path in paths:
            try:
                entries = [json.loads(line) for line in path.read_text().splitlines()]
            except ValueError:
                continue
            if entries and all(get_fingerprint(name) == value for name, value in entries):
                self._path, self._fingerprints = path, dict(entries)
                return
        for path in paths[_MAX_MANIFESTS_PER_MODULE - 1 :]:
            path.unlink(missing_ok=True)
