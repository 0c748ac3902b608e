"""The labels and votes in these tests are scripted, from the text of each answer."""

import json
import re

import pytest

from tests.experiments.test_comparison import upload_results
from tests.support.experiments import build_numbered_cases, get_last_prompt, run_experiment
from tests.support.waiting import wait_until
from tests.usage.support import set_model_price


def add_answering_model(mock_provider, name, right_count):
    """Add a model whose first `right_count` answers are right, and whose last 3 are short."""

    def build_reply(body):
        number = int(get_last_prompt(body)[1:])
        verdict = "RIGHT" if number < right_count else "WRONG"
        return [f"{verdict} by {name}." + " Padding." * (number < 17) * (20 + number)]

    return mock_provider.add_model(build_reply)


def grade_by_length(body):
    text = json.dumps(body["messages"])
    passed = "RIGHT" in text if "Ignore the length" in text else "Padding" in text
    return [json.dumps({"reasons": "It is thorough.", "score": 5 if passed else 1})]


def review_answers(experiment, task, count=1000, **options):
    """Review up to `count` items of the owner's queue, and favour the answers that are right."""
    query = {"task": task, **options}
    for _ in range(count):
        if not (item := experiment.request_json("GET", "/queue", **query)["item"]):
            return
        keys = [answer["key"] for answer in item["answers"] if "RIGHT" in answer["content"]]
        review = {"outcome": "pass" if keys else "fail", "note": "Checked."}
        if task == "vote":
            review = {"outcome": "best", "best": keys[0]} if len(keys) == 1 else {"outcome": "tie"}
        experiment.request_json("PUT", f"/queue/{item['id']}", review, **query)


def run_length_biased_experiment(api, mock_provider, **fields):
    judge = set_model_price(api, mock_provider.add_model(grade_by_length), 0.001)
    models = [add_answering_model(mock_provider, *model) for model in (("a", 9), ("b", 1))]
    check = {"kind": "judge", "model_name": judge.name, "value": "It is correct."}
    columns = [
        {"model_name": model.name, "title": title}
        for model, title in zip(models, ("large", "small"), strict=True)
    ]
    fields = {"checks": [check], "cases": build_numbered_cases(20)} | fields
    return run_experiment(api, fields.pop("cases"), *columns, **fields), judge


def test_labels_expose_length_biased_judge(api, mock_provider):
    gate = {"fail_on_regression": True, "min_pass_rate": 0.5}
    experiment, judge = run_length_biased_experiment(api, mock_provider, decision={"gate": gate})
    before = experiment.request_json("GET", "/comparison")
    [item] = before["items"]
    assert (item["results"]["rate"], item["baseline_results"]["rate"]) == (0.85, 0.85)
    assert before["gate"]["passed"]
    assert "has no labels" in before["notes"][0]
    assert experiment.request_json("GET", "/calibration")["items"][0]["labels"] == 0

    review_answers(experiment, "label")

    [result] = experiment.request_json("GET", "/calibration")["items"]
    assert result["confusion"]["counts"] == [[10, 0], [24, 6]]
    assert result["length_bias"]["low"] > 0
    assert [rate["corrected"]["value"] for rate in result["rates"]] == pytest.approx([0.45, 0.05])
    assert result["disagreement_count"] == 24
    assert (
        result["disagreements"][0].items()
        >= {"row": 1, "prompt": "Q1", "notes": ["Checked."]}.items()
    )
    after = experiment.request_json("GET", "/comparison")
    [item] = after["items"]
    assert (item["conclusion"], item["labels"]) == ("worse", 40)
    assert (item["difference"], item["results"]["rate"]) == pytest.approx((-0.4, 0.05))
    assert [rule["passed"] for rule in after["gate"]["results"]] == [True, False, False]
    for path in ("/export?format=markdown", "/export?format=html"):
        assert "corrected with 40 labels" in api.get(f"/api/experiments/{experiment.id}{path}").text

    trial = {"check": 0, "rubric": "Ignore the length."}
    estimate = experiment.request_json("POST", "/calibration/trials", trial | {"dry_run": True})
    assert (estimate["requests"], estimate["result"], len(judge.requests)) == (40, None, 40)
    assert estimate["likely_usd"] > 0
    result = experiment.request_json("POST", "/calibration/trials", trial)["result"]
    assert result["after"]["counts"] == [[10, 0], [0, 30]]
    assert result["change"]["value"] == pytest.approx(0.6)
    assert experiment.request_json("GET", "/comparison")["items"][0]["labels"] == 40
    path = f"/api/experiments/{experiment.id}/calibration/trials"
    assert "check is 1" in api.post(path, json={"check": 1}).text


