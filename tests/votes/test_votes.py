import pytest

from tests.exports.support import (
    export_session,
    import_sessions,
    normalize_ids,
    post_import,
    regenerate_answer,
)
from tests.support.experiments import build_numbered_cases, run_experiment
from tests.support.mock_provider import ErrorResponse, Gate
from tests.support.timings import set_ttft
from tests.votes.support import (
    cast_vote,
    get_answer_key,
    get_ballot,
    get_vote_results,
    list_votes,
    put_vote,
    run_prompt_for_ballot,
)


@pytest.fixture
def models(mock_provider):
    return [mock_provider.add_counting_model(label) for label in "abc"]


@pytest.fixture
def session(api, models):
    return api.create_session(*models, tags=["maths", " code ", "maths"])


def get_answer_id(api, session, chat_index):
    return api.get_last_message(session["chats"][chat_index])["id"]


def test_vote_can_be_created_changed_annotated_and_deleted(api, session, models):
    ballot = run_prompt_for_ballot(api, session)
    path, model_names = f"/api/prompts/{ballot['prompt_id']}/vote", [model.name for model in models]

    first_vote = cast_vote(api, ballot, best=get_answer_id(api, session, 1), note="Shorter")
    assert get_vote_results(first_vote) == dict(zip(model_names, [False, True, False], strict=True))
    assert not first_vote["blind"]

    assert get_vote_results(cast_vote(api, ballot, "tie")) == dict.fromkeys(model_names, True)
    last_vote = cast_vote(api, ballot, "all_bad")
    assert (get_vote_results(last_vote), last_vote["note"]) == (
        dict.fromkeys(model_names, False),
        "Shorter",
    )
    assert api.request_json("PATCH", path, {"note": "All wrong"})["note"] == "All wrong"
    assert [vote["id"] for vote in list_votes(api, session)] == [first_vote["id"]]

    api.request_json("DELETE", path)
    assert list_votes(api, session) == []
    assert api.patch(path, json={"note": "Late"}).status_code == 404


def test_tags_are_normalized_updated_and_copied_to_fork(api, session):
    assert session["tags"] == ["code", "maths"]
    api.request_json("PATCH", f"/api/sessions/{session['id']}", {"tags": ["prose"]})
    assert api.request_json(
        "POST", f"/api/prompts/{run_prompt_for_ballot(api, session)['prompt_id']}/fork"
    )["tags"] == ["prose"]


def test_vote_on_unsealed_answers_is_not_blind(api, session):
    ballot = run_prompt_for_ballot(api, session)
    assert not cast_vote(api, ballot, "tie", among=[answer["key"] for answer in ballot["answers"]])[
        "blind"
    ]


def test_ballot_outside_experiment_has_no_previous_answers(api, session):
    run_prompt_for_ballot(api, session)
    assert [answer["previous"] for answer in run_prompt_for_ballot(api, session)["answers"]] == [
        None
    ] * 3


def test_only_first_choice_on_experiment_ballot_is_blind(api, models):
    [prompt_id] = run_experiment(api, build_numbered_cases(1), *models).request_json(
        "GET", "/next-vote"
    )["prompt_ids"]
    ballot = get_ballot(api, prompt_id)
    answer_keys = [answer["key"] for answer in ballot["answers"]]
    assert [answer["author"] for answer in ballot["answers"]] == [None] * 3

    assert cast_vote(api, ballot, best=answer_keys[0], among=answer_keys)["blind"]
    assert cast_vote(api, ballot, best=answer_keys[0], note="The same choice")["blind"]
    assert not cast_vote(api, ballot, best=answer_keys[1], among=answer_keys)["blind"]
    api.request_json("DELETE", f"/api/prompts/{ballot['prompt_id']}/vote")
    assert not cast_vote(api, ballot, best=answer_keys[0], among=answer_keys)["blind"]


def test_vote_on_user_requested_answers_in_experiment_session_is_not_blind(api, models):
    session = run_experiment(api, build_numbered_cases(1), *models).open_session()
    first_prompt_id = api.get_last_message(session["chats"][0])["prompt_id"]
    regenerate_answer(api, first_prompt_id, session["chats"][0])

    for ballot in (get_ballot(api, first_prompt_id), run_prompt_for_ballot(api, session)):
        assert not cast_vote(
            api, ballot, "tie", among=[answer["key"] for answer in ballot["answers"]]
        )["blind"]


