"""Tests the baseline, the gates and the follow-up runs of `abreast run`."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from abreast.cli.run.decision_report import build_follow_up
from abreast.cli.run.exit_status import determine_exit_code
from abreast.core.errors import InvalidInputError
from abreast.experiments.comparison.models import Difference, Gate, GateResult
from abreast.experiments.decision_settings import DecisionSettings
from abreast.experiments.models import Experiment, Progress
from abreast.exports.ci.differences import format_difference
from tests.experiment_files.test_command import EXAMPLES, parse_command
from tests.support.experiments import encode_jsonl

EXPERIMENT_ID = "0a000000-0000-4000-8000-000000000001"
UNSAFE_TEXT = "@octocat #1 | <img src=x> [a](https://a.example) www.a.example ``` \x1b[31m \uffff"


def count_junit_failures(path):
    root = ElementTree.parse(path).getroot()
    for element in (root, *root):
        assert [int(element.get(name)) for name in ("tests", "failures", "errors")] == [
            len(element.findall(f".//{tag}")) for tag in ("testcase", "failure", "error")
        ]
    return int(root.get("failures")) + int(root.get("errors"))


def test_baseline_and_gate_options_override_the_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file = shutil.copytree(EXAMPLES / "ci", Path("ci")) / "experiment.yaml"
    text = file.read_text()

    def parse_baseline(*arguments):
        baseline = parse_command(file, *arguments).definition.baseline
        return baseline.model_dump(mode="json", exclude_none=True)

    assert parse_baseline("--baseline", "2") == {"column": 2}
    assert parse_baseline("--baseline", "a.json", "--baseline-column", "1") == {
        "file": "a.json",
        "column": 1,
    }
    assert parse_baseline("--baseline", f"http://127.0.0.1:9/experiments/{EXPERIMENT_ID}") == {
        "experiment": EXPERIMENT_ID
    }
    file.write_text(text.replace("baseline: current", "baseline: main.json"))
    assert parse_baseline() == {"file": "ci/main.json"}
    file.write_text(text.replace("baseline: current", "baseline: 2"))
    assert parse_baseline("-m", "candidate", "-m", "a:b") == {"column": "candidate"}
    arguments = "--no-fail-on-regression", "--min-tag-pass-rate", "a=b=0.5"
    assert parse_command(file, *arguments).definition.gates.model_dump(exclude_defaults=True) == {
        "tags": ["billing"],
        "must_pass_tags": ["critical"],
        "min_tag_pass_rates": {"a=b": 0.5},
    }
    for arguments in ("--margin=nan", "--margin=100", "--goal=fast", "--baseline-column=1"):
        with pytest.raises(InvalidInputError, match=arguments[2:].partition("=")[0]):
            parse_command(file, arguments)


@pytest.mark.parametrize(
    ("rules", "status", "errors", "failed_rule", "expected"),
    [
        ({}, "finished", 0, None, 1),
        ({}, "finished", 1, None, 3),
        ({"must_pass_tags": ["a"]}, "finished", 0, None, 0),
        ({"must_pass_tags": ["a"]}, "finished", 1, None, 3),
        ({"fail_on_regression": True}, "finished", 1, None, 0),
        ({"fail_on_regression": True}, "finished", 1, "must_pass", 1),
        ({"fail_on_regression": True}, "capped", 0, None, 3),
        ({"require_no_worse": True}, "finished", 0, "complete", 3),
    ],
)
def test_exit_code_with_failed_cells(rules, status, errors, failed_rule, expected):
    state = Experiment.model_construct(
        status=status,
        decision=DecisionSettings(gate=rules),
        progress=Progress.model_construct(errors=errors, unchecked=0),
    )
    results = [GateResult.model_construct(rule=failed_rule, passed=not failed_rule)]
    gate = Gate.model_construct(passed=not failed_rule, results=results)

    exit_code = determine_exit_code(state, gate, is_below_threshold=True, is_interrupted=False)

    assert exit_code == expected


def test_score_interval_has_the_decimals_of_its_width():
    score = Difference(cases=9, difference=0.002, low=-0.00031, high=0.0043, conclusion="undecided")
    assert format_difference("", score, is_rate=False).interval == "+0.0020 (−0.0003 to +0.0043)"


def test_follow_up_replaces_earlier_ones_and_omits_credentials():
    arguments = ["run", "a b.csv", "--fresh", "--add-repeats", "2", "-m", "a:b"]

    assert build_follow_up(arguments, ["--recheck"]).endswith("run 'a b.csv' -m a:b --recheck")
    for secret in (["--http-header", "Key: secret"], ["-m", "http://127.0.0.1:9/?key=secret"]):
        assert "secret" not in build_follow_up([*arguments, *secret], ["--recheck"])


def test_gate_against_a_results_file_that_the_run_replaces(lab, tmp_path, mock_provider):
    def build_reply(body):
        is_broken = len(body["messages"]) > 1 and int(body["messages"][-1]["content"]) < 16
        return [UNSAFE_TEXT * 40 if is_broken else "yes"]

    model = mock_provider.add_model(build_reply)
    cases = [{"prompt": str(n), "expected": "yes" if n < 23 else "no"} for n in range(24)]
    (tmp_path / "set.jsonl").write_text(encode_jsonl(cases))
    column = {"name": "- @team | <b>www.a.example #1", "model": model.name}
    experiment = {"set": "set.jsonl", "columns": [column], "checks": ["equals"]}
    (file := tmp_path / "experiment.json").write_text(json.dumps(experiment))
    baseline, junit, comment = (tmp_path / name for name in ("main.json", "out.xml", "out.md"))
    plain = "run", file, "-o", baseline, "-o", junit, "-o", comment
    gated = *plain, "-s", "Changed.", "--baseline", baseline, "--fail-on-regression"

    refused = lab.run_command(*gated)
    assert (refused.returncode, model.requests) == (2, []), refused.stderr
    assert (lab.run_command(*plain).returncode, count_junit_failures(junit)) == (1, 1)

    misspelled = lab.run_command(*gated, "--gate-tag", "biling")
    assert (misspelled.returncode, len(model.requests)) == (2, 24), misspelled.stderr

    # The last run of the unchanged command is the baseline, so it is not compared with itself.
    extension = lab.run_command("run", file, "--baseline", baseline, "--add-repeats", "1")
    assert (extension.returncode, "the baseline itself" in extension.stderr) == (2, True)

    result = lab.run_command(*gated)
    assert (result.returncode, count_junit_failures(junit)) == (1, 1), result.stderr
    assert "0 fixed, 16 broken" in result.stdout
    assert "\x1b" not in result.stdout
    assert f"/experiments/{json.loads(baseline.read_text())['experiment']['id']}\n" in result.stderr
    tokens = MarkdownIt("commonmark").enable("table").parse(comment.read_text())
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} == {"text", "strong_open", "strong_close"}
    assert not any(text in child.content for child in inline for text in ("@t", "#1", "www."))
    assert sum(token.type == "fence" and "@octocat" in token.content for token in tokens) >= 16
    assert sum(token.type == "td_open" and token.level == 3 for token in tokens) == 10

    # The extension is still compared with the first run. The margin tolerates the drop.
    extended = lab.run_command(*gated, "--add-repeats", "1", "--recheck", "--margin", "99")
    assert (extended.returncode, count_junit_failures(junit)) == (0, 0), extended.stderr
    assert "(broken, confirmed)" in extended.stdout
    assert len(model.requests) == 3 * 24 + 2 * 3 * 16
