"""Defines the validated string types that API models of several layers share."""

from typing import Annotated

from pydantic import AfterValidator, Field

from abreast.core import limits
from abreast.core.errors import TooLargeError
from abreast.core.text import sanitize_text

LOGGED_MODEL_NAME = "logged"
"""The author of the answers that a prompt set holds. No provider serves it."""


def validate_model_name(name: str) -> str:
    provider, _, model_id = name.partition(":")
    if not (provider and model_id.strip()) and name != LOGGED_MODEL_NAME:
        raise ValueError(
            "A model is named provider:model, such as local:HuggingFaceTB/SmolLM2-135M-Instruct"
        )
    return sanitize_text(name)


def _check_size(text: str) -> str:
    if len(text.encode()) > limits.PROMPT_BYTES:
        raise TooLargeError(limits.PROMPT_TOO_LARGE_MESSAGE)
    return text


ModelName = Annotated[str, Field(max_length=500), AfterValidator(validate_model_name)]
PromptText = Annotated[str, AfterValidator(_check_size)]
