"""Runs experiment files and the options of `abreast run` through the real command."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

import pytest
import typer.main

from abreast.cli import app
from abreast.cli.run.definition import build_experiment
from abreast.cli.run.preparation import build_request
from abreast.core.errors import InvalidInputError
from tests.support.experiments import add_grader_model

EXAMPLES = Path(__file__).parents[2] / "examples"


def parse_command(file, *arguments):
    """Return the experiment that `abreast run` builds from `arguments`, without running it."""
    command = typer.main.get_command(app).commands["run"]
    parameters = command.make_context("run", [str(file), *arguments]).params
    return build_experiment(
        file, {name: value or None if value == () else value for name, value in parameters.items()}
    )


def read_outcomes(path):
    return [
        [cell["outcome"] for cell in row["cells"]] for row in json.loads(path.read_text())["rows"]
    ]


def test_options_override_file_and_resolve_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("system.txt").write_text("From a file.\n")
    Path("set.csv").touch()
    file = shutil.copytree(EXAMPLES / "capitals", Path("nested")) / "experiment.yaml"

    selected = parse_command(file, "-m", "terse", "--max-tokens", "5", "--seed", "0").definition
    added = parse_command(file, "-m", "python:agent.py:run", "-c", "python=checks.py:f").definition
    flags = parse_command(
        Path("set.csv"),
        *("-m", "logged", "-m", "http://127.0.0.1:9/ask?key=secret", "-s", "file://system.txt"),
        *("--system-file", "system.txt", "--http-body", '{"q": "{{prompt}}"}', "--each-turn"),
        *("--tool-result", "refund=a=b", "--tag-column", "", "--header-row", "0"),
    ).definition

    [column] = selected.columns
    assert column.system.startswith("You are an atlas.")
    assert (column.settings.max_tokens, column.settings.temperature) == (5, 0)
    assert (len(selected.checks), selected.gates.min_pass_rate) == (2, 0.5)
    assert [(item.model, len(item.prompt)) for item in added.columns] == [
        ("python:../agent.py:run", 1)
    ] * 2
    assert [check.value for check in added.checks] == ["../checks.py:f"]
    assert [item.system for item in flags.columns] == ["", "From a file.", "From a file."]
    assert flags.columns[2].http.body == {"q": "{{prompt}}"}
    assert "secret" not in flags.columns[2].build_column().model_dump_json()
    assert flags.set.get_upload_options() == {
        "each_turn": True,
        "tag_column": [""],
        "header_row": 0,
    }
    judged = parse_command(Path("set.csv"), "-m", "a:b", "-c", "auto", "--judge", "a:c").definition
    prompt_set = SimpleNamespace(id=uuid4(), layout=SimpleNamespace(has_checks=True))
    assert [check.model_name for check in build_request(judged, prompt_set).checks] == ["a:c"] * 2
    endpoints = parse_command(file, "-m", "http://a:secret@127.0.0.1:9/?key=secret").definition
    assert not any("secret" in column.name for column in endpoints.columns)
    assert flags.tool_results == {"refund": "a=b"}
    for arguments, message in {
        (): "at least one column",
        ("-m", "a:b", "-s", "file://missing.txt"): "Cannot read missing.txt",
        ("-m", "a:b", "--http-text-path", "text"): "need a column that is a URL",
    }.items():
        with pytest.raises(InvalidInputError, match=message):
            parse_command(Path("set.csv"), *arguments)


def test_exported_experiment_file_repeats_the_run(lab, tmp_path):
    directory = shutil.copytree(EXAMPLES / "support-bot", tmp_path / "bot")
    first_path, second_path = tmp_path / "first.json", tmp_path / "second.json"
    exported_path = directory / "exported.yaml"

    result = lab.run_command(
        "run", directory / "experiment.yaml", "-o", first_path, "-o", exported_path
    )
    (directory / "conversations.jsonl").unlink()
    repeated_result = lab.run_command("run", exported_path, "-o", second_path)

    assert (result.returncode, repeated_result.returncode) == (0, 0), (
        result.stderr + repeated_result.stderr
    )
    assert "  user: Where is order A17?\n  tools: get_order" in result.stderr
    assert "cases:" in exported_path.read_text()
    expected = [["passed", outcome] for outcome in ("passed", "passed", "failed", "passed")]
    assert read_outcomes(first_path) == read_outcomes(second_path) == expected


def test_promptfoo_configuration_runs_against_its_address(lab, tmp_path, mock_provider, echo_model):
    grader, _ = add_grader_model(mock_provider)
    grader_provider = {
        "id": f"openai:chat:{grader.id}",
        "config": {"apiBaseUrl": mock_provider.url},
    }
    config = {
        "defaultTest": {
            "options": {"provider": grader_provider},
            "assert": [{"type": "llm-rubric", "value": "Is polite"}],
        },
        "prompts": ["Say {{word}}"],
        "providers": [
            {"id": f"openai:chat:{echo_model.id}", "config": {"apiBaseUrl": mock_provider.url}},
            "file://provider.py",
        ],
        "tests": [
            {"vars": {"word": "catalogue"}, "assert": [{"type": "contains", "value": "cat"}]},
            {"vars": {"word": "b"}, "assert": [{"type": "python", "value": "output.isupper()"}]},
            {"vars": {"word": "c", "spare": 1}},
        ],
    }
    (path := tmp_path / "promptfooconfig.json").write_text(json.dumps(config))
    source = "def call_api(prompt, options, context):\n    return {'output': prompt.upper()}"
    (tmp_path / "provider.py").write_text(source)

    providers = lab.api.request_json("GET", "/api/providers")["items"]
    dry_run = lab.run_command("run", path, "--dry-run")
    assert "user: Say catalogue" in dry_run.stderr
    assert "no price for 127-0-0-1" in dry_run.stderr
    assert len(lab.api.request_json("GET", "/api/providers")["items"]) == len(providers)

    result = lab.run_command("run", path, "--out", tmp_path / "results.json")
    for provider in lab.api.request_json("GET", "/api/providers")["items"]:
        if provider["name"].startswith("127-0-0-1"):
            lab.api.request_json("DELETE", f"/api/providers/{provider['name']}")
    assert "columns" in lab.api.request_json("GET", "/api/experiment-file-schema")["properties"]

    assert (result.returncode, len(grader.requests)) == (1, 6), result.stderr
    assert read_outcomes(tmp_path / "results.json") == [
        ["passed", "failed"],
        ["failed", "passed"],
        ["passed", "passed"],
    ]
