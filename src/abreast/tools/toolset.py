"""The tools of one answer, with unique names, argument validation, timeouts and result limits."""

import asyncio
import json
import re
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal, Self
from uuid import UUID

import pydantic_core
from pydantic_ai.tools import ToolDefinition

from abreast.core import limits
from abreast.core.errors import AbreastError
from abreast.core.schema import Output
from abreast.core.text import sanitize_json, sanitize_text
from abreast.tools.plugin import OutcomeUnknownError, Tool, ToolError, calling_user
from abreast.tools.registry import ToolRegistry

UNKNOWN_OUTCOME_MESSAGE = "It may or may not have taken effect, and is not run again."
# This is the lowest limit on tool name length among the providers.
_MAX_NAME_LENGTH = 64


class ToolRunResult(Output):
    """The outcome of one tool execution."""

    state: Literal["result", "error"]
    result: str
    outcome_unknown: bool = False
    started_at: datetime | None = None
    duration_ms: float | None = None


def truncate_text(text: str, max_length: int) -> str:
    """Truncate `text` to `max_length` characters, including a marker with its full length."""
    if len(text) <= max_length:
        return text
    truncation_marker = f"\n[Cut here: the whole has {len(text):,} characters.]"
    return text[: max(0, max_length - len(truncation_marker))] + truncation_marker


@dataclass(frozen=True)
class BoundTool:
    """A tool with the name of its source and its timeout in seconds."""

    source: str
    tool: Tool
    timeout: float

    def validate_arguments(self, args: dict[str, Any]) -> None:
        """Raise `ToolError` if `args` does not match the tool's parameter schema."""
        import jsonschema
        import referencing

        schema = self.tool.parameters
        # With an empty registry, no `$ref` is fetched from the network.
        validator = jsonschema.validators.validator_for(schema)(
            schema, registry=referencing.Registry()
        )
        try:
            errors = [
                f"{error.json_path}: {truncate_text(error.message, 300)}"
                for error in validator.iter_errors(args)
            ]
        except Exception:  # The schema itself is invalid, so validation is left to the tool.
            return
        if errors:
            raise ToolError("Wrong arguments. " + "; ".join(errors[:5]))

    async def run_tool(self, args: dict[str, Any], user_id: UUID) -> ToolRunResult:
        """Run the tool with `args` for `user_id`. A failure is returned as an `error` result."""
        run_result = ToolRunResult(state="error", result="", started_at=datetime.now(UTC))
        calling_user.set(user_id)
        start_time = time.monotonic()
        try:
            text, run_result.state = await self._run_with_timeout(args), "result"
        # `SystemExit` is caught because a tool's `sys.exit` would otherwise terminate the server.
        except (Exception, SystemExit) as error:
            is_tool_error = isinstance(error, ToolError)
            text = str(error) if is_tool_error else f"{type(error).__name__}: {error}."
            if not self.tool.read_only and (
                isinstance(error, OutcomeUnknownError) or not is_tool_error
            ):
                text, run_result.outcome_unknown = f"{text} {UNKNOWN_OUTCOME_MESSAGE}", True
        run_result.duration_ms = round((time.monotonic() - start_time) * 1000, 1)
        run_result.result = sanitize_text(truncate_text(text, limits.TOOL_RESULT_CHARACTERS))
        return run_result

    async def _run_with_timeout(self, args: dict[str, Any]) -> str:
        try:
            async with asyncio.timeout(self.timeout):
                value = await self.tool.run(args)
        except TimeoutError:
            raise OutcomeUnknownError(
                f"The tool gave no reply in {self.timeout:g} seconds."
            ) from None
        if isinstance(value, str):
            return value
        json_value = pydantic_core.to_jsonable_python(value, fallback=str, bytes_mode="base64")
        return json.dumps(sanitize_json(json_value), ensure_ascii=False, separators=(",", ":"))


class Toolset:
    """The tools available to one answer, keyed by the names that the model uses."""

    def __init__(self, bound_tools: Sequence[BoundTool]) -> None:
        """Assign each tool a valid, unique name, prefixed with its source if names collide."""
        name_counts = Counter(bound_tool.tool.name for bound_tool in bound_tools)
        self._tools: dict[str, BoundTool] = {}
        for bound_tool in bound_tools:
            preferred_name = (
                bound_tool.tool.name
                if name_counts[bound_tool.tool.name] == 1
                else f"{bound_tool.source}_{bound_tool.tool.name}"
            )
            name = re.sub(r"[^A-Za-z0-9_-]", "_", preferred_name)[:_MAX_NAME_LENGTH]
            if name in self._tools:
                name = f"{name[: _MAX_NAME_LENGTH - 5]}_{len(self._tools)}"
            self._tools[name] = bound_tool
        self.definitions = [
            ToolDefinition(
                name=name,
                description=bound_tool.tool.description,
                parameters_json_schema=bound_tool.tool.parameters,
            )
            for name, bound_tool in self._tools.items()
        ]

    @classmethod
    async def load_sources(
        cls,
        registry: ToolRegistry,
        sources: Sequence[str],
        failures: dict[str, AbreastError] | None = None,
    ) -> Self:
        """Build a toolset from the tools of the named `sources`.

        If `failures` is given, a source that cannot list its tools is skipped and its error is
        stored there. Otherwise the error is raised.
        """

        async def list_source_tools(name: str) -> list[Tool]:
            try:
                return await registry.list_tools(name)
            except AbreastError as error:
                if failures is None:
                    raise
                failures[name] = error
                return []

        names = list(dict.fromkeys(sources))
        tools_by_source = await asyncio.gather(*map(list_source_tools, names)) if names else []
        return cls(
            [
                BoundTool(source, tool, registry.get_timeout(source))
                for source, tools in zip(names, tools_by_source, strict=True)
                for tool in tools
            ]
        )

    def has_tool(self, name: str) -> bool:
        return name in self._tools

    def get_tool(self, name: str) -> BoundTool:
        if name not in self._tools:
            available_names = ", ".join(self._tools) or "none"
            raise ToolError(f"There is no tool named {name}. The tools are: {available_names}.")
        return self._tools[name]
