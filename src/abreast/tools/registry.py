"""The registry of tool sources by name. Each source is loaded on first use."""

import asyncio
import importlib
import logging
from collections.abc import Iterable
from importlib.metadata import entry_points
from pathlib import Path
from typing import Annotated, cast

from abreast.core.errors import InvalidInputError
from abreast.core.routing import inject_service
from abreast.tools.functions import FunctionToolSource
from abreast.tools.models import ToolSourceInfo
from abreast.tools.plugin import Environment, Tool, ToolError, ToolSource

_log = logging.getLogger(__name__)


class ToolRegistry:
    def __init__(self, environment: Environment, data_dir: Path) -> None:
        self._environment = environment
        self._data_dir = data_dir
        self._server_configs = environment.config.tools
        self._plugins = entry_points(group="abreast.tools")
        self._loaded_sources: dict[str, ToolSource] = {}
        self._load_lock = asyncio.Lock()
        self.source_names = sorted({*self._server_configs, *self._plugins.names})

    def validate_source_names(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.source_names:
                available_names = ", ".join(self.source_names) or "none"
                raise InvalidInputError(
                    f"No tool source is named {name}. There are: {available_names}."
                )

    def get_timeout(self, name: str) -> float:
        """Return the timeout, in seconds, for one tool call to the source `name`."""
        server = self._server_configs.get(name)
        return (server and server.timeout) or self._environment.config.tool_timeout

    async def describe_source(self, name: str) -> ToolSourceInfo:
        """Return the name and description of a source, without starting an MCP server."""
        if server := self._server_configs.get(name):
            return ToolSourceInfo(name=name, description=server.description)
        try:
            return ToolSourceInfo(name=name, description=(await self._get_source(name)).description)
        except ToolError as error:
            return ToolSourceInfo(name=name, description=str(error))

    async def list_tools(self, name: str) -> list[Tool]:
        self.validate_source_names([name])
        source = await self._get_source(name)
        # A server needs time to start, even if its call timeout is short.
        timeout_seconds = max(60, self.get_timeout(name))
        try:
            async with asyncio.timeout(timeout_seconds):
                return await source.list_tools()
        except TimeoutError:
            await source.close()
            raise ToolError(
                f"{name} did not list its tools in {timeout_seconds:g} seconds."
            ) from None

    async def close_sources(self) -> None:
        await asyncio.gather(*(source.close() for source in self._loaded_sources.values()))

    async def _get_source(self, name: str) -> ToolSource:
        if name not in self._loaded_sources:
            async with self._load_lock:
                if name not in self._loaded_sources:
                    self._loaded_sources[name] = await self._load_source(name)
        return self._loaded_sources[name]

    async def _load_source(self, name: str) -> ToolSource:
        """Create the source `name`, importing it in a thread so that streams are not blocked."""
        if name in self._server_configs:
            module = await asyncio.to_thread(importlib.import_module, "abreast.tools.mcp_source")
            return cast(
                ToolSource, module.McpSource(name, self._server_configs[name], self._data_dir)
            )
        try:
            plugin = await asyncio.to_thread(self._plugins[name].load)
            if isinstance(plugin, type):
                return cast(ToolSource, plugin(self._environment))
            return FunctionToolSource([plugin] if callable(plugin) else plugin)
        except Exception as error:
            _log.exception("Could not load the tool plugin %s", name)
            raise ToolError(f"Could not load the plugin {name}: {error}") from error


ToolRegistryDep = Annotated[ToolRegistry, inject_service(ToolRegistry)]
