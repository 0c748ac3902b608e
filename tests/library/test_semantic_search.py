"""Semantic search with the real built-in embedding model."""

import json
import random
from contextlib import suppress

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from abreast.library.passages import PASSAGE_LENGTH, split_passages
from tests.library.support import (
    ITEMS_PATH,
    add_item,
    create_user,
    get_highlights,
    import_file,
    search_when_indexed,
)
from tests.support.waiting import wait_until

FILLER = "The committee reviewed the quarterly budget and approved the minutes. " * 100


@pytest.fixture(scope="module")
def library_owner(semantic_lab):
    user = create_user(semantic_lab)
    add_item(user, "Returns", "Customers get their money back within thirty days.", tags=["shop"])
    add_item(user, "Bread", "Knead the dough, let it rise, and bake it.", category="Food")
    add_item(
        user, "Minutes", f"{FILLER}\n\nThe giraffe escaped from the zoo on Tuesday.", tags=["shop"]
    )
    return user


def get_top_result(api, query, **params):
    return search_when_indexed(api, ITEMS_PATH, q=query, **params)[0]


def test_semantic_search_finds_related_items_and_applies_filters(library_owner):
    assert get_top_result(library_owner, "refund policy")["title"] == "Returns"
    assert get_top_result(library_owner, "refund policy", category="Food")["title"] == "Bread"
    results = search_when_indexed(library_owner, ITEMS_PATH, q="an animal on the loose", tag="shop")
    assert [item["title"] for item in results] == ["Minutes", "Returns"]


def test_semantic_search_finds_a_sentence_at_the_end_of_a_long_text(library_owner):
    result = get_top_result(library_owner, "an animal on the loose", mode="meaning")
    assert "giraffe" in result["excerpt"]["text"]
    assert result["similarity"] > 0.2


def test_hybrid_search_ranks_a_keyword_match_first_and_highlights_it(library_owner):
    result = get_top_result(library_owner, "knea")
    assert (result["title"], get_highlights(result)) == ("Bread", ["Knea"])


def test_editing_an_item_updates_its_embedding(semantic_lab):
    user = create_user(semantic_lab)
    item = add_item(user, "Note", f"{FILLER}\n\nA violin has four strings.")
    assert get_top_result(user, "musical instruments")["similarity"] > 0.3
    user.request_json("PATCH", f"{ITEMS_PATH}/{item['id']}", {"content": "Volcanoes erupt."})
    assert get_top_result(user, "musical instruments")["similarity"] < 0.3
    assert get_top_result(user, "lava and magma")["similarity"] > 0.3


def test_sql_search_functions_match_the_api_and_exclude_other_users_items(
    semantic_lab, library_owner
):
    other_user = create_user(semantic_lab)
    query_item = add_item(other_user, query := "Where is my money?")
    search_when_indexed(other_user, ITEMS_PATH)
    [[vector]] = semantic_lab.run_sql(
        "select embedding::text from context_items where id = $1", query_item["id"]
    )
    for function, path in (("context", ITEMS_PATH), ("query", "/api/suggestions")):
        rows = semantic_lab.run_sql(
            f"select id::text, similarity from search_{function}_items('{vector}', 10)",
            role="authenticated",
            user_id=library_owner.id,
        )
        results = search_when_indexed(library_owner, path, q=query, mode="meaning", limit=10)
        assert len(rows) >= 3
        assert [tuple(row) for row in rows] == [
            (item["id"], item["similarity"]) for item in results
        ]
    cross_user_sql = f"select from search_context_items('{vector}', 10, '{library_owner.id}')"
    assert semantic_lab.run_sql(cross_user_sql, role="authenticated", user_id=other_user.id) == []


@pytest.mark.parametrize("index_suffix", ["narrow", "wide"])
def test_nearest_passages_matches_exact_search_for_any_filter_selectivity(lab, index_suffix):
    small_user, large_user = create_user(lab), create_user(lab)
    rng = random.Random(0)

    def build_vector(mean):
        components = [rng.gauss(mean, 1) for _ in range(6)] + [0] * 762
        return str(components[:: 1 if index_suffix == "narrow" else -1])

    def insert_items(user, category, vectors):
        lab.run_sql(
            "insert into context_items (title, content, owner, category, embedding) "
            "select 'T', 'C', $1, $2, unnest($3::text[])::extensions.vector",
            *(str(user.id), category, vectors),
        )

    insert_items(small_user, "near", [build_vector(1) for _ in range(250)])
    insert_items(large_user, "near", [build_vector(1) for _ in range(700)])
    insert_items(large_user, "far", [build_vector(-3) for _ in range(20)])
    insert_items(large_user, "waiting", [None] * 2500)
    query = f"'{build_vector(1)}'::extensions.vector"

    # Expected HNSW reads: none, only enough to fill the limit, or 200 that the filter rejects.
    for user, category, expected_read_counts in (
        (small_user, "near", [0]),
        (large_user, "near", range(40, 60)),
        (large_user, "far", [200]),
    ):
        exact_rows = lab.run_sql(
            f"select id from context_items where user_id = $1 and category = $2 "
            f"order by extensions.cosine_distance(embedding, {query}) limit 10",
            *(user.id, category),
        )
        actual_rows = lab.run_sql(
            "select item_id, "
            f"pg_stat_get_xact_tuples_returned('context_items_{index_suffix}'::regclass) "
            f"from abreast.nearest_passages({query}, 10, '{user.id}', $1, '{{}}', true)",
            category,
            role="abreast_server",
            user_id=user.id,
        )
        assert [row[0] for row in actual_rows] == [row[0] for row in exact_rows]
        assert actual_rows[-1][1] in expected_read_counts
    lab.run_sql("delete from auth.users where id = any($1)", [small_user.id, large_user.id])


