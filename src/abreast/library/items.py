"""Stores, lists and searches context items."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from uuid import UUID

from abreast.auth.users import User
from abreast.core.errors import ForbiddenError, NotFoundError
from abreast.db.pool import Connection
from abreast.db.queries import load_queries
from abreast.library.keywords import list_spellings
from abreast.library.models import (
    SHARED_OWNER,
    FaqItem,
    Item,
    ItemChange,
    ItemList,
    LabelCount,
    Labels,
    ListedItem,
    NewItem,
)
from abreast.library.passages import PASSAGE_LENGTH
from abreast.library.search import (
    SLICE_LENGTH,
    SearchHit,
    SearchQuery,
    fuse_rankings,
    get_hit_columns,
    parse_hits,
)

_SQL = load_queries(__file__)


@dataclass(frozen=True)
class ItemFilter:
    owner: str | None = None
    category: str | None = None
    tags: Sequence[str] = field(default_factory=list)


def resolve_owner(user: User, *, shared: bool) -> str:
    """Return the `owner` value for an item of `user`. Only an admin may pass `shared=True`."""
    if shared and not user.is_admin:
        raise ForbiddenError("Only the owner or an admin may share items or change shared ones.")
    return SHARED_OWNER if shared else str(user.id)


async def get_item(db: Connection, item_id: UUID) -> Item:
    if row := await db.fetchrow(_SQL["get_item"], item_id):
        return Item(**row)
    raise NotFoundError("context item")


async def create_item(db: Connection, user: User, new_item: NewItem) -> Item:
    owner = resolve_owner(user, shared=new_item.shared)
    fields = new_item.title, new_item.content, new_item.category, new_item.tags, owner
    return await get_item(db, await db.fetchval(_SQL["create_item"], *fields))


async def update_item(db: Connection, user: User, item_id: UUID, change: ItemChange) -> Item:
    await _require_writable(db, user, item_id)
    await db.execute(
        _SQL["update_item"],
        *(item_id, change.title, change.content),
        *("category" in change.model_fields_set, change.category, change.tags),
        None if change.shared is None else resolve_owner(user, shared=change.shared),
    )
    return await get_item(db, item_id)


async def delete_item(db: Connection, user: User, item_id: UUID) -> None:
    await _require_writable(db, user, item_id)
    await db.execute("delete from context_items where id = $1", item_id)


async def _require_writable(db: Connection, user: User, item_id: UUID) -> None:
    """Raise an error unless the item exists and `user` may modify it."""
    resolve_owner(user, shared=(await get_item(db, item_id)).owner == SHARED_OWNER)


async def insert_new_items(
    db: Connection, items: Sequence[NewItem], owner: str, source: str
) -> int:
    """Insert the `items` whose title and content `owner` does not have, and return their count."""
    # Plans cached while the tables were small would use a sequential scan for each row.
    await db.execute("set local enable_seqscan = off; discard plans")
    await db.execute("select pg_advisory_xact_lock(hashtext('items of ' || $1))", owner)
    if faq_items := [item for item in items if isinstance(item, FaqItem)]:
        await db.execute(_SQL["add_faq_questions"], faq_items, owner)
    return int((await db.execute(_SQL["insert_new_items"], items, owner, source)).split()[-1])


async def list_items(
    db: Connection, user: User, item_filter: ItemFilter, before: int | None, limit: int
) -> ItemList:
    """Return a page of the newest items that match `item_filter` and precede `before`."""
    owners = [item_filter.owner] if item_filter.owner else [str(user.id), SHARED_OWNER]
    rows = await db.fetch(
        _SQL["list_newest_items"], owners, item_filter.category, item_filter.tags, before, limit + 1
    )
    newest_hits = [SearchHit(row["id"], 0, PASSAGE_LENGTH) for row in rows[:limit]]
    return ItemList(
        items=[item for _, item, _ in await load_hit_items(db, newest_hits, [])],
        before=rows[limit - 1]["sequence_number"] if rows[limit:] else None,
    )


async def search_items(
    db: Connection, search: SearchQuery, item_filter: ItemFilter, limit: int
) -> ItemList:
    """Return the top `limit` items of the fused keyword and semantic rankings."""
    keyword_hits = await find_keyword_hits(db, search, item_filter, limit, one_per_item=True)
    semantic_hits = await find_semantic_hits(db, search, item_filter, limit, one_per_item=True)
    hits = fuse_rankings(keyword_hits, semantic_hits)[:limit]
    results = await load_hit_items(db, hits, search.terms)
    return ItemList(items=[item for _, item, _ in results], notice=search.notice)


async def find_keyword_hits(
    db: Connection, search: SearchQuery, item_filter: ItemFilter, limit: int, *, one_per_item: bool
) -> list[SearchHit]:
    if not search.terms:
        return []
    arguments = (
        item_filter.owner,
        item_filter.category,
        item_filter.tags,
        one_per_item,
        SLICE_LENGTH,
    )
    hits: dict[tuple[UUID, int], SearchHit] = {}
    for terms in list_spellings(search.terms):
        for hit in parse_hits(await db.fetch(_SQL["search_by_keywords"], terms, limit, *arguments)):
            hits.setdefault((hit.id, 0 if one_per_item else hit.start), hit)
        if len(hits) >= limit:
            break
    return list(hits.values())[:limit]


async def find_semantic_hits(
    db: Connection, search: SearchQuery, item_filter: ItemFilter, limit: int, *, one_per_item: bool
) -> list[SearchHit]:
    if not search.vector:
        return []
    arguments = (
        item_filter.owner,
        item_filter.category,
        item_filter.tags,
        one_per_item,
        search.model_name,
        PASSAGE_LENGTH,
    )
    return parse_hits(await db.fetch(_SQL["search_by_embedding"], search.vector, limit, *arguments))


async def load_hit_items(
    db: Connection, hits: Sequence[SearchHit], terms: Sequence[str]
) -> list[tuple[SearchHit, ListedItem, str]]:
    """Return each hit with its item and the text of its range, highlighting `terms` in excerpts."""
    results = []
    for row in await db.fetch(_SQL["load_hit_items"], *get_hit_columns(hits)):
        hit, text = hits[row["ordinality"] - 1], row["text"]
        item = ListedItem(**row, **hit.build_match_fields(text, terms))
        results.append((hit, item, text))
    return results


async def list_labels(db: Connection, user: User) -> Labels:
    """Return the most used categories and tags of the user's items and the shared ones."""
    owners = [str(user.id), SHARED_OWNER]
    return Labels(
        categories=[LabelCount(**row) for row in await db.fetch(_SQL["list_categories"], owners)],
        tags=[LabelCount(**row) for row in await db.fetch(_SQL["list_tags"], owners)],
    )
