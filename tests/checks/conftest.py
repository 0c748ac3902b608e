import pytest

from tests.checks.support import Scorer


@pytest.fixture(scope="module")
def scorer():
    instance = Scorer()
    yield instance
    instance.close_runner()
