from uuid import uuid4

import pytest

from tests.library.support import ITEMS_PATH, add_item, create_user, list_item_titles


@pytest.fixture
def shared_item(api):
    item = add_item(api, f"Shared {uuid4().hex}", shared=True)
    yield item
    api.delete(f"{ITEMS_PATH}/{item['id']}")


def test_item_can_be_created_updated_and_deleted(user):
    item = add_item(user, " Tone ", "Be brief.", category="Style", tags=["a", " b", "a"])
    path = f"{ITEMS_PATH}/{item['id']}"
    assert (item["title"], item["tags"], item["owner"]) == ("Tone", ["a", "b"], str(user.id))

    updated_item = user.request_json("PATCH", path, {"content": "Be thorough.", "category": None})
    assert (
        updated_item
        == item | {"content": "Be thorough.", "category": None}
        == user.request_json("GET", path)
    )
    assert (list_item_titles(user, "brief"), list_item_titles(user, "thorough")) == ([], ["Tone"])

    user.request_json("DELETE", path)
    assert (user.get(path).status_code, list_item_titles(user, "thorough")) == (404, [])


@pytest.mark.parametrize(
    ("fields", "expected_message"),
    [
        ({"content": " \n"}, "content: It is empty"),
        ({"content": "é" * (2**21 + 1)}, "may contain at most 4 MB"),
        ({"title": ""}, "title"),
        ({"tags": ["x" * 101]}, "tags.0"),
    ],
)
def test_invalid_item_is_rejected_with_422_and_the_cause(user, fields, expected_message):
    response = user.post(ITEMS_PATH, json={"title": "A", "content": "B"} | fields)
    assert response.status_code == 422
    assert expected_message in response.json()["detail"]


def test_list_is_paginated_newest_first_and_filters_also_apply_to_search(user):
    add_item(user, "note 1", category="A", tags=["x", "y"])
    add_item(user, "note 2", category="A", tags=["x"])
    add_item(user, "note 3", category="B'", tags=["y"])

    first_page = user.request_json("GET", ITEMS_PATH, limit=2, shared=False)
    assert [item["title"] for item in first_page["items"]] == ["note 3", "note 2"]
    assert list_item_titles(user, before=first_page["before"], shared=False) == ["note 1"]
    for query in ("", "note"):
        assert list_item_titles(user, query, category="B'") == ["note 3"]
        assert list_item_titles(user, query, tag=["x", "y"]) == ["note 1"]
        assert list_item_titles(user, query, category="A", tag="x") == ["note 2", "note 1"]
    assert {"name": "A", "items": 2} in user.request_json("GET", "/api/library/labels")[
        "categories"
    ]


def test_title_match_ranks_above_content_match(user):
    add_item(user, "Refund policy", "Thirty days.")
    add_item(user, "Greeting", "Never mention the refund policy.")
    assert list_item_titles(user, "refund policy") == ["Refund policy", "Greeting"]


def test_private_item_is_hidden_from_other_users_and_only_admins_can_share(
    lab, api, user, shared_item
):
    add_item(user, word := uuid4().hex)
    for other_user in (api, create_user(lab)):
        assert list_item_titles(other_user, word) == []
        assert word not in list_item_titles(other_user)

    path = f"{ITEMS_PATH}/{shared_item['id']}"
    assert list_item_titles(user, shared_item["title"]) == [shared_item["title"]]
    assert list_item_titles(user, shared_item["title"], shared=False) == []
    for response in (
        user.post(ITEMS_PATH, json={"title": "A", "content": "B", "shared": True}),
        user.patch(f"{ITEMS_PATH}/{add_item(user, 'Own')['id']}", json={"shared": True}),
        user.patch(path, json={"title": "Mine"}),
        user.delete(path),
    ):
        assert response.status_code == 403

    api.request_json("PATCH", path, {"shared": False})
    assert (list_item_titles(user, shared_item["title"]), user.get(path).status_code) == ([], 404)
    assert list_item_titles(api, shared_item["title"]) == [shared_item["title"]]


def test_attaching_items_copies_their_content_to_one_chat_or_all_chats(
    user, mock_provider, shared_item
):
    model = mock_provider.add_model("Hi")
    session = user.create_session({"model_name": model.name, "context_text": "Be kind."}, model)
    tone_item, path = add_item(user, "Tone", "Be brief."), f"/api/sessions/{session['id']}"

    first_chat_ids = [session["chats"][0]["id"]]
    user.request_json(
        "POST", f"{path}/context-items", {"item_ids": [tone_item["id"]], "chat_ids": first_chat_ids}
    )
    user.request_json(
        "POST", f"{path}/context-items", {"item_ids": [shared_item["id"], tone_item["id"]]}
    )
    user.request_json("PATCH", f"{ITEMS_PATH}/{tone_item['id']}", {"content": "Ramble."})

    assert [chat["context_text"] for chat in user.request_json("GET", path)["chats"]] == [
        f"Be kind.\n\nBe brief.\n\n{shared_item['content']}",
        f"{shared_item['content']}\n\nBe brief.",
    ]


def test_failed_attach_request_leaves_the_context_text_unchanged(api, user, mock_provider):
    session = user.create_session(mock_provider.add_model())
    path = f"/api/sessions/{session['id']}"
    large_item_ids = [
        add_item(user, letter, letter + " " * 3_000_000 + "." * 9)["id"] for letter in "ab"
    ]

    assert user.post(f"{path}/context-items", json={"item_ids": large_item_ids}).status_code == 413
    body_with_foreign_item = {"item_ids": [large_item_ids[0], add_item(api, "The owner's")["id"]]}
    assert user.post(f"{path}/context-items", json=body_with_foreign_item).status_code == 404
    assert user.request_json("GET", path)["chats"][0]["context_text"] == ""
