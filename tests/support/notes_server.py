"""An MCP server built on the official SDK. Usage: notes_server.py DIRECTORY [PORT]

Each call is logged to DIRECTORY/BOOK.calls. Calls block while DIRECTORY/BOOK.hold exists.
If DIRECTORY/BOOK.full exists, the next write fails.
"""

import asyncio
import os
import sys
from pathlib import Path

from mcp import MCPError
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import INTERNAL_ERROR, ToolAnnotations

server = MCPServer("notes", log_level="ERROR")
READ_ONLY = ToolAnnotations(read_only_hint=True)
NOTES_DIRECTORY = Path(sys.argv[1])


async def log_call(book, line):
    with (NOTES_DIRECTORY / f"{book}.calls").open("a") as file:
        file.write(line + "\n")
    while (NOTES_DIRECTORY / f"{book}.hold").exists():  # noqa: ASYNC110 - the test is another process
        await asyncio.sleep(0.01)
    return (NOTES_DIRECTORY / f"{book}.calls").read_text().splitlines()


@server.tool(annotations=READ_ONLY)
async def read_notes(book: str) -> str:
    """Read a book's notes."""
    notes = [line[4:] for line in await log_call(book, "read") if line.startswith("add ")]
    return "Notes: " + ", ".join(notes)


@server.tool()
async def add_note(book: str, text: str) -> str:
    """Add a note to a book."""
    if (NOTES_DIRECTORY / f"{book}.full").exists():
        (NOTES_DIRECTORY / f"{book}.full").unlink()
        raise ToolError("The book is full")
    await log_call(book, f"add {text}")
    if text == "crash":
        raise MCPError(INTERNAL_ERROR, "Gateway Timeout")
    return f"Added {text}"


@server.tool(annotations=READ_ONLY)
def repeat(text: str, times: int = 1) -> str:
    return text * times


@server.tool(annotations=READ_ONLY)
def variable(name: str) -> str:
    if name not in os.environ:
        raise ToolError(f"{name} is not set")
    return os.environ[name]


@server.tool(annotations=READ_ONLY)
def die() -> str:
    os._exit(1)


if __name__ == "__main__":
    if sys.argv[2:]:
        server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[2]))
    else:
        server.run()
