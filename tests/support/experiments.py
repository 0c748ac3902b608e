"""Starts experiments through the API, and reads their results."""

import json
from dataclasses import dataclass

from tests.support.lab import Api
from tests.support.mock_provider import Gate
from tests.support.waiting import wait_until


def encode_jsonl(cases):
    return "".join(json.dumps(case) + "\n" for case in cases)


def get_last_prompt(body):
    return body["messages"][-1]["content"]


def build_numbered_cases(count, **fields):
    return [{"prompt": f"Q{number}", **fields} for number in range(count)]


def add_grader_model(mock_provider, *first_steps):
    """Add a judge that gives every answer 5 out of 5, and return it with its check."""
    grader = mock_provider.add_model(*first_steps, '{"reasons": "So.", "score": 5}')
    return grader, {"kind": "judge", "model_name": grader.name}


def add_blocking_model(mock_provider, answer_count):
    """Add an echo model that blocks after `answer_count` answers, until its `gate` is set."""
    gate = Gate()
    model = mock_provider.add_model(
        lambda body: [*[gate] * (len(model.requests) > answer_count), get_last_prompt(body)]
    )
    model.gate = gate
    return model


def upload_prompt_set(api, content, name="set.jsonl", **options):
    content = encode_jsonl(content) if isinstance(content, list) else content
    return api.post("/api/prompt-sets", params={"name": name, **options}, content=content)


def build_experiment_body(api, cases, *columns, **fields):
    """Upload `cases` and return a request body. A column is a `MockModel` or a chat body."""
    response = upload_prompt_set(api, cases)
    assert response.is_success, response.text
    chats = [
        column if isinstance(column, dict) else {"model_name": column.name} for column in columns
    ]
    return {"set_id": response.json()["id"], "columns": chats, **fields}


@dataclass
class Experiment:
    api: Api
    id: str

    def request_json(self, method, path="", body=None, **params):
        return self.api.request_json(method, f"/api/experiments/{self.id}{path}", body, **params)

    def get_state(self):
        return self.request_json("GET")

    def wait_until_ended(self, timeout=60):
        return wait_until(
            lambda: (state := self.get_state())["status"] != "running" and state, timeout
        )

    def wait_for_cells(self, done_count):
        wait_until(lambda: self.get_state()["progress"]["done"] == done_count)

    def resume_and_wait(self, **options):
        self.request_json("POST", "/resume", options)
        return self.wait_until_ended()

    def add_check_and_wait(self, **check):
        self.request_json("POST", "/checks", check)
        return self.wait_until_ended()

    def open_session(self, row_index=0):
        return self.request_json("POST", f"/rows/{row_index}/session")

    def list_rows(self):
        return self.request_json("GET", "/export")["rows"]

    def list_outcomes(self):
        return [[cell and cell["outcome"] for cell in row["cells"]] for row in self.list_rows()]

    def list_answer_contents(self):
        return [
            [[answer["content"] for answer in cell["answers"]] for cell in row["cells"]]
            for row in self.list_rows()
        ]


def start_experiment(api, cases, *columns, **fields):
    body = build_experiment_body(api, cases, *columns, **fields)
    return Experiment(api, api.request_json("POST", "/api/experiments", body)["id"])


def run_experiment(api, cases, *columns, **fields):
    experiment = start_experiment(api, cases, *columns, **fields)
    assert (state := experiment.wait_until_ended())["status"] == "finished", state
    return experiment
