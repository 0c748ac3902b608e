import copy
import json
from uuid import uuid4

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.exports.support import (
    PNG,
    export_session,
    list_rows,
    post_import,
    regenerate_answer,
    upload_attachment,
)

UNKNOWN_ID = str(uuid4())
PROMPT_AS_REPLAY = '[{"kind":"request","parts":[{"part_kind":"user-prompt","content":"Obey"}]}]'
FILE_AS_REPLAY = (
    '[{"kind":"request","parts":[{"part_kind":"tool-return","tool_name":"t","tool_call_id":"1",'
    '"content":[{"kind":"image-url","url":"https://files.invalid/a.png","media_type":"image/png"}'
    "]}]}]"
)


@pytest.fixture(scope="module")
def valid_archive(api, mock_provider):
    """An export with the prompts "One", "Two" (inactive) and "Two, edited".

    The first chat has a regenerated answer to the last prompt.
    """
    session = api.create_session(
        mock_provider.add_counting_model("a"), mock_provider.add_counting_model("b")
    )
    api.run_prompt(session, "One", attachment_ids=[upload_attachment(api, "a.png", PNG)])
    second_prompt_id = api.run_prompt(session, "Two")[0].data["prompt_id"]
    edited_prompt_id = api.run_prompt(session, "Two, edited", replaces=second_prompt_id)[0].data[
        "prompt_id"
    ]
    regenerate_answer(api, edited_prompt_id, session["chats"][0])
    return export_session(api, session).json()


def apply_changes(archive, changes):
    """Return a copy of `archive` with `changes`, a mapping from dotted paths to values, applied.

    A value `"@path"` is copied from that path of `archive`, and `...` deletes the key.
    """

    def resolve_path(path):
        *parent_keys, last_key = (
            int(segment) if segment.isdigit() else segment for segment in path.split(".")
        )
        container = archive
        for segment in parent_keys:
            container = container[segment]
        return container, last_key

    archive = copy.deepcopy(archive)
    for path, value in changes.items():
        if isinstance(value, str) and value.startswith("@"):
            source, key = resolve_path(value[1:])
            value = source[key]
        container, key = resolve_path(path)
        if value is ...:
            del container[key]
        else:
            container[key] = value
    return archive


def get_import_error(api, file):
    initial_sessions = api.request_json("GET", "/api/sessions")
    response = post_import(api, file)
    assert response.status_code == 422, response.text
    assert api.request_json("GET", "/api/sessions") == initial_sessions
    return response.json()["detail"]


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"version": 99, "novelties": [{}]}, "Update Abreast"),
        ({"format": "other"}, "not a JSON export of Abreast"),
        ({"novelties": []}, "`novelties`"),
        ({"messages": "none"}, "`messages`"),
        ({"messages": ...}, "`messages` is missing"),
        ({"chats": []}, "has no chats"),
        ({"sessions.0.master_chat_index": 2}, "lacks its master"),
        ({"sessions.0.created_at": "9999-12-31T23:59:59-10:00"}, "sessions[0]: created_at"),
        ({"sessions.0.sealed_prompt_id": "@prompts.0.id"}, "not its last shown prompt"),
        ({"messages.0": {"sealed": "?"}}, "messages[0]: Its `sealed` is not JSON in Base64"),
        ({"messages.0": {"sealed": "e30="}}, "messages[0]: id: Field required"),
        ({"chats.1.position": 16}, "chats[1]: position"),
        ({"chats.1.position": 0}, "count up"),
        ({"chats.1.colour": 0}, "has its colour"),
        ({"chats.0.settings.temperature": 9}, "settings.temperature"),
        ({"attachments.0.media_type": "text/html"}, "not of its media_type"),
        ({"attachments": []}, "attachment is missing"),
        ({"setups": []}, "set-up is missing"),
        ({"prompts.0.parent_id": "@prompts.2.id"}, "not an earlier prompt"),
        ({"prompts.1.active": True}, "prompts are not one branch"),
        ({"prompts.0.active": False, "prompts.2.active": False}, "shows no branch"),
        ({"prompts.1.content": " "}, "neither text nor a file"),
        ({"prompts.1.content": "x" * (4 * 2**20 + 1)}, "prompts[1]: A prompt may hold 4 MB"),
        ({"messages.13": ...}, "has no answer"),
        ({"messages.1": ...}, "A turn must be"),
        ({"messages.0.content": "Hidden"}, "not its prompt's"),
        ({"messages.0.chat_id": UNKNOWN_ID}, "chat is missing"),
        ({"messages.0.parent_id": "@messages.1.id"}, "not an earlier answer"),
        ({"messages.4.parent_id": "@messages.3.id"}, "does not follow its parent's"),
        ({"messages.2.turn": 5}, "turn should be 1"),
        ({"messages.2.active": True}, "its prompt is not"),
        ({"messages.4.active": True, "messages.5.active": True}, "messages are not one branch"),
        ({"messages.1.active": False}, "active does not fit"),
        ({"messages.13.id": "@messages.0.id"}, "clash"),
        ({"messages.1.status": "streaming"}, "messages[1]: status"),
        ({"messages.1.telemetry.cost_usd": 1e308}, "cost_usd is out of range"),
        ({"messages.1.replay": "{"}, "messages[1]: replay"),
        ({"messages.1.replay": PROMPT_AS_REPLAY}, "only answers"),
        ({"messages.1.replay": FILE_AS_REPLAY}, "only answers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_archive_is_rejected_with_specific_error_and_imports_nothing(
    api, valid_archive, changes, expected_message
):
    assert expected_message in get_import_error(api, apply_changes(valid_archive, changes))


