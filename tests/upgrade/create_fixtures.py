"""Populates a lab with the release at commit c5cd805, and writes `fixtures/` from it.

    git clone . ../abreast-release && git -C ../abreast-release checkout c5cd805
    ../abreast-release/scripts/install
    .venv/bin/python -m tests.upgrade.create_fixtures ../abreast-release

The fixtures represent data that users already have. Never regenerate them with newer code, or to
make a test pass. This script imports neither `abreast` nor `tests.support`, which both change.
"""

import argparse
import base64
import gzip
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from urllib.parse import urlencode

import httpx2

from tests.upgrade.mock_provider import MockProvider

RELEASE_COMMIT = "c5cd805"
FIXTURE_DIRECTORY = Path(__file__).with_name("fixtures")
SECRET_KEY = "made-up-secret-key-of-the-upgrade-fixtures"
JUDGE = "test:judge"
PNG_IMAGE = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


def wait_until(predicate, timeout=60):
    deadline = time.monotonic() + timeout
    while not (result := predicate()):
        assert time.monotonic() < deadline, f"{predicate} was false for {timeout} seconds"
        time.sleep(0.05)
    return result


def build_chat(model, **fields):
    return {"model_name": f"test:{model}", **fields}


class User:
    """One user's API client, and the GET requests whose responses are to be recorded."""

    def __init__(self, url, token):
        headers = {"authorization": f"Bearer {token}"}
        self.client = httpx2.Client(base_url=f"{url}/api", headers=headers, timeout=60)
        self.paths_by_topic = defaultdict(list)
        self.ids = {}

    def send_request(self, method, path, body=None, **options):
        response = self.client.request(method, path, json=body, **options)
        assert response.is_success, f"{method} {path}: {response.text}"
        return response.json() if response.content else None

    def get_json(self, path):
        return self.send_request("GET", path)

    def post_json(self, path, body=None, **options):
        return self.send_request("POST", path, body, **options)

    def create_session(self, title, *chats, **fields):
        return self.post_json("/sessions", {"title": title, "chats": chats, **fields})["id"]

    def send_prompt(self, session_id, content, **fields):
        prompt = self.post_json(f"/sessions/{session_id}/prompts", {"content": content, **fields})
        self.wait_for_answers(prompt["id"])
        return prompt["id"]

    def regenerate_answer(self, prompt_id, chat_id):
        self.post_json(f"/prompts/{prompt_id}/answers", {"chat_ids": [chat_id]})
        self.wait_for_answers(prompt_id)

    def wait_for_answers(self, prompt_id):
        wait_until(lambda: self.get_json(f"/prompts/{prompt_id}/ballot")["state"] != "streaming")

    def get_chat_ids(self, session_id):
        return [chat["id"] for chat in self.get_json(f"/sessions/{session_id}")["chats"]]

    def cast_vote(self, prompt_id, choice, **fields):
        """`choice` is "tie", "all_bad" or the model with the best answer."""
        answers = self.get_json(f"/prompts/{prompt_id}/ballot")["answers"]
        vote = {"outcome": choice, "among": [each["key"] for each in answers if each["counts"]]}
        for answer in answers:
            if answer["content"].startswith(f"{choice}:"):
                vote |= {"outcome": "best", "best": answer["key"]}
        self.send_request("PUT", f"/prompts/{prompt_id}/vote", vote | fields)

    def request_opinions(self, kind, **fields):
        self.post_json("/opinions", {"kind": kind, "model_name": JUDGE, **fields})
        wait_until(lambda: self.get_json("/judge")["pending"] == 0)

    def upload_file(self, path, name, content):
        return self.post_json(path, params={"name": name}, content=content)["id"]

    def start_experiment(self, title, cases, **fields):
        lines = "".join(json.dumps(case) + "\n" for case in cases)
        set_id = self.upload_file("/prompt-sets", f"{title}.jsonl", lines)
        return self.post_json("/experiments", {"set_id": set_id, "title": title, **fields})["id"]

    def run_experiment(self, title, cases, **fields):
        experiment_id = self.start_experiment(title, cases, **fields)
        wait_until(lambda: self.get_json(f"/experiments/{experiment_id}")["status"] == "finished")
        return experiment_id

    def add_paths(self, topic, *paths):
        self.paths_by_topic[topic] += paths

    def add_session_paths(self, topic, session_id):
        base = f"/sessions/{session_id}"
        parts = ("", "/rows", "/totals", "/votes", "/opinions")
        self.add_paths(topic, *(base + part for part in parts))
        for chat_id in self.get_chat_ids(session_id):
            self.add_paths(topic, f"/chats/{chat_id}/messages")
        for row in self.get_json(f"{base}/rows")["items"]:
            for answer in row["answers"]:
                hidden_ids = [each for each in answer["versions"] if each != answer["id"]]
                self.add_paths(topic, *(f"/messages/{each}" for each in hidden_ids))

    def add_experiment_paths(self, topic, experiment_id):
        base = f"/experiments/{experiment_id}"
        row_count = self.get_json(base)["progress"]["rows"]
        self.add_paths(topic, base, f"{base}/summary", f"{base}/rows")
        self.add_paths(topic, *(f"{base}/rows/{index}" for index in range(row_count)))

    def add_ranking_paths(self, **filters):
        for grouping in ("setup", "model"):
            for voter in ({}, {"judge": JUDGE}):
                query = urlencode({"by": grouping, **voter, **filters})
                self.add_paths("rankings", f"/ranking?{query}")

    def add_common_paths(self, month):
        self.add_paths("lists", "/sessions", "/experiments", "/prompt-sets", "/presets")
        self.add_paths("account", "/account", "/sealed-sessions", "/judge", "/query-items")
        self.add_paths("usage", f"/usage?month={month}")
        self.add_paths("search", "/search?q=France&mode=words", "/search?q=Peru&mode=meaning")
        self.add_paths("search", "/context-items?q=metric+units")
        self.add_paths("rankings", "/ranking/filters", "/judge/agreement")
        self.add_ranking_paths()
        self.add_paths("library", "/context-items", "/library/labels")
        for topic, path in [("library", "/context-items"), ("prompt_sets", "/prompt-sets")]:
            item_ids = [item["id"] for item in self.get_json(path)["items"]]
            self.add_paths(topic, *(f"{path}/{item_id}" for item_id in item_ids))

    def record_responses(self):
        return {
            topic: {f"/api{path}": self.get_json(path) for path in paths}
            for topic, paths in self.paths_by_topic.items()
        }


