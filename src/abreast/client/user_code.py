"""Resolves a design's external columns and `python` checks to the code that runs them."""

import asyncio
import hashlib
import os
import re
import sys
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from abreast.cases.checks import Check
from abreast.client.endpoints import EndpointCaller, redact_secrets
from abreast.client.manifests import Manifest
from abreast.client.worker_process import ModuleWorkers
from abreast.core import limits
from abreast.core.directories import get_default_data_dir
from abreast.core.errors import InvalidInputError
from abreast.core.text import sanitize_text
from abreast.experiments.models import Column, Design
from abreast.user_code.calls import CallResult, Function, FunctionCall, count_parameters
from abreast.user_code.endpoint import Endpoint
from abreast.user_code.models import TaskRequest

type Functions = Mapping[str, Function | Endpoint]

DEFAULT_TIMEOUT_SECONDS = 300
_DIGEST_PATTERN = re.compile(r"(^|\+)code-[0-9a-f]{16}$")
_SECRET_NAME_PATTERN = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL", re.IGNORECASE)


@dataclass(frozen=True)
class _Handler:
    version: str | None
    call: Callable[[TaskRequest], Awaitable[CallResult]]


class UserCode:
    """The user's functions and endpoints for one run. Use it in an `async with` block.

    `functions` maps a column's `model_name`, or a check's `value`, to a function or an `Endpoint`.
    Any other name is a URL, or a reference such as `agent.py:run`, relative to `base_directory`.
    The manifests that identify the versions of such files are kept in `data_dir`.
    """

    def __init__(
        self,
        functions: Functions | None = None,
        *,
        base_directory: Path | str = ".",
        timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS,
        data_dir: Path | str | None = None,
    ) -> None:
        if not 0 < timeout_seconds <= limits.CALL_TIMEOUT_SECONDS:
            raise InvalidInputError(
                f"The timeout must be above 0 and at most {limits.CALL_TIMEOUT_SECONDS:,} seconds."
            )
        data_dir = data_dir or os.environ.get("ABREAST_DATA_DIR") or get_default_data_dir()
        self._functions = dict(functions or {})
        self._base_directory = str(Path(base_directory).resolve())
        self._timeout_seconds = timeout_seconds
        self._manifest_root = Path(data_dir).expanduser() / "code-versions"
        self._handlers: dict[tuple[str, str, str | None], _Handler] = {}
        self._modules: dict[str, tuple[ModuleWorkers, Manifest]] = {}
        self._endpoint_callers: list[EndpointCaller] = []
        self._secrets = {
            value for name, value in os.environ.items() if _SECRET_NAME_PATTERN.search(name)
        }

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.gather(
            *(workers.stop_processes() for workers, _ in self._modules.values()),
            *(caller.close_session() for caller in self._endpoint_callers),
        )

    async def prepare_design[D: Design](self, design: D) -> D:
        """Load the code that `design` names, and return the design with that code's versions.

        Raise `InvalidInputError` if a function cannot be imported. Only prepared code is ever run.
        """
        columns = [await self._prepare_column(column) for column in design.columns]
        checks = [await self.prepare_check(check) for check in design.checks]
        return design.model_copy(update={"columns": columns, "checks": checks})

    async def prepare_check(self, check: Check) -> Check:
        """Load the function of a `python` check, and return the check with its version."""
        if check.kind != "python":
            return check
        name = check.value or ""
        handler = await self._load_function(name, name, check.version)
        self._handlers["score", name, handler.version] = handler
        return check.model_copy(update={"version": handler.version})

    def list_handlers(self) -> list[tuple[str, str, str | None]]:
        """Return the task kind, name and version of each prepared function and endpoint."""
        return list(self._handlers)

    def require_same_versions(self, design: Design) -> None:
        """Raise `InvalidInputError` if `design` has only other versions of the prepared code."""
        handlers = {("answer", column.model_name, column.version) for column in design.columns}
        handlers |= {("score", check.value or "", check.version) for check in design.checks}
        names = {handler[:2] for handler in handlers}
        for kind, name, _ in sorted(self._handlers.keys() - handlers, key=str):
            if (kind, name) in names:
                raise InvalidInputError(
                    f"{name} has changed since the experiment started. Start a new experiment."
                )

    def list_warnings(self) -> list[str]:
        """Return a sentence for each module whose answers so far cannot be reused."""
        return [
            f"The answers of {Path(source).name} will not be reused, because "
            + (
                "it starts another program. Give the column a `version` to reuse them."
                if manifest.is_consistent
                else "a file that it reads changed during the run, or could not be recorded."
            )
            for source, (_, manifest) in self._modules.items()
            if manifest.has_untraced_dependency or not manifest.is_consistent
        ]

    async def run_task(self, task: TaskRequest) -> CallResult:
        result = await self._handlers[task.kind, task.name, task.version].call(task)
        if result.error:
            result.error = self._clean_error(result.error)
        return result

    async def _prepare_column(self, column: Column) -> Column:
        if column.kind != "external":
            return column
        name = column.model_name
        target = self._functions.get(name)
        if target is None and name.startswith(("http://", "https://")):
            target = Endpoint(url=name)
            name = target.build_label()
            self._functions[name] = target
        if isinstance(target, Endpoint):
            handler = self._load_endpoint(target, column.version)
        elif target is None and not name.startswith("python:"):
            raise InvalidInputError(f"The column {name} is not a URL, and has no `Endpoint`.")
        else:
            handler = await self._load_function(name, name.removeprefix("python:"), column.version)
        self._handlers["answer", name, handler.version] = handler
        return column.model_copy(update={"model_name": name, "version": handler.version})

    def _load_endpoint(self, endpoint: Endpoint, version: str | None) -> _Handler:
        self._endpoint_callers.append(caller := EndpointCaller(endpoint, self._timeout_seconds))
        self._secrets.update(caller.list_secrets())
        version = version and _combine_versions(version, caller.compute_digest())
        return _Handler(version, caller.call_endpoint)

    async def _load_function(self, name: str, reference: str, version: str | None) -> _Handler:
        function = self._functions.get(name, self._functions.get(reference))
        if function is None:
            return await self._load_reference(reference, version)
        if isinstance(function, Endpoint):
            raise InvalidInputError(f"{name} must be a function, and not an `Endpoint`.")
        parameter_count, loop = count_parameters(function, name), asyncio.get_running_loop()

        async def call_function(task: TaskRequest) -> CallResult:
            call = FunctionCall(function, parameter_count, task, loop)
            return await call.run_with_timeout(self._timeout_seconds)

        # The state that a function object captured is unknown, so only the user can version it.
        return _Handler(version, call_function)

    async def _load_reference(self, reference: str, version: str | None) -> _Handler:
        source, _, function_name = reference.rpartition(":")
        if not source or not all(part.isidentifier() for part in function_name.split(".")):
            raise InvalidInputError(
                f"{reference} does not name a function. Write FILE.py:FUNCTION or MODULE:FUNCTION."
            )
        if source.endswith(".py"):
            source = self._resolve_file(source)
        if source not in self._modules:
            identity = source, self._base_directory, str(Path.cwd()), sys.executable, sys.version
            digest = hashlib.sha256(ascii([*identity, os.environ.get("PYTHONPATH")]).encode())
            manifest = Manifest(self._manifest_root / digest.hexdigest()[:32])
            workers = ModuleWorkers(
                source, self._base_directory, self._timeout_seconds, manifest.add_dependencies
            )
            self._modules[source] = workers, manifest
        workers, manifest = self._modules[source]
        try:
            await workers.validate_function(function_name)
        except InvalidInputError as error:
            raise InvalidInputError(self._clean_error(str(error))) from None
        version = _combine_versions(version or "", manifest.version)
        has_user_version = "+" in version

        async def call_function(task: TaskRequest) -> CallResult:
            result = await workers.call_function(function_name, task)
            is_traced = has_user_version or not manifest.has_untraced_dependency
            result.is_reusable = manifest.is_consistent and is_traced
            return result

        return _Handler(version, call_function)

    def _resolve_file(self, name: str) -> str:
        path = Path(self._base_directory, Path(name).expanduser()).resolve()
        if not path.is_file():
            raise InvalidInputError(f"The file {path} does not exist.")
        return str(path)

    def _clean_error(self, error: str) -> str:
        """Redact the secrets of the environment from `error`, and shorten it in the middle."""
        error = redact_secrets(error, self._secrets)
        if len(error) > limits.ERROR_CHARACTERS:
            half_length = limits.ERROR_CHARACTERS // 2 - 2
            error = f"{error[:half_length]}\n…\n{error[-half_length:]}"
        return sanitize_text(error)


def _combine_versions(user_version: str, digest: str) -> str:
    """Append `digest` to `user_version`, in place of the digest of an earlier preparation."""
    user_version = _DIGEST_PATTERN.sub("", user_version)
    if len(user_version) > limits.VERSION_CHARACTERS:
        raise InvalidInputError(f"A version may have {limits.VERSION_CHARACTERS} characters.")
    return f"{user_version}+code-{digest}".removeprefix("+")
