"""Helpers that read ballots and cast votes."""

import json
from contextlib import contextmanager

from tests.support.waiting import wait_until


def get_ballot(api, prompt_id):
    return api.request_json("GET", f"/api/prompts/{prompt_id}/ballot")


@contextmanager
def stream_ballot_deltas(api, prompt_id):
    with api.stream("GET", f"/api/prompts/{prompt_id}/ballot/events") as response:
        lines = (line for line in response.iter_lines() if line.startswith("data: "))
        yield (json.loads(line.removeprefix("data: "))["deltas"] for line in lines)


def wait_for_ballot_state(api, prompt_id, state="ended"):
    return wait_until(lambda: (ballot := get_ballot(api, prompt_id))["state"] == state and ballot)


def run_prompt_for_ballot(api, session, prompt="Go", **fields):
    """Send a prompt, and return its ballot once the answers have ended."""
    return wait_for_ballot_state(api, api.submit_prompt(session, prompt, **fields)["id"])


def get_answer_key(ballot, text):
    [key] = [answer["key"] for answer in ballot["answers"] if answer["content"] == text]
    return key


def put_vote(api, ballot, outcome="best", **fields):
    path = f"/api/prompts/{ballot['prompt_id']}/vote"
    return api.put(path, json={"outcome": outcome, **fields})


def cast_vote(api, ballot, outcome="best", **fields):
    response = put_vote(api, ballot, outcome, **fields)
    assert response.status_code == 200, response.text
    return response.json()["vote"]


def list_votes(api, session):
    return api.request_json("GET", f"/api/sessions/{session['id']}/votes")["items"]


def get_vote_results(vote):
    return {answer["model_name"]: answer["won"] for answer in vote["answers"]}


def get_ranking(api, **query):
    return api.request_json("GET", "/api/ranking", **query)


def get_records(ranking):
    """Return each contender's (wins, ties, losses) against each rival, best contender first."""
    [group] = ranking["groups"]
    return [
        [(record["wins"], record["ties"], record["losses"]) for record in contender["meetings"]]
        for contender in group["contenders"]
    ]
