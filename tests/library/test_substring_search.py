import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.library.support import (
    ITEMS_PATH,
    add_item,
    create_user,
    get_highlights,
    list_item_titles,
)
from tests.support.mock_provider import Gate
from tests.support.waiting import wait_until


def search_history(api, query, **params):
    return api.request_json("GET", "/api/search", q=query, **params)["items"]


@pytest.fixture(scope="module")
def multilingual_user(lab):
    user = create_user(lab)
    add_item(user, "latin", "The Donaudampfschiff stops at a CAFÉ\n  on the Straße.")
    add_item(user, "chinese", "我们今天在图书馆学习数据库。")
    add_item(user, "russian", "Проверка ПОИСКА по частям")
    add_item(user, "greek", "ΟΔΥΣΣΕΑΣ")
    add_item(user, "hindi", "प्रकाश संश्लेषण")
    add_item(user, "code", r"It's 100% c++ in C:\temp\a_b & (x|y):* 🙂")
    return user


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        *(
            (query, ["latin"])
            for query in ["dampf", "cafe", "STRASSE", "schiff café?", '"café on the"']
        ),
        *((query, ["chinese"]) for query in ["图书馆", "数据", "库", "今天在图书馆学习"]),
        ("поиск", ["russian"]),
        ("οδυσσεας", ["greek"]),
        ("श्लेष", ["hindi"]),
        *(
            (query, ["code"])
            for query in ["it's", "100%", "c++", r"\temp\a_b", "(x|y):*", "&", "🙂"]
        ),
        *(
            (query, [])
            for query in ["dampf поиск", '"the café"', "a%b", "st_ps", "\0", '""', "\u0301"]
        ),
    ],
)
def test_keyword_search_matches_substrings_in_any_script(multilingual_user, query, expected):
    assert list_item_titles(multilingual_user, query, shared=False) == expected


def test_any_substring_of_an_item_finds_the_item(user):
    @given(st.text("abÉé ßς中'\\%_:*&\n-", min_size=1, max_size=150), st.data())
    def check_substring_search(text, data):
        start = data.draw(st.integers(0, len(text) - 1))
        substring = text[start : start + data.draw(st.integers(1, 20))]
        item = add_item(user, "T", f"x{text}")
        assert (
            user.request_json("GET", ITEMS_PATH, q=substring, shared=False)["items"][0]["id"]
            == item["id"]
        )

    check_substring_search()


def test_match_anywhere_in_a_long_text_is_found_and_highlighted(user):
    # The phrase spans the boundary between the first and second slices.
    add_item(
        user, "Long", "word " * 3999 + "Quite rare wörds" + " word" * 70_000 + " 终点" + "长" * 9000
    )
    for query, expected_highlights in (
        ('"quite rare words"', ["Quite rare wörds"]),
        ("终点长", ["终点长"]),
    ):
        [result] = user.request_json("GET", ITEMS_PATH, q=query)["items"]
        assert (get_highlights(result), result["content"]) == (expected_highlights, None)


def test_long_text_with_many_matches_counts_once_toward_the_limit(user, mock_provider):
    session = user.create_session(mock_provider.add_model("Fine"))
    for text in ("An ibex.", f"First ibex. {'The ibex climbs. ' * 6000}"):
        add_item(user, "T", text)
        user.run_prompt(session, text)
    for path in (ITEMS_PATH, "/api/search"):
        results = user.request_json("GET", path, q="ibex", limit=2)["items"]
        assert [result["excerpt"]["text"][:7] for result in results] == ["First i", "An ibex"]


def test_history_search_lists_each_prompt_once_and_each_answer_newest_first(user, mock_provider):
    first_model, second_model = (
        mock_provider.add_model("An okapi is shy."),
        mock_provider.add_model("Okapis hide."),
    )
    session = user.create_session(first_model, second_model)
    user.run_prompt(session, "What is an okapi?")
    user.request_json("POST", f"/api/chats/{session['chats'][0]['id']}/duplicate")

    *answers, prompt = search_history(user, "okapi")
    assert sorted(result["model_name"] for result in answers) == sorted(
        [first_model.name, second_model.name]
    )
    assert (prompt["message_id"], prompt["session_id"]) == (None, session["id"])
    assert (prompt["session_title"], get_highlights(prompt)) == ("What is an okapi?", ["okapi"])
    [second_answer] = search_history(user, "hide")
    assert second_answer["message_id"] == user.get_last_message(session["chats"][1])["id"]

    user.request_json("DELETE", f"/api/chats/{session['chats'][1]['id']}")
    assert search_history(user, "hide") == []
    user.request_json("DELETE", f"/api/sessions/{session['id']}")
    assert search_history(user, "okapi") == []


