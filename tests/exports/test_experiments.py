import json

import pytest

from tests.exports.support import export_session, import_sessions, normalize_ids, post_import
from tests.exports.test_invalid_archives import UNKNOWN_ID, apply_changes, get_import_error
from tests.library.support import create_user
from tests.support.experiments import (
    Experiment,
    build_numbered_cases,
    run_experiment,
    start_experiment,
)
from tests.support.mock_provider import Gate
from tests.support.waiting import wait_until
from tests.votes.support import cast_vote, get_ballot

CHECKS = [{"kind": "contains"}]


def get_only_experiment(api):
    [item] = api.request_json("GET", "/api/experiments")["items"]
    return Experiment(api, item["id"])


@pytest.fixture(scope="module")
def experiment(lab, mock_provider):
    """An experiment with a vote on its first row, and a session copied from its second."""
    api, models = (
        create_user(lab),
        [mock_provider.add_model("Left"), mock_provider.add_model("Right")],
    )
    experiment = run_experiment(
        api, build_numbered_cases(2, expected="Left"), *models, checks=CHECKS
    )
    ballot = get_ballot(api, *experiment.request_json("GET", "/next-vote")["prompt_ids"])
    cast_vote(api, ballot, "tie", among=[answer["key"] for answer in ballot["answers"]])
    api.request_json("DELETE", f"/api/chats/{experiment.open_session(1)['chats'][0]['id']}")
    return experiment


def test_experiment_imports_for_another_user_with_results_and_votes(lab, experiment):
    source_api, target_api = experiment.api, create_user(lab)
    file = source_api.get("/api/export")

    [imported_session] = import_sessions(target_api, file.content)

    results = [
        json.dumps(version.request_json("GET", "/export"))
        for version in (experiment, get_only_experiment(target_api))
    ]
    assert normalize_ids(results[0]) == normalize_ids(results[1])
    assert normalize_ids(target_api.get("/api/export").text)[3:] == normalize_ids(file.text)[3:]
    assert target_api.request_json("GET", "/api/ranking", blind=True)["votes"] == 1
    assert imported_session["experiment_row"] == 1

    import_sessions(target_api, file.content)
    reimported_export = target_api.request_json("GET", "/api/export")
    section_names = ("prompt_sets", "prompt_cases", "experiments", "votes")
    assert [len(reimported_export[name]) for name in section_names] == [1, 2, 2, 1]


def test_single_row_exports_as_ordinary_session(experiment, other_user_api):
    file = export_session(experiment.api, {"id": experiment.list_rows()[1]["session_id"]})
    [imported_session] = import_sessions(other_user_api, file.content)
    assert (imported_session["experiment_id"], len(imported_session["chats"])) == (None, 1)


def test_running_experiment_imports_as_cancelled_and_can_resume(lab, mock_provider):
    source_api, target_api, gate = create_user(lab), create_user(lab), Gate()
    model = mock_provider.add_model(lambda body: [*[gate] * (len(body["messages"]) > 1), "Said"])
    running_experiment = start_experiment(source_api, [{"turns": ["One", "Two"]}], model)
    wait_until(lambda: len(model.requests) == 2)
    file = source_api.get("/api/export").content
    running_experiment.request_json("POST", "/cancel")
    gate.set()

    post_import(target_api, file).raise_for_status()

    imported_experiment = get_only_experiment(target_api)
    assert imported_experiment.get_state()["status"] == "cancelled"
    assert (
        imported_experiment.resume_and_wait()["status"],
        imported_experiment.list_answer_contents(),
    ) == (
        "finished",
        [[["Said", "Said"]]],
    )
    assert len(model.requests) == 3


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"prompt_sets": []}, "prompt set is missing"),
        ({"prompt_cases.1": ...}, "miscounts its cases"),
        ({"prompt_cases.0.cells": {}}, "empty prompt"),
        ({"experiments": []}, "experiment is missing"),
        ({"experiments.0.status": "running"}, "experiments[0]: status"),
        ({"experiments.0.case_positions": [9]}, "case_positions"),
        ({"sessions.0.experiment_row": 2}, "not one of its experiment's"),
        ({"experiment_cells.0.scored_checks": 3}, "not the design's"),
        ({"cell_answers.0": ...}, "lacks an answer"),
        ({"cell_answers.0.turn": 1}, "count up from turn 0"),
        ({"cell_answers.0.setup_id": UNKNOWN_ID}, "set-up is missing"),
        ({"cell_scores.0.check_index": 1}, "scored_checks"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_experiment_archive_is_rejected(
    experiment, other_user_api, changes, expected_message
):
    archive = experiment.api.request_json("GET", "/api/export")
    assert expected_message in get_import_error(other_user_api, apply_changes(archive, changes))
