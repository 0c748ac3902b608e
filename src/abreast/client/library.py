"""Client methods for the library's context items."""

from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from uuid import UUID

from abreast.client.http import HttpClient, extract_id, open_upload_file
from abreast.core.errors import InvalidInputError, UnavailableError
from abreast.library.models import (
    EmbedderStatus,
    ImportProgress,
    Item,
    ItemChange,
    ItemList,
    ItemMetadata,
    NewItem,
    SearchMode,
)
from abreast.sessions.models import SessionSummary

ItemRef = ItemMetadata | UUID | str
_ITEMS_PATH = "/api/context-items"


class LibraryClient:
    """The context item methods, available as `Client.library`."""

    def __init__(self, http: HttpClient) -> None:
        self._http = http

    async def add(self, item: NewItem) -> Item:
        """Create a context item, and return it."""
        return await self._http.request_model(Item, "POST", _ITEMS_PATH, item)

    async def get(self, item: ItemRef) -> Item:
        """Return a context item with its full content."""
        return await self._http.request_model(Item, "GET", f"{_ITEMS_PATH}/{extract_id(item)}")

    async def change(self, item: ItemRef, change: ItemChange) -> Item:
        """Update the fields that are set in `change`, and return the updated item."""
        body = change.model_dump(exclude_unset=True)
        return await self._http.request_model(
            Item, "PATCH", f"{_ITEMS_PATH}/{extract_id(item)}", body
        )

    async def delete(self, item: ItemRef) -> None:
        await self._http.request_json("DELETE", f"{_ITEMS_PATH}/{extract_id(item)}")

    async def search(
        self,
        text: str = "",
        mode: SearchMode = "both",
        limit: int = 20,
        *,
        category: str | None = None,
        tags: Sequence[str] = (),
    ) -> ItemList:
        """Return the items that best match `text`, or the newest items if `text` is empty."""
        return await self._http.request_model(
            ItemList,
            "GET",
            _ITEMS_PATH,
            q=text,
            mode=mode,
            limit=limit,
            category=category,
            tag=tags,
        )

    async def attach(self, session: SessionSummary | UUID | str, *items: ItemRef) -> None:
        """Add a copy of each item to the system prompt of each of the session's chats."""
        path = f"/api/sessions/{extract_id(session)}/context-items"
        await self._http.request_json("POST", path, {"item_ids": [*map(extract_id, items)]})

    async def import_file(
        self, file: Path | str, **options: object
    ) -> AsyncIterator[ImportProgress]:
        """Import `file` into the library, and yield the progress after each batch.

        `options` are the query parameters of `POST /api/library/import`.
        """
        progress = None
        query = {"name": Path(file).name} | options
        with open_upload_file(file) as data:
            async with self._http.open_response(
                "POST", "/api/library/import", data, query
            ) as response:
                async for line in response.content:
                    progress = ImportProgress.model_validate_json(line)
                    yield progress
                    if progress.error:
                        raise InvalidInputError(progress.error)
        if progress is None or progress.read < progress.total:
            raise UnavailableError(
                "The import was interrupted. Run it again: duplicates are skipped."
            )

    async def get_embedder_status(self) -> EmbedderStatus:
        return await self._http.request_model(EmbedderStatus, "GET", "/api/library/embedder")