def create_settings(owner, provider):
    for index, model in enumerate(["alpha", "beta", "judge"], 1):  # `gamma` has no price.
        prices = {"input_price": 100 * index, "output_price": 400 * index}
        owner.send_request("PUT", f"/models/test:{model}", prices)
    # With `models` set, a restored lab never requests a list from this stale `base_url`.
    connection = {"kind": "vllm", "base_url": provider.url, "api_key": "made-up-provider-key"}
    owner.send_request("PUT", "/providers/saved", connection | {"models": ["alpha"]})
    owner.post_json("/allowed", {"entry": "example.org"})
    owner.post_json("/query-items", {"query": "Name three rivers"})
    owner.add_paths("account", "/users", "/allowed")


def create_library(user, name):
    item = {"title": f"Style of {name}", "content": "Use metric units. Zażółć 🙂"}
    user.post_json("/context-items", item | {"category": "Style", "tags": ["units", name]})
    long_text = " ".join(f"Fact {index} of {name} concerns rivers." for index in range(120))
    user.post_json("/context-items", {"title": "Rivers", "content": long_text})
    chats = [build_chat("alpha", context_text="Be brief."), build_chat("beta", tools=["notes"])]
    user.post_json("/presets", {"name": f"Preset of {name}", "chats": chats})


