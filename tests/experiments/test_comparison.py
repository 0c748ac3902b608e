"""Compares experiments through the API. `test_recommendations.py` has the sentences' details."""

import json

import pytest

from tests.exports.support import import_sessions
from tests.support.experiments import (
    Experiment,
    build_experiment_body,
    get_last_prompt,
    run_experiment,
)

EQUALS = [{"kind": "equals"}]
CASES = [
    {"prompt": f"{number}", "expected": "yes", "tags": "low" if number < 12 else "high"}
    | {"must_pass": number in (0, 39)}
    for number in range(40)
]


def add_column(mock_provider, title, failing_numbers):
    """Return a model that answers `no` to the prompts in `failing_numbers`, and its column."""
    model = mock_provider.add_model(
        lambda body: ["no" if int(get_last_prompt(body)) in failing_numbers else "yes"]
    )
    return model, {"model_name": model.name, "title": title}


def upload_results(api, content, name="main.json"):
    return api.post("/api/results-files", params={"name": name}, content=content)


def start_follow_up(experiment, path, **options):
    follow_up = Experiment(experiment.api, experiment.request_json("POST", path, options)["id"])
    assert follow_up.wait_until_ended()["status"] == "finished"
    return follow_up


@pytest.fixture(scope="module")
def user_api(lab):
    return lab.add_user()


@pytest.fixture(scope="module")
def regression(api, user_api, mock_provider):
    """An experiment in which the cheaper `new` breaks cases 0 to 11, and fixes case 20."""
    failing_numbers = set(range(12))
    old, old_column = add_column(mock_provider, "old", {20})
    new, new_column = add_column(mock_provider, "new", failing_numbers)
    for model, price in ((old, 1000), (new, 250)):
        prices = {"input_price": price, "output_price": price}
        api.request_json("PUT", f"/api/models/{model.name}", prices)
    decision = {"gate": {"fail_on_regression": True, "tags": ["high"]}}
    experiment = run_experiment(
        user_api, CASES, old_column, new_column, checks=EQUALS, decision=decision
    )
    experiment.models, experiment.failing_numbers = (old, new), failing_numbers
    return experiment


def test_regression_is_concluded_gated_and_listed(regression):
    comparison = regression.request_json("GET", "/comparison")
    [item] = comparison["items"]
    assert (item["column"], item["cases"], item["fixed"], item["broken"]) == (1, 40, 1, 12)
    assert (item["difference"], item["cost_change"]) == pytest.approx((-11 / 40, -0.75))
    assert (item["conclusion"], comparison["recommended"]) == ("worse", 0)
    assert comparison["recommendation"].startswith("Keep old: new is worse than old by 27.5 points")
    summary = regression.request_json("GET", "/summary")["columns"][1]["pass_rate"]
    assert [item["results"][name] for name in ("rate", "low", "high")] == pytest.approx(
        [summary[name] for name in ("rate", "low", "high")]
    )
    assert [(tag["tag"], tag["cases"], tag["conclusion"]) for tag in item["tags"]] == [
        ("high", 28, "undecided"),
        ("low", 12, "worse"),
        ("must-pass", 2, "undecided"),
    ]
    gate = comparison["gate"]
    assert [(result["name"], result["passed"]) for result in gate["results"]] == [
        ("complete run", True),
        ("new: no regression", False),
        ("new: no regression on high", True),
        ("new: must pass", False),
    ]
    assert (gate["passed"], gate["false_alarm_rate"]) == (False, 0.05)

    page = regression.request_json("GET", "/comparison/cases", offset=11)
    assert [
        (case["prompt"], case["change"], case["baseline"]["text"], case["result"]["text"])
        for case in page["items"]
    ] == [("11", "broken", "yes", "no"), ("20", "fixed", "no", "yes")]
    assert regression.request_json("GET", "/comparison/cases", tag="high")["total"] == 1
    [case] = regression.request_json("GET", "/comparison/cases", show="must_pass")["items"]
    assert (case["case"], case["must_pass"], case["expected"]) == (0, True, "yes")

    for baseline in ("1", "new"):
        comparison = regression.request_json("GET", "/comparison", baseline=baseline)
        assert (comparison["items"][0]["conclusion"], comparison["recommended"]) == ("better", 0)


