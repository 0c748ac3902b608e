import csv
import io
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from abreast.statistics.pass_rates import compute_pass_rate
from tests.support.experiments import build_numbered_cases, run_experiment
from tests.support.mock_provider import ErrorResponse

CASES = [
    {"turns": ["=1+1", "two"], "reference": ["=1+1", "two"], "category": "sums", "id": "@a"},
    {"turns": ["three"], "reference": ["3"], "category": "sums"},
    {"turns": ["four"], "category": "free"},
    {"turns": ["refuse", "five"], "reference": ["", "five"], "category": "free"},
]


@pytest.fixture(scope="module")
def experiment(api, mock_provider):
    def echo_prompt(body):
        prompt = body["messages"][-1]["content"]
        return [ErrorResponse(400, "Not that")] if prompt == "refuse" else [prompt]

    models = mock_provider.add_model(echo_prompt), mock_provider.add_model("3")
    api.request_json(
        "PUT", f"/api/models/{models[0].name}", {"input_price": 1e6, "output_price": 0}
    )
    return run_experiment(api, CASES, *models, checks=[{"kind": "equals"}], repeats=2)


def test_grid_has_one_row_per_case_and_repeat(experiment):
    grid = experiment.request_json("GET", "/rows", offset=1, limit=6)
    assert grid["total"] == 8
    assert [
        (row["case"], row["repeat"], [cell["outcome"] for cell in row["cells"]])
        for row in grid["items"]
    ] == [
        (0, 1, ["passed", "failed"]),
        (1, 0, ["failed", "passed"]),
        (1, 1, ["failed", "passed"]),
        (2, 0, ["answered", "answered"]),
        (2, 1, ["answered", "answered"]),
        (3, 0, ["error", "failed"]),
    ]
    first_row = grid["items"][0]
    assert (first_row["prompt"], first_row["turn_count"], first_row["tags"]) == (
        "=1+1",
        2,
        ["sums"],
    )
    assert first_row["last_prompt"] == "two"
    assert [(cell["text"], cell["cost_usd"]) for cell in first_row["cells"]] == [
        ("two", 14),
        ("3", None),
    ]
    assert "Not that" in grid["items"][-1]["cells"][0]["text"]
    expected_progress = {"rows": 8, "cells": 16, "done": 16, "errors": 2, "unchecked": 0}
    assert experiment.get_state()["progress"] == expected_progress | {"pending_scores": 0}


@pytest.mark.parametrize(
    ("query", "expected_total", "expected_indexes"),
    [
        ({"show": "errors"}, 2, [6, 7]),
        ({"show": "differing", "offset": 1, "limit": 2}, 4, [1, 2]),
        ({"show": "failed", "tag": "free"}, 2, [6, 7]),
        ({"tag": "sums"}, 4, [0, 1, 2, 3]),
        ({"offset": 100}, 8, []),
    ],
)
def test_grid_applies_filters_and_pagination(experiment, query, expected_total, expected_indexes):
    grid = experiment.request_json("GET", "/rows", **query)
    assert (grid["total"], [row["index"] for row in grid["items"]]) == (
        expected_total,
        expected_indexes,
    )


def test_errors_count_as_not_passed_in_every_rate(experiment):
    summary = experiment.request_json("GET", "/summary")
    priced, unpriced = summary["columns"]
    expected_counts = {"passed": 2, "failed": 2, "unchecked": 0, "answered": 2, "error": 2}
    assert priced["outcomes"] == expected_counts
    assert priced["checks"] == [priced["pass_rate"]]
    rate_fields = ("rate", "cases", "passed", "failed", "errors")
    assert [priced["pass_rate"][name] for name in rate_fields] == [1 / 3, 3, 2, 2, 2]
    assert unpriced["pass_rate"]["rate"] == pytest.approx(1 / 3)
    assert (priced["cost_usd"], priced["input_tokens"], unpriced["cost_usd"]) == (56, 56, None)
    assert experiment.get_state()["spent_usd"] == 56
    # A duration that cannot be measured accurately under load is null.
    assert priced["median_duration_ms"] is None or priced["median_duration_ms"] > 0
    rates_by_tag = {
        tag_summary["tag"]: [rate and rate["rate"] for rate in tag_summary["pass_rates"]]
        for tag_summary in summary["tags"]
    }
    assert rates_by_tag == {"sums": [0.5, 0.5], "free": [0, 0]}
    [tag_column, _] = experiment.request_json("GET", "/summary", tag="free")["columns"]
    assert [tag_column["checks"][0][name] for name in rate_fields] == [0, 1, 0, 0, 2]