def test_similarity_is_cosine_for_any_vector_dimension_and_magnitude(lab, user):
    def build_vector(first, last):
        return f"'{[first, *[0] * 766, last]}'"

    lab.run_sql(
        "insert into context_items (title, content, owner, embedding) values "
        f"('narrow', 'C', $1, {build_vector(1e6, 0)}), "
        f"('wide', 'C', $1, {build_vector(3e-9, 4e-9)})",
        str(user.id),
    )
    for query, expected in (
        (build_vector(2, 0), {"narrow": 1, "wide": 0.6}),
        (build_vector(0, 2), {"wide": 0.8, "narrow": 0}),
    ):
        for limit in (1, 2):
            rows = lab.run_sql(
                f"select title, similarity from search_context_items({query}, {limit}, $1)",
                str(user.id),
                role="authenticated",
                user_id=user.id,
            )
            assert dict(rows) == pytest.approx(dict([*expected.items()][:limit]))


def test_each_item_in_a_batch_gets_its_own_embedding(semantic_lab):
    user = create_user(semantic_lab)
    texts = [item["query"] for item in user.request_json("GET", "/api/query-items")["items"][:100]]
    import_file(user, "a.jsonl", "\n".join(json.dumps({"text": text}) for text in texts))
    search_when_indexed(user, ITEMS_PATH)
    for text in texts[::7]:
        [result] = user.request_json("GET", ITEMS_PATH, q=text, mode="meaning", limit=1)["items"]
        assert (result["content"], result["similarity"] > 0.9) == (text.strip(), True)


def test_semantic_history_search_and_suggestions_exclude_other_users_prompts(
    semantic_lab, library_owner, mock_provider
):
    user, prompt = create_user(semantic_lab), "How often should I water a cactus?"
    model = mock_provider.add_model(f"{FILLER}\n\nSaturn has beautiful rings.")
    for _ in range(2):
        user.run_prompt(user.create_session(model, model), prompt)

    [top_result, *_] = search_when_indexed(user, "/api/search", q="planets of the solar system")
    assert (top_result["model_name"], "Saturn" in top_result["excerpt"]["text"]) == (
        model.name,
        True,
    )
    own_suggestion, *other_suggestions = search_when_indexed(
        user, "/api/suggestions", q="caring for desert plants"
    )
    assert (own_suggestion["query"], own_suggestion["own"]) == (prompt, True)
    assert [suggestion["own"] for suggestion in other_suggestions] == [False] * 5

    assert search_when_indexed(library_owner, "/api/search", q=prompt) == []
    assert prompt not in str(search_when_indexed(library_owner, "/api/suggestions", q=prompt))


def test_suggestions_are_seeded_and_only_admins_can_add_or_delete_them(semantic_lab, library_owner):
    admin, new_item = semantic_lab.api, {"query": "Which knot is best for mooring a boat?"}
    assert len(library_owner.request_json("GET", "/api/query-items")["items"]) >= 150
    assert len(library_owner.request_json("GET", "/api/suggestions")["items"]) == 6
    assert (
        "sourdough"
        in search_when_indexed(library_owner, "/api/suggestions", q="my bread does not rise")[0][
            "query"
        ]
    )

    assert library_owner.post("/api/query-items", json=new_item).status_code == 403
    added_item = admin.request_json("POST", "/api/query-items", new_item)
    assert admin.request_json("POST", "/api/query-items", new_item) == added_item
    wait_until(
        lambda: (
            search_when_indexed(library_owner, "/api/suggestions", q="tie up a yacht")[0]["id"]
            == added_item["id"]
        )
    )
    assert library_owner.delete(f"/api/query-items/{added_item['id']}").status_code == 403
    admin.request_json("DELETE", f"/api/query-items/{added_item['id']}")
    assert added_item not in library_owner.request_json("GET", "/api/query-items")["items"]


def list_embedder_processes(lab):
    return [
        process
        for process in psutil.process_iter(["ppid", "cmdline"])
        if process.info["ppid"] == lab.process.pid
        and "abreast.library.embedder_process" in (process.info["cmdline"] or [])
    ]


def test_embedder_process_starts_on_demand_exits_when_idle_and_restarts(
    semantic_lab, create_lab, mock_provider
):
    search_when_indexed(semantic_lab.api, ITEMS_PATH, q="Downloaded once")
    lab = create_lab(settings="[embedder]\nunload_after = 1").start_server()
    lab.api.run_prompt(lab.api.create_session(mock_provider.add_model("Hi")), "Hello")
    lab.api.request_json("GET", "/api/suggestions")
    assert list_embedder_processes(lab) == []

    add_item(lab.api, "Sailing", "Hoist the mainsail.")
    [process] = wait_until(lambda: list_embedder_processes(lab))
    with suppress(psutil.NoSuchProcess):
        process.kill()
    assert get_top_result(lab.api, "boats")["title"] == "Sailing"
    wait_until(lambda: not list_embedder_processes(lab), 90)
    assert get_top_result(lab.api, "boats")["title"] == "Sailing"


@given(st.lists(st.sampled_from(["word", " ", "\n", "\n\n", ". ", "。", "x" * 300]), max_size=300))
def test_passages_respect_the_length_limit_and_cover_the_whole_text(parts):
    text = "".join(parts)
    passages = list(split_passages(text))
    assert all(0 < len(passage) <= PASSAGE_LENGTH for _, passage in passages)
    assert all(text.startswith(passage, start) for start, passage in passages)
    assert "".join("".join(passage for _, passage in passages).split()) == "".join(text.split())
