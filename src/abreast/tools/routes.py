"""Routes that list the available tool sources and their tools."""

from abreast.auth.users import CurrentUser
from abreast.core.errors import NotFoundError
from abreast.core.routing import create_api_router
from abreast.core.schema import Items
from abreast.tools.models import ToolInfo, ToolSourceInfo
from abreast.tools.registry import ToolRegistryDep

router = create_api_router("Tools")


@router.get("/tool-sources")
async def list_tool_sources(_: CurrentUser, registry: ToolRegistryDep) -> Items[ToolSourceInfo]:
    return Items(items=[await registry.describe_source(name) for name in registry.source_names])


@router.get("/tool-sources/{name}/tools")
async def list_tools(name: str, registry: ToolRegistryDep) -> Items[ToolInfo]:
    """List a source's tools. This starts the source if needed, so it also tests the source."""
    if name not in registry.source_names:
        raise NotFoundError("tool source")
    return Items(
        items=[
            ToolInfo(name=tool.name, description=tool.description, read_only=tool.read_only)
            for tool in await registry.list_tools(name)
        ]
    )
