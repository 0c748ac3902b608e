"""Streams a temporary file as a download, either unchanged or rendered as a document."""

import asyncio
import os
import re
from collections.abc import AsyncGenerator
from typing import IO, Any, Literal, override
from urllib.parse import quote

from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from abreast.exports.subprocesses import CHUNK_BYTES, stream_module_output

# Matches characters that file systems reject, control characters and bidirectional controls.
_UNSAFE_FILENAME_PATTERN = re.compile(
    r'[\s\x00-\x1f\x7f-\x9f\u200e\u200f\u202a-\u202e\u2066-\u2069<>:"/\\|?*%;.]+'
)

ExportFormat = Literal["markdown", "csv", "json", "html"]
FILE_TYPES: dict[ExportFormat, tuple[str, str]] = {
    "markdown": ("md", "text/markdown"),
    "csv": ("csv", "text/csv"),
    "json": ("json", "application/json"),
    "html": ("html", "text/html"),
}


def build_openapi_content(*formats: ExportFormat) -> dict[str, Any]:
    """Build the OpenAPI `content` object for a body in any of `formats`."""
    binary_schema = {"type": "string", "format": "binary"}
    schemas = {
        FILE_TYPES[name][1]: {"type": "object"} if name == "json" else binary_schema
        for name in formats
    }
    return {"content": {media_type: {"schema": schema} for media_type, schema in schemas.items()}}


class DownloadResponse(StreamingResponse):
    """A response that takes ownership of `file` and closes it, even if the transfer fails."""

    def __init__(
        self,
        file: IO[bytes],
        title: str,
        suffix: str,
        media_type: str,
        render_format: str | None = None,
    ) -> None:
        headers = {"content-disposition": build_content_disposition(title, suffix)}
        if render_format is None:
            headers["content-length"] = str(file.seek(0, os.SEEK_END))
        file.seek(0)
        self._file = file
        # If rendering fails, the connection is aborted, so the client detects the incomplete file.
        self._chunks = (
            stream_module_output("abreast.exports.documents", render_format, file)
            if render_format
            else _read_chunks(file)
        )
        super().__init__(self._chunks, headers=headers, media_type=media_type)

    @override
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._file:
            try:
                await super().__call__(scope, receive, send)
            finally:
                await self._chunks.aclose()


def build_content_disposition(title: str, suffix: str) -> str:
    """Build a `Content-Disposition` header with a safe file name from `title` and `suffix`."""
    # The prefix also prevents names that are hidden, look like options or are reserved on Windows.
    sanitized_title = _UNSAFE_FILENAME_PATTERN.sub("-", f"abreast {title}")
    filename = sanitized_title.encode()[:150].decode(errors="ignore").rstrip("-")
    ascii_filename = re.sub(r"[^A-Za-z0-9]+", "-", filename).rstrip("-")
    return (
        f'attachment; filename="{ascii_filename}.{suffix}"; '
        f"filename*=UTF-8''{quote(filename)}.{suffix}"
    )


async def _read_chunks(file: IO[bytes]) -> AsyncGenerator[bytes]:
    while chunk := await asyncio.to_thread(file.read, CHUNK_BYTES):
        yield chunk
