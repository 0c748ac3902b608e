"""The tool source for MCP servers, over stdio or streamable HTTP."""

import asyncio
import json
import os
import shutil
import sys
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from typing import Any, override

import httpx2
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from abreast.core.config import ToolServerConfig
from abreast.tools.plugin import OutcomeUnknownError, Tool, ToolError, ToolSource


def _build_stdio_parameters(
    config: ToolServerConfig, data_directory: Path
) -> StdioServerParameters:
    """Return the parameters that run `config.command` under `mcp_supervisor.py`."""
    # The SDK forwards only a few safe environment variables, so the server does not inherit API
    # keys.
    env = {name: value.get_secret_value() for name, value in config.env.items()}
    cwd, program = config.cwd or data_directory, config.command[0]
    if not shutil.which(
        cwd.absolute() / program if "/" in program else program, path=env.get("PATH")
    ):
        raise ToolError(f"No such file, or it is not executable: {program}")
    supervisor_path = str(Path(__file__).with_name("mcp_supervisor.py"))
    return StdioServerParameters(
        command=sys.executable,
        args=["-IS", supervisor_path, str(os.getpid()), json.dumps(list(env)), *config.command],
        env=env,
        cwd=cwd,
    )


class _McpConnection:
    """Runs an MCP client in a dedicated task, because the same task must open and close it."""

    def __init__(self, config: ToolServerConfig, data_directory: Path) -> None:
        self._client_future: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self.task = asyncio.create_task(self._run_connection(config, data_directory))

    async def wait_for_client(self) -> Client:
        """Return the connected client, or raise `ToolError` with the reason for the failure."""
        futures: list[asyncio.Future[Any]] = [self._client_future, self.task]
        await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)
        if self._client_future.done():
            return self._client_future.result()
        raise ToolError(self.task.result() if not self.task.cancelled() else "it was closed")

    async def _run_connection(self, config: ToolServerConfig, data_directory: Path) -> str:
        """Keep the connection open until cancelled. On failure, return the error message."""
        try:
            async with AsyncExitStack() as stack:
                transport: Any
                if config.command:
                    parameters = _build_stdio_parameters(config, data_directory)
                    # The server's stderr may contain call data, so it is kept out of Abreast's log.
                    stderr_log = stack.enter_context((data_directory / "tools.log").open("a"))
                    transport = stdio_client(parameters, stderr_log)
                else:
                    headers = {
                        name: value.get_secret_value() for name, value in config.headers.items()
                    }
                    http = httpx2.AsyncClient(
                        headers=headers, timeout=httpx2.Timeout(10, read=None)
                    )
                    transport = streamable_http_client(
                        str(config.url),
                        http_client=await stack.enter_async_context(http),
                        keep_open_on_network_error=True,
                    )
                self._client_future.set_result(
                    await stack.enter_async_context(Client(transport, cache=None))
                )
                return await asyncio.Future[str]()
        except Exception as error:
            cause: BaseException = error
            while isinstance(cause, ExceptionGroup):
                cause = cause.exceptions[0]
            return str(cause) or type(cause).__name__


class McpSource(ToolSource):
    """The tools of one MCP server. It connects on first use and after a lost connection."""

    def __init__(self, name: str, config: ToolServerConfig, data_directory: Path) -> None:
        self._name = name
        self._create_connection = partial(_McpConnection, config, data_directory)
        self._connection: _McpConnection | None = None
        self._tasks: set[asyncio.Task[str]] = set()

    @override
    async def list_tools(self) -> list[Tool]:
        try:
            return await self._fetch_tools()
        except OutcomeUnknownError:
            # The connection was lost since the last turn. Listing tools is safe to retry.
            return await self._fetch_tools()

    @override
    async def close(self) -> None:
        if self._connection:
            self._connection.task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks)

    async def _fetch_tools(self) -> list[Tool]:
        tools: list[Tool] = []
        cursor = None
        while True:
            page: types.ListToolsResult = await self._send_request("list_tools", cursor=cursor)
            tools += (
                Tool(
                    name=tool.name,
                    description=tool.description or "",
                    parameters=tool.input_schema,
                    run=partial(self._call_tool, tool.name),
                    read_only=bool(tool.annotations and tool.annotations.read_only_hint),
                )
                for tool in page.tools
            )
            if not (cursor := page.next_cursor):
                return tools

    async def _call_tool(self, name: str, args: dict[str, Any]) -> object:
        result: types.CallToolResult = await self._send_request(
            "call_tool", name=name, arguments=args
        )
        text = "\n".join(map(_format_content_block, result.content))
        if result.is_error:
            raise ToolError(text or "The tool failed, and gave no reason.")
        return text or result.structured_content or ""

    async def _send_request(self, method: str, **arguments: Any) -> Any:
        """Call the client's `method`, connecting if needed. Raise MCP errors as `ToolError`."""
        if self._connection is None or self._connection.task.done():
            self._connection = self._create_connection()
            self._tasks.add(self._connection.task)
            self._connection.task.add_done_callback(self._tasks.discard)
        connection = self._connection
        try:
            client = await connection.wait_for_client()
        except ToolError as error:
            raise ToolError(
                f"Could not connect to the MCP server {self._name}: {error}. "
                f"Check [tools.{self._name}] in abreast.toml, and the server's log."
            ) from None
        try:
            return await getattr(client, method)(**arguments)
        except (ConnectionClosedError, SessionNotFoundError) as error:
            if self._connection is connection:
                self._connection = None
                connection.task.cancel()
            raise OutcomeUnknownError(
                f"Lost the connection to the MCP server {self._name}."
            ) from error
        except MCPError as error:
            # The SDK also reports a gateway's HTTP 504 with this code.
            if error.code == types.INTERNAL_ERROR:
                raise OutcomeUnknownError(
                    f"The MCP server {self._name} failed: {error}."
                ) from error
            raise ToolError(str(error)) from error


def _format_content_block(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text):
            return text
        case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink():
            return f"{block.name}: {block.uri}"
    return f"[The tool also returned {block.type} data, which is left out.]"
