"""Connects CLI commands to a server, and validates their options."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from pydantic import ValidationError

from abreast.client import Client
from abreast.core import server_discovery
from abreast.core.config import load_config, load_owner_token
from abreast.core.errors import InvalidInputError
from abreast.core.schema import Input, describe_errors
from abreast.core.text import sanitize_json


def validate_options[T: Input](model_type: type[T], options: object) -> T:
    """Validate a command's `options` as a `model_type` request.

    Invalid options raise `InvalidInputError` with the message that the server would return.
    """
    try:
        return model_type.model_validate(sanitize_json(options))
    except ValidationError as error:
        raise InvalidInputError(describe_errors(error.errors())) from None


@asynccontextmanager
async def open_client(data_dir: Path) -> AsyncIterator[Client]:
    """Yield the owner's client for the server that runs on `data_dir`.

    If no server is running, a temporary one runs in this process until the context exits.
    """
    config = load_config(data_dir)
    async with AsyncExitStack() as stack:
        url = server_discovery.find_server_url(data_dir)
        if url is None:
            from abreast.server import http_server

            listener = stack.enter_context(http_server.create_listener("127.0.0.1", 0))
            url = http_server.get_listener_url(listener)
            await stack.enter_async_context(
                http_server.run_server(
                    config,
                    data_dir,
                    listener,
                    server_discovery.generate_runner_id(),
                    ephemeral=True,
                )
            )
        yield await stack.enter_async_context(Client(url, load_owner_token(config, data_dir)))
