"""Converts provider error responses to exceptions whose messages state the cause and the fix."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from abreast.providers.plugin import Provider, ProviderError

_RETRYABLE_STATUSES = {408, 429, 502, 503, 504, 529}
_NO_CREDIT_PATTERN = re.compile(
    r"insufficient[_ ](quota|balance|credit|funds)|credit balance|billing_"
)
_INVALID_KEY_PATTERN = re.compile(
    r"api[_ ]key (is )?(not valid|invalid|expired)|(invalid|incorrect) api.key"
)
_CONTEXT_OVERFLOW_PATTERN = re.compile(
    r"context[_ ](length|window|size)|prompt is too long|prompt sequence length"
    r"|maximum number of tokens|input length exceeds|too large for model"
)
_MODEL_NOT_FOUND_PATTERN = re.compile(
    r"model_not_found|invalid model|not a valid model|model not exist"
)
# max_tokens and output_schema are never dropped, because that would change what is compared.
_DROPPABLE_SETTING_PATTERNS = {
    "temperature": re.compile(r"temperature"),
    "top_p": re.compile(r"top_?p\b"),
    "seed": re.compile(r"seed\b"),
    "reasoning_effort": re.compile(r"reasoning[._ ]effort|support thinking|thinking[_ ]level"),
}


class RetryableProviderError(ProviderError):
    """A transient error. `retry_after_seconds` is the delay that the provider asked for, if any."""

    def __init__(self, message: str, retry_after_seconds: float | None = None) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds


class ConnectionFailedError(RetryableProviderError):
    """No connection could be opened. Only background requests retry it."""


class ConnectionDroppedError(RetryableProviderError):
    """The connection closed before the response began. The provider may have billed the request."""


class StreamInterruptedError(ProviderError):
    """An accepted request broke off through a dropped connection or an overload.

    The attempt may be billed, so `ModelCall` does not repeat it. A background caller should
    generate the answer again, because this is not the model's failure.
    """

    MAX_ATTEMPTS = 3
    """The number of attempts after which such a caller treats the error as final."""


class ProviderUnavailableError(ProviderError):
    """A rate limit or an outage outlasted the retries of a background request.

    It is not the model's failure, so the caller must leave the work pending instead of scoring it.
    """

    status = 503


class RequestRejectedError(ProviderError):
    """A 4xx rejection. `rejected_settings` lists the droppable settings that its message names."""

    def __init__(self, message: str, provider_message: str) -> None:
        super().__init__(message)
        self.provider_message = provider_message
        self.rejected_settings = [
            name
            for name, pattern in _DROPPABLE_SETTING_PATTERNS.items()
            if pattern.search(provider_message.lower())
        ]


def build_provider_error(
    provider: Provider, status: int | None, body: Any, headers: Mapping[str, str] | None = None
) -> ProviderError:
    """Classify an error response by `status` and `body`, and return the matching exception.

    `status` is None for an error event inside a stream.
    """
    name, provider_message, lowercase_body = (
        provider.name,
        _extract_error_message(body),
        str(body).lower(),
    )
    provider_message = redact_api_key(provider, provider_message)[:600]
    message_suffix = f" It said: {provider_message}" if provider_message else ""
    if status == 402 or _NO_CREDIT_PATTERN.search(lowercase_body):
        return ProviderError(
            f"The account at {name} has no credit. Add credit to it.{message_suffix}"
        )
    if status == 401 or _INVALID_KEY_PATTERN.search(lowercase_body):
        problem = "refused the key" if provider.config.api_key else "needs a key"
        variable_hint = "".join(
            f" or in {variable_name}" for variable_name in provider.kind.key_variables[:1]
        )
        return ProviderError(
            f"{name} {problem}. Set a valid one in Settings{variable_hint}.{message_suffix}"
        )
    if status == 403:
        return ProviderError(f"{name} denied access. Check the key's permissions.{message_suffix}")
    if status not in _RETRYABLE_STATUSES and (
        status == 413 or _CONTEXT_OVERFLOW_PATTERN.search(lowercase_body)
    ):
        return ProviderError(
            "The prompt does not fit the model's window. Shorten it, or set this pane's "
            f"context_window or history_messages so that less history is sent.{message_suffix}"
        )
    if status == 404 or _MODEL_NOT_FOUND_PATTERN.search(lowercase_body):
        return ProviderError(
            f"{name} has no such model or path. Check the model's name with `abreast models`, "
            f"and the provider's base URL.{message_suffix}"
        )
    if status in _RETRYABLE_STATUSES or (
        status is None and re.search("overloaded|rate_limit", lowercase_body)
    ):
        state = "is rate limiting requests" if status == 429 else "is overloaded or unavailable"
        return RetryableProviderError(
            f"{name} {state}. Try again later.{message_suffix}", _parse_retry_after(headers or {})
        )
    if status is None:
        return ProviderError(f"{name} failed while answering. Try again.{message_suffix}")
    if status < 400:
        return ProviderError(f"{name} redirects elsewhere. Set its base URL to the new address.")
    if status < 500:
        return RequestRejectedError(
            f"{name} refused the request. Check the pane's settings.{message_suffix}",
            provider_message,
        )
    return ProviderError(f"{name} failed with status {status}. Try again.{message_suffix}")


def redact_api_key(provider: Provider, text: str) -> str:
    """Replace the provider's API key in `text` with `[key]`.

    Providers echo an invalid key, either in full or masked with asterisks. Both forms are replaced.
    """
    if not provider.config.api_key:
        return text
    key = provider.config.api_key.get_secret_value()
    # A short placeholder key such as "x" must not match inside other words.
    key_pattern = re.escape(key) if len(key) > 7 else rf"(?<!\w){re.escape(key)}(?!\w)"
    return re.sub(r"[\w-]{3,99}\*{3,}[\w-]*", "[key]", re.sub(key_pattern, "[key]", text)[:5000])


def _extract_error_message(body: Any) -> str:
    if isinstance(body, list) and body:
        return _extract_error_message(body[0])
    if isinstance(body, dict):
        for key in ("error", "message", "detail"):
            if isinstance(nested_value := body.get(key), dict | str) and nested_value:
                return _extract_error_message(nested_value)
    text = " ".join(str(body or "").split())
    return "" if text.startswith("<") else text  # A proxy's HTML page has no useful message.


def _parse_retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the `Retry-After` delay in seconds. The header is a number or an HTTP date."""
    value = headers.get("retry-after", "")
    if re.fullmatch(r"\d{1,9}(\.\d+)?", value):
        return float(value)
    with suppress(ValueError, TypeError):
        return max(0, (parsedate_to_datetime(value) - datetime.now(UTC)).total_seconds())
    return None
