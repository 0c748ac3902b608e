import asyncio
import compileall
import gc
import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.agents import Notebook, build_notes_settings
from tests.support.browser import BrowserProfile, launch_chromium
from tests.support.cluster_template import ClusterTemplate
from tests.support.github import MockGitHub
from tests.support.lab import Lab
from tests.support.mock_provider import MockProvider
from tests.support.scheduling import GroupScheduling, sort_longest_first
from tests.support.supabase import run_supabase_lab

# On busy cores, the threads of a built-in model or of NumPy spend most of their time spinning.
os.environ.setdefault("RAYON_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--on-supabase",
        action="store_true",
        help="run the shared lab on a database with Supabase's roles, behind PgBouncer",
    )


def pytest_sessionstart(session):
    """Precompile modules: under PYTHONDONTWRITEBYTECODE, every subprocess would compile them."""
    gc.set_threshold(20_000)
    if not hasattr(session.config, "workerinput"):
        for directory in ("src", "benchmarks", "tests/support"):
            compileall.compile_dir(session.config.rootpath / directory, quiet=2)


def pytest_collection_modifyitems(config, items):
    if hasattr(config, "workerinput"):
        sort_longest_first(items)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    """Replace only the default scheduler, so that `--dist` still selects the others."""
    return GroupScheduling(config, log) if config.getvalue("dist") == "load" else None


@pytest.fixture(scope="session", autouse=True)
def cluster_template(pytestconfig, tmp_path_factory):
    directory = tmp_path_factory.getbasetemp()
    if hasattr(pytestconfig, "workerinput"):  # The parent directory belongs to this run.
        directory = directory.parent
    Lab.cluster_template = ClusterTemplate(directory / "cluster-template")


@pytest.fixture(scope="session")
def mock_provider():
    mock_server = MockProvider()
    yield mock_server
    mock_server.close()


@pytest.fixture
def echo_model(mock_provider):
    """A model that answers with the content of the last message."""
    return mock_provider.add_model(lambda body: [body["messages"][-1]["content"]])


@pytest.fixture(scope="session")
def notes_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("notes")


@pytest.fixture
def notebook(notes_directory):
    return Notebook(notes_directory)


@pytest.fixture(scope="session")
def github():
    mock_server = MockGitHub()
    yield mock_server
    mock_server.close()


@pytest.fixture(scope="session")
def lab(pytestconfig, tmp_path_factory, mock_provider, notes_directory, github):
    """The server shared by all tests that do not stop or reconfigure it."""
    settings = build_notes_settings(notes_directory) + github.settings
    settings = "prompts_per_minute = 100_000\nstreams_per_user = 100_000\n" + settings
    directory = tmp_path_factory.mktemp("lab")
    if pytestconfig.getoption("--on-supabase"):
        with run_supabase_lab(directory, mock_provider, settings) as lab:
            yield lab
    else:
        lab = Lab(directory / "data folder", mock_provider, settings).start_server()
        yield lab
        lab.stop_server()
    assert "Traceback" not in lab.log_path.read_text()


@pytest.fixture(scope="session")
def api(lab):
    return lab.api


@pytest.fixture(scope="session")
def other_user_api(lab):
    """An API client authenticated as a second, non-admin user."""
    return lab.add_user()


@pytest.fixture
def create_lab(tmp_path, mock_provider):
    """A factory of unstarted labs, which a test may restart, kill or configure."""
    labs = []

    def create_instance(name="my data", *, mock_provider=mock_provider, **options):
        labs.append(Lab(tmp_path / name, mock_provider, **options))
        return labs[-1]

    yield create_instance
    for lab in reversed(labs):
        lab.stop_server()


@pytest.fixture(scope="session")
def browser_and_loop():
    """One Chromium per worker, and Playwright's event loop.

    Playwright leaves its loop registered as this thread's running loop, which makes `asyncio.run`
    fail. The loop runs only during Playwright's calls, so it can be unregistered between modules.
    """
    # The headless shell has the same engine, and opens no browser window for each context.
    with launch_chromium(("chromium-headless-shell", "chromium")) as browser:
        loop = asyncio.get_running_loop()
        asyncio._set_running_loop(None)
        yield browser, loop
        asyncio._set_running_loop(loop)


@pytest.fixture(scope="module")
def browser(browser_and_loop):
    """The worker's browser. Playwright owns this thread's event loop until the module ends."""
    browser, loop = browser_and_loop
    asyncio._set_running_loop(loop)
    yield browser
    for context in browser.contexts:
        context.close()
    asyncio._set_running_loop(None)


@pytest.fixture
def create_profile(browser):
    """A factory of signed-in browser profiles. A page error or CSP violation fails the test."""
    profiles = []

    def create_instance(lab, **options):
        options.setdefault("reduced_motion", "reduce")  # A spinner repaints on every frame.
        profiles.append(BrowserProfile(browser, lab, **options))
        return profiles[-1]

    yield create_instance
    for visitor in profiles:
        visitor.close()


@pytest.fixture
def open_tab(create_profile, lab):
    """A function that opens a tab of the shared lab at a path or a session."""
    return create_profile(lab).open_tab
