"""Votes are stored as comparisons, which no later change to a session alters."""

import pytest

from tests.exports.support import import_sessions, list_rows, regenerate_answer
from tests.judge.support import create_answered_session
from tests.support.experiments import run_experiment
from tests.support.vote_seeding import build_setup, build_vote, insert_votes
from tests.votes.support import (
    cast_vote,
    get_answer_key,
    get_ballot,
    get_ranking,
    get_records,
    get_vote_results,
    list_votes,
    run_prompt_for_ballot,
)


@pytest.fixture
def user(lab):
    return lab.add_user()


@pytest.fixture
def models(mock_provider):
    return [mock_provider.add_counting_model(label) for label in "ab"]


def vote_for_first_pane(api, session, prompt):
    ballot = run_prompt_for_ballot(api, session, prompt)
    return cast_vote(api, ballot, best=api.get_last_message(session["chats"][0])["id"])


def test_turns_and_forks_of_one_conversation_are_one_cluster(lab, user, models):
    session = user.create_session(*models)
    votes = [vote_for_first_pane(user, session, f"Turn {index}") for index in range(8)]
    fork = user.request_json("POST", f"/api/prompts/{votes[1]['prompt_id']}/fork")
    vote_for_first_pane(user, fork, "Another turn")

    ranking = get_ranking(user)

    assert (ranking["votes"], ranking["prompts"], ranking["conversations"]) == (9, 9, 1)
    repeats = [build_vote(*map(build_setup, "ab"), prompt="Same")] * 9
    expected = get_ranking(user, tag=insert_votes(lab, user, repeats))
    [leader, runner_up], [expected_leader, _] = (
        each["groups"][0]["contenders"] for each in (ranking, expected)
    )
    assert (leader["low"], runner_up["close_to_leader"]) == (expected_leader["low"], True)


def test_contenders_with_equal_ratings_are_ordered_by_setup(lab, user):
    setups = [build_setup(name, context_text=text) for name in "bca" for text in "yx"]
    ranking = get_ranking(user, tag=insert_votes(lab, user, [build_vote(*setups, outcome="tie")]))
    assert [
        contender["model_name"][-1] + contender["setup"]["context_text"]
        for contender in ranking["groups"][0]["contenders"]
    ] == ["ax", "ay", "bx", "by", "cx", "cy"]


def test_answer_identical_to_the_best_ties_with_it(user, mock_provider):
    session = create_answered_session(user, mock_provider, "Same", "Same\n", "Other")
    ballot = get_ballot(user, session["prompt_id"])
    assert ballot["vote"] is None

    cast_vote(user, ballot, best=get_answer_key(ballot, "Same"))

    winner_records = [(0, 1, 0), (1, 0, 0)]
    assert get_records(get_ranking(user)) == [winner_records, winner_records, [(0, 0, 1)] * 2]


def test_ballot_of_identical_answers_changes_nothing_and_can_only_tie(user, mock_provider):
    models = [mock_provider.add_model("Same") for _ in range(2)]
    session = user.create_session(*models, blind=True)

    ballot = run_prompt_for_ballot(user, session)

    assert (ballot["sealed"], ballot["identical"], ballot["vote"]) == (True, True, None)
    assert get_ranking(user)["votes"] == 0
    vote = cast_vote(user, ballot, best=ballot["answers"][0]["key"])
    assert (vote["outcome"], vote["identical"]) == ("tie", True)
    assert get_records(get_ranking(user, blind=True)) == [[(0, 1, 0)]] * 2


def test_identical_rows_are_not_offered_and_tie_with_the_next_vote(user, mock_provider):
    echo = mock_provider.add_model(lambda request: [request["messages"][-1]["content"]])
    cases = [{"prompt": text} for text in ("Same", "One", "Same", "Same", "Two", "Same", "Same")]
    experiment = run_experiment(user, cases, echo, mock_provider.add_model("Same"))

    next_vote = experiment.request_json("GET", "/next-vote", after=1)

    assert (next_vote["row"], next_vote["voted"], next_vote["left"]) == (4, 5, 2)
    assert get_ranking(user)["votes"] == 0
    for expected_count in (3, 7):  # Rows 2 to 4, and then all.
        cast_vote(user, {"prompt_id": next_vote["prompt_ids"][0]}, "all_bad")
        assert get_ranking(user)["votes"] == expected_count
        next_vote = experiment.request_json("GET", "/next-vote")
    assert next_vote == {"row": None, "prompt_ids": [], "voted": 7, "left": 0}
    assert get_records(get_ranking(user, blind=True)) == [[(0, 7, 0)]] * 2


