"""The pooled votes and labels of an experiment, and its columns in the ranking."""

import pytest

from tests.experiments.test_voting import get_next_vote
from tests.library.support import create_user
from tests.support.experiments import get_last_prompt, run_experiment
from tests.support.reviewers import invite_reviewer, review_queue
from tests.usage.support import set_model_price
from tests.votes.support import get_ballot


def add_model(mock_provider, answer):
    """Add a model that answers case `number` with `answer(number)`."""
    return mock_provider.add_model(lambda body: [answer(int(get_last_prompt(body)))])


def create_voter(prefix, **fields):
    def create_review(item):
        key = next(a["key"] for a in item["answers"] if a["content"].startswith(prefix))
        return {"outcome": "best", "best": key, **fields}

    return create_review


def test_columns_with_one_setup_are_ranked_separately_and_votes_recommend(lab, echo_model):
    user, model = create_user(lab), {"model_name": echo_model.name}
    columns = [model | {"prompts": [f"{word} {{{{prompt}}}}"]} for word in ("Old", "New", "Old")]
    experiment = run_experiment(user, [{"prompt": str(n)} for n in range(14)], *columns)
    for vote_count in range(14):
        if vote_count == 13:
            # Votes in row order are not a random sample until all turns have one.
            assert experiment.request_json("GET", "/comparison")["recommended"] is None
        [prompt_id] = get_next_vote(experiment)["prompt_ids"]
        vote = create_voter("New")(get_ballot(user, prompt_id))
        user.request_json("PUT", f"/api/prompts/{prompt_id}/vote", vote)

    def list_variants(**filters):
        [group] = user.request_json("GET", "/api/ranking", **filters)["groups"]
        variants = [contender["variant"] for contender in group["contenders"]]
        return [(variant["prompts"][0][:3], variant["column"]) for variant in variants]

    assert list_variants() == [("New", None), ("Old", None)]
    assert list_variants(experiment_id=experiment.id) == [("New", None), ("Old", 0), ("Old", 2)]
    assert user.request_json("GET", "/api/ranking", by="model")["votes_without_rival"] == 14
    comparison = experiment.request_json("GET", "/comparison")
    assert comparison["recommended"] == 1
    assert comparison["recommendation"].startswith("People prefer")
    new, copy = comparison["preference"]["items"]
    assert (new["difference"], new["wins"]) == (pytest.approx(1), 14)
    assert (copy["difference"], copy["identical"], copy["cases"]) == (0, 14, 0)
    assert experiment.request_json("GET", "/comparison", baseline=1)["recommended"] == 1
    assert experiment.request_json("GET", "/comparison", goal="cheapest")["recommended"] is None
    report = user.get(f"/api/experiments/{experiment.id}/export", params={"format": "html"}).text
    assert "People's preference" in report


def test_cheapest_goal_recommends_a_cheaper_column_by_votes(api, mock_provider):
    models = [
        set_model_price(api, add_model(mock_provider, text.format), price)
        for text, price in (("old", 0.003), ("new", 0.002), ("bad", 0.001))
    ]
    experiment = run_experiment(api, [{"prompt": str(n)} for n in range(14)], *models)
    review_queue(experiment, create_voter("new"))
    comparison = experiment.request_json("GET", "/comparison", goal="cheapest")
    assert comparison["recommended"] == 1
    assert comparison["recommendation"].endswith(f"{comparison['names'][1]} costs less.")


def test_added_check_keeps_the_strata_of_earlier_votes(api, mock_provider):
    # The first check differs on cases 0 to 3. With the second, only cases 2 to 5 differ.
    old = add_model(mock_provider, lambda n: "old" if n < 4 else "old a" if n < 6 else "old a b")
    new = add_model(mock_provider, lambda n: "new a" if n < 2 else "new a b")
    cases = [{"prompt": str(n)} for n in range(8)]
    experiment = run_experiment(api, cases, old, new, checks=[{"kind": "contains", "value": "a"}])

    def get_preference():
        [item] = experiment.request_json("GET", "/review")["preference"]["items"]
        return item["difference"], item["differing"]["difference"], item["differing"]["cases"]

    review_queue(invite_reviewer(experiment, selection="differing"), create_voter("new"))
    experiment.add_check_and_wait(kind="contains", value="b")
    assert get_preference() == (None, 1, 4)
    review_queue(invite_reviewer(experiment, "Bo", selection="differing"), create_voter("old"))
    assert get_preference() == (None, pytest.approx(0), 6)


def test_votes_and_labels_are_weighted_by_their_selection(lab, mock_provider):
    # The answers are identical on cases 0 to 3, and the check differs on cases 4 to 7.
    old = add_model(mock_provider, lambda n: "ok" if n < 4 else "old" if n < 8 else "old ok")
    new = add_model(mock_provider, lambda n: "ok" if n < 4 else "new ok")
    cases = [{"prompt": str(n), "expected": "ok"} for n in range(20)]
    experiment = run_experiment(create_user(lab), cases, old, new, checks=[{"kind": "contains"}])
    assert experiment.request_json("GET", "/review")["preference"] is None

    def review_as(name, create_review, **fields):
        review_queue(invite_reviewer(experiment, name, **fields), create_review)
        return experiment.request_json("GET", "/review")

    review_as("Ada", create_voter("new"), selection="differing")
    review = review_as("Bo", create_voter("new"), selection="differing")
    [item] = review["preference"]["items"]
    assert (item["difference"], item["conclusion"]) == (None, "undecided")
    assert (item["differing"]["difference"], item["differing"]["cases"]) == (1, 4)
    assert item["text"].startswith("On the cases where the checks differ")

    review = review_as("Cy", create_voter("old", note="Shorter"))
    [item] = review["preference"]["items"]
    assert item["difference"] == pytest.approx((4 * 0 + 4 / 3 - 12) / 20)
    assert (item["cases"], item["identical"], item["wins"], item["losses"]) == (16, 4, 8, 16)
    assert [(s["column"], s["wins"], s["losses"]) for s in review["ranking"]] == [
        (0, 16, 8),
        (1, 8, 16),
    ]
    agreement = review["vote_agreement"]
    assert (agreement["items"], agreement["splits"]) == (4, 4)
    assert agreement["kappa"]["value"] == pytest.approx(-0.5)
    assert [voter["agreement_rate"] for voter in review["voters"]] == [0.5, 0.5, 0]
    assert experiment.request_json("GET", "/queue")["is_blind"]
    splits = experiment.request_json("GET", "/review/cases", limit=1)
    assert not experiment.request_json("GET", "/queue")["is_blind"]
    [split] = splits["items"]
    assert (splits["total"], split["prompt"]) == (4, "4")
    assert [answer["text"] for answer in split["answers"]] == ["old", "new ok"]
    assert split["ratings"][2] == {
        "name": "Cy",
        "outcome": "best",
        "winners": [0],
        "note": "Shorter",
    }
    assert experiment.request_json("GET", "/review/cases", show="noted")["total"] == 16

    def create_label(item):
        return {"outcome": "pass" if "ok" in item["answers"][0]["content"] else "fail"}

    def list_rates(review):
        return [(r["selection"], round(r["rate"]["value"], 9)) for r in review["pass_rates"]]

    review = review_as("Di", create_label, task="label", selection="differing")
    assert list_rates(review) == [("differing", 0), ("differing", 1)]
    review = review_as("Ed", create_label, task="label")
    assert list_rates(review) == [("all", 0.8), ("all", 1)]
    assert (review["label_agreement"]["items"], review["label_agreement"]["rate"]) == (8, 1)
    assert review["voters"][-1]["labels"] == 36
