"""Records the modules, files and environment variables that a process reads.

An audit hook sees everything that Python opens, lazy imports included. It does not see the files
that native libraries open, so a path that appears as a string literal in local code counts too.
"""

# This runs for every file that is opened, where `pathlib` is too slow.
# ruff: noqa: PTH100, PTH112, PTH118, PTH120, PTH123

import ast
import importlib.util
import os
import re
import sys
import sysconfig
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from abreast.user_code.fingerprints import (
    UNTRACED,
    Fingerprints,
    compute_fingerprint,
    describe_status,
)

_PROCESS_EVENTS = frozenset(
    [
        "subprocess.Popen",
        "os.system",
        "os.exec",
        "os.spawn",
        "os.posix_spawn",
        "os.fork",
        "os.forkpty",
        "_posixsubprocess.fork_exec",
    ]
)
_FILE_EVENTS = frozenset(("sqlite3.connect", "ctypes.dlopen"))
_LISTING_EVENTS = frozenset(("os.listdir", "os.scandir"))
_EVENTS = _PROCESS_EVENTS | _FILE_EVENTS | _LISTING_EVENTS | {"open", "import", "tempfile.mkdtemp"}
_IMPORT_MODULES = ("importlib", "_frozen_importlib", "pkgutil")
# These start programs only to describe the system, as `uname` and `ldconfig` do.
_SYSTEM_INFO_MODULES = ("platform", "ctypes.util", "uuid")
_VIRTUAL_DIRECTORIES = ("/dev/", "/proc/", "/sys/")
_STDLIB_PREFIX = sysconfig.get_path("stdlib") + "/"
_FILE_NAME_PATTERN = re.compile(r"[^\0\n{}:*]{1,300}\.\w{1,12}")
_DIRECTORY_NAME_PATTERN = re.compile(r"[\w./ -]{1,300}")


