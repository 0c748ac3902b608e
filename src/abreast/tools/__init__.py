"""Tools that a model can call: MCP servers, Python functions and the built-in sources."""

from abreast.tools.functions import read_only
from abreast.tools.plugin import ToolError

__all__ = ["ToolError", "read_only"]
