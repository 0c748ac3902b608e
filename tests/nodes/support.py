"""Two nodes on one PostgreSQL and one Valkey, behind nginx."""

import json
from contextlib import contextmanager

from tests.support.lab import Api, read_events
from tests.support.waiting import wait_until

# The `x-node` header selects a node. Without it, nginx uses round-robin balancing.
BALANCER_DIRECTIVES = """
    proxy_pass http://$target;
    proxy_set_header Host $http_host;
    proxy_next_upstream error timeout http_503 non_idempotent;
"""


def build_upstream_config(first, second):
    return f"""
        upstream a {{ server 127.0.0.1:{first.port}; }}
        upstream b {{ server 127.0.0.1:{second.port}; }}
        upstream both {{
            server 127.0.0.1:{first.port} max_fails=0; server 127.0.0.1:{second.port} max_fails=0;
        }}
        map $http_x_node $target {{ a a; b b; default both; }}
    """


def create_proxied_api(url, token, node=None):
    api = Api(url, token)
    api.headers["x-node"] = node or "any"
    return api


@contextmanager
def stream_prompt(api, session, content, **fields):
    """Send a prompt and yield an iterator over the events of its response stream."""
    with api.stream(
        "POST",
        f"/api/sessions/{session['id']}/prompts",
        json={"content": content, **fields},
        headers={"accept": "text/event-stream"},
    ) as response:
        yield read_events(response)


@contextmanager
def stream_chat_chunks(api, method, path, body=None):
    """Yield an iterator over the chunks of an AI SDK stream."""
    with api.stream(method, path, json=body) as response:
        assert response.status_code == 200, response.read()
        lines = response.iter_lines()
        yield (json.loads(line[6:]) for line in lines if line.startswith("data: {"))


def build_chat_request(key, model):
    message = {"id": "first", "role": "user", "parts": [{"type": "text", "text": "Go"}]}
    return {"id": key, "trigger": "submit-message", "messages": [message], "model_name": model.name}


def accumulate_texts(events):
    """Return each chat's accumulated text. A `start` event resets that chat's text."""
    texts = {}
    for event in events:
        if event.name == "start":
            texts[event.data["chat_id"]] = ""
        elif event.name == "text":
            texts[event.data["chat_id"]] += event.data["delta"]
    return texts


def read_until_text(events, received_events, chat, text):
    while accumulate_texts(received_events).get(chat["id"]) != text:
        assert len(accumulate_texts(received_events).get(chat["id"], "")) < len(text), (
            received_events
        )
        received_events.append(next(events))


def wait_for_replication(mock_provider, first_api, second_api):
    """Wait until each node receives the other node's events."""
    for sender, subscriber in ((first_api, second_api), (second_api, first_api)):
        session = sender.create_session(mock_provider.add_model("Hello"))
        with subscriber.stream_events(session) as events:
            sender.submit_prompt(session, "Go")
            wait_until(lambda: next(events).name == "done")
