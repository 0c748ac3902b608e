"""Defines the configuration of an HTTP endpoint that is a column."""

import hashlib
import re
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, JsonValue, field_validator

from abreast.cases.fields import FieldPath, resolve_field
from abreast.core.schema import Input

_URL_PATTERN = re.compile(r"(https?://)(?:[^\s/]*@)?([^\s?]*)\S*")


def parse_path(path: str) -> FieldPath:
    """Parse a path such as `choices[0].text` or `$.answer`, or raise `ValueError`."""
    path = path.strip().removeprefix("$")
    name = f"reply{path}" if path[:1] in ("", ".", "[") else f"reply.{path}"
    if field := resolve_field(name, ("reply",)):
        return field
    raise ValueError(f"{path} is not a path such as data.items[0].text")


def remove_url_secrets(text: str) -> str:
    """Return `text` without the credentials and the query of each URL in it."""
    return _URL_PATTERN.sub(r"\1\2", text)


def _validate_path(path: str) -> str:
    parse_path(path)
    return path


_ReplyPath = Annotated[str, Field(max_length=500), AfterValidator(_validate_path)]


class Endpoint(Input):
    """An HTTP endpoint that answers a conversation. Only the client sees this configuration.

    `url`, `headers` and `body` may contain `{{prompt}}`, `{{messages}}`, `{{system}}`, `{{tools}}`,
    `{{conversation_id}}`, `{{env.NAME}}` and the case's `{{variables}}`.
    """

    url: str
    method: Literal["GET", "POST", "PUT", "PATCH"] = "POST"
    headers: dict[str, str] = {}
    body: JsonValue = None
    """The JSON body. The default has `messages`, and `tools` if the case has any.

    A string that is exactly one placeholder becomes that placeholder's JSON value.
    """
    text_path: _ReplyPath | None = None
    """The path to the text or assistant message in the JSON reply, such as `data[0].answer`.

    It is needed unless the reply is plain text, a chat completion, or has a field such as `text`.
    """
    metadata_paths: dict[str, _ReplyPath] | None = Field(default=None, max_length=100)
    """The paths of the fields to keep, by name. The default is all the reply's other fields.

    The names `usage`, `cost_usd` and `tool_calls` fill those fields of the answer.
    """

    @field_validator("url")
    @classmethod
    def _validate_url(cls, url: str) -> str:
        if not url.startswith(("http://", "https://", "{{")):
            raise ValueError("It must start with http:// or https://")
        return url

    @field_validator("method", mode="before")
    @classmethod
    def _normalize_method(cls, method: object) -> object:
        return method.upper() if isinstance(method, str) else method

    def build_label(self) -> str:
        """Return a `model_name` for this endpoint, without the URL's credentials and query."""
        parts = urlsplit(self.url)
        label = f"{parts.scheme or 'http'}://{parts.netloc.rpartition('@')[2]}{parts.path}"
        label = "".join(label.split())[:150]
        if self == Endpoint(url=label):
            return label
        return f"{label}#{hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:8]}"
