"""An archive with a large record is imported by a subprocess, with the same results."""

import json

import pytest

from abreast.core.limits import MEGABYTE

LARGE_TEXT = "word " * MEGABYTE


@pytest.fixture
def archive(api, mock_provider):
    session = api.create_session(mock_provider.add_model("One"))
    api.run_prompt(session, "Go")
    archive = api.request_json("GET", f"/api/sessions/{session['id']}/export")
    archive["messages"][1]["content"] = LARGE_TEXT
    return archive


def test_large_record_is_imported_for_the_requesting_user(lab, api, archive):
    user = lab.add_user()

    response = user.post("/api/import", content=json.dumps(archive)).raise_for_status()

    [session] = response.json()["items"]
    path = f"/api/sessions/{session['id']}"
    assert user.request_json("GET", f"{path}/export")["messages"][1]["content"] == LARGE_TEXT
    assert api.get(path).status_code == 404


def test_invalid_large_record_is_rejected_with_422_and_imports_nothing(lab, archive):
    user = lab.add_user()
    archive["messages"][1]["status"] = "unknown"

    response = user.post("/api/import", content=json.dumps(archive))

    assert response.status_code == 422
    assert "messages[1]: status" in response.json()["detail"]
    assert user.request_json("GET", "/api/sessions")["items"] == []
