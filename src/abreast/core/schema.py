"""Base classes for API request and response models."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from pydantic import BaseModel, ConfigDict


class Input(BaseModel):
    """Base class of request models. Unknown fields are rejected, so a typo is never ignored."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class Output(BaseModel):
    """Base class of response models. Every field is always present."""

    model_config = ConfigDict(
        json_schema_serialization_defaults_required=True, use_attribute_docstrings=True
    )


class Items[T](Output):
    items: list[T]


class Page[T](Items[T]):
    before: int | None
    """The cursor to pass as `before` for the next, older page. It is null on the last page."""


def describe_errors(errors: Iterable[Mapping[str, Any]]) -> str:
    """Format the first five Pydantic `errors` on one line.

    Input values are omitted because they may be secrets.
    """
    return "; ".join(
        f"{'.'.join(map(str, error['loc']))}: {error['msg'].removeprefix('Value error, ')}"
        for error in islice(errors, 5)
    )
