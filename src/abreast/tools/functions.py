"""Python functions as tools, with definitions derived from their signatures and docstrings."""

import asyncio
import inspect
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import Any, override

from pydantic import ValidationError

from abreast.core import limits
from abreast.core.schema import describe_errors
from abreast.tools.plugin import Tool, ToolError, ToolSource

# Tools have their own executor, because connecting to the database and to providers needs the few
# threads of the event loop's default executor.
_TOOL_EXECUTOR = ThreadPoolExecutor(limits.TOOL_CALLS_PER_STEP, "tool")


def read_only[F: Callable[..., Any]](function: F) -> F:
    """Mark `function` as free of side effects, so that it runs without approval."""
    vars(function)["read_only"] = True
    return function


def create_function_tool(function: Callable[..., Any]) -> Tool:
    """Wrap `function` as a `Tool` that validates arguments. A sync function runs in a thread."""
    # The import is deferred, because the client imports this package only for its models.
    import pydantic_ai

    pydantic_tool = pydantic_ai.Tool(function, takes_ctx=False)
    validator = pydantic_tool.function_schema.validator

    async def run_function(args: dict[str, Any]) -> object:
        try:
            validated_args = validator.validate_python(args)
        except ValidationError as error:
            raise ToolError(f"Wrong arguments. {describe_errors(error.errors())}") from error
        if inspect.iscoroutinefunction(function):
            return await function(**validated_args)
        call = partial(copy_context().run, function, **validated_args)
        return await asyncio.get_running_loop().run_in_executor(_TOOL_EXECUTOR, call)

    return Tool(
        name=pydantic_tool.name,
        description=pydantic_tool.description or "",
        parameters=pydantic_tool.tool_def.parameters_json_schema,
        run=run_function,
        read_only=getattr(function, "read_only", False),
    )


class FunctionToolSource(ToolSource):
    """A tool source that exposes a fixed list of Python functions."""

    def __init__(self, functions: Iterable[Callable[..., Any]]) -> None:
        self._tools = [create_function_tool(function) for function in functions]
        self.description = self.description or ", ".join(tool.name for tool in self._tools)

    @override
    async def list_tools(self) -> list[Tool]:
        return self._tools