def create_branched_session(user):
    """Attachments, an edit, a regenerated answer, votes, opinions and a removed chat."""
    session_id = user.create_session(
        "Branches",
        build_chat("alpha", context_text="Be brief.", settings={"temperature": 0.2, "seed": 7}),
        build_chat("beta", title="Second"),
        build_chat("gamma"),
        build_chat("beta", context_text="Be formal."),
        tags=["geography"],
        external_session_key="branches",
    )
    chat_ids = user.get_chat_ids(session_id)
    first_id = user.send_prompt(session_id, "Capital of France?")
    user.cast_vote(first_id, "alpha", note="Short and right")
    user.send_request("DELETE", f"/chats/{chat_ids[3]}")
    for kind in ("verdict", "differences", "merge"):
        user.request_opinions(kind, prompt_ids=[first_id])
    original_id = user.send_prompt(session_id, "Capital of Bolivia?")
    user.cast_vote(original_id, "all_bad")
    edited_id = user.send_prompt(session_id, "Capital of Peru?", replaces=original_id)
    user.cast_vote(edited_id, "gamma")
    user.request_opinions("verdict", prompt_ids=[edited_id], rubric="Prefer certainty.")
    user.regenerate_answer(edited_id, chat_ids[1])
    files = {"notes.txt": "Zażółć\n\\.\n".encode(), "pixel.png": PNG_IMAGE}
    attachments = {user.upload_file("/attachments", *file): file[1] for file in files.items()}
    last_id = user.send_prompt(session_id, "Describe these files", attachment_ids=[*attachments])
    user.cast_vote(last_id, "tie", note="No difference")
    user.add_session_paths("sessions", session_id)
    user.add_session_paths("sessions", user.post_json(f"/prompts/{first_id}/fork")["id"])
    user.add_ranking_paths(tag="geography")
    user.ids |= {"branched_session": session_id, "original_prompt": original_id}
    return {id_: base64.b64encode(content).decode() for id_, content in attachments.items()}


def create_blind_sessions(user):
    chats = [build_chat("alpha"), build_chat("beta")]
    session_id = user.create_session("Blind, voted", *chats, blind=True)
    user.cast_vote(user.send_prompt(session_id, "Capital of France?"), "beta")
    user.add_session_paths("sessions", session_id)
    user.add_paths("rankings", "/ranking?blind=true")
    session_id = user.create_session("Blind, sealed", *chats, blind=True)
    prompt_id = user.send_prompt(session_id, "Capital of Peru?")
    user.add_session_paths("sealed", session_id)
    user.add_paths("sealed", f"/prompts/{prompt_id}/ballot")
    user.ids |= {"sealed_session": session_id, "sealed_prompt": prompt_id}


def create_waiting_approval(user):
    session_id = user.create_session("Approval", build_chat("alpha", tools=["notes"]))
    user.send_prompt(session_id, "Capital of France?")
    prompt_id = user.send_prompt(session_id, "Add a note")
    assert user.get_json(f"/prompts/{prompt_id}/ballot")["state"] == "waiting"
    user.add_session_paths("approval", session_id)
    user.ids["approval_session"] = session_id


