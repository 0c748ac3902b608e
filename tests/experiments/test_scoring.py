"""Adding a check to the saved answers of an experiment."""

import pytest

from tests.support.experiments import (
    add_blocking_model,
    add_grader_model,
    build_numbered_cases,
    get_last_prompt,
    run_experiment,
    start_experiment,
)
from tests.support.mock_provider import ErrorResponse, Gate
from tests.support.waiting import wait_until
from tests.usage.support import set_model_price


def test_added_check_scores_saved_answers_once_without_generating(api, mock_provider, echo_model):
    failing_model = mock_provider.add_model(ErrorResponse(400, "Refused"))
    checks = [{"kind": "contains", "value": "Q", "literal": True}]
    experiment = run_experiment(
        api, build_numbered_cases(20), echo_model, failing_model, checks=checks
    )

    for _ in range(2):
        state = experiment.add_check_and_wait(kind="contains", value="Q1", literal=True)

    assert (state["status"], len(state["design"]["checks"])) == ("finished", 2)
    assert (len(echo_model.requests), len(failing_model.requests)) == (20, 20)
    columns = experiment.request_json("GET", "/summary")["columns"]
    assert [
        [(rate["passed"], rate["failed"], rate["errors"]) for rate in rates]
        for rates in ([column["pass_rate"], *column["checks"]] for column in columns)
    ] == [[(11, 9, 0), (20, 0, 0), (11, 9, 0)], [(0, 0, 20)] * 3]


def test_cell_has_not_passed_while_its_added_check_is_pending(api, mock_provider, echo_model):
    checks = [{"kind": "equals", "value": "Q0"}]
    experiment = run_experiment(api, build_numbered_cases(2), echo_model, checks=checks)
    _, check = add_grader_model(mock_provider, gate := Gate())

    state = experiment.request_json("POST", "/checks", check)

    assert (state["status"], state["progress"]["pending_scores"]) == ("running", 2)
    assert experiment.list_outcomes() == [["unchecked"], ["failed"]]
    gate.set()
    assert experiment.wait_until_ended()["progress"]["pending_scores"] == 0
    assert experiment.list_outcomes() == [["passed"], ["failed"]]


def test_check_added_to_cancelled_run_starts_no_generation(api, mock_provider):
    model = add_blocking_model(mock_provider, 2)
    experiment = start_experiment(api, build_numbered_cases(4), model, concurrency=1)
    wait_until(lambda: len(model.requests) == 3)
    experiment.request_json("POST", "/cancel")

    state = experiment.add_check_and_wait(kind="equals", value=get_last_prompt(model.requests[1]))

    assert (state["status"], len(model.requests)) == ("cancelled", 3)
    outcomes = [outcome for [outcome] in experiment.list_outcomes()]
    assert [outcomes[int(get_last_prompt(body)[1])] for body in model.requests] == [
        *("failed", "passed", None)
    ]
    assert outcomes.count(None) == 2


def test_check_added_during_run_scores_saved_and_later_cells(api, mock_provider):
    model = add_blocking_model(mock_provider, 2)
    experiment = start_experiment(api, build_numbered_cases(4), model, concurrency=1)
    experiment.wait_for_cells(2)

    experiment.request_json("POST", "/checks", {"kind": "regex", "value": "[13]"})

    wait_until(lambda: experiment.get_state()["progress"]["pending_scores"] == 0)
    assert sum(row in (["passed"], ["failed"]) for row in experiment.list_outcomes()) == 2
    model.gate.set()
    assert experiment.wait_until_ended()["status"] == "finished"
    assert experiment.list_outcomes() == [["failed"], ["passed"]] * 2
    assert len(model.requests) == 4


@pytest.mark.parametrize(
    ("check", "expected_message"),
    [
        ({"kind": "contains"}, "needs a value"),
        ({"kind": "contains", "value": "{{absent}}"}, "not a column"),
        ({"kind": "regex", "value": "("}, "not a regular expression"),
        ({"kind": "judge", "model_name": "test:unpriced"}, "A cap needs the price"),
    ],
)
def test_invalid_check_is_not_added(api, echo_model, check, expected_message):
    free_model = set_model_price(api, echo_model, 0)
    experiment = run_experiment(api, build_numbered_cases(1), free_model, cap_usd=1)
    response = api.post(f"/api/experiments/{experiment.id}/checks", json=check)
    assert (response.status_code, expected_message in response.text) == (422, True)
    assert experiment.get_state()["design"]["checks"] == []


def test_seventeenth_check_is_rejected(api, echo_model):
    checks = [{"kind": "contains", "value": "Q0" + " " * count} for count in range(17)]
    experiment = run_experiment(api, build_numbered_cases(1), echo_model, checks=checks[:16])
    response = api.post(f"/api/experiments/{experiment.id}/checks", json=checks[16])
    assert "may have 16 checks" in response.text
    assert experiment.list_outcomes() == [["passed"]]


def test_auto_asks_its_judge_only_about_open_short_answers_that_fail(api, mock_provider):
    grader, _ = add_grader_model(mock_provider)
    tools = [{"type": "function", "function": {"name": "search"}}]
    log = [{"role": "user", "content": "Oslo?"}, {"role": "assistant", "content": "yes"}]
    cases = [
        {"prompt": "Where?", "expected": "Bombay"},
        {"prompt": "Which city?", "expected": "Mumbai"},
        {"prompt": "Is it?", "expected": "yes"},
        {"prompt": "Lima or Cusco?", "expected": "Lima"},
    ]
    model, checks = mock_provider.add_model("Mumbai"), [{"kind": "auto", "model_name": grader.name}]

    outcomes = run_experiment(api, cases, model, checks=checks).list_outcomes()
    # A column's expected answer is checked even if the log has the same text.
    logged_cases = [{"messages": log, "tools": tools, "expected": "yes"}]
    outcomes += run_experiment(api, logged_cases, model, checks=[{"kind": "auto"}]).list_outcomes()

    assert outcomes == [["passed"], ["passed"], ["failed"], ["failed"], ["failed"]]
    assert len(grader.requests) == 1