def test_regeneration_keeps_existing_vote_and_rejects_stale_answer_ids(api, session):
    ballot = run_prompt_for_ballot(api, session)
    original_answer_ids = [get_answer_id(api, session, chat_index) for chat_index in range(3)]
    vote = cast_vote(api, ballot, best=original_answer_ids[0])

    regenerate_answer(api, ballot["prompt_id"], session["chats"][0])

    assert list_votes(api, session) == [vote]
    assert "have changed" in put_vote(api, ballot, "tie", among=original_answer_ids).text
    assert put_vote(api, ballot, best=original_answer_ids[0]).status_code == 422
    voted_answer_ids = {answer["message_id"] for answer in cast_vote(api, ballot, "tie")["answers"]}
    assert voted_answer_ids == {get_answer_id(api, session, 0), *original_answer_ids[1:]}


def test_vote_excludes_failed_answer_and_counts_duplicate_once(api, mock_provider, models):
    session = api.create_session(*models[:2], mock_provider.add_model(ErrorResponse(400, "Down")))
    ballot = run_prompt_for_ballot(api, session)
    duplicate_chat = api.request_json("POST", f"/api/chats/{session['chats'][0]['id']}/duplicate")[
        "chats"
    ][1]

    vote = cast_vote(api, ballot, best=api.get_last_message(duplicate_chat)["id"])

    assert (len(vote["answers"]), get_vote_results(vote)) == (
        2,
        {models[0].name: True, models[1].name: False},
    )


def test_vote_on_unfinished_or_single_answer_or_with_invalid_fields_is_rejected(
    api, mock_provider, models
):
    gate = Gate()
    session = api.create_session(models[0], mock_provider.add_model(gate, "Late"))
    unfinished_ballot = {"prompt_id": api.submit_prompt(session, "Go")["id"]}
    assert "not ended" in put_vote(api, unfinished_ballot, "tie").text
    gate.set()
    assert (
        "two different answers"
        in put_vote(api, run_prompt_for_ballot(api, api.create_session(models[0])), "tie").text
    )
    assert put_vote(api, unfinished_ballot).status_code == 422
    assert put_vote(api, unfinished_ballot, "tie", best=session["id"]).status_code == 422
    assert list_votes(api, session) == []


def test_vote_survives_chat_removal_and_export_round_trip(
    lab, api, other_user_api, session, models
):
    ballot = run_prompt_for_ballot(api, session)
    set_ttft(lab, *session["chats"], ttft_ms=250)
    vote = cast_vote(api, ballot, best=get_answer_key(ballot, "a1"), note="Clear")
    losing_chat_id = session["chats"][2]["id"]
    api.request_json("DELETE", f"/api/chats/{losing_chat_id}")
    export_file = export_session(api, session)

    lab.run_sql("update chats set removed_at = '2026-01-01' where id = $1", losing_chat_id)
    lab.run_sql("select abreast.drop_leftovers()")
    [imported_session] = import_sessions(other_user_api, export_file.content)

    assert get_vote_results(list_votes(api, session)[0]) == get_vote_results(vote)
    assert get_vote_results(list_votes(other_user_api, imported_session)[0]) == get_vote_results(
        vote
    )
    assert normalize_ids(export_session(other_user_api, imported_session).text) == normalize_ids(
        export_file.text
    )
    assert [answer["ttft_ms"] for answer in export_file.json()["vote_answers"]] == [250] * 3
    api.request_json("DELETE", f"/api/sessions/{session['id']}")
    assert lab.run_sql("select from setups where model_name = $1", models[2].name) == [()]


def test_fork_and_import_do_not_duplicate_vote(api, session):
    ballot = run_prompt_for_ballot(api, session)
    cast_vote(api, ballot, "tie")
    export_file = export_session(api, session).content
    fork = api.request_json("POST", f"/api/prompts/{ballot['prompt_id']}/fork")

    for copied_session in (fork, *import_sessions(api, export_file)):
        assert list_votes(api, copied_session) == []
        copied_ballot = get_ballot(
            api, api.get_last_message(copied_session["chats"][0])["prompt_id"]
        )
        assert "same answers in “Go”" in put_vote(api, copied_ballot, "all_bad").text

    api.request_json("DELETE", f"/api/sessions/{session['id']}")
    assert [vote["outcome"] for vote in list_votes(api, import_sessions(api, export_file)[0])] == [
        "tie"
    ]


def test_import_rejects_vote_inconsistent_with_its_outcome(api, other_user_api, session):
    cast_vote(api, run_prompt_for_ballot(api, session), "tie")
    export_file = export_session(api, session).json()
    export_file["votes"][0]["outcome"] = "best"
    assert "do not fit its outcome" in post_import(other_user_api, export_file).text