def test_recheck_labels_changes_and_leaves_the_estimate(regression):
    before = regression.request_json("GET", "/comparison")["items"][0]
    assert regression.request_json("POST", "/recheck/estimate", {"repeats": 2})["answers"] == 52
    regression.failing_numbers -= {3, 4}
    recheck = start_follow_up(regression, "/recheck", repeats=2)
    regression.failing_numbers |= {3, 4}
    after = regression.request_json("GET", "/comparison")["items"][0]
    assert after | {"recheck": None} == before
    assert after["recheck"]["text"] == (
        "In 2 new repeats, the change recurred in 10 of 12 broken cases and 1 of 1 fixed case."
    )
    cases = regression.request_json("GET", "/comparison/cases")["items"]
    assert [case["case"] for case in cases if case["recheck"] != "confirmed"] == [3, 4]
    assert recheck.request_json("GET", "/comparison")["recommended"] is None


def test_recheck_of_an_unchanged_setup_confirms_drift(user_api, mock_provider):
    failing_numbers = set()
    _, column = add_column(mock_provider, "bot", failing_numbers)
    before = run_experiment(user_api, CASES[:4], column, checks=EQUALS)
    failing_numbers |= {1, 2}
    decision = {"against": before.get_state()["id"]}
    renamed = column | {"title": "renamed"}
    after = run_experiment(user_api, CASES[:4], renamed, checks=EQUALS, decision=decision)

    recheck = start_follow_up(after, "/recheck", repeats=2)

    assert recheck.get_state()["progress"]["cells"] == 4
    summary = after.request_json("GET", "/comparison")["items"][0]["recheck"]
    assert (summary["confirmed_broken"], summary["noise"]) == (2, 0)


def test_more_evidence_pays_only_for_new_answers(user_api, mock_provider):
    (old, old_column), (_, new_column) = (
        add_column(mock_provider, title, numbers) for title, numbers in (("a", ()), ("b", range(9)))
    )
    body = build_experiment_body(user_api, CASES, old_column, new_column, checks=EQUALS, limit=10)
    estimate = user_api.request_json("POST", "/api/experiments/estimate", body)
    assert estimate["detectable_text"].startswith("With 10 cases, this run ")
    parent = Experiment(user_api, user_api.request_json("POST", "/api/experiments", body)["id"])
    parent.wait_until_ended()
    [item] = parent.request_json("GET", "/comparison")["items"]
    assert (item["conclusion"], item["needed"]["available_cases"]) == ("undecided", 30)

    options = {"limit": 15, "repeats": 2}
    estimate = parent.request_json("POST", "/repeats/estimate", options)
    assert (estimate["answers"], estimate["reused_answers"]) == (40, 20)
    child = start_follow_up(parent, "/repeats", **options)
    assert len(old.requests) == 30
    state = child.get_state()
    assert (state["parent_id"], state["origin"]) == (parent.id, "repeats")
    rows = child.list_rows()
    assert [row["cells"][1]["outcome"] for row in rows] == [
        "failed" if int(row["turns"][0]) < 9 else "passed" for row in rows
    ]
    assert {
        (row["case_key"], row["repeat"]) for row in rows if row["cells"][0]["answers"][0]["reused"]
    } == {(row["case_key"], 0) for row in parent.list_rows()}
    assert child.request_json("GET", "/comparison")["baseline"]["noise"]["unstable_cases"] == 0
    assert user_api.post(f"/api/experiments/{child.id}/repeats", json=options).status_code == 422
    parent.request_json("DELETE")
    assert child.get_state()["parent_id"] is None


