"""Computes the fingerprint of a dependency: something that the user's code has read.

A dependency is written `kind:name`. Its fingerprint changes whenever its content does.
"""

# This runs for every file that is opened, where `pathlib` is too slow.
# ruff: noqa: PTH116, PTH118, PTH123, PTH208

import hashlib
import os
import stat
from collections.abc import Iterable, Mapping

type Fingerprints = dict[str, str]

UNTRACED = "untraced:"
"""The dependency of code that used something whose content is unknown, such as a subprocess."""
_MAX_HASHED_BYTES = 16 * 1024 * 1024
_MAX_TREE_FILES = 10_000
_SHELL_VARIABLES = frozenset(("_", "OLDPWD", "PWD", "SHLVL", "COLUMNS", "LINES"))


def compute_fingerprint(dependency: str, environment: Mapping[str, str]) -> str:
    kind, _, name = dependency.partition(":")
    try:
        match kind:
            case "file":
                return _hash_file(name)
            case "library":
                return describe_status(name)
            case "listing":
                return _hash_texts(sorted(set(os.listdir(name)) - {"__pycache__"}))
            case "tree":
                return _hash_tree(name)
            case "variable" if name in environment and name not in _SHELL_VARIABLES:
                return _hash_texts([environment[name]])
            case "variables":
                return _hash_texts(sorted(environment.keys() - _SHELL_VARIABLES))
    except OSError as error:
        return type(error).__name__
    return ""


def describe_status(path: str) -> str:
    """Return the size and modification time of `path`, or the error that reading them raises."""
    try:
        status = os.stat(path)
    except OSError as error:
        return type(error).__name__
    return f"{status.st_size} {status.st_mtime_ns}"


def _hash_file(path: str) -> str:
    status = os.stat(path)
    if stat.S_ISDIR(status.st_mode):
        return "directory"
    if not stat.S_ISREG(status.st_mode) or status.st_size > _MAX_HASHED_BYTES:
        return describe_status(path)
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _hash_tree(path: str) -> str:
    entries: list[str] = []
    for directory, subdirectories, names in os.walk(path):
        subdirectories[:] = set(subdirectories) - {"__pycache__"}
        paths = (os.path.join(directory, name) for name in names)
        entries += (f"{file_path} {describe_status(file_path)}" for file_path in paths)
        if len(entries) > _MAX_TREE_FILES:
            return os.urandom(16).hex()  # The content is unknown, so it never matches.
    return _hash_texts(sorted(entries))


def _hash_texts(texts: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(texts).encode(errors="surrogateescape")).hexdigest()
