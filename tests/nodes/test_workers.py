import signal

import psutil
import pytest

from tests.support.lab import Api, join_text_deltas
from tests.support.mock_provider import Gate
from tests.support.waiting import wait_until


def list_worker_processes(lab):
    return psutil.Process(lab.process.pid).children()


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def worker_env(valkey):
    """Settings for two workers. Valkey database 1 isolates them from the other tests' nodes."""
    return {
        "ABREAST_REDIS_URL": valkey.start_server().url.replace("/0", "/1"),
        "ABREAST_WORKERS": "2",
    }


def test_workers_share_the_embedded_database_and_exit_with_their_parent(
    create_lab, worker_env, mock_provider
):
    lab = create_lab(env=worker_env).start_server()
    session = lab.api.create_session(mock_provider.add_model("Yes"))
    first_worker, second_worker = list_worker_processes(lab)
    for suspended_worker in (
        first_worker,
        second_worker,
    ):  # The other worker must accept the connection.
        suspended_worker.suspend()
        try:
            assert join_text_deltas(Api(lab.url, lab.token).run_prompt(session, "Go")) == "Yes"
        finally:
            suspended_worker.resume()

    expected_metric = 'abreast_answers_total{provider="test",status="complete"} 2.0'
    wait_until(lambda: expected_metric in lab.api.get("/metrics").text)

    first_worker.kill()
    wait_until(lambda: len(set(list_worker_processes(lab)) - {first_worker}) == 2)
    processes = [*list_worker_processes(lab), lab.postmaster.process]
    lab.process.kill()

    wait_until(lambda: all(map(has_exited, processes)), timeout=90)


def test_workers_interrupt_answers_after_the_drain_timeout(
    lab, create_lab, worker_env, mock_provider
):
    node = create_lab(
        settings="drain_seconds = 0.5",
        env=worker_env | {"ABREAST_DATABASE_URL": lab.get_database_url()},
    )
    session = node.start_server().api.create_session(mock_provider.add_model("Slow", Gate()))
    node.api.submit_prompt(session, "Go")
    wait_until(lambda: node.api.get_last_message(session["chats"][0])["content"])
    workers = list_worker_processes(node)

    assert node.stop_server(signal.SIGTERM) == 0

    answer = lab.api.get_last_message(session["chats"][0])
    assert (answer["status"], answer["content"]) == ("interrupted", "Slow")
    assert all(map(has_exited, workers))
    assert "Traceback" not in node.log_path.read_text()


@pytest.mark.parametrize(
    ("url", "expected_message"),
    [("", "Set ABREAST_REDIS_URL"), ("redis://:1/hunter2@127.0.0.1:1", "percent-encoded")],
)
def test_multiple_workers_fail_to_start_without_a_valid_valkey_url(
    create_lab, url, expected_message
):
    result = create_lab(env={"ABREAST_REDIS_URL": url}).run_command(
        "serve", "--port", "0", "--workers", "2"
    )
    assert (result.returncode, expected_message in result.stderr) == (1, True)
    assert "hunter2" not in result.stderr


def test_wrong_valkey_password_fails_startup_and_is_not_printed(lab, create_lab, valkey):
    url = valkey.start_server().url.replace("valkey-", "wrong-")
    node = create_lab(
        env={"ABREAST_REDIS_URL": url, "ABREAST_DATABASE_URL": lab.get_database_url()}
    )
    result = node.run_command("serve", "--port", "0", "--workers", "2", timeout=120)
    assert (result.returncode, "refused the password" in result.stderr) == (1, True)
    assert "hunter2" not in result.stderr
