"""Detects the media type of a file that is sent to a model."""

from contextlib import suppress

import filetype

from abreast.core.errors import InvalidInputError

TEXT_MEDIA_TYPE = "text/plain"
IMAGE_MEDIA_TYPES = {"image/png", "image/jpeg", "image/gif", "image/webp"}
_PDF_MEDIA_TYPE = "application/pdf"


def detect_media_type(name: str, data: bytes) -> str:
    """Return the media type of `data`, or raise `InvalidInputError` if it is unsupported.

    Only the content is inspected. The file name and the declared content type are not trusted, and
    `name` is used only in error messages.
    """
    if not data:
        raise InvalidInputError(f"{name} is empty.")
    detected_type: str | None = filetype.guess_mime(data)
    # Test for text first, because `filetype` detects any data that starts with "GIF" as an image.
    with suppress(UnicodeDecodeError):
        if detected_type != _PDF_MEDIA_TYPE and "\0" not in data.decode():
            return TEXT_MEDIA_TYPE
    if detected_type and detected_type in {*IMAGE_MEDIA_TYPES, _PDF_MEDIA_TYPE}:
        return detected_type
    raise InvalidInputError(
        f"{name} is not a PNG, JPEG, GIF or WebP image, a PDF, or text in UTF-8. "
        "Save it as one of these."
    )
