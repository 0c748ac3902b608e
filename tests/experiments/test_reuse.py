"""Taking answers and judge scores from earlier experiments."""

import pytest

from tests.library.support import create_user
from tests.support.experiments import (
    add_grader_model,
    build_experiment_body,
    build_numbered_cases,
    run_experiment,
)
from tests.support.mock_provider import ErrorResponse
from tests.usage.support import set_model_price


def estimate_experiment(api, cases, *columns, **fields):
    body = build_experiment_body(api, cases, *columns, **fields)
    return api.request_json("POST", "/api/experiments/estimate", body)


def test_changing_one_column_costs_one_column(lab, mock_provider):
    api, cases = create_user(lab), build_numbered_cases(30)
    kept, replaced, added = (
        set_model_price(lab.api, mock_provider.add_counting_model(label)) for label in "abc"
    )
    grader, check = add_grader_model(mock_provider)
    set_model_price(lab.api, grader)
    original = run_experiment(api, cases, kept, replaced, checks=[check])
    original_contents = [row[0] for row in original.list_answer_contents()]

    estimate = estimate_experiment(api, cases, kept, added, checks=[check], reuse=True)
    experiment = run_experiment(api, cases, kept, added, checks=[check], reuse=True)
    original.request_json("DELETE")

    assert [len(model.requests) for model in (kept, added, grader)] == [30, 30, 90]
    assert [row[0] for row in experiment.list_answer_contents()] == original_contents
    assert experiment.list_outcomes() == [["passed", "passed"]] * 30
    assert experiment.get_state()["spent_usd"] == 60
    columns = experiment.request_json("GET", "/summary")["columns"]
    assert [(column["reused"], column["cost_usd"]) for column in columns] == [(30, 30), (0, 30)]
    assert (estimate["answers"], estimate["reused_answers"]) == (30, 30)
    assert [part["output_tokens"] for part in estimate["columns"] + estimate["judges"]] == [
        *(0, 30 * 400, 30 * 150)
    ]


def test_repeats_and_identical_columns_stay_independent_samples(api, mock_provider):
    model, cases = mock_provider.add_counting_model("a"), build_numbered_cases(1)
    original = run_experiment(api, cases, model, repeats=2).list_answer_contents()

    rows = run_experiment(api, cases, model, model, repeats=3, reuse=True).list_answer_contents()

    assert [[row[0]] for row in rows[:2]] == original
    assert len({cell[0] for row in rows for cell in row}) == len(model.requests) == 6


def test_conversation_is_reused_up_to_its_first_different_turn(api, mock_provider):
    model = mock_provider.add_counting_model("a")
    run_experiment(api, [{"turns": ["One", "Two", "Three"]}], model)
    run_experiment(api, [{"turns": ["One", "Other"]}], model)

    experiment = run_experiment(api, [{"turns": ["One", "Two", "New"]}], model, reuse=True)

    answers = experiment.list_rows()[0]["cells"][0]["answers"]
    assert [(answer["content"], answer["reused"]) for answer in answers] == [
        *(("a1", True), ("a2", True), ("a6", False))
    ]
    assert [text for _, text in model.get_request_messages()] == ["One", "a1", "Two", "a2", "New"]


@pytest.mark.parametrize(
    ("column_change", "expected_count"),
    [
        ({"context_text": "In {{language}}", "title": "Renamed"}, 1),
        ({"context_text": "In French"}, 0),
        ({"settings": {"temperature": 0}}, 0),
        ({"tools": ["notes"]}, 0),
    ],
)
def test_only_an_identical_rendered_setup_is_reused(api, echo_model, column_change, expected_count):
    cases = build_numbered_cases(1, language="Welsh")
    column = {"model_name": echo_model.name, "context_text": "In Welsh"}
    run_experiment(api, cases, column)
    estimate = estimate_experiment(api, cases, column | column_change, reuse=True)
    assert estimate["reused_answers"] == expected_count


def test_errors_and_other_users_answers_are_not_reused(api, other_user_api, mock_provider):
    model = mock_provider.add_model(
        lambda _: [ErrorResponse(400, "Refused") if len(model.requests) == 1 else "Fine"]
    )
    for user in (api, other_user_api, api):
        experiment = run_experiment(user, build_numbered_cases(1), model, reuse=True)
    assert (experiment.list_outcomes(), len(model.requests)) == ([["answered"]], 3)


def test_judge_grades_again_for_another_rubric_or_expected_answer(api, mock_provider, echo_model):
    grader, check = add_grader_model(mock_provider)
    request_counts = []
    for expected, rubric in [("A", "Short"), ("A", "Short"), ("B", "Short"), ("A", "Long")]:
        cases, checks = build_numbered_cases(1, expected=expected), [check | {"value": rubric}]
        run_experiment(api, cases, echo_model, checks=checks, reuse=True)
        request_counts.append(len(grader.requests))
    assert (request_counts, len(echo_model.requests)) == ([1, 1, 2, 3], 1)