def test_undo_restores_a_changed_or_deleted_vote_exactly(user, models):
    session = user.create_session(*models, blind=True)
    ballot = run_prompt_for_ballot(user, session)
    path = f"/api/prompts/{ballot['prompt_id']}/vote"
    vote = cast_vote(user, ballot, best=get_answer_key(ballot, "a1"), note="Clear")
    ranking = get_ranking(user, blind=True)
    assert user.post(f"{path}/undo").status_code == 404
    regenerate_answer(user, ballot["prompt_id"], session["chats"][0])

    for change_vote in (
        lambda: cast_vote(user, ballot, "tie", note="Changed"),
        lambda: user.request_json("DELETE", path),
    ):
        change_vote()
        assert get_ranking(user, blind=True)["votes"] == 0
        restored_vote = user.request_json("POST", f"{path}/undo")["vote"]
        assert restored_vote | {"updated_at": vote["updated_at"]} == vote
        assert get_ranking(user, blind=True) == ranking

    assert user.post(f"{path}/undo").status_code == 404
    assert len(list_votes(user, session)) == 1


def test_vote_identifies_copies_in_duplicated_chat_and_the_model_that_wrote_it(user, models):
    session = user.create_session(*models, blind=True)
    ballot = run_prompt_for_ballot(user, session)
    cast_vote(user, ballot, best=get_answer_key(ballot, "a1"))
    chat_path = f"/api/chats/{session['chats'][0]['id']}"
    copy_id = user.get_last_message(
        user.request_json("POST", f"{chat_path}/duplicate")["chats"][1]
    )["id"]
    user.request_json("PATCH", chat_path, {"model_name": "test:other"})

    [vote] = list_votes(user, session)

    assert [answer["copy_ids"] for answer in vote["answers"]] == [[copy_id], []]
    assert get_vote_results(vote) == {models[0].name: True, models[1].name: False}
    user.request_json("DELETE", chat_path)
    assert cast_vote(user, ballot, best=copy_id)["blind"]


def test_sealed_prompt_is_complete_and_still_sealed_after_import(lab, user, models):
    session = user.create_session(*models, blind=True)
    ballot = run_prompt_for_ballot(user, session)
    target = lab.add_user()

    [imported_session] = import_sessions(target, user.get("/api/export").content)

    assert [row["answers"] for row in list_rows(target, imported_session)] == [[]]
    imported_ballot = get_ballot(target, imported_session["sealed_prompt_id"])
    assert (imported_ballot["sealed"], imported_ballot["answers"]) == (True, ballot["answers"])
    answers = []
    for api, each_session, each_ballot in (
        (user, session, ballot),
        (target, imported_session, imported_ballot),
    ):
        assert cast_vote(api, each_ballot, best=get_answer_key(ballot, "a1"))["blind"]
        [row] = list_rows(api, each_session)
        answers.append(
            [(each["model_name"], each["content"], each["telemetry"]) for each in row["answers"]]
        )
    assert answers[0] == answers[1]


def test_evaluations_of_an_experiment_turn_are_ranked_and_exported(lab, user, models):
    """The subject has no `prompt_id`, and the answers are not rows of `messages`."""
    experiment = run_experiment(user, [{"prompt": "Go"}], *models)
    [prompt_id] = experiment.request_json("GET", "/next-vote")["prompt_ids"]
    ballot = get_ballot(user, prompt_id)
    vote = cast_vote(user, ballot, best=get_answer_key(ballot, "a1"))
    [[subject_id]] = lab.run_sql(
        "with moved as (update vote_answers set message_id = gen_random_uuid() where vote_id = $1) "
        "update votes set prompt_id = null, experiment_id = $2, row_index = 0, turn = 0 "
        "where id = $1 returning subject_id",
        *(vote["id"], experiment.id),
    )
    assert str(subject_id)[:-2] == experiment.id[:-2]
    target = lab.add_user()

    import_sessions(target, user.get("/api/export").content)

    assert get_records(get_ranking(user, experiment_id=experiment.id))[0] == [(1, 0, 0)]
    assert get_ranking(target) == get_ranking(user)
