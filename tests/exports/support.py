"""Helpers that export, normalize and import archives."""

import base64
import json
import re

from tests.support.waiting import wait_until

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
UUID_PATTERN = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def export_session(api, session, format="json"):
    response = api.get(f"/api/sessions/{session['id']}/export", params={"format": format})
    assert response.status_code == 200, response.text
    return response


def post_import(api, file):
    return api.post("/api/import", content=file if isinstance(file, bytes) else json.dumps(file))


def import_sessions(api, file):
    response = post_import(api, file)
    assert response.status_code == 201, response.text
    return [
        api.request_json("GET", f"/api/sessions/{item['id']}") for item in response.json()["items"]
    ]


def normalize_ids(text):
    """Replace each UUID with its first-occurrence index, preserving references and key order."""
    id_indexes = {}
    normalized = UUID_PATTERN.sub(
        lambda match: str(id_indexes.setdefault(match[0], len(id_indexes))), text
    )
    return re.sub(r'"exported_at":"[^"]+"', "", normalized).split("\n")


def upload_attachment(api, name, data):
    return api.post("/api/attachments", params={"name": name}, content=data).json()["id"]


def list_rows(api, session):
    return api.request_json("GET", f"/api/sessions/{session['id']}/rows", limit=100)["items"]


def regenerate_answer(api, prompt_id, chat):
    api.request_json("POST", f"/api/prompts/{prompt_id}/answers", {"chat_ids": [chat["id"]]})
    wait_until(lambda: api.get_last_message(chat)["status"] != "streaming")


def create_session_with_answers(api, *answers, prompt="Go", **fields):
    """Create a session with one pane for each of `answers`, a dictionary of message fields."""
    chats = [{"model_name": "test:absent", "title": answer.pop("pane", None)} for answer in answers]
    session = api.create_session(*chats, **fields)
    api.run_prompt(session, prompt)
    file = export_session(api, session).json()
    for message, answer in zip(file["messages"][1::2], answers, strict=True):
        message.update({"status": "complete", "error": None, "telemetry": None} | answer)
    return import_sessions(api, file)[0]
