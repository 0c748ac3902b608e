import json
import signal
import subprocess

from tests.support.lab import COMMAND
from tests.support.mock_provider import ErrorResponse, Gate
from tests.support.waiting import wait_until


def test_answers_are_printed_in_columns_with_telemetry(lab, mock_provider):
    left_model, right_model = (
        mock_provider.add_model("[red]Left"),
        mock_provider.add_model("Right \x1b[2J"),
    )
    result = lab.run_command("ask", "-m", left_model.name, "-m", right_model.name, "Which side?")

    assert result.returncode == 0
    assert any("[red]Left" in line and "Right" in line for line in result.stdout.splitlines())
    assert result.stdout.count("7 in") == 2
    assert "\x1b" not in result.stdout


def test_ask_without_server_starts_one_reads_stdin_and_saves_session(create_lab, mock_provider):
    lab, model = create_lab(), mock_provider.add_model("Bonjour")
    failing_model = mock_provider.add_model(ErrorResponse(400, "No"))
    arguments = ("-m", model.name, "-m", failing_model.name, "--system", "French", "--json")

    result = lab.run_command("ask", *arguments, input="Héllo", fork=False)

    report = json.loads(result.stdout)
    assert result.returncode == 1
    assert [(answer["status"], answer["content"]) for answer in report["answers"]] == [
        ("complete", "Bonjour"),
        ("error", ""),
    ]
    assert model.get_request_messages() == [("system", "French"), ("user", "Héllo")]
    assert lab.postmaster is None
    assert lab.start_server().api.list_message_contents(
        {"id": report["answers"][0]["chat_id"]}
    ) == ["Héllo", "Bonjour"]


def test_sigint_stops_models_and_keeps_partial_answers(lab, mock_provider):
    model = mock_provider.add_model("Before Ctrl-C", Gate())
    command = [*COMMAND, "ask", "--data-dir", lab.data_dir, "-m", model.name, "--json", "Go"]
    process = subprocess.Popen(command, env=lab.env, stdout=subprocess.PIPE)
    wait_until(lambda: lab.run_sql("select from messages where content = 'Before Ctrl-C'"))

    process.send_signal(signal.SIGINT)

    [answer] = json.loads(process.communicate()[0])["answers"]
    assert (answer["status"], answer["content"]) == ("stopped", "Before Ctrl-C")
    wait_until(lambda: model.open_streams == 0)


def test_unknown_provider_is_reported_without_traceback(lab):
    result = lab.run_command("ask", "-m", "nowhere:model", "Hi")
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("abreast: ")
    assert "nowhere" in result.stderr
