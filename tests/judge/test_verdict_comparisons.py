"""A verdict keeps every pair that it judged, for each rubric, and counts once."""

import pytest

from tests.exports.support import export_session, import_sessions, post_import
from tests.judge.support import (
    add_judge_model,
    create_answered_session,
    encode_scores,
    generate_opinion,
    list_opinions,
    request_opinions,
    wait_for_opinions,
)
from tests.votes.support import cast_vote, get_ranking, get_records


@pytest.fixture
def user(lab):
    return lab.add_user()


@pytest.fixture
def judge(mock_provider):
    return add_judge_model(mock_provider, len)


def get_agreement(api, **query):
    [agreement] = api.request_json("GET", "/api/judge/agreement", **query)["items"]
    return agreement


def vote_for_pane(api, session, index):
    return cast_vote(api, session, best=api.get_last_message(session["chats"][index])["id"])


def remove_pane_and_purge(lab, api, session, index):
    chat_id = session["chats"][index]["id"]
    api.request_json("DELETE", f"/api/chats/{chat_id}")
    lab.run_sql("update chats set removed_at = '2026-01-01' where id = $1", chat_id)
    lab.run_sql("select abreast.drop_leftovers()")


def test_ranking_follows_the_scores_of_every_pair(user, mock_provider):
    def add_model(usual_score, last_score):
        return mock_provider.add_model(
            lambda request: [
                str(last_score if request["messages"][-1]["content"] == "Last" else usual_score)
            ]
        )

    models = [add_model(*scores) for scores in [(9, 9), (8, 8), (5, 5), (1, 10)]]
    judge, session = add_judge_model(mock_provider, int), user.create_session(*models)
    for prompt in ("First", "Second", "Third", "Fourth", "Last"):
        user.run_prompt(session, prompt)
    generate_opinion(user, session, judge)

    ranking = get_ranking(user, judge=judge.name)

    contenders = ranking["groups"][0]["contenders"]
    assert [each["model_name"] for each in contenders] == [model.name for model in models]
    assert get_records(ranking)[1] == [(0, 0, 5), (5, 0, 0), (4, 0, 1)]


def test_verdicts_are_kept_and_counted_for_each_rubric(user, mock_provider, judge):
    session = create_answered_session(user, mock_provider, "Short", "Longer")
    vote_for_pane(user, session, 1)
    first = generate_opinion(user, session, judge, rubric="Length")
    judge.script = [encode_scores(5, 5)]
    second = generate_opinion(user, session, judge, rubric="Anything goes")

    assert list_opinions(user, session) == [first, second]
    assert request_opinions(user, judge, voted=True, rubric="Length")["done_before"] == 1
    for query, rubric, record, agreed in [
        ({}, "Anything goes", (0, 1, 0), 0),
        ({"rubric": first["rubric_id"]}, "Length", (1, 0, 0), 1),
        ({"rubric": "Length"}, "Length", (1, 0, 0), 1),
    ]:
        ranking, agreement = (
            get_ranking(user, judge=judge.name, **query),
            get_agreement(user, **query),
        )
        assert (ranking["rubric"], get_records(ranking)[0]) == (rubric, [record])
        assert (agreement["rubric"], agreement["verdicts"]) == (rubric, 1)
        assert (agreement["overall"]["agreed"], agreement["overall"]["prompts"]) == (agreed, 1)
    assert get_ranking(user, judge=judge.name, rubric="Unknown")["votes"] == 0
    assert user.get("/api/ranking?rubric=Length").status_code == 422
    assert user.request_json("GET", "/api/ranking/filters")["rubrics"] == [
        {"judge": judge.name, "id": each["rubric_id"], "text": each["rubric"]}
        for each in (second, first)
    ]


@pytest.mark.parametrize(
    ("texts", "request_count", "points"),
    [(["Same", "Same\n"], 0, [0.5, 0.5]), (["Longer", "Short", "Longer"], 2, [1.5, 0, 1.5])],
)
def test_identical_answers_tie_without_a_request(
    user, mock_provider, judge, texts, request_count, points
):
    session = create_answered_session(user, mock_provider, *texts)
    cast_vote(user, session, "tie")

    estimate = request_opinions(user, judge, session_ids=[session["id"]])

    [opinion] = wait_for_opinions(user, session)
    assert estimate["requests"] == len(judge.requests) == request_count
    assert [standing["points"] for standing in opinion["result"]["standings"]] == points
    assert get_records(get_ranking(user, judge=judge.name))[0][0] == (0, 1, 0)
    assert (get_agreement(user)["overall"] is None) == (request_count == 0)


