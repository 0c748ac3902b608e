"""Calls an HTTP endpoint as a column."""

import asyncio
import hashlib
import json
import os
import re
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

import aiohttp
from pydantic import JsonValue

from abreast.cases import templates
from abreast.cases.conversation import SYSTEM_ROLES
from abreast.cases.messages import ChatMessage
from abreast.client.endpoint_replies import parse_reply
from abreast.core import limits
from abreast.core.errors import AbreastError, InvalidInputError, TooLargeError
from abreast.files.values import render_value
from abreast.user_code.calls import CallResult, describe_timeout
from abreast.user_code.endpoint import Endpoint, remove_url_secrets
from abreast.user_code.models import TaskRequest

_PLACEHOLDER_PATTERN = re.compile(r"\{\{\s*([^{}]+?)\s*\}\}")
_CREDENTIAL_NAME_PATTERN = re.compile(r"(?i)auth|cookie|key|token|secret|password|signature")
_RETRY_STATUSES = (429, 503)
_MAX_ATTEMPTS = 5
_MIN_SECRET_LENGTH = 8


def redact_secrets(text: str, secrets: Iterable[str]) -> str:
    """Replace each of `secrets` in `text`, unless it is short enough to occur by chance."""
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _MIN_SECRET_LENGTH:
            text = text.replace(secret, "[redacted]")
    return text


class EndpointCaller:
    def __init__(self, endpoint: Endpoint, timeout_seconds: float) -> None:
        """Raise `InvalidInputError` if an environment variable of `endpoint` is not set."""
        self._endpoint = endpoint
        self._timeout_seconds = timeout_seconds
        self._session: aiohttp.ClientSession | None = None
        self.environment: dict[str, str] = {}
        """The value of each `env.NAME` placeholder."""
        for name in _PLACEHOLDER_PATTERN.findall(endpoint.model_dump_json()):
            if (variable := name.removeprefix("env.")) != name:
                if variable not in os.environ:
                    raise InvalidInputError(
                        f"The endpoint needs the environment variable {variable}, which is not set."
                    )
                self.environment[name] = os.environ[variable]
        self._credentials = self._list_credentials()

    def list_secrets(self) -> list[str]:
        """Return the environment's values, and the credentials in the URL and the headers."""
        return [*self.environment.values(), *self._credentials]

    def _list_credentials(self) -> list[str]:
        """Return the values of the headers, parameters and variables with a credential's name."""
        url, environment = urlsplit(self._endpoint.url), self.environment
        fields = [*self._endpoint.headers.items(), *parse_qsl(url.query), *environment.items()]
        values = [
            _PLACEHOLDER_PATTERN.sub(lambda match: environment.get(match[1], match[0]), value)
            for name, value in [*fields, ("password", url.password or "")]
            if _CREDENTIAL_NAME_PATTERN.search(name)
        ]
        return [value.rpartition(" ")[2] for value in values]  # Without a scheme such as "Bearer"

    def compute_digest(self) -> str:
        """Return a hash of everything that selects the system or shapes its request."""
        configuration = self._endpoint.model_dump_json() + json.dumps(self.environment)
        return hashlib.sha256(configuration.encode()).hexdigest()[:16]

    async def call_endpoint(self, task: TaskRequest) -> CallResult:
        try:
            async with asyncio.timeout(self._timeout_seconds):
                return await self._request_with_retries(task)
        except TimeoutError:
            return CallResult(error=describe_timeout(self._timeout_seconds))
        except AbreastError as error:
            return CallResult(error=str(error))
        except (aiohttp.ClientError, ValueError) as error:
            # Some of these messages have the whole URL, whose query may hold a key.
            reason = remove_url_secrets(str(error))
            return CallResult(error=f"The request failed. {type(error).__name__}: {reason}")

    async def close_session(self) -> None:
        if self._session:
            await self._session.close()

    async def _request_with_retries(self, task: TaskRequest) -> CallResult:
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),  # Cases must be independent.
        )
        options, attempt = self._build_request(task), 0
        while True:
            started_at, attempt = time.perf_counter(), attempt + 1
            async with self._session.request(**options, allow_redirects=False) as response:
                text = await _read_text(response)
            duration_ms = 1000 * (time.perf_counter() - started_at)
            if response.status < 300:
                # The reply's other fields are saved as metadata, and may echo the request.
                endpoint, text = self._endpoint, redact_secrets(text, self._credentials)
                answer = parse_reply(
                    text, response.content_type, endpoint.text_path, endpoint.metadata_paths
                )
                return CallResult(answer=answer, duration_ms=duration_ms)
            if response.status not in _RETRY_STATUSES or attempt == _MAX_ATTEMPTS:
                status = f"{response.status} {response.reason}"
                return CallResult(error=f"The endpoint answered {status}.\n\n{text}".rstrip())
            retry_after = response.headers.get("retry-after", "")
            await asyncio.sleep(int(retry_after) if retry_after.isdecimal() else 2**attempt / 4)

    def _build_request(self, task: TaskRequest) -> dict[str, Any]:
        endpoint, variables = self._endpoint, _RequestVariables(task, self.environment)
        headers = {
            name.lower(): variables.fill_text(value) for name, value in endpoint.headers.items()
        }
        url = variables.fill_url(endpoint.url)
        options = {"method": endpoint.method, "url": url, "headers": headers}
        if endpoint.body is None:
            tools = {"tools": task.case.tools} if task.case.tools else {}
            default_body = {"messages": task.messages, **tools}
            return options if endpoint.method == "GET" else options | {"json": default_body}
        body = variables.fill_json(endpoint.body)
        if "json" in headers.get("content-type", "json"):
            return options | {"json": body}
        if isinstance(body, Mapping):  # aiohttp encodes it as a form.
            return options | {"data": {name: render_value(item) for name, item in body.items()}}
        return options | {"data": render_value(body)}


