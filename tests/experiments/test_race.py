"""Runs races through the server."""

from uuid import uuid4

import pytest

from abreast.cli.run.report import list_threshold_failures
from abreast.experiments.models import Experiment as ExperimentState
from abreast.experiments.result_models import Summary
from tests.library.support import create_user
from tests.support.experiments import (
    build_experiment_body,
    build_numbered_cases,
    get_last_prompt,
    run_experiment,
    start_experiment,
)
from tests.support.mock_provider import Gate
from tests.support.waiting import wait_until
from tests.usage.support import set_model_price

CHECKS = [{"kind": "contains", "value": "yes"}]
RACE = {"race": True}


def add_rate_model(mock_provider, pass_count, *first_steps):
    """Add a model that passes `pass_count` of every ten numbered cases."""
    return mock_provider.add_model(
        lambda body: [*first_steps, "yes" if int(get_last_prompt(body)[-1]) < pass_count else "no"]
    )


def test_race_waits_for_a_slow_column_and_stops_beaten_ones(lab, mock_provider):
    api, gate = create_user(lab), Gate()
    models = [add_rate_model(mock_provider, 5), add_rate_model(mock_provider, 0)]
    models.append(add_rate_model(mock_provider, 9, gate))
    experiment = start_experiment(
        api, build_numbered_cases(300), *models, checks=CHECKS, decision=RACE, concurrency=3
    )
    experiment.wait_for_cells(6)
    wait_until(lambda: experiment.get_state()["race"])
    experiment.request_json("POST", "/cancel")
    assert [len(model.requests) for model in models[:2]] == [3, 3]

    gate.set()
    state = experiment.resume_and_wait()

    race, request_counts = state["race"], [len(model.requests) for model in models]
    assert (state["status"], race["winner"], race["is_ended"]) == ("finished", 2, True)
    assert [column["reason"] for column in race["columns"]] == ["beaten", "beaten", "decided"]
    case_counts = [column["cases"] for column in race["columns"]]
    assert case_counts[1] < case_counts[0] == case_counts[2] < 60
    assert all(
        0 <= sent - used <= 7 for sent, used in zip(request_counts, case_counts, strict=True)
    )
    summaries = experiment.request_json("GET", "/summary")["columns"]
    assert summaries[1]["race_stop"] == f"beaten after {case_counts[1]} cases"
    comparison = experiment.request_json("GET", "/comparison")
    assert (comparison["recommended"], comparison["is_complete"]) == (2, True)
    assert "won the race: it is better than" in comparison["recommendation"]
    assert [item["cases"] for item in comparison["items"]] == case_counts[1:]
    assert "(joint 95% interval " in comparison["recommendation"]
    assert "so that both hold together" in comparison["method"]
    assert 0 < comparison["items"][1]["low"] < 0.05  # The interval has just excluded 0.

    beaten = comparison["items"][0]
    assert (beaten["is_beaten"], beaten["conclusion"]) == (True, "undecided")
    assert "was beaten in the race, and was " in beaten["text"]
    assert any("can still include zero" in note for note in comparison["notes"])
    exports = {
        name: api.get(f"/api/experiments/{state['id']}/export", params={"format": name}).text
        for name in ("html", "markdown", "junit")
    }
    assert (">Beaten<" in exports["html"], ">Undecided<" in exports["html"]) == (True, False)
    assert ("| beaten |" in exports["markdown"], "<failure" in exports["junit"]) == (True, False)
    summary = Summary.model_validate(experiment.request_json("GET", "/summary"))
    assert list_threshold_failures(ExperimentState.model_validate(state), summary, None) == []

    assert experiment.resume_and_wait()["race"] == race
    # Every answer fails this check, which leaves the race undecided, but it generates nothing.
    experiment.request_json("POST", "/checks", {"kind": "contains", "value": "never"})
    state = experiment.wait_until_ended()
    assert (state["status"], state["race"]["winner"]) == ("halted", None)
    assert "Resume" in state["notice"]
    assert [len(model.requests) for model in models] == request_counts


def test_race_finds_the_cheapest_column_on_whole_conversations(lab, mock_provider):
    api = create_user(lab)
    models = [add_rate_model(mock_provider, count) for count in (8, 8, 0, 8)]
    for model, price in zip(models, (0.05, 0.02, 0.01, 0.09), strict=True):
        set_model_price(lab.api, model, price)
    cases = [
        {"prompt": f"Q{number}", "conversation_id": f"C{number % 101}"} for number in range(202)
    ]
    decision = RACE | {"goal": "cheapest", "margin": 0.2}

    experiment = run_experiment(api, cases, *models, checks=CHECKS, decision=decision)

    race = experiment.get_state()["race"]
    reasons = [column["reason"] for column in race["columns"]]
    assert (race["winner"], reasons) == (1, ["decided", "no_worse", "worse", "costs_more"])
    assert all(column["cases"] % 2 == 0 and column["cases"] < 100 for column in race["columns"])
    comparison = experiment.request_json("GET", "/comparison")
    assert (comparison["recommended"], comparison["gate"]) == (1, None)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"decision": RACE}, "two columns and a check"),
        ({"decision": RACE | {"against": str(uuid4())}, "checks": CHECKS}, "one of its columns"),
    ],
)
def test_impossible_race_is_refused(lab, echo_model, fields, message):
    body = build_experiment_body(lab.api, build_numbered_cases(1), echo_model, echo_model, **fields)
    response = lab.api.post("/api/experiments", json=body)
    assert response.is_client_error
    assert message in response.text
