"""Schemathesis hooks that rewrite each generated request.

URLs are replaced with the mock provider's. Most IDs are replaced with existing ones, because nearly
all requests would otherwise return 404.
"""

import json
import os
import random
import re
from uuid import uuid4

import schemathesis

from tests.support.lab import Api

_OVERRIDES = json.loads(os.environ["DRILL_OVERRIDES"])
_UUID_PATTERN = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_SUBSTITUTION_RATE = 0.9

_api, _rng = Api(_OVERRIDES["url"], _OVERRIDES["token"]), random.Random(_OVERRIDES["seed"])
_existing_ids = {}
"""Existing resource IDs, keyed by a substring of the field names that accept them."""


@schemathesis.hook
def before_call(_context, case, kwargs):
    if not _existing_ids:
        _existing_ids.update(_create_resources())
    case.path_parameters, case.query = (
        _substitute_values(case.path_parameters),
        _substitute_values(case.query),
    )
    case.body = _substitute_values(case.body)
    if case.path.startswith("/api/providers/") and isinstance(case.body, dict):
        case.body |= {"kind": "openai-compatible", "base_url": _OVERRIDES["base_url"]}
    if case.path.endswith("/events"):
        kwargs["hooks"] = {"response": _close_stream}


@schemathesis.hook
def after_call(_context, case, response):
    if case.method.upper() == "DELETE" and response.status_code < 300:
        _existing_ids.clear()


def _close_stream(response, **_):
    """Close a session's event stream, which never ends by itself."""
    if response.ok:
        response.close()
        response._content = b""


def _substitute_values(value, name=""):
    if isinstance(value, dict):
        return {key: _substitute_values(item, str(key)) for key, item in value.items()}
    if isinstance(value, list):
        return [_substitute_values(item, name) for item in value]
    if not isinstance(value, str):
        return value
    if "url" in name:
        return _OVERRIDES["base_url"]
    if value.lstrip().startswith("local"):  # A local model would trigger a download.
        return _OVERRIDES["model_name"]
    if _rng.random() > _SUBSTITUTION_RATE:
        return value
    if re.search("model|judge", name) and not _UUID_PATTERN.fullmatch(value):
        return _OVERRIDES["model_name"]
    if name == "tools":
        return "library"
    if _UUID_PATTERN.fullmatch(value) and name != "id":
        kinds = [kind for kind in _existing_ids if kind in name] or list(_existing_ids)
        return _rng.choice(_existing_ids[_rng.choice(kinds)])
    return value


def _create_resources():
    chats, unique_name = [{"model_name": _OVERRIDES["model_name"]}] * 2, uuid4().hex
    session = _api.create_session(*chats)
    start_events = [
        event.data for event in _api.run_prompt(session, "Hello") if event.name == "start"
    ]
    resources = {
        "attachment": _api.post("/api/attachments?name=a.txt", content="Text").json(),
        "preset": _api.request_json("POST", "/api/presets", {"name": unique_name, "chats": chats}),
        "item": _api.request_json(
            "POST", "/api/context-items", {"title": unique_name, "content": "Text"}
        ),
        "query_item": _api.request_json("POST", "/api/query-items", {"query": unique_name}),
        "token": _api.request_json("POST", "/api/account/tokens", {"name": unique_name}),
        "allowed": _api.request_json(
            "POST", "/api/allowed", {"entry": f"{unique_name}.example.com"}
        ),
        "session": session,
    }
    resources["set"] = _api.post(
        "/api/prompt-sets?name=a.csv", content=f"prompt\n{unique_name}"
    ).json()
    experiment_body = {"set_id": resources["set"]["id"], "columns": chats}
    resources["experiment"] = _api.request_json("POST", "/api/experiments", experiment_body)
    ids = {kind: [resource["id"]] for kind, resource in resources.items()}
    return ids | {
        k: [start[f"{k}_id"] for start in start_events] for k in ("chat", "message", "prompt")
    }
