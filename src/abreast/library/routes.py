"""Routes for context items, the embedder's status, and history search."""

from typing import Annotated
from uuid import UUID

from fastapi import Query
from pydantic import Field

from abreast.auth.users import CurrentAdmin, CurrentUser
from abreast.core import limits
from abreast.core.routing import create_api_router
from abreast.core.schema import Input, Items
from abreast.db.pool import DatabaseDep
from abreast.generation.models import PromptText
from abreast.library import attaching, history, indexing, items
from abreast.library.indexer import IndexerDep
from abreast.library.models import (
    SHARED_OWNER,
    EmbedderStatus,
    EmbedderTestResult,
    HistoryMatch,
    Item,
    ItemChange,
    ItemList,
    Label,
    Labels,
    Limit,
    NewItem,
    SearchMode,
    SearchResults,
    SearchText,
)
from abreast.library.search import SearchQuery
from abreast.live.log import LiveLogDep

router = create_api_router("Library")


class ItemsToAppend(Input):
    item_ids: list[UUID] = Field(min_length=1, max_length=100)
    system_prompts: list[PromptText] = Field(min_length=1, max_length=limits.CHATS_PER_SESSION)


class ItemsToAttach(Input):
    item_ids: list[UUID] = Field(min_length=1, max_length=100)
    chat_ids: list[UUID] | None = None
    """The chats to attach the items to. The default is all of the session's chats."""


@router.get("/context-items")
async def list_context_items(
    user: CurrentUser,
    database: DatabaseDep,
    indexer: IndexerDep,
    tag: Annotated[
        list[Label], Query(default_factory=list, description="Items must have all of these tags")
    ],
    q: SearchText = "",
    mode: SearchMode = "both",
    category: Label | None = None,
    shared: bool | None = None,
    before: Annotated[int | None, Query(ge=0, lt=2**62)] = None,
    limit: Limit = 20,
) -> ItemList:
    """List the user's items and the shared ones: the best matches for `q`, or else the newest."""
    owner = None if shared is None else SHARED_OWNER if shared else str(user.id)
    item_filter = items.ItemFilter(owner, category, tag)
    search = await SearchQuery.from_text(q, mode, indexer, user.id) if q else None
    async with database.open_user_transaction(user.id) as db:
        if search:
            return await items.search_items(db, search, item_filter, limit)
        return await items.list_items(db, user, item_filter, before, limit)


@router.post("/context-items", status_code=201)
async def create_context_item(
    new_item: NewItem, user: CurrentUser, database: DatabaseDep, indexer: IndexerDep
) -> Item:
    async with database.open_user_transaction(user.id) as db:
        item = await items.create_item(db, user, new_item)
    indexer.notify_item_saved(user.id)
    return item


@router.get("/context-items/{item_id}")
async def get_context_item(item_id: UUID, user: CurrentUser, database: DatabaseDep) -> Item:
    async with database.open_user_transaction(user.id) as db:
        return await items.get_item(db, item_id)


@router.patch("/context-items/{item_id}")
async def update_context_item(
    item_id: UUID, change: ItemChange, user: CurrentUser, database: DatabaseDep, indexer: IndexerDep
) -> Item:
    """Update an item. Chats that it was attached to keep their copy of the old content."""
    async with database.open_user_transaction(user.id) as db:
        item = await items.update_item(db, user, item_id, change)
    indexer.notify_item_saved(user.id)
    return item


@router.delete("/context-items/{item_id}", status_code=204)
async def delete_context_item(item_id: UUID, user: CurrentUser, database: DatabaseDep) -> None:
    async with database.open_user_transaction(user.id) as db:
        await items.delete_item(db, user, item_id)


@router.post("/sessions/{session_id}/context-items", status_code=204)
async def attach_context_items(
    session_id: UUID,
    selection: ItemsToAttach,
    user: CurrentUser,
    database: DatabaseDep,
    live_log: LiveLogDep,
) -> None:
    """Append a copy of each item's content to the chats' `context_text`."""
    async with database.open_user_transaction(user.id) as db:
        await attaching.attach_items(db, session_id, selection.item_ids, selection.chat_ids)
    live_log.publish_change(session_id)


@router.post("/library/system-prompts")
async def build_system_prompts(
    selection: ItemsToAppend, user: CurrentUser, database: DatabaseDep
) -> Items[str]:
    """Return each system prompt with the items appended, as for a chat. Nothing is saved."""
    async with database.open_user_transaction(user.id) as db:
        texts = await attaching.append_items(db, selection.system_prompts, selection.item_ids)
    return Items(items=texts)


@router.get("/library/labels")
async def list_labels(user: CurrentUser, database: DatabaseDep) -> Labels:
    """List the 200 most used categories and tags."""
    async with database.open_user_transaction(user.id) as db:
        return await items.list_labels(db, user)


@router.get("/library/embedder")
async def get_embedder_status(
    user: CurrentUser, database: DatabaseDep, indexer: IndexerDep
) -> EmbedderStatus:
    """Return the embedder's model, download progress and error, and the unembedded item count."""
    async with database.open_user_transaction(user.id) as db:
        unembedded_count = await indexing.count_unembedded_items(db)
    return EmbedderStatus(
        model=indexer.model_name,
        downloaded=indexer.embedder.download_progress if indexer.embedder else None,
        error=indexer.error,
        waiting_items=unembedded_count,
    )


@router.post("/library/embedder/test")
async def check_embedder(_: CurrentAdmin, indexer: IndexerDep) -> EmbedderTestResult:
    """Embed a test sentence, downloading the built-in model first if necessary."""
    return EmbedderTestResult(model=indexer.model_name, error=await indexer.probe_embedder())


@router.get("/search")
async def search_history(
    user: CurrentUser,
    database: DatabaseDep,
    indexer: IndexerDep,
    q: SearchText = "",
    mode: SearchMode = "both",
    limit: Limit = 20,
) -> SearchResults[HistoryMatch]:
    """Search the user's prompts and finished answers. Keyword search returns the newest first."""
    if not q:
        return SearchResults[HistoryMatch](items=[])
    search = await SearchQuery.from_text(q, mode, indexer, user.id)
    async with database.open_user_transaction(user.id) as db:
        return await history.search_history(db, search, indexer, limit)