def test_removing_a_pane_and_importing_change_no_result(lab, user, mock_provider, judge):
    session = create_answered_session(user, mock_provider, "S", "Longest", "Short")
    vote_for_pane(user, session, 1)
    generate_opinion(user, session, judge)

    def get_results(api):
        return get_agreement(api), get_ranking(api), get_ranking(api, judge=judge.name)

    expected = get_results(user)
    remove_pane_and_purge(lab, user, session, 1)
    target, archive = lab.add_user(), user.request_json("GET", "/api/export")
    [imported_session] = import_sessions(target, archive)

    assert expected[0]["overall"]["agreed"] == 1
    contents = {message["id"]: message["content"] for message in archive["messages"]}
    assert {contents[answer["message_id"]] for answer in archive["vote_answers"]} == {
        *("S", "Longest", "Short")
    }
    for api, each_session in ((user, session), (target, imported_session)):
        assert get_results(api) == expected
        for scope in ({"voted": True}, {"session_ids": [each_session["id"]]}):
            assert request_opinions(api, judge, **scope)["requests"] == 0
    assert len(imported_session["chats"]) == 2


def test_removed_pane_is_kept_only_while_an_opinion_refers_to_it(lab, user, mock_provider):
    session = create_answered_session(user, mock_provider, "One", "Two")
    opinion = generate_opinion(user, session, mock_provider.add_model("Both"), kind="merge")
    remove_pane_and_purge(lab, user, session, 1)
    assert len(export_session(user, session).json()["chats"]) == 2

    user.request_json("DELETE", f"/api/opinions/{opinion['id']}")
    lab.run_sql("select abreast.drop_leftovers()")

    assert not lab.run_sql("select from chats where id = $1", session["chats"][1]["id"])


def test_agreement_uses_only_the_pairs_that_the_voter_saw(user, mock_provider, judge):
    session = create_answered_session(user, mock_provider, "S", "Longest", "Short")
    generate_opinion(user, session, judge)
    user.request_json("DELETE", f"/api/chats/{session['chats'][1]['id']}")

    vote_for_pane(user, session, 2)

    assert get_agreement(user)["overall"]["agreed"] == 1


def test_verdicts_in_a_fork_and_its_original_count_once(user, mock_provider, judge):
    session = create_answered_session(user, mock_provider, "Short", "Longer")
    vote_for_pane(user, session, 1)
    fork = user.request_json("POST", f"/api/prompts/{session['prompt_id']}/fork")

    def get_counts():
        agreement, ranking = get_agreement(user), get_ranking(user, judge=judge.name)
        return agreement["verdicts"], agreement["overall"]["prompts"], ranking["votes"]

    for judged_session in (fork, session):
        generate_opinion(user, judged_session, judge)
        assert get_counts() == (1, 1, 1)
    user.request_json("DELETE", f"/api/sessions/{fork['id']}")
    assert get_counts() == (1, 1, 1)


def convert_to_version_1(archive, removed_chat_id):
    """Modify `archive` to what the first release wrote after `removed_chat_id` was removed."""
    removed_ids = {each["id"] for each in archive["messages"] if each["chat_id"] == removed_chat_id}
    archive["version"] = 1
    archive["chats"] = [each for each in archive["chats"] if each["id"] != removed_chat_id]
    archive["messages"] = [each for each in archive["messages"] if each["id"] not in removed_ids]
    for vote in archive["votes"]:
        del vote["opinion_id"], vote["cluster"], vote["prompt_hash"]
    for answer in archive["vote_answers"]:
        del answer["ballot_key"], answer["answer_index"]
        if answer["message_id"] in removed_ids:
            answer["message_id"] = None


def test_version_1_verdict_is_rebuilt_from_its_readings(lab, user, mock_provider, judge):
    session = create_answered_session(user, mock_provider, "Longest", "S", "Short")
    vote_for_pane(user, session, 0)
    generate_opinion(user, session, judge)
    archive, target = export_session(user, session).json(), lab.add_user()
    convert_to_version_1(archive, session["chats"][2]["id"])

    import_sessions(target, archive)

    assert get_ranking(target, judge=judge.name) == get_ranking(user, judge=judge.name)
    assert get_agreement(target) == get_agreement(user)


def test_import_rejects_an_inconsistent_verdict(user, mock_provider, judge):
    session = create_answered_session(user, mock_provider, "Short", "Longer")
    generate_opinion(user, session, judge)
    for section, fields, expected_message in [
        ("votes", {"judge": "test:other"}, "not a complete verdict of its judge"),
        ("votes", {"turn": 0}, "Give either prompt_id"),
        ("opinions", {"rubric": None}, "Give a rubric"),
        ("opinions", {"result": {"kind": "merge", "text": ""}}, "not of the kind verdict"),
        ("opinions", {"message_ids": [session["id"]] * 3}, "one standing for each"),
    ]:
        archive = export_session(user, session).json()
        archive[section][0] |= fields
        assert expected_message in post_import(user, archive).json()["detail"]
