"""Routes for suggested prompts, which come from a shared list and the user's own history."""

from uuid import UUID

from abreast.auth.users import CurrentAdmin, CurrentUser
from abreast.core.errors import NotFoundError
from abreast.core.routing import create_api_router
from abreast.core.schema import Items
from abreast.db.pool import DatabaseDep
from abreast.db.queries import load_queries
from abreast.library import history
from abreast.library.indexer import IndexerDep
from abreast.library.models import (
    Limit,
    NewQueryItem,
    QueryItem,
    SearchResults,
    SearchText,
    Suggestion,
)
from abreast.library.search import SearchQuery

router = create_api_router("Suggestions")
_SQL = load_queries(__file__)


@router.get("/suggestions")
async def list_suggestions(
    user: CurrentUser,
    database: DatabaseDep,
    indexer: IndexerDep,
    q: SearchText = "",
    limit: Limit = 6,
) -> SearchResults[Suggestion]:
    """List the shared suggestions and the user's earlier prompts that are most similar to `q`.

    Without `q`, list random shared suggestions.
    """
    if not q:
        async with database.open_user_transaction(user.id) as db:
            rows = await db.fetch(_SQL["list_random_suggestions"], limit)
        return SearchResults[Suggestion](items=[Suggestion(**row, own=False) for row in rows])

    search = await SearchQuery.from_text(q, "meaning", indexer, user.id)
    async with database.open_user_transaction(user.id) as db:
        if search.vector:
            rows = await db.fetch(
                _SQL["search_by_embedding"], search.vector, limit, search.model_name
            )
        else:
            rows = await db.fetch(_SQL["search_by_keywords"], search.terms, limit)
        suggestions = await history.search_previous_prompts(db, search, indexer, limit)
    suggestions += [Suggestion(**row, own=False) for row in rows]
    suggestions_by_query: dict[str, Suggestion] = {}
    for suggestion in sorted(suggestions, key=lambda suggestion: -(suggestion.similarity or 0)):
        suggestions_by_query.setdefault(suggestion.query.strip(), suggestion)
    return SearchResults[Suggestion](
        items=list(suggestions_by_query.values())[:limit], notice=search.notice
    )


@router.get("/query-items")
async def list_query_items(user: CurrentUser, database: DatabaseDep) -> Items[QueryItem]:
    """List all shared suggestions."""
    async with database.open_user_transaction(user.id) as db:
        rows = await db.fetch("select id, query from query_items order by query")
    return Items(items=[QueryItem(**row) for row in rows])


@router.post("/query-items", status_code=201)
async def add_query_item(
    new_query_item: NewQueryItem, admin: CurrentAdmin, database: DatabaseDep, indexer: IndexerDep
) -> QueryItem:
    """Add a suggested prompt for all users."""
    async with database.open_user_transaction(admin.id) as db:
        [row] = await db.fetch(_SQL["add_suggestion"], new_query_item.query)
    indexer.notify_item_saved(admin.id)
    return QueryItem(**row)


@router.delete("/query-items/{query_item_id}", status_code=204)
async def delete_query_item(
    query_item_id: UUID, admin: CurrentAdmin, database: DatabaseDep
) -> None:
    async with database.open_user_transaction(admin.id) as db:
        if not await db.fetch("delete from query_items where id = $1 returning id", query_item_id):
            raise NotFoundError("query item")
