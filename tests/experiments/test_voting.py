"""Ballots, votes and verdicts on an experiment's turns."""

import pytest

from tests.exports.support import regenerate_answer
from tests.judge.support import add_judge_model, parse_delimited_texts, request_opinions
from tests.library.support import create_user
from tests.support.experiments import (
    add_blocking_model,
    build_numbered_cases,
    run_experiment,
    start_experiment,
)
from tests.support.waiting import wait_until
from tests.votes.support import cast_vote, get_answer_key, get_ballot, put_vote


@pytest.fixture
def user(lab):
    return create_user(lab)


@pytest.fixture
def models(mock_provider):
    return [mock_provider.add_counting_model(label) for label in ("a", "bb")]


def get_next_vote(experiment, **params):
    return experiment.request_json("GET", "/next-vote", **params)


def wait_for_judge(api):
    wait_until(lambda: api.request_json("GET", "/api/judge")["pending"] == 0)


def test_second_turn_is_offered_after_a_vote_on_the_first(user, models):
    experiment = run_experiment(user, [{"turns": ["One", "Two"]}], *models)
    first_id, second_id = get_next_vote(experiment)["prompt_ids"]

    cast_vote(user, get_ballot(user, first_id), "tie")

    assert get_next_vote(experiment) == {"row": 0, "prompt_ids": [second_id], "voted": 0, "left": 1}
    ballot = get_ballot(user, second_id)
    assert (ballot["prompt"], ballot["turn"]) == ("Two", 1)
    assert {answer["content"]: answer["previous"] for answer in ballot["answers"]} == {
        "a2": "a1",
        "bb2": "bb1",
    }
    cast_vote(user, ballot, "tie")
    assert get_next_vote(experiment) == {"row": None, "prompt_ids": [], "voted": 1, "left": 0}
    assert user.request_json("GET", "/api/ranking")["conversations"] == 1


def test_identical_answers_are_skipped_and_the_search_wraps_around(user, mock_provider, echo_model):
    experiment = run_experiment(
        user, build_numbered_cases(3), echo_model, mock_provider.add_model("Q1")
    )
    next_votes = [get_next_vote(experiment, after=after) for after in (0, 2)]
    assert [(each["row"], each["voted"], each["left"]) for each in next_votes] == [
        (2, 1, 2),
        (0, 1, 2),
    ]
    assert user.request_json("GET", "/api/ranking", experiment_id=experiment.id)["votes"] == 0


def test_templated_column_is_one_setup_and_votes_have_their_rows_tags(user, models):
    cases = [{"prompt": "Go", "category": name} for name in ("red", "blue")]
    column = {"model_name": models[0].name, "context_text": "On {{category}}"}
    experiment = run_experiment(user, cases, column, models[1])
    for _ in cases:
        cast_vote(user, get_ballot(user, *get_next_vote(experiment)["prompt_ids"]), "tie")

    [group] = user.request_json("GET", "/api/ranking")["groups"]

    assert {each["setup"]["context_text"] for each in group["contenders"]} == {
        "On {{category}}",
        "",
    }
    assert user.request_json("GET", "/api/ranking/filters")["tags"] == ["blue", "red"]
    assert user.request_json("GET", "/api/ranking", tag="red")["votes"] == 1


def test_vote_waits_for_a_running_column(user, mock_provider, echo_model):
    slow_model = add_blocking_model(mock_provider, 0)
    experiment = start_experiment(user, build_numbered_cases(1), echo_model, echo_model, slow_model)
    experiment.wait_for_cells(2)

    ballot = get_ballot(user, experiment.list_rows()[0]["cells"][0]["answers"][0]["prompt_id"])

    assert (ballot["state"], ballot["vote"]) == ("streaming", None)
    assert get_next_vote(experiment)["row"] is None
    assert put_vote(user, ballot, "tie").status_code == 409
    slow_model.gate.set()


def test_vote_in_a_rows_session_counts_once(user, models):
    experiment = run_experiment(user, build_numbered_cases(1), *models)
    [turn_id] = get_next_vote(experiment)["prompt_ids"]
    copied_answer = user.get_last_message(experiment.open_session()["chats"][0])

    cast_vote(user, copied_answer, "tie")

    assert get_next_vote(experiment)["left"] == 0
    assert put_vote(user, {"prompt_id": turn_id}, "tie").status_code == 409
    assert user.request_json("GET", "/api/ranking", experiment_id=experiment.id)["votes"] == 1


def test_judge_and_ballot_read_the_grids_answers_after_a_regeneration(user, mock_provider, models):
    experiment = run_experiment(user, [{"turns": ["One", "Two"]}], *models)
    chat = experiment.open_session()["chats"][0]
    regenerate_answer(user, user.get_last_message(chat)["prompt_id"], chat)
    judge = add_judge_model(mock_provider, len)

    request_opinions(user, judge, experiment_id=experiment.id)
    wait_for_judge(user)

    texts = [parse_delimited_texts(request) for request in judge.requests]
    assert sorted(each["Answer A"] for each in texts) == ["a1", "a2", "bb1", "bb2"]
    assert sum("Earlier reply in the chat of Answer A" in each for each in texts) == 2
    opinions = experiment.request_json("GET", "/rows/0/opinions")["items"]
    assert [[answer["column"] for answer in each["answers"]] for each in opinions] == [[0, 1]] * 2
    assert request_opinions(user, judge, prompt_ids=[opinions[0]["prompt_id"]])["done_before"] == 1
    ballot = get_ballot(user, opinions[1]["prompt_id"])
    cast_vote(user, ballot, best=get_answer_key(ballot, "bb2"))
    assert request_opinions(user, judge, voted=True)["done_before"] == 1
    [agreement] = user.request_json("GET", "/api/judge/agreement")["items"]
    assert (agreement["verdicts"], agreement["overall"]["agreed"]) == (2, 1)
    user.request_json("DELETE", f"/api/opinions/{opinions[0]['id']}")
    assert user.request_json("GET", "/api/ranking", judge=judge.name)["votes"] == 1


def test_turn_id_is_private_and_needs_an_answer(user, other_user_api, models):
    [turn_id] = get_next_vote(run_experiment(user, build_numbered_cases(1), *models))["prompt_ids"]
    absent_id = f"{turn_id[:-4]}{int(turn_id[-4:], 16) ^ 0x100:04x}"
    assert other_user_api.get(f"/api/prompts/{turn_id}/ballot").status_code == 404
    assert put_vote(other_user_api, {"prompt_id": turn_id}, "tie").status_code == 404
    assert user.get(f"/api/prompts/{absent_id}/ballot").status_code == 404
