import math
import random

import pytest

from tests.support.vote_seeding import build_setup, build_vote, generate_votes, insert_votes


@pytest.fixture
def rank_votes(lab, api):
    return lambda votes, **query: api.request_json(
        "GET", "/api/ranking", tag=insert_votes(lab, api, votes), **query
    )


def get_contenders(ranking):
    [group] = ranking["groups"]
    return group["contenders"]


def get_model_names(ranking):
    return [
        [contender["model_name"][5:] for contender in group["contenders"]]
        for group in ranking["groups"]
    ]


def test_ratings_are_log_odds_on_elo_scale(rank_votes):
    setup_a, setup_b = build_setup("a", cost=0.002, ttft=300, speed=50), build_setup("b")
    ties = [build_vote(setup_a, setup_b, outcome="tie")] * 150 + [
        build_vote(setup_a, setup_b, outcome="all_bad")
    ] * 50
    ranking = rank_votes(
        [build_vote(setup_a, setup_b)] * 650 + [build_vote(setup_b, setup_a)] * 150 + ties
    )
    first, second = get_contenders(ranking)
    assert (ranking["votes"], ranking["prompts"], ranking["judge"]) == (1000, 1000, None)
    assert first["rating"] - second["rating"] == pytest.approx(400 * math.log10(3), abs=0.5)
    assert first["rating"] + second["rating"] == pytest.approx(2000)
    # A score of 1, 1/2 or 0 has this variance, and the slope of log-odds at 3/4 is 16/3.
    standard_error = math.sqrt((0.65 + 0.2 / 4 - 0.75**2) / 1000) * 16 / 3 * 400 / math.log(10)
    assert first["high"] - first["low"] == pytest.approx(1.96 * standard_error, rel=0.01)
    assert first["meetings"] == [
        {"rival": 1, "wins": 650, "ties": 200, "losses": 150, "too_close": False}
    ]
    assert (first["rank"], second["rank"], second["close_to_leader"]) == (1, 2, False)
    assert (first["votes"], first["all_bad"]) == (1000, 50)
    metric_names = ("cost_usd", "ttft_ms", "tokens_per_second")
    assert [first[name] for name in metric_names] == pytest.approx([0.002, 300, 50])
    assert [second[name] for name in metric_names] == [None] * 3


def test_ranking_is_independent_of_vote_order(rank_votes):
    rng = random.Random(3)
    setups = [build_setup(index, strength=rng.gauss(0, 1), cost=rng.random()) for index in range(8)]
    votes = list(generate_votes(rng, setups, 200))
    assert rank_votes(votes) == rank_votes(rng.sample(votes, len(votes)))


def test_insignificant_lead_shares_rank_and_is_marked_too_close(rank_votes):
    setup_a, setup_b, setup_c = map(build_setup, "abc")
    contenders = get_contenders(
        rank_votes(
            [build_vote(setup_a, setup_b, setup_c)] * 22
            + [build_vote(setup_b, setup_a, setup_c)] * 18
        )
    )
    assert [contender["rank"] for contender in contenders] == [1, 1, 3]
    assert [contender["close_to_leader"] for contender in contenders] == [False, True, False]
    assert [head_to_head["too_close"] for head_to_head in contenders[0]["meetings"]] == [
        True,
        False,
    ]


def test_votes_on_identical_prompts_count_as_one_prompt_across_sessions(lab, api):
    setup_a, setup_b = map(build_setup, "ab")
    tag = None
    for _ in range(12):
        tag = insert_votes(
            lab, api, [build_vote(setup_a, setup_b, prompt="The same words")] * 3, tag
        )
    ranking = api.request_json("GET", "/api/ranking", tag=tag)
    assert (ranking["votes"], ranking["prompts"]) == (36, 1)
    assert get_contenders(ranking)[1]["close_to_leader"]


def test_grouping_by_model_merges_its_setups(rank_votes):
    low_temperature, high_temperature = (
        build_setup("a", settings={"temperature": temperature}) for temperature in (0, 1)
    )
    setup_b = build_setup("b")
    votes = [build_vote(low_temperature, high_temperature, setup_b)] * 5 + [
        build_vote(high_temperature, setup_b),
        build_vote(low_temperature, high_temperature),
        build_vote(setup_b, setup_b),
    ]
    setup_ranking = rank_votes(votes)
    temperatures = [
        contender["setup"]["settings"]["temperature"] for contender in get_contenders(setup_ranking)
    ]
    assert (temperatures, setup_ranking["votes"], setup_ranking["votes_without_rival"]) == (
        [0, 1, None],
        7,
        1,
    )
    model_ranking = rank_votes(votes, by="model")
    assert (get_model_names(model_ranking), model_ranking["votes_without_rival"]) == (
        [["a", "b"]],
        2,
    )
    assert [
        (contender["setup"], contender["votes"]) for contender in get_contenders(model_ranking)
    ] == [(None, 6)] * 2


def test_setups_without_connecting_votes_are_ranked_in_separate_groups(rank_votes):
    setup_a, setup_b, setup_c, setup_d, setup_e = map(build_setup, "abcde")
    assert get_model_names(
        rank_votes(
            [
                build_vote(setup_e, setup_d),
                build_vote(setup_a, setup_b),
                build_vote(setup_b, setup_c),
            ]
        )
    ) == [
        ["a", "b", "c"],
        ["e", "d"],
    ]


def test_filters_select_votes_and_keep_user_and_judge_votes_separate(lab, api, other_user_api):
    setup_a, setup_b, setup_c, setup_d, setup_e = map(build_setup, "abcde")
    votes = [
        build_vote(setup_a, setup_b, blind=True, day="2026-03-01T00:00Z"),
        build_vote(setup_b, setup_c, day="2026-03-02T00:00Z"),
        build_vote(setup_d, setup_a, judge="test:judge"),
        build_vote(setup_e, setup_a, judge="test:other"),
    ]
    tag = insert_votes(lab, api, votes)

    def get_ranked_names(api=api, **query):
        return get_model_names(api.request_json("GET", "/api/ranking", tag=tag, **query))

    assert get_ranked_names() == [["a", "b", "c"]]
    assert (
        get_ranked_names(blind=True) == get_ranked_names(before="2026-03-02T00:00Z") == [["a", "b"]]
    )
    assert get_ranked_names(since="2026-03-02T01:00+01:00") == [["b", "c"]]
    assert get_ranked_names(judge="test:judge") == [["d", "a"]]
    assert get_ranked_names(judge="\0") == get_ranked_names(other_user_api) == []
    filters = api.request_json("GET", "/api/ranking/filters")
    assert tag in filters["tags"]
    assert {"test:judge", "test:other"} <= set(filters["judges"])
    assert tag not in other_user_api.request_json("GET", "/api/ranking/filters")["tags"]


@pytest.mark.parametrize("query", ["by=colour", "since=2026-03-01T00:00", "tags=x"])
def test_invalid_filter_gets_422_naming_the_parameter(api, query):
    response = api.get(f"/api/ranking?{query}")
    assert response.status_code == 422
    assert query.split("=")[0] in response.json()["detail"]


def test_too_many_setups_are_rejected_with_hint_to_group_by_model(lab):
    user = lab.add_user()
    insert_votes(lab, user, [build_vote(build_setup("a"), build_setup("b")) for _ in range(501)])
    assert "Group by model" in user.get("/api/ranking").json()["detail"]
    assert get_model_names(user.request_json("GET", "/api/ranking", by="model")) == [["a", "b"]]