def create_finished_experiment(user):
    """Rows 0 and 1 are the first case, 2 and 3 the multi-turn case, and 4 has the error."""
    cases = [
        {"prompt": "Capital of France?", "expected": "Paris", "category": "europe"},
        {
            "prompt": ["Capital of Peru?", "And of Chile?"],
            "expected": ["Lima", "Santiago"],
            "category": "americas",
        },
        {"prompt": "Capital of Kenya?", "expected": "Nairobi", "category": "africa"},
    ]
    experiment_id = user.run_experiment(
        "Capitals",
        cases,
        columns=[
            build_chat("alpha", tools=["notes"], title="With a tool"),
            build_chat("beta", context_text="You know {{category}}."),
            build_chat("gamma", settings={"max_tokens": 50}),
        ],
        checks=[{"kind": "contains"}, {"kind": "judge", "model_name": JUDGE}],
        repeats=2,
        concurrency=3,
    )
    base = f"/experiments/{experiment_id}"
    assert user.get_json(base)["progress"]["errors"] == 1
    voted_ids = []
    for choice in ("beta", "tie", "alpha"):
        for prompt_id in user.get_json(f"{base}/next-vote")["prompt_ids"]:
            user.cast_vote(prompt_id, choice, note=f"Chose {choice}")
            voted_ids.append(prompt_id)
    user.request_opinions("verdict", experiment_id=experiment_id)

    rows = user.get_json(f"{base}/export")["rows"]
    session_ids = [row["session_id"] for row in rows]
    user.send_request("PATCH", f"/sessions/{session_ids[0]}", {"pinned": True})
    user.cast_vote(user.send_prompt(session_ids[0], "Which river runs through it?"), "gamma")
    answer = rows[1]["cells"][1]["answers"][0]
    user.regenerate_answer(answer["prompt_id"], answer["chat_id"])

    user.add_experiment_paths("experiments", experiment_id)
    user.add_paths("experiments", f"{base}/next-vote", f"{base}/rows?show=errors")
    user.add_paths("experiments", f"{base}/rows?show=differing", f"{base}/rows?tag=americas")
    user.add_paths("ballots", *(f"/prompts/{prompt_id}/ballot" for prompt_id in voted_ids))
    user.add_ranking_paths(experiment_id=experiment_id)
    for index, session_id in enumerate(session_ids):
        topic = "modified_row_sessions" if index < 2 else "unmodified_row_sessions"
        user.add_session_paths(topic, session_id)


def create_member_data(user):
    session_id = user.create_session("Member's", build_chat("alpha"), build_chat("beta"))
    user.cast_vote(user.send_prompt(session_id, "Capital of France?"), "beta", note="Mine")
    user.cast_vote(user.send_prompt(session_id, "Capital of Peru?"), "beta")
    user.request_opinions("verdict", voted=True)
    user.add_session_paths("sessions", session_id)
    user.post_json("/prompt-sets/from-history", {"turns": 2})
    experiment_id = user.run_experiment(
        "Template",
        [{"country": "France", "city": "Paris"}, {"country": "Peru", "city": "Lima"}],
        columns=[build_chat(model, settings={"max_tokens": 20}) for model in ("alpha", "beta")],
        prompts=["Capital of {{country}}?"],
        checks=[{"kind": "regex", "value": "{{city}}$", "ignore_case": True}],
        cap_usd=5,
    )
    user.add_experiment_paths("experiments", experiment_id)


def create_pending_verdict(user, provider):
    session_id = user.create_session("Pending verdict", build_chat("alpha"), build_chat("gamma"))
    user.send_prompt(session_id, "Name a lake [slow]")
    request_count = len(provider.requests)
    user.post_json("/opinions", {"model_name": JUDGE, "session_ids": [session_id]})
    wait_until(lambda: len(provider.requests) == request_count + 2)
    user.add_session_paths("pending_verdict", session_id)
    user.ids["pending_verdict_session"] = session_id


def create_partial_experiment(user):
    """Row 0 has ended, `beta` stalls in rows 1 and 2, and row 3 has not begun."""
    prompts = ["Step 0", ["Step 1a", "Step 1b [slow]", "Step 1c"], "Step 2 [slow]", "Step 3"]
    experiment_id = user.start_experiment(
        "Partial",
        [{"prompt": prompt} for prompt in prompts],
        columns=[build_chat("alpha"), build_chat("beta")],
        checks=[{"kind": "contains", "value": "Re: Step"}],
        concurrency=4,
    )

    def is_row_stalled(index):
        session_id = user.get_json(f"/experiments/{experiment_id}/rows/{index}")["session_id"]
        rows = user.get_json(f"/sessions/{session_id}/rows")["items"] if session_id else []
        states = [(each["status"], bool(each["content"])) for r in rows for each in r["answers"]]
        return sorted(states[-2:]) == [("complete", True), ("streaming", True)]

    wait_until(lambda: is_row_stalled(1) and is_row_stalled(2))
    assert user.get_json(f"/experiments/{experiment_id}")["progress"]["done"] == 2
    user.add_experiment_paths("partial_experiment", experiment_id)
    user.ids["partial_experiment"] = experiment_id


