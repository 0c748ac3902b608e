import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from abreast.core import programs
from tests.support.lab import Lab

PROVIDER_SCRIPT = Path(__file__).parents[2] / "web/tools/openid-provider.mjs"


@contextmanager
def run_openid_provider(*options):
    """Yield the provider's TOML settings and a function that registers a lab's URL as a client."""
    command = [programs.ensure_installed(programs.NODE) / "node", PROVIDER_SCRIPT, *options]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as node:

        def register_client(url):
            client = {"client_id": "lab", "client_secret": "hunter2"}
            client["redirect_uris"] = [f"{url}/sign-in/callback"]
            print(json.dumps(client), file=node.stdin, flush=True)
            assert "ready\n" in node.stdout

        issuer = node.stdout.readline().strip()
        settings = f'[openid]\nissuer = "{issuer}"\nname = "Acme"\n'
        yield settings + 'client_id = "lab"\nclient_secret = "hunter2"\n', register_client


@pytest.fixture(scope="session")
def team_lab(tmp_path_factory, mock_provider):
    """A lab that authenticates through a real OpenID provider and allows `example.com`."""
    with run_openid_provider() as (settings, register_client):
        lab = Lab(tmp_path_factory.mktemp("team"), mock_provider, settings).start_server()
        try:
            register_client(lab.url)
            assert lab.api.request_json("GET", "/api/allowed")["items"] == []
            lab.api.request_json("POST", "/api/allowed", {"entry": "@Example.com"})
            yield lab
        finally:
            lab.stop_server()
    assert "Traceback" not in lab.log_path.read_text()


@pytest.fixture
def google_like_provider():
    """A provider that puts the email claim in the ID token, not only in its userinfo response."""
    with run_openid_provider("claims-in-token") as provider:
        yield provider