def test_history_search_finds_hidden_versions_and_marks_them_not_shown(user, mock_provider):
    session = user.create_session(mock_provider.add_counting_model("version"))
    user.run_prompt(session, "First wording")
    user.run_prompt(
        session, "Second wording", replaces=user.get_last_message(session["chats"][0])["prompt_id"]
    )
    for query in ("wording", "version"):
        assert [result["shown"] for result in search_history(user, query)] == [True, False]


def test_answer_is_indexed_on_completion_and_not_on_progress_saves(lab, user, mock_provider):
    session = user.create_session(mock_provider.add_model("Early", gate := Gate(), " late"))
    chat = session["chats"][0]
    user.submit_prompt(session, "Go")
    wait_until(lambda: user.get_last_message(chat)["content"])
    assert not lab.run_sql(
        "select from abreast.history where message_id = $1", user.get_last_message(chat)["id"]
    )
    gate.set()
    wait_until(lambda: search_history(user, "early late"))


def test_security_definer_functions_return_no_rows_to_other_users(lab, user, mock_provider):
    add_item(user, "Confidential")
    user.run_prompt(user.create_session(mock_provider.add_model("Confidential")), "Confidential")
    assert len(search_history(user, "confidential")) == 2
    other_user = create_user(lab)
    assert search_history(other_user, "confidential") == []
    assert other_user.request_json("GET", "/api/suggestions", q="confidential")["items"] == []

    for call in (
        "find_history('{confidential}', 9, false)",
        "find_items('{confidential}', 9, null, null, '{}')",
        f"find_items('{{confidential}}', 9, '{user.id}', null, '{{}}')",
    ):
        row_counts = [
            len(lab.run_sql(f"select from abreast.{call}", role="abreast_server", user_id=caller))
            for caller in (user.id, other_user.id, None)
        ]
        assert row_counts[0] > 0
        assert row_counts[1:] == [0, 0]


def test_search_as_server_role_uses_the_index_across_all_slice_id_ranges(lab, user, mock_provider):
    session = user.create_session(mock_provider.add_model("Fine"))
    for prompt in ("Shelved early", "Shelved late"):
        lab.run_sql(
            "select nextval('abreast.history_words_id_seq'), nextval('abreast.item_words_id_seq') "
            "from generate_series(1, 9000)"
        )
        add_item(user, prompt)
        user.run_prompt(session, prompt)
        search_history(user, "shelved")
    newest_first = ["Shelved late", "Shelved early"]
    assert [result["excerpt"]["text"] for result in search_history(user, "shelved")] == newest_first
    assert list_item_titles(user, "shelved") == newest_first

    for call, index_name in (
        ("find_history('{shelved}', 9, false)", "history_grams"),
        ("find_items('{shelved}', 9, null, null, '{}')", "item_grams"),
    ):
        [[scan_count]] = lab.run_sql(
            f"select pg_stat_get_xact_numscans('abreast.{index_name}'::regclass) "
            f"from (select count(*) from abreast.{call}) found where count = 2",
            role="abreast_server",
            user_id=user.id,
        )
        assert scan_count >= 2


def test_large_backlog_is_indexed_in_the_background(lab, user, mock_provider):
    session = user.create_session(mock_provider.add_model())
    lab.run_sql(
        "insert into session_prompts (user_id, session_id, position, content) "
        "select $1, $2, n, 'Backlog ' || n || '.' from generate_series(1, 1300) n",
        *(user.id, session["id"]),
    )
    response = wait_until(lambda: (body := user.get("/api/search?q=1300").json())["items"] and body)
    assert response["items"][0]["excerpt"]["text"] == "Backlog 1300."
