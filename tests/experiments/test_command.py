import csv
import json
import os
import signal
import subprocess

import pytest

from tests.support.experiments import build_numbered_cases, encode_jsonl
from tests.support.lab import COMMAND
from tests.support.mock_provider import ErrorResponse, Gate
from tests.support.waiting import wait_until
from tests.usage.support import set_model_price


@pytest.fixture
def prompt_set_path(tmp_path):
    (path := tmp_path / "set.jsonl").write_text(
        encode_jsonl(build_numbered_cases(4, expected="Q0"))
    )
    return path


@pytest.fixture
def gated_model(mock_provider):
    """A model that blocks on the third prompt until its `gate` is set."""
    gate = Gate()
    model = mock_provider.add_model(lambda body: [*[gate] * (len(model.requests) == 3), "A"])
    model.gate = gate
    return model


def spawn_until_blocked(lab, gated_model, *arguments):
    command = [*COMMAND, *arguments, "--data-dir", lab.data_dir]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = subprocess.Popen(command, env=lab.env, text=True, **pipes)
    wait_until(lambda: len(gated_model.requests) == 3, 120)
    return process


def test_exit_code_reflects_min_pass_rate_and_finished_run_is_not_resumed(
    lab, prompt_set_path, echo_model
):
    output_path = prompt_set_path.with_suffix(".csv")
    arguments = (
        "run",
        prompt_set_path,
        "-m",
        echo_model.name,
        "--check",
        "equals",
        "--out",
        output_path,
    )

    strict_result, lenient_result = (
        lab.run_command(*arguments),
        lab.run_command(*arguments, "--min-pass-rate", "0.25"),
    )

    assert (strict_result.returncode, lenient_result.returncode, len(echo_model.requests)) == (
        1,
        0,
        8,
    )
    assert "25.0% (1/4)" in strict_result.stdout
    assert "Likely cost: unknown" in strict_result.stderr
    assert "below the 100% required" in strict_result.stderr
    rows = csv.DictReader(output_path.read_text("utf-8-sig").splitlines())
    assert [row["outcome"] for row in rows] == ["passed", "failed", "failed", "failed"]


def test_cell_errors_exit_with_3_and_retry_repeats_only_those_cells(
    lab, prompt_set_path, mock_provider
):
    model = mock_provider.add_model(
        lambda _: [ErrorResponse(400, "Busy")] if len(model.requests) == 1 else ["A"]
    )
    arguments = (
        "run",
        prompt_set_path,
        "-m",
        model.name,
        "-c",
        "contains=A",
        "--min-pass-rate",
        "0.5",
    )

    first_result, retry_result = lab.run_command(*arguments), lab.run_command(*arguments, "--retry")

    assert (first_result.returncode, retry_result.returncode, len(model.requests)) == (3, 0, 5)
    assert "Busy" in first_result.stderr
    assert "75.0% (3/4, 1 error)" in first_result.stdout


def test_reuse_requests_only_the_new_column(lab, prompt_set_path, mock_provider, echo_model):
    new_model, arguments = mock_provider.add_model("New"), ("run", prompt_set_path)
    lab.run_command(*arguments, "-m", echo_model.name)

    result = lab.run_command(*arguments, "-m", echo_model.name, "-m", new_model.name, "--reuse")

    assert (result.returncode, len(echo_model.requests), len(new_model.requests)) == (0, 4, 4)
    assert "4 answers to generate, 4 reused" in result.stderr
    assert "This run spent an unknown amount." in result.stderr
    assert "Reused answers" in result.stdout


def test_resuming_capped_run_without_cap_requires_confirmation_on_tty(
    lab, prompt_set_path, mock_provider
):
    model = set_model_price(lab.api, mock_provider.add_model("A"))
    arguments = ("run", prompt_set_path, "-m", model.name, "--max-tokens", "1")
    assert lab.run_command(*arguments, "--cap", "0.5").returncode == 3
    master_fd, slave_fd = os.openpty()
    os.write(master_fd, b"n\n")

    result = lab.run_command(*arguments, stdin=slave_fd)

    for fd in (master_fd, slave_fd):
        os.close(fd)
    assert (result.returncode, "Start?" in result.stderr, model.requests) == (2, True, [])
    assert lab.api.request_json("GET", "/api/experiments")["items"][0]["cap_usd"] == 0.5


def test_same_command_resumes_killed_run_without_server(create_lab, prompt_set_path, gated_model):
    lab, output_path = create_lab(), prompt_set_path.with_suffix(".json")
    lab.copy_cluster_template()
    arguments = (
        "run",
        prompt_set_path,
        "-m",
        gated_model.name,
        "--concurrency",
        "1",
        "--out",
        output_path,
    )
    process = spawn_until_blocked(lab, gated_model, *arguments)

    process.kill()
    process.communicate()
    gated_model.gate.set()
    result = lab.run_command(*arguments)

    assert result.returncode == 0, result.stderr
    assert "Going on with the earlier run: 2 of 4" in result.stderr
    prompts = [body["messages"][0]["content"] for body in gated_model.requests]
    assert (len(prompts), len(set(prompts)), prompts[2]) == (5, 4, prompts[3])
    assert json.loads(output_path.read_text())["experiment"]["progress"]["done"] == 4


def test_sigint_stops_run_and_prints_resume_instructions(lab, prompt_set_path, gated_model):
    process = spawn_until_blocked(
        lab, gated_model, "run", prompt_set_path, "-m", gated_model.name, "--concurrency", "1"
    )

    process.send_signal(signal.SIGINT)

    stderr = process.communicate()[1]
    assert process.returncode == 130
    assert "Stopped after 2 of 4 cells" in stderr
    assert "run the same command again" in stderr
    wait_until(lambda: gated_model.open_streams == 0)


def test_output_path_equal_to_prompt_set_is_rejected(lab, tmp_path, echo_model):
    (prompt_set_path := tmp_path / "set.csv").write_text("prompt\nHi\n")
    result = lab.run_command(
        "run", prompt_set_path, "-m", echo_model.name, "--out", prompt_set_path
    )
    assert (result.returncode, prompt_set_path.read_text(), echo_model.requests) == (
        2,
        "prompt\nHi\n",
        [],
    )
