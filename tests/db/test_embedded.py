import os
import signal
import socket
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil

from tests.support.waiting import wait_until


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_postgres_starts_and_stops_with_server_in_owner_only_directory(create_lab):
    lab = create_lab("it's a földer", accelerated=False)
    lab.data_dir.chmod(0o700)
    postmaster = lab.start_server().postmaster.process

    assert postmaster.uids().effective != 0
    assert {connection.laddr.ip for connection in postmaster.net_connections()} == {"127.0.0.1"}
    assert lab.run_sql("show fsync")[0][0] == "on"
    assert {row[0] for row in lab.run_sql("select auth_method from pg_hba_file_rules")} == {
        "scram-sha-256"
    }
    assert stat.S_IMODE(lab.data_dir.stat().st_mode) == 0o700
    for secret_filename in ("token", "postgres.password"):
        assert stat.S_IMODE((lab.data_dir / secret_filename).stat().st_mode) == 0o600

    assert lab.stop_server() == 0
    assert has_exited(postmaster)


def test_postgres_stops_after_server_receives_sigkill(create_lab):
    lab = create_lab(accelerated=False, fork=True).start_server()
    postmaster = lab.postmaster.process
    lab.kill_server()
    wait_until(lambda: has_exited(postmaster))


def test_postgres_recovers_after_sigkill_when_its_pid_is_reused(create_lab, mock_provider):
    lab = create_lab(accelerated=False, fork=True).start_server()
    session = lab.api.create_session(mock_provider.add_model("Kept"))
    lab.api.run_prompt(session, "Go")
    lab.process.send_signal(signal.SIGSTOP)
    for process in psutil.Process(lab.process.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            process.kill()
    lab.kill_server()
    pid_file = lab.data_dir / "postgres" / "postmaster.pid"
    pid_file.write_text("\n".join([str(os.getpid()), *pid_file.read_text().splitlines()[1:]]))

    assert lab.start_server().api.list_message_contents(session["chats"][0]) == ["Go", "Kept"]


def test_postgres_is_shared_between_servers_and_stops_with_last_one(create_lab, mock_provider):
    first_lab, second_lab = (create_lab(accelerated=False, fork=True) for _ in range(2))
    with ThreadPoolExecutor(2) as executor:
        list(executor.map(lambda lab: lab.start_server(), [first_lab, second_lab]))
    postmaster = first_lab.postmaster.process
    session = first_lab.api.create_session(mock_provider.add_model("Hi"))

    first_lab.stop_server()

    assert second_lab.api.request_json("GET", f"/api/sessions/{session['id']}") == session
    assert second_lab.postmaster.process == postmaster
    second_lab.stop_server()
    assert has_exited(postmaster)


def test_failed_postgres_download_reports_remedy_without_traceback(create_lab, tmp_path):
    with socket.socket() as non_listening_socket:
        non_listening_socket.bind(("127.0.0.1", 0))
        proxy_url = f"http://127.0.0.1:{non_listening_socket.getsockname()[1]}"
        env = {
            "ABREAST_PROGRAMS_DIR": str(tmp_path / "programs"),
            "HTTPS_PROXY": proxy_url,
            "NO_PROXY": "",
        }
        result = create_lab(env=env).run_command(
            "serve", "--port", "0", "--no-browser", timeout=120
        )

    assert result.returncode == 1
    assert "Could not install postgresql" in result.stderr
    assert "Check the network" in result.stderr
    assert "Traceback" not in result.stderr