def populate_lab(owner, member, provider):
    """Returns the content of each attachment in Base64, by id."""
    month = time.strftime("%Y-%m", time.gmtime())
    create_settings(owner, provider)
    create_library(owner, "the owner")
    create_library(member, "the member")
    attachments = create_branched_session(owner)
    create_blind_sessions(owner)
    create_waiting_approval(owner)
    create_finished_experiment(owner)
    create_member_data(member)
    create_pending_verdict(member, provider)
    create_partial_experiment(owner)
    for user in (owner, member):
        wait_until(lambda user=user: not user.get_json("/search?q=Peru")["notice"])
        user.add_common_paths(month)
    return attachments


def write_compressed(path, content):
    path.write_bytes(gzip.compress(content, mtime=0))


def create_fixtures(release_directory, data_directory, provider):
    python = str(release_directory / ".venv/bin/python")
    notes_script = release_directory / "tests/support/notes_server.py"
    notes_server = [python, str(notes_script), str(data_directory)]
    (data_directory / "abreast.toml").write_text(
        f'secret_key = "{SECRET_KEY}"\nprompts_per_minute = 100_000\n'
        f'[providers.test]\nkind = "openai-compatible"\nbase_url = "{provider.url}"\n'
        f"[tools.notes]\ncommand = {json.dumps(notes_server)}\n{provider.get_embedder_settings()}"
    )
    # The developer's API keys and settings must not reach the fixtures.
    inherited = ("PATH", "HOME", "LANG", "XDG_CACHE_HOME", "ABREAST_PROGRAMS_DIR")
    environment = {name: os.environ[name] for name in inherited if name in os.environ}
    options = {"env": environment, "cwd": data_directory, "text": True}

    def build_command(*arguments):
        return [python, "-m", "abreast", *arguments, "--data-dir", data_directory]

    serve_command = build_command("serve", "--port", "0", "--no-browser")
    with subprocess.Popen(serve_command, stdout=subprocess.PIPE, **options) as server:
        try:
            url = re.search(r"http://[^/]+:\d+", server.stdout.readline())[0]
            add_command = build_command("users", "add", "member@example.com")
            member_token = subprocess.check_output(add_command, **options).strip()
            owner = User(url, (data_directory / "token").read_text().strip())
            users = {"owner": owner, "member": User(url, member_token)}
            recording = {
                "secret_key": SECRET_KEY,
                "member_token": member_token,
                "attachments": populate_lab(*users.values(), provider),
                "ids": users["owner"].ids | users["member"].ids,
                "responses": {name: user.record_responses() for name, user in users.items()},
            }
            exports = {
                name: user.client.get("/export").raise_for_status().content
                for name, user in users.items()
            }
        finally:
            server.kill()

    backup_path = data_directory / "lab.backup"
    subprocess.run(build_command("backup", backup_path), check=True, **options)
    shutil.copyfile(backup_path, FIXTURE_DIRECTORY / "lab.backup")
    write_compressed(FIXTURE_DIRECTORY / "recording.json.gz", json.dumps(recording).encode())
    for name, content in exports.items():
        write_compressed(FIXTURE_DIRECTORY / f"{name}-export.json.gz", content)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("release_directory", type=Path, help="a checkout that has its own .venv")
    release_directory = parser.parse_args().release_directory.resolve()
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=release_directory, text=True)
    if not commit.startswith(RELEASE_COMMIT):
        parser.error(f"release_directory is at {commit[:7]}, expected {RELEASE_COMMIT}")
    with MockProvider() as provider, tempfile.TemporaryDirectory() as data_directory:
        create_fixtures(release_directory, Path(data_directory), provider)


if __name__ == "__main__":
    main()
