"""Tests samples, the execution order, per-column templates, files and the preview."""

import random
from base64 import b64encode

import pytest

from abreast.cli.run.plan_report import format_run_plan
from abreast.experiments.models import Estimate, NewExperiment, PromptSet
from tests.library.support import create_user
from tests.support.experiments import (
    build_experiment_body,
    build_numbered_cases,
    get_last_prompt,
    run_experiment,
)

IMAGE_URL = "data:image/png;base64," + b64encode(b"\x89PNG\r\n\x1a\n" + bytes(32)).decode()


def test_limit_takes_a_nested_random_sample_in_any_file_order(lab, echo_model):
    user, other_user = create_user(lab), create_user(lab)

    def run_sample(cases, **fields):
        echo_model.requests.clear()
        experiment = run_experiment(user, cases, echo_model, concurrency=1, **fields)
        return experiment, list(map(get_last_prompt, echo_model.requests))

    cases = build_numbered_cases(200)
    experiment, prompts = run_sample(cases, limit=20)

    rows = experiment.list_rows()
    positions = [row["position"] for row in rows]
    assert [row["turns"][0] for row in rows] == [f"Q{position}" for position in positions]
    assert positions == sorted(int(prompt[1:]) for prompt in prompts)
    assert 1 <= sum(position < 50 for position in positions) <= 10
    assert run_sample(random.Random(1).sample(cases, 200), limit=5)[1] == prompts[:5]
    assert run_sample(cases, limit=5, seed=1)[1] != prompts[:5]
    prompt_id = rows[7]["cells"][0]["answers"][0]["prompt_id"]
    ballot = user.request_json("GET", f"/api/prompts/{prompt_id}/ballot")
    assert ballot["prompt"] == rows[7]["turns"][0]
    assert other_user.post("/api/import", content=user.get("/api/export").content).is_success
    imported = other_user.request_json("GET", "/api/experiments")["items"][-1]
    grid = other_user.request_json("GET", f"/api/experiments/{imported['id']}/rows")
    assert [row["position"] for row in grid["items"]] == positions


def test_cases_with_one_request_stay_separate_samples_under_reuse(api, mock_provider):
    model = mock_provider.add_counting_model("A")
    cases = [{"prompt": "Same", "colour": colour} for colour in ("red", "red", "blue")]
    first = run_experiment(api, cases, model, concurrency=1)

    second = run_experiment(api, cases, model, reuse=True)

    assert second.list_answer_contents() == first.list_answer_contents()
    assert sorted(first.list_answer_contents()) == [[["A1"]], [["A2"]], [["A3"]]]
    assert len(model.requests) == 3


def test_columns_have_their_own_templates_which_the_preview_shows(api, echo_model):
    cases = [
        {"prompt": f"Q{number}", "expected": f"Q{number}", "system": "Own", "hint": "H", "x": "1"}
        for number in range(2)
    ]
    column = {"model_name": echo_model.name}
    columns = column | {"prompts": ["{{hint}}", "{{prompt}}!"], "context_text": "New"}, column
    fields = {"checks": [{"kind": "equals"}]}
    body = build_experiment_body(api, cases, *columns, **fields)

    estimate = api.request_json("POST", "/api/experiments/estimate", body, case=1)

    assert (estimate["unused_columns"], estimate["answers"], echo_model.requests) == (["x"], 6, [])
    previews = estimate["preview"]["columns"]
    assert [[item["content"] for item in preview["messages"]] for preview in previews] == [
        ["New", "H"],
        ["Own", "Q1"],
    ]
    assert api.post("/api/experiments/estimate?case=2", json=body).status_code == 422

    experiment = run_experiment(api, cases, *columns, **fields)

    sent_messages = [request["messages"] for request in echo_model.requests]
    assert all(preview["messages"] in sent_messages for preview in previews)
    row = experiment.list_rows()[1]
    assert (row["turns"], row["column_turns"]) == (["Q1"], [["H", "Q1!"], None])
    assert experiment.list_outcomes() == [["failed", "passed"]] * 2
    chats = experiment.open_session(1)["chats"]
    assert [[item["content"] for item in api.list_messages(chat)][-2:] for chat in chats] == [
        ["Q1!", "Q1!"],
        ["Q1", "Q1"],
    ]


@pytest.mark.parametrize(
    ("column", "expected_message"),
    [
        ({"prompts": ["Answer briefly."]}, "{{prompt}}"),
        ({"prompts": ["{{absent}}"]}, "not a column"),
        ({"model_name": "logged"}, "no logged answers"),
    ],
)
def test_column_that_cannot_ask_or_answer_is_rejected(api, echo_model, column, expected_message):
    body = build_experiment_body(
        api, build_numbered_cases(1), {"model_name": echo_model.name} | column
    )
    response = api.post("/api/experiments", json=body)
    assert (response.status_code, expected_message in response.text) == (422, True)


def test_auto_without_a_judge_warns_or_is_rejected(api, mock_provider):
    model = mock_provider.add_model("7")
    cases = [{"prompt": "When?", "expected": "We are open from nine to five."}, {"prompt": "Hi"}]
    body = build_experiment_body(api, cases, model, checks=[{"kind": "auto"}])
    for path in ("/api/experiments/estimate", "/api/experiments"):
        response = api.post(path, json=body)
        assert (response.status_code, "can score no case" in response.text) == (422, True)
    assert api.post("/api/experiments/estimate?assume_judge=true", json=body).status_code == 200
    assert not model.requests

    cases.append({"prompt": "How many?", "expected": "7"})
    for check in ({"kind": "auto"}, {"kind": "auto", "model_name": model.name}):
        body = build_experiment_body(api, cases, model, checks=[check])
        lines = format_run_plan(
            PromptSet.model_validate(api.request_json("GET", f"/api/prompt-sets/{body['set_id']}")),
            NewExperiment.model_validate(body),
            Estimate.model_validate(api.request_json("POST", "/api/experiments/estimate", body)),
            [],
            is_brief=True,
        )
        has_warning = "1 case will be paid for but left unchecked" in "".join(lines)
        assert has_warning == ("model_name" not in check)


def test_files_reach_the_model_and_count_in_the_estimate(api, mock_provider):
    model = mock_provider.add_model("Seen")
    cases = [{"prompt": "What is it?", "image": IMAGE_URL, "expected": "7"}]
    body = build_experiment_body(api, cases, model, checks=[{"kind": "auto"}])

    estimate = api.request_json("POST", "/api/experiments/estimate", body)
    experiment = run_experiment(api, cases, model)

    assert (estimate["columns"][0]["input_tokens"] > 1000, estimate["auto_checks"]) == (
        *(True, {"number": 1}),
    )
    assert get_last_prompt(model.requests[0]) == [
        {"type": "image_url", "image_url": {"url": IMAGE_URL}},
        {"type": "text", "text": "What is it?"},
    ]
    rows = api.request_json("GET", f"/api/sessions/{experiment.open_session()['id']}/rows")
    assert len(rows["items"][0]["prompt"]["attachments"]) == 1


@pytest.mark.parametrize("reuse", [False, True])
def test_estimate_does_not_count_logged_answers(api, echo_model, reuse):
    cases = build_numbered_cases(3, response="Logged")
    body = build_experiment_body(api, cases, {"model_name": "logged"}, echo_model, reuse=reuse)
    estimate = api.request_json("POST", "/api/experiments/estimate", body)
    assert (estimate["cells"], estimate["answers"], estimate["reused_answers"]) == (6, 3, 0)