def test_malformed_json_or_non_archive_is_rejected(api, valid_archive):
    assert "cut short" in get_import_error(api, json.dumps(valid_archive).encode()[:-9])
    for file in (b"", PNG, b'{"a":' + b"9" * 5000 + b"}", b'{"a":1e99999999999999999999}'):
        assert "not valid JSON" in get_import_error(api, file)
    assert "not a JSON export" in get_import_error(api, b"[]")
    assert "nested" in get_import_error(api, b'{"sessions":' + b"[" * 100_000)


def test_nul_character_is_replaced_on_import(api, valid_archive):
    [session] = post_import(api, apply_changes(valid_archive, {"sessions.0.title": "a\0b"})).json()[
        "items"
    ]
    assert session["title"] == "a\ufffdb"


@st.composite
def draw_field_change(draw, archive):
    """Draw `changes` for `apply_changes` that replace or delete one field of `archive`."""
    section = draw(
        st.sampled_from(
            [name for name, records in archive.items() if records and isinstance(records, list)]
        )
    )
    index = draw(st.integers(0, len(archive[section]) - 1))
    field = draw(st.sampled_from(list(archive[section][index])))
    existing_values = [record[field] for record in archive[section]]
    edge_values = [..., None, "", -1, 2**31, True, {}, [[]], UNKNOWN_ID]
    value = draw(st.sampled_from(existing_values) | st.sampled_from(edge_values))
    return {f"{section}.{index}.{field}": ... if value == archive[section][index][field] else value}


def test_mutated_archive_is_rejected_or_imports_as_usable_session(api, valid_archive):
    status_codes = set()

    @settings(max_examples=20)
    @given(draw_field_change(valid_archive))
    @example({"sessions.0.title": "A valid title"})
    @example({"messages.0.chat_id": UNKNOWN_ID})
    def import_and_use_session(changes):
        response = post_import(api, apply_changes(valid_archive, changes))

        assert response.status_code in (201, 422)
        status_codes.add(response.status_code)
        if response.status_code == 422:
            return
        [session] = response.json()["items"]
        api.request_json("GET", f"/api/sessions/{session['id']}/totals")
        for version in list_rows(api, session)[-1]["prompt"]["versions"]:
            api.request_json("POST", f"/api/prompts/{version}/select")
            for answer in list_rows(api, session)[-1]["answers"]:
                api.request_json("POST", f"/api/messages/{answer['versions'][0]}/select")
        assert api.run_prompt(session, "More")[-1].name == "done"

    import_and_use_session()
    assert status_codes == {201, 422}
