"""Runs identical tool calls in one turn of a row once, so that its columns see the same results."""

import asyncio
from collections import defaultdict
from uuid import UUID

from abreast.tools.models import ToolInvocation
from abreast.tools.toolset import BoundTool, ToolRunResult


class SharedToolRunner:
    """A `ToolRunner` for reads. An experiment executes no write, so no run has to be saved."""

    def __init__(self) -> None:
        self._locks: defaultdict[str | None, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._results: dict[str | None, ToolRunResult] = {}

    async def run_call(
        self, tool: BoundTool, call: ToolInvocation, user_id: UUID
    ) -> tuple[ToolRunResult, bool]:
        async with self._locks[call.run_key]:
            if not (is_shared := call.run_key in self._results):
                self._results[call.run_key] = await tool.run_tool(call.args, user_id)
            return self._results[call.run_key], is_shared
