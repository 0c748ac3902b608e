"""Request and response models of the library API."""

from datetime import datetime
from typing import Annotated, Literal
from uuid import UUID

from pydantic import AfterValidator, Field, StringConstraints

from abreast.core import limits
from abreast.core.schema import Input, Items, Output
from abreast.core.text import sanitize_text

SHARED_OWNER = "all"
MAX_TITLE_LENGTH = 200


def _validate_content(text: str) -> str:
    if not text.strip():
        raise ValueError("It is empty")
    if len(text.encode()) > limits.PROMPT_BYTES:
        raise ValueError(f"An item may contain at most {limits.PROMPT_BYTES // limits.MEGABYTE} MB")
    return text


def _create_string_constraints(max_length: int) -> StringConstraints:
    return StringConstraints(strip_whitespace=True, min_length=1, max_length=max_length)


Content = Annotated[str, AfterValidator(_validate_content)]
Title = Annotated[str, _create_string_constraints(MAX_TITLE_LENGTH)]
Label = Annotated[str, _create_string_constraints(100), AfterValidator(sanitize_text)]
Tags = Annotated[
    list[Label], Field(max_length=50), AfterValidator(lambda tags: list(dict.fromkeys(tags)))
]
SearchMode = Literal["both", "words", "meaning"]
SearchText = Annotated[
    str, Field(max_length=2000), AfterValidator(lambda text: sanitize_text(text).strip())
]
Limit = Annotated[int, Field(ge=1, le=200)]


class NewItem(Input):
    title: Title
    content: Content
    category: Label | None = None
    tags: Tags = []
    shared: bool = False
    """Whether all users can see the item. Only an admin may share an item."""


class FaqItem(NewItem):
    """An imported row whose `content` is a question followed by its answer."""

    answer_offset: int
    """The index in `content` at which the answer starts."""


class ItemChange(Input):
    """A partial update of an item. Only the fields that are present change."""

    title: Title | None = None
    content: Content | None = None
    category: Label | None = None
    tags: Tags | None = None
    shared: bool | None = None


class ItemMetadata(Output):
    id: UUID
    title: str
    category: str | None
    tags: list[str]
    owner: str
    """A user's ID, or `all` for a shared item."""
    source: str | None
    """The name of the file that the item was imported from."""
    created_at: datetime


class Item(ItemMetadata):
    content: str


class HighlightRange(Output):
    start: int
    end: int


class Excerpt(Output):
    text: str
    marks: list[HighlightRange]
    """The start and end of each search term in `text`, in code points."""


class SearchMatch(Output):
    excerpt: Excerpt
    similarity: float | None
    """The cosine similarity of the nearest passage, if semantic search found the result."""
    has_words: bool
    """Whether keyword search found the result."""


class ListedItem(SearchMatch, ItemMetadata):
    content: str | None
    """Null if the content exceeds 2,000 bytes. Request the item by its ID to read it."""
    size: int
    """The size of the content in bytes."""


class SearchResults[T](Items[T]):
    notice: str | None = None
    """The reason that the results may be temporarily incomplete."""


class ItemList(SearchResults[ListedItem]):
    before: int | None = None
    """The cursor to pass as `before` for the next, older page. It is null for a search."""


class LabelCount(Output):
    name: str
    items: int


class Labels(Output):
    categories: list[LabelCount]
    tags: list[LabelCount]


class NewQueryItem(Input):
    query: Annotated[str, _create_string_constraints(2000)]


class QueryItem(Output):
    id: UUID
    query: str


class Suggestion(QueryItem):
    own: bool
    """Whether this is one of the user's earlier prompts, in which case `id` is the prompt's ID."""
    similarity: float | None


class HistoryMatch(SearchMatch):
    session_id: UUID
    session_title: str
    prompt_id: UUID
    chat_id: UUID | None
    message_id: UUID | None
    """The ID of the answer that matched, or null if the prompt matched."""
    model_name: str | None
    shown: bool
    """Whether this is the version that its session displays. Selecting the match activates it."""
    created_at: datetime


class SkippedRow(Output):
    place: str
    reason: str


class ImportProgress(Output):
    """The progress of an import, which ends when `read` equals `total` or `error` is set."""

    total: int
    read: int = 0
    added: int = 0
    duplicates: int = 0
    skipped: list[SkippedRow] = []
    """The rows that were skipped since the previous progress line."""
    unused_columns: list[str] = []
    """The columns of a table that no item field is read from."""
    error: str | None = None


class EmbedderTestResult(Output):
    model: str | None
    """The embedder's name, or null if semantic search is disabled."""
    error: str | None


class EmbedderStatus(EmbedderTestResult):
    downloaded: float | None
    """The downloaded fraction of the model from 0 to 1, or null if no download is in progress."""
    waiting_items: int
    """The number of own and shared items without embeddings, which only keyword search finds."""