def test_csv_export_escapes_formulas_and_has_one_outcome_per_cell(api, experiment):
    response = api.get(f"/api/experiments/{experiment.id}/export?format=csv")
    rows = list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"))))
    assert (len(rows), sum(bool(row["outcome"]) for row in rows)) == (24, 16)
    column_names = ["turn", "prompt", "answer", "var_id", "outcome", "check_1_equals", "cost_usd"]
    assert [[row[name] for name in column_names] for row in rows[:2]] == [
        ["1", "'=1+1", "'=1+1", "'@a", "", "", "7.0"],
        ["2", "two", "two", "'@a", "passed", "passed", "7.0"],
    ]
    assert rows[3]["check_1_equals_detail"] == 'Turn 1: It does not equal "=1+1".'


def test_json_export_is_complete_across_multiple_batches(api, echo_model):
    experiment = run_experiment(api, build_numbered_cases(14), *[echo_model] * 8)
    assert experiment.list_answer_contents() == [[[f"Q{number}"]] * 8 for number in range(14)]
    assert experiment.request_json("GET", "/rows/13") == experiment.list_rows()[13]
    assert api.get(f"/api/experiments/{experiment.id}/rows/14").status_code == 404


def test_pass_rate_without_repeats_uses_wilson_interval():
    pass_rate = compute_pass_rate([(1, 0, 81), (0, 1, 182)])
    # Newcombe's first example, in Statistics in Medicine 17 (1998).
    assert (round(pass_rate.low, 4), round(pass_rate.high, 4)) == (0.2553, 0.3662)


@given(st.integers(0, 50), st.integers(1, 50), st.integers(2, 20))
def test_identical_repeats_do_not_narrow_confidence_interval(pass_count, fail_count, repeats):
    single_rate = compute_pass_rate([(1, 0, pass_count), (0, 1, fail_count)])
    repeated_rate = compute_pass_rate([(repeats, 0, pass_count), (0, repeats, fail_count)])
    assert (repeated_rate.low, repeated_rate.high) == pytest.approx(
        (single_rate.low, single_rate.high)
    )


@pytest.mark.parametrize(("alpha", "beta"), [(0.3, 0.1), (2, 1), (30, 30)])
def test_confidence_interval_has_nominal_coverage_at_any_case_variance(alpha, beta):
    rng, covered_count = random.Random(1), 0
    for _ in range(1000):
        rates = [rng.betavariate(alpha, beta) for _ in range(50)]
        pass_counts = [sum(rng.random() < rate for _ in range(5)) for rate in rates]
        pass_rate = compute_pass_rate([(passed, 5 - passed, 1) for passed in pass_counts])
        covered_count += pass_rate.low <= alpha / (alpha + beta) <= pass_rate.high
    assert 930 <= covered_count <= 975


def test_csv_export_distinguishes_two_columns_of_one_model(api, echo_model):
    column = {"model_name": echo_model.name, "context_text": "Be brief."}
    other_column = column | {"title": "Long", "context_text": "Explain.", "settings": {"seed": 1}}
    experiment = run_experiment(api, build_numbered_cases(1), column, other_column)
    response = api.get(f"/api/experiments/{experiment.id}/export?format=csv")
    rows = list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"))))
    assert [(row["column"], row["title"], row["system_prompt"]) for row in rows] == [
        ("1", "", "Be brief."),
        ("2", "Long", "Explain."),
    ]
    assert ["seed" in row["settings"] for row in rows] == [False, True]