def test_experiment_and_its_file_are_the_same_baseline(lab, regression, user_api, mock_provider):
    export = user_api.get(f"/api/experiments/{regression.id}/export").content
    file = upload_results(user_api, export).json()
    assert (file["columns"], file["cases"]) == (["old", "new"], 40)
    assert upload_results(user_api, export).json() == file

    # The set is reordered, loses case 39, gains case 40, and expects another answer to case 30.
    cases = [{**CASES[1], "prompt": "40"}, *reversed(CASES[:39])]
    cases = [case | {"expected": "no"} if case["prompt"] == "30" else case for case in cases]
    _, column = add_column(mock_provider, "new", {35})
    checks = [{"kind": "contains", "value": "never"}, *EQUALS]
    decision = {"against": file["id"], "gate": {"require_no_worse": True}}
    current = run_experiment(user_api, cases, column, checks=checks, decision=decision)
    items = []
    for against in (file["id"], regression.id):
        comparison = current.request_json("GET", "/comparison", against=against)
        [item] = comparison["items"]
        counts = [item[name] for name in ("fixed", "broken", "added", "removed", "incomparable")]
        assert (item["baseline"]["column"], item["cases"], counts) == (1, 38, [12, 1, 1, 1, 1])
        assert comparison["notes"][-1].endswith("checks that differ between the runs: contains.")
        pages = [
            current.request_json("GET", "/comparison/cases", against=against, show=show, tag=tag)
            for show, tag in (("broken", "high"), ("added", "low"), ("removed", "high"))
        ]
        assert [case["prompt"] for page in pages for case in page["items"]] == ["35", "40", "39"]
        items.append((item | {"baseline": None, "text": None}, pages))
    assert items[0] == items[1]

    importer_api = lab.add_user()
    import_sessions(importer_api, user_api.get("/api/export").content)
    imported = Experiment(
        importer_api, importer_api.request_json("GET", "/api/experiments")["items"][0]["id"]
    )
    expected = current.request_json("GET", "/comparison")
    assert "new in main.json" in expected["recommendation"]
    assert imported.request_json("GET", "/comparison")["gate"] == expected["gate"]
    path = f"/api/experiments/{imported.id}/comparison"
    assert importer_api.get(path, params={"against": file["id"]}).status_code == 404

    user_api.request_json("DELETE", f"/api/results-files/{file['id']}")
    comparison = current.request_json("GET", "/comparison")
    assert (comparison["items"], comparison["gate"]["passed"]) == ([], False)


def test_invalid_settings_and_files_are_rejected_with_the_cause(regression, user_api, echo_model):
    log = [{"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "a"}]}]
    logged, gate = {"model_name": "logged"}, {"fail_on_regression": True}
    for cases, columns, decision, cause in (
        (log, [logged, echo_model], {"baseline": "logged"}, "passes by construction"),
        (log, [logged, echo_model], {"gate": gate}, "passes by construction"),
        (CASES, [echo_model], {"gate": gate}, "needs a baseline"),
        (CASES, [echo_model], {"baseline": 1}, "is not a column"),
        (CASES, [echo_model] * 2, {"baseline": echo_model.name}, "matches several columns"),
        (CASES, [echo_model] * 2, {"gate": gate, "race": True}, "must-pass"),
    ):
        body = build_experiment_body(user_api, cases, *columns, checks=EQUALS, decision=decision)
        response = user_api.post("/api/experiments", json=body)
        assert (response.status_code, cause in response.text) == (422, True), response.text

    export = regression.request_json("GET", "/export")
    row = export["rows"][0]
    for content, cause in (
        ([], "not the JSON export"),
        ({"format": "abreast"}, "not the JSON export"),
        (export | {"rows": [row | {"case_key": None}]}, "an earlier release"),
        (export | {"rows": [row | {"cells": []}]}, "row 0"),
        (export | {"rows": []}, "at least one case"),
    ):
        response = upload_results(user_api, json.dumps(content))
        assert (response.status_code, cause in response.text) == (422, True), response.text
