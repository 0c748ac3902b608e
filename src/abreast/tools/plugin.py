"""The interface for tool sources. Plugins are entry points in the group `abreast.tools`."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from abreast.core.config import Config
from abreast.core.errors import AbreastError

calling_user: ContextVar[UUID] = ContextVar("calling_user")
"""The id of the user whose answer made the current tool call. It is set while a tool runs."""


class ToolError(AbreastError):
    """A tool call failed. The message is sent to the model and displayed on the call's card."""

    status = 502


class OutcomeUnknownError(ToolError):
    """No usable response was received, so the call may have taken effect."""


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]
    """The JSON schema against which the arguments are validated before `run` is called."""
    run: Callable[[dict[str, Any]], Awaitable[object]]
    """Executes the tool, and returns text or any JSON-serializable value."""
    read_only: bool = False
    """If false, each call waits for the user's approval."""


@dataclass(frozen=True)
class Environment:
    """The constructor argument of a `ToolSource` class that is loaded from an entry point."""

    config: Config
    services: Mapping[type, Any]


class ToolSource(ABC):
    """A collection of tools that a set-up can enable by name."""

    description = ""

    @abstractmethod
    async def list_tools(self) -> list[Tool]:
        """Return the available tools, or raise `ToolError`. Called at the start of each turn."""

    async def close(self) -> None:  # noqa: B027 - Most sources have no resources to release.
        """Release the source's connections and subprocesses."""
