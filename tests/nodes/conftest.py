import signal
from dataclasses import dataclass

import pytest

from tests.nodes.support import (
    BALANCER_DIRECTIVES,
    build_upstream_config,
    create_proxied_api,
    wait_for_replication,
)
from tests.support.agents import build_notes_settings
from tests.support.lab import Api, Lab
from tests.support.programs import Valkey, run_nginx

LIMIT_SETTINGS = "prompts_per_minute = 4\nstreams_per_user = 3\n"


@dataclass
class Cluster:
    nodes: list[Lab]
    url: str
    a: Api
    b: Api
    balanced: Api

    def create_user(self):
        """Create a user and return one API client for each node."""
        token = self.nodes[0].add_user().token
        return create_proxied_api(self.url, token, "a"), create_proxied_api(self.url, token, "b")


@pytest.fixture(scope="package")
def valkey(tmp_path_factory):
    server = Valkey(tmp_path_factory.mktemp("valkey")).start_server()
    yield server
    server.kill_server()


@pytest.fixture(scope="package")
def running_cluster(tmp_path_factory, valkey, mock_provider, notes_directory):
    """Two nodes with separate data directories, sharing the first node's embedded database."""
    directory = tmp_path_factory.mktemp("nodes")
    settings = LIMIT_SETTINGS + "drain_seconds = 600\n" + build_notes_settings(notes_directory)
    env = {
        "ABREAST_REDIS_URL": valkey.url,
        "ABREAST_OWNER_TOKEN": "t" * 32,
        "ABREAST_SECRET_KEY": "k" * 32,
    }
    first = Lab(directory / "a", mock_provider, settings, env).start_server()
    env["ABREAST_DATABASE_URL"] = first.get_database_url()
    second = Lab(directory / "b", mock_provider, settings, env)
    try:
        second.start_server()
        with run_nginx(directory, BALANCER_DIRECTIVES, build_upstream_config(first, second)) as url:
            apis = (create_proxied_api(url, first.token, node) for node in ("a", "b", None))
            yield Cluster([first, second], url, *apis)
    finally:
        second.kill_server()
        first.stop_server(signal.SIGINT)
    for log in (first.log_path.read_text(), second.log_path.read_text()):
        assert "Traceback" not in log
        assert valkey.password not in log
        assert "different owner's token" not in log


@pytest.fixture
def cluster(running_cluster, valkey, mock_provider):
    """The cluster, with Valkey and the second node restarted if a previous test stopped them."""
    valkey.start_server()
    if running_cluster.nodes[1].process is None:
        running_cluster.nodes[1].start_server()
    wait_for_replication(mock_provider, running_cluster.a, running_cluster.b)
    return running_cluster
