import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from abreast.judge.quotes import QuoteMatcher
from tests.judge.support import create_answered_session, generate_opinion, parse_delimited_texts


def build_point(claim, **quotes):
    return {
        "claim": claim,
        "quotes": [{"answer": label, "text": text} for label, text in quotes.items()],
    }


@pytest.mark.parametrize(
    ("answer", "quote", "expected"),
    [
        ("It is **Paris**, of course.", "it is Paris, of course.", "It is **Paris**, of course"),
        ("**Paris** it is", "Paris it", "**Paris** it"),
        ("Wrapped\n  over\tlines", "Wrapped over lines", "Wrapped\n  over\tlines"),
        ("## Steps\n- Boil\n- Pour", "Boil Pour", "Boil\n- Pour"),
        ("See [the docs](https://a.example) first", "the docs first", ...),
        ("It isn’t “safe” — ever", 'isn\'t "safe" - ever', ...),
        ("Call `snake_case()` now", "“…call snake_case() now…”", "Call `snake_case()` now"),
        ("法国的首都是巴黎。", "首都是巴黎", "首都是巴黎"),
        ("Un café noir", "cafe\u0301 noir", "café noir"),
        ("It is unsafe", "safe", None),
        ("You can't do it", "You can", None),
        ("It is not true", "It is true", None),
        ("It is not true", "It is ... true", None),
        ("About -5 degrees", "5 degrees", None),
        ("About 3.5 metres", "5 metres", None),
        ("2*3", "23", None),
        ("**Bold**, yes", "**", None),
        ("Anything", "", None),
    ],
)
def test_find_quote_returns_the_source_text_only_for_a_verbatim_match(answer, quote, expected):
    text = QuoteMatcher(answer).find_quote(quote)
    assert text and text in answer if expected is ... else text == expected


ANSWER_TEXT = st.text("ab1 *_-.,'\n]()é漢\u200b\u0301")


@given(ANSWER_TEXT, ANSWER_TEXT, st.data())
def test_matched_quote_is_always_a_substring_of_the_answer(prefix, suffix, data):
    answer = f"{prefix} Known **phrase** {suffix}"
    assert QuoteMatcher(answer).find_quote("known phrase") == "Known **phrase**"

    answer = data.draw(st.sampled_from([prefix, answer]))
    matched_text = QuoteMatcher(answer).find_quote(answer[data.draw(st.slices(len(answer)))])
    assert matched_text is None or (matched_text and matched_text in answer)


def test_differences_drop_quotes_that_are_not_in_the_answers(api, mock_provider):
    session = create_answered_session(
        api,
        mock_provider,
        "**Paris** is the capital. It has 2 million people.",
        "Paris, with 11 million.",
    )
    differences = {
        "agreements": [build_point("It is Paris", A="Paris is the capital", B="Paris")],
        "conflicts": [build_point("Its size", A="2 million people", B="12 million", Z="Paris")],
        "unique": [build_point("A capital", A="the capital"), build_point("The name", B="Paris")],
    }
    result = generate_opinion(
        api, session, mock_provider.add_model(json.dumps(differences)), kind="differences"
    )["result"]

    def summarize_points(category):
        return [
            (
                [(quote["answer"], quote["text"]) for quote in point["quotes"]],
                point["dropped_quotes"],
                point["backed"],
            )
            for point in result[category]
        ]

    assert summarize_points("agreements") == [
        ([(0, "**Paris** is the capital"), (1, "Paris")], 0, True)
    ]
    assert summarize_points("conflicts") == [([(0, "2 million people")], 2, False)]
    assert summarize_points("unique") == [
        ([(0, "the capital")], 0, True),
        ([(1, "Paris")], 0, False),
    ]


def test_merged_answer_is_stored_without_changing_the_chats(api, mock_provider):
    session = create_answered_session(api, mock_provider, "Salt", "pepper")
    merge_model = mock_provider.add_model(
        lambda request: ["{Answer A} and {Answer B}".format_map(parse_delimited_texts(request))]
    )

    assert (
        generate_opinion(api, session, merge_model, kind="merge")["result"]["text"]
        == "Salt and pepper"
    )
    echo_model = mock_provider.add_model(lambda request: [request["messages"][1]["content"]])
    echoed_text = generate_opinion(api, session, echo_model, kind="merge")["result"]["text"]
    assert echoed_text.split() == ["Which?", "Salt", "pepper"]
    assert api.list_message_contents(session["chats"][0]) == ["Which?", "Salt"]
