"""Implements `abreast link`, which requests a single-use sign-in link from the running server."""

from contextlib import closing
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from urllib.parse import urlsplit

from abreast.core import server_discovery
from abreast.core.config import Config, load_config, load_owner_token
from abreast.core.errors import UnavailableError

_TIMEOUT_SECONDS = 30


def create_sign_in_link(data_dir: Path) -> str:
    """Return a new link to the server on `data_dir`, at its `public_url` if it has one."""
    config = load_config(data_dir)
    if (url := server_discovery.find_server_url(data_dir)) is None:
        raise UnavailableError(f"No lab runs on {data_dir}. Start one with `abreast`.")
    return f"{config.public_url or url}/?token={request_ticket(config, url, data_dir)}"


def request_ticket(config: Config, url: str, data_dir: Path) -> str:
    """Exchange the owner's token for a ticket at the server that listens on `url`."""
    headers = {"authorization": f"Bearer {load_owner_token(config, data_dir)}", "host": "localhost"}
    try:
        with closing(HTTPConnection(urlsplit(url).netloc, timeout=_TIMEOUT_SECONDS)) as connection:
            connection.request("POST", "/sign-in/ticket", headers=headers)
            response = connection.getresponse()
            body = response.read().decode()
    except (OSError, HTTPException) as error:
        raise UnavailableError(f"The connection to {url} failed: {error}") from error
    if response.status != 201:
        raise UnavailableError(
            f"{url} did not issue a sign-in link (status {response.status}). Check that its "
            "database is available, and that `owner_token` is the same as the server's."
        )
    return body