class DependencyTracer:
    """Traces the whole process, so it belongs in a process that runs only the user's code."""

    def __init__(self, source_directories: list[str]) -> None:
        self._source_directories = source_directories
        self._environment = dict(os.environ)
        self._lock = threading.RLock()
        self._is_recording = False
        self._statuses: dict[str, str] = {}
        self._changes: list[tuple[str, str]] = []
        self._literals: Fingerprints = {}
        self._written_paths: set[str] = set()
        self._created_paths: set[str] = set()

    def start_tracing(self) -> None:
        record_dependency = self._record_dependency

        class TracedEnvironment(type(os.environ)):  # type: ignore[misc]
            def __getitem__(self, name: str) -> Any:
                record_dependency(f"variable:{os.fsdecode(name)}")
                return super().__getitem__(name)

            def __iter__(self) -> Any:
                if not _is_called_by("urllib.request"):  # It only looks for proxy settings.
                    record_dependency("variables:")
                return super().__iter__()

        os.environ.__class__ = TracedEnvironment
        sys.addaudithook(self._handle_event)

    def take_changes(self, *, with_literals: bool) -> list[tuple[str, str]]:
        """Return each dependency and fingerprint that is new since the previous call.

        The paths from string literals should be taken only after a call of the function, because
        those that it writes, such as a log file, are not dependencies.
        """
        with self._lock:
            changes, self._changes = self._changes, []
            if with_literals:
                literals, self._literals = self._literals, {}
                changes += (item for item in literals.items() if not self._is_written(item[0]))
        return changes

    def _is_written(self, dependency: str) -> bool:
        path = dependency.partition(":")[2]
        return any(f"{written}/".startswith(f"{path}/") for written in self._written_paths)

    def _is_created(self, path: str) -> bool:
        """Return whether this process created `path`, or a temporary directory above it."""
        while path not in self._created_paths:
            if not (path := path.rpartition("/")[0]):
                return False
        return True

    def _handle_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _EVENTS:
            return
        if event in _PROCESS_EVENTS:
            if not _is_called_by(*_SYSTEM_INFO_MODULES):
                self._record_dependency(UNTRACED)
        elif event == "import":
            self._record_import(arguments[0], arguments[1])
        elif event == "tempfile.mkdtemp":
            self._created_paths.add(os.path.abspath(os.fsdecode(arguments[0])))
        elif event in _LISTING_EVENTS:
            path = _resolve_path(arguments[0] or ".")
            if path and not _is_import_system() and not self._is_created(path):
                self._record_dependency(f"listing:{path}", path)
        elif path := _resolve_path(arguments[0]):
            self._record_open(path, arguments[2] if event == "open" else os.O_RDONLY)

    def _record_import(self, module_name: str, extension_path: str | None) -> None:
        if extension_path:
            self._record_file(extension_path)
        elif "." not in module_name:
            # A module that is created later would satisfy an optional import, or shadow this one.
            for directory in self._source_directories:
                path = os.path.join(directory, f"{module_name}.py")
                self._record_dependency(f"file:{path}", path)

    def _record_open(self, path: str, flags: int) -> None:
        if "/__pycache__/" in path:
            if path.endswith(".pyc") and not flags & os.O_ACCMODE and _is_import_system():
                source_path = importlib.util.source_from_cache(path)
                if not _is_library(source_path):
                    # Bytecode is validated by size and by a time in whole seconds, so it can be
                    # stale. This error makes the import system read the source.
                    raise FileNotFoundError(path)
                self._record_file(source_path)
            return
        if flags & os.O_ACCMODE:
            with self._lock:
                self._written_paths.add(path)
                if flags & (os.O_TRUNC | os.O_EXCL):
                    self._created_paths.add(path)
        if flags & os.O_ACCMODE != os.O_WRONLY and not self._is_created(path):
            self._record_file(path)

    def _record_file(self, path: str) -> None:
        if _is_library(path):
            self._record_dependency(f"library:{path}", path)
            return
        with self._lock:
            if self._is_recording:
                return
            is_module = path.endswith(".py") and _is_import_system()
            self._record_dependency(f"file:{path}", path)
            if is_module:
                self._is_recording = True
                try:
                    self._record_literals(path)
                finally:
                    self._is_recording = False

    def _record_dependency(self, dependency: str, path: str | None = None) -> None:
        """Record the fingerprint of `dependency` if it is new, or if `path` has been modified."""
        with self._lock:
            if self._is_recording:  # The tracer's own reads raise events too.
                return
            status = describe_status(path) if path else ""
            if self._statuses.get(dependency) != status:
                self._statuses[dependency], self._is_recording = status, True
                try:
                    fingerprint = compute_fingerprint(dependency, self._environment)
                finally:
                    self._is_recording = False
                self._changes.append((dependency, fingerprint))

    def _record_literals(self, module_path: str) -> None:
        directories = {os.path.dirname(module_path), *self._source_directories}
        for literal in _iter_string_literals(module_path):
            for directory in directories:
                path = os.path.normpath(os.path.join(directory, literal))
                if path.startswith(_VIRTUAL_DIRECTORIES):
                    continue
                if _DIRECTORY_NAME_PATTERN.fullmatch(literal) and os.path.isdir(path):
                    # A literal such as "/" or ".." is not the location of the code's data.
                    if not path.startswith(f"{directory}/") and literal.count("/") < 2:
                        continue
                    dependency = f"tree:{path}"
                elif _FILE_NAME_PATTERN.fullmatch(literal):
                    dependency = f"file:{path}"
                else:
                    continue
                if dependency not in self._literals and path.strip("/"):
                    self._literals[dependency] = compute_fingerprint(dependency, self._environment)


def _iter_string_literals(path: str) -> Iterator[str]:
    with suppress(OSError, SyntaxError, ValueError), open(path, "rb") as file:
        for node in ast.walk(ast.parse(file.read())):
            value = node.value if isinstance(node, ast.Constant) else None
            if isinstance(value, str) and value.isprintable():
                yield value


def _is_library(path: str) -> bool:
    return path.startswith(_STDLIB_PREFIX) or "/site-packages/" in path or "/dist-packages/" in path


def _resolve_path(value: object) -> str | None:
    """Return the absolute path of `value`, or None for a file descriptor or a virtual file."""
    if not isinstance(value, str | bytes | os.PathLike):
        return None
    name = os.fsdecode(value)
    if name.startswith("file:"):  # SQLite's URI
        name = name.removeprefix("file:").partition("?")[0]
    path = os.path.abspath(name)
    return None if path.startswith(_VIRTUAL_DIRECTORIES) or "\0" in path else path


def _iter_caller_modules() -> Iterator[str]:
    frame = sys._getframe().f_back
    while frame:
        if (name := frame.f_globals.get("__name__", "")) != __name__:
            yield name
        frame = frame.f_back


def _is_called_by(*module_names: str) -> bool:
    return any(name in module_names for name in _iter_caller_modules())


def _is_import_system() -> bool:
    name = next(_iter_caller_modules(), "")
    return name.startswith(_IMPORT_MODULES) and not name.startswith("importlib.resources")
