"""Defines the fields of a scoped link in the API's models."""

from typing import Annotated, Literal

from pydantic import Field

from abreast.core import limits

DEFAULT_LINK_DAYS = 30

LinkDays = Annotated[int, Field(ge=1, le=limits.LINK_DAYS, strict=True)]
LinkStatus = Literal["active", "expired", "revoked"]
