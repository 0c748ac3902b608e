import pytest

from tests.library.support import create_user
from tests.support.lab import Lab


@pytest.fixture(scope="package")
def semantic_lab(tmp_path_factory, mock_provider):
    """A lab with the real built-in embedder."""
    lab = Lab(
        tmp_path_factory.mktemp("meaning"), mock_provider, settings="[embedder]"
    ).start_server()
    yield lab
    lab.stop_server()
    assert "Traceback" not in lab.log_path.read_text()


@pytest.fixture
def user(lab):
    """An API client for a new non-admin user of the shared lab, which has no embedder."""
    return create_user(lab)
