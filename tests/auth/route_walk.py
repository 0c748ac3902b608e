"""Builds a request for any route, with the ids of one user's resources."""

import re
from uuid import uuid4

from tests.judge.support import generate_opinion
from tests.library.support import create_user
from tests.support.experiments import run_experiment
from tests.support.reviewers import invite_reviewer, review_queue
from tests.support.waiting import wait_until

SECRET = "xylograph"
OTHER_ANSWER = "zymurgy"


def create_seeded_user(lab, mock_provider):
    """Create a user with one resource of each type, containing `SECRET`. `ids` holds their ids."""
    api, model = create_user(lab), mock_provider.add_model(SECRET)
    session = api.create_session(model, model, title=SECRET, external_session_key="theirs")
    api.run_prompt(session, SECRET)
    answer = api.get_last_message(session["chats"][0])
    api.request_json(
        "PUT", f"/api/prompts/{answer['prompt_id']}/vote", {"outcome": "tie", "note": SECRET}
    )
    api.chats = [{"model_name": model.name}]
    columns = model, mock_provider.add_model(OTHER_ANSWER)
    experiment = api.experiment = run_experiment(api, [{"prompt": SECRET}], *columns, title=SECRET)
    api.reviewer = invite_reviewer(experiment, SECRET)
    [item] = review_queue(api.reviewer, lambda _: {"outcome": "tie", "note": SECRET})
    api.turn_id = item["prompt_id"]
    api.operations = api.request_json("GET", "/openapi.json")["paths"]
    preview = api.request_json("POST", "/api/shares/preview", {"session_id": session["id"]})
    api.new_share = {"preview_id": preview["id"]}
    api.share = api.request_json("POST", "/api/shares", api.new_share)
    api.ids = {
        "experiment_id": experiment.id,
        "set_id": experiment.get_state()["set_id"],
        "opinion_id": generate_opinion(api, session, model, kind="merge")["id"],
        "reviewer_id": api.reviewer.fields["id"],
        "share_id": api.share["id"],
        "session_id": session["id"],
        "chat_id": answer["chat_id"],
        "message_id": answer["id"],
        "prompt_id": answer["prompt_id"],
        "preset_id": api.request_json("POST", "/api/presets", {"name": SECRET, "chats": api.chats})[
            "id"
        ],
        "item_id": api.request_json(
            "POST", "/api/context-items", {"title": SECRET, "content": SECRET, "tags": [SECRET]}
        )["id"],
        "token_id": api.request_json("POST", "/api/account/tokens", {"name": SECRET})["id"],
        "attachment_id": api.post("/api/attachments?name=a.txt", content=SECRET).json()["id"],
    }
    wait_until(lambda: SECRET in api.get("/api/search", params={"q": SECRET[:5]}).text)
    return api


def build_request(user, method, path, **overridden_ids):
    """Return the arguments of a request to `path` that refers to the resources of `user`."""
    ids = user.ids | overridden_ids
    bodies = {
        "POST /api/sessions/{session_id}/prompts": {"content": "Hi"},
        "POST /api/sessions/{session_id}/chats": {"chats": user.chats},
        "POST /api/sessions/{session_id}/context-items": {"item_ids": [ids["item_id"]]},
        "POST /api/messages/{message_id}/approvals": {"tool_call_id": "a", "approved": True},
        "POST /api/prompts/{prompt_id}/ballot/approvals": {"call": "a", "approved": True},
        "POST /api/experiments/{experiment_id}/checks": {"kind": "contains", "value": "a"},
        "POST /api/experiments/{experiment_id}/calibration/trials": {"check": 0},
        "POST /api/experiments/{experiment_id}/answers": {"items": []},
        "POST /api/experiments/{experiment_id}/scores": {"items": []},
        "PUT /api/prompts/{prompt_id}/vote": {"outcome": "tie"},
        "PATCH /api/prompts/{prompt_id}/vote": {"note": "Mine"},
        "POST /api/experiments/{experiment_id}/reviewers": {"name": "Ada"},
        "PUT /api/experiments/{experiment_id}/queue/{item_id}": {"outcome": "tie"},
        "POST /api/shares": {"session_id": ids["session_id"]},
        "POST /api/shares/preview": {"experiment_id": ids["experiment_id"]},
        "POST /api/sessions": {"chats": user.chats},
        "POST /api/presets": {"name": "Mine", "chats": user.chats},
        "POST /api/context-items": {"title": "Mine", "content": "Mine"},
        "POST /api/account/tokens": {"name": "Mine"},
    }
    path_values = {"index": 0, "key": "theirs", "name": "absent", "user_id": user.id} | ids
    if "/queue/" in path:
        path_values["item_id"] = user.turn_id
    operation = user.operations.get(path, {}).get(method.lower(), {})
    declared_names = {parameter["name"] for parameter in operation.get("parameters", ())}
    query = {"format": "json", "q": SECRET[:5], "session_id": ids["session_id"]}
    query |= {"show": "noted"} if path.endswith("/review/cases") else {}
    return {
        "method": method,
        "url": re.sub(r"\{(\w+)\}", lambda match: str(path_values.get(match[1], uuid4())), path),
        "json": bodies.get(f"{method} {path}", {}),
        "params": {name: value for name, value in query.items() if name in declared_names},
    }


def snapshot_user_data(api):
    paths = ["/api/export", "/api/account", "/api/account/tokens"]
    return [re.sub(r'"exported_at": ?"[^"]+"', "", api.get(path).text) for path in paths]