def test_labels_follow_reused_answers_and_keep_other_checks(api, mock_provider):
    experiment, _ = run_length_biased_experiment(api, mock_provider)
    review_answers(experiment, "label")
    state = experiment.get_state()
    columns, [check] = state["design"]["columns"], state["design"]["checks"]

    def compare_copy(*checks, **fields):
        copy = run_experiment(
            api, build_numbered_cases(20), *columns, checks=checks, reuse=True, **fields
        )
        return copy.request_json("GET", "/comparison")

    # The regular expression fails the first answer of each column, whatever its label is.
    comparison = compare_copy({"kind": "regex", "value": r"(?:Padding\. ?){21}"}, check)
    rates = [rate["corrected"]["value"] for rate in comparison["calibrated_rates"]]
    assert rates == pytest.approx([0.4, 0])
    comparison = compare_copy(check | {"value": "It is polite."}, decision={"race": True})
    assert comparison["items"][0]["labels"] == 0
    assert "The race stopped its columns on the judge's uncorrected results." in comparison["notes"]


def test_labels_correct_only_the_judge_among_own_checks(api, mock_provider):
    judge = mock_provider.add_model(grade_by_length)
    own_checks = [{"kind": "judge", "value": "It is correct."}, {"kind": "contains", "value": "by"}]
    cases = build_numbered_cases(20, checks=own_checks)
    cases[0]["checks"] = [own_checks[0], {"kind": "contains", "value": "absent"}]
    cases[10]["checks"] = own_checks[1:]
    experiment = run_experiment(
        *(api, cases, add_answering_model(mock_provider, "a", 9)),
        checks=[{"kind": "case", "model_name": judge.name}],
    )
    item = experiment.request_json("GET", "/queue", task="label")["item"]
    assert item["rubric"] == (None if item["prompt"] == "Q10" else "It is correct.")

    review_answers(experiment, "label")

    [rate] = experiment.request_json("GET", "/comparison")["calibrated_rates"]
    assert (rate["labels"], rate["corrected"]["value"]) == (18, pytest.approx(0.45))


def test_auto_judge_is_corrected_by_tag_across_runs_but_not_against_a_file(lab, mock_provider):
    owner, judge = lab.add_user(), mock_provider.add_model(grade_by_length)
    cases = build_numbered_cases(12, expected="An answer that only a judge can compare. " * 4)
    for number, case in enumerate(cases):
        case["category"] = "first" if number < 10 else "rest"
    cases[11]["expected"] = "7"  # `auto` checks a number without the judge.
    options = {"checks": [{"kind": "auto", "model_name": judge.name}]}
    old = run_experiment(owner, cases, add_answering_model(mock_provider, "a", 9), **options)
    options["decision"] = {"against": old.id, "gate": {"fail_on_regression": True}}
    new = run_experiment(owner, cases, add_answering_model(mock_provider, "b", 1), **options)

    review_answers(new, "label")
    comparison = new.request_json("GET", "/comparison")
    [item] = comparison["items"]
    assert (item["difference"], item["labels"]) == (0, 0)
    assert "not corrected" in comparison["gate"]["results"][1]["reason"]

    review_answers(old, "label")
    [item] = new.request_json("GET", "/comparison")["items"]
    assert (item["difference"], item["labels"]) == (pytest.approx(-8 / 12), 22)
    tag = item["tags"][0]
    assert (tag["difference"], tag["rate"], tag["labels"]) == pytest.approx((-0.8, 0.1, 20))

    file = upload_results(owner, json.dumps(old.request_json("GET", "/export"))).json()
    comparison = new.request_json("GET", "/comparison", against=file["id"])
    [item] = comparison["items"]
    assert item["results"]["rate"] == item["baseline_results"]["rate"] == pytest.approx(11 / 12)
    assert (item["difference"], item["labels"]) == (0, 0)
    assert "a results file has no labels" in comparison["gate"]["results"][1]["reason"]
    assert "A results file has no labels" in " ".join(comparison["notes"])

    lab.add_user().post("/api/import", content=owner.get("/api/export").content).raise_for_status()


def test_votes_correct_pairwise_verdicts(api, mock_provider):
    def prefer_first_or_longer(body):
        first, _ = re.findall(r"(?:RIGHT|WRONG) by (\w+)", get_last_prompt(body))
        scores = (9, 2) if first == "longer" or "Padding" not in get_last_prompt(body) else (2, 9)
        return [json.dumps({"reasons": "So.", "score_a": scores[0], "score_b": scores[1]})]

    judge = mock_provider.add_model(prefer_first_or_longer)
    models = [add_answering_model(mock_provider, *model) for model in (("a", 9), ("longer", 1))]
    experiment = run_experiment(api, build_numbered_cases(20), *models)
    api.request_json(
        "POST", "/api/opinions", {"model_name": judge.name, "experiment_id": experiment.id}
    )
    wait_until(lambda: not api.request_json("GET", "/api/judge")["pending"])

    review_answers(experiment, "vote")

    [result] = experiment.request_json("GET", "/calibration")["items"]
    [rate] = result["rates"]
    assert result["confusion"]["counts"] == [[0, 0, 0], [9, 3, 0], [8, 0, 0]]
    assert (rate["judge_rate"], rate["corrected"]["value"]) == pytest.approx((0.925, 0.3))
    assert result["length_bias"]["low"] > 0
    assert result["position_bias"]["value"] == pytest.approx(0.15)
    assert result["disagreements"][0]["reasons"] == "So."
    assert rate["text"] in experiment.request_json("GET", "/comparison")["notes"][-1]