class _RequestVariables:
    """Fills an endpoint's templates for one task."""

    def __init__(self, task: TaskRequest, environment: Mapping[str, str]) -> None:
        case, messages = task.case, [*map(ChatMessage, task.messages)]
        self._environment = environment
        self._values: dict[str, Any] = case.variables | case.values
        self._values |= {
            "vars": self._values.copy(),
            "prompt": next((item.text for item in reversed(messages) if item.role == "user"), ""),
            "system": "\n\n".join(item.text for item in messages if item.role in SYSTEM_ROLES),
            "messages": task.messages,
            "tools": case.tools,
            "conversation_id": task.conversation_id,
            **environment,
        }

    def fill_text(self, template: str, quote: Callable[[str], str] = str) -> str:
        templates.validate_template(template, list(self._values))
        columns = {item.field.column for item in templates.find_variables(template, self._values)}
        texts = {column: render_value(self._values[column]) for column in columns}
        return templates.render_template(template, texts, quote, self._values)

    def fill_url(self, template: str) -> str:
        """Percent-encode each value, except an environment variable that starts the URL."""
        match = _PLACEHOLDER_PATTERN.match(template)
        base_url = self._environment.get(match[1], "") if match else ""
        remainder = template[match.end() :] if match and base_url else template
        return base_url + self.fill_text(remainder, partial(quote, safe=""))

    def fill_json(self, template: JsonValue) -> Any:
        if isinstance(template, dict):
            return {name: self.fill_json(item) for name, item in template.items()}
        if isinstance(template, list):
            return [self.fill_json(item) for item in template]
        if not isinstance(template, str):
            return template
        if _PLACEHOLDER_PATTERN.fullmatch(template):
            for variable in templates.find_variables(template, self._values):
                if not variable.filters:
                    return variable.field.get_value(self._values)
        return self.fill_text(template)


async def _read_text(response: aiohttp.ClientResponse) -> str:
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > limits.ENDPOINT_REPLY_BYTES:
            raise TooLargeError(
                f"The reply exceeds the limit of {limits.ENDPOINT_REPLY_BYTES:,} bytes."
            )
    try:
        return body.decode(response.charset or "utf-8-sig", "replace")
    except LookupError:
        return body.decode("utf-8-sig", "replace")
