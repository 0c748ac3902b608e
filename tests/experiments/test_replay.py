"""Tests the replay of logged conversations, from the upload to the scores."""

import csv
import io
import json
from base64 import b64encode

import pytest

from tests.library.support import create_user
from tests.support.agents import ToolCall, add_agent_model, encode_tool_call, get_tool_results
from tests.support.experiments import Experiment, run_experiment, upload_prompt_set
from tests.support.waiting import wait_until

LOGGED = {"model_name": "logged"}
TOOL_CALL_CHECK = {"kind": "tool_call"}
TOOLS = [
    {"type": "function", "function": {"name": name, "strict": True, "parameters": schema}}
    for name in ("get_order", "refund")
    for schema in [{"type": "object", "properties": {"z": {}, "id": {"type": "integer"}}}]
]
PNG = b"\x89PNG\r\n\x1a\n" + bytes(32)


def build_step(name, order_id, result, call_id):
    function = {"name": name, "arguments": f'{{ "id": {order_id} }}'}
    call = {"id": call_id, "type": "function", "function": function}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "name": name, "content": result},
    ]


def build_log(number):
    """Return a conversation with four assistant messages, two of which are calls."""
    messages = [
        {"role": "system", "content": "Follow the policy. {{literal}}"},
        {"role": "user", "name": "ann", "content": f"Order {number} is broken."},
        {"role": "assistant", "content": "Shall I refund it?"},
        {"role": "user", "content": [{"type": "text", "text": "Yes"}]},
        *build_step("get_order", number, f"paid {number}", "a"),
        *build_step("refund", number, "refunded", "b"),
        {"role": "assistant", "content": f"Order {number} is refunded."},
    ]
    return {"messages": messages, "tools": TOOLS}


def add_log_agent(mock_provider, wrong_numbers):
    """Add a model that repeats the log, but refunds another order for `wrong_numbers`."""

    def build_steps(body):
        number = int(body["messages"][1]["content"].split()[1])
        message = build_log(number)["messages"][len(body["messages"])]
        if message["content"]:
            return [message["content"]]
        name = message["tool_calls"][0]["function"]["name"]
        order_id = 999 if name == "refund" and number in wrong_numbers else number
        return [encode_tool_call(ToolCall(name, {"id": order_id}), 0, len(body["messages"]))]

    return mock_provider.add_model(build_steps)


@pytest.mark.parametrize(
    ("each_turn", "expected_rates"), [(False, [1, 1, 0.7, 0.2]), (True, [1, 1, 0.925, 0.8])]
)
def test_requests_equal_the_log_and_agents_score_their_accuracy(
    api, mock_provider, each_turn, expected_rates
):
    logs = [build_log(number) for number in range(10)]
    agents = [add_log_agent(mock_provider, range(count)) for count in (0, 3, 8)]
    body = {
        "set_id": upload_prompt_set(api, logs, each_turn=each_turn).json()["id"],
        "columns": [LOGGED, *({"model_name": agent.name} for agent in agents)],
        "checks": [TOOL_CALL_CHECK],
    }
    experiment = Experiment(api, api.request_json("POST", "/api/experiments", body)["id"])
    assert experiment.wait_until_ended()["status"] == "finished"

    columns = experiment.request_json("GET", "/summary")["columns"]
    assert [column["pass_rate"]["rate"] for column in columns] == pytest.approx(expected_rates)
    # Ten conversations are ten observations, however many turns they have.
    assert columns[0]["pass_rate"]["cases"] == (40 if each_turn else 10)
    assert columns[0]["pass_rate"]["low"] < 0.75
    assert columns[0]["cost_usd"] == 0
    lengths = (2, 4, 6, 8) if each_turn else (4, 6, 8)
    logged_requests = [[log["messages"][:length], TOOLS] for log in logs for length in lengths]
    for agent in agents:
        requests = [json.dumps([body["messages"], body["tools"]]) for body in agent.requests]
        assert set(requests) <= set(map(json.dumps, logged_requests))
        assert len(set(requests)) == len(requests)
    assert len(agents[0].requests) == len(logged_requests)
    assert len({row["cluster_key"] for row in experiment.list_rows()}) == 10


def test_calls_get_recorded_or_canned_results_or_end_the_answer(api, mock_provider):
    messages = [
        {"role": "user", "content": "Is it paid?"},
        *build_step("get_order", 1, "open", "a"),
        *build_step("get_order", 1, "paid", "b"),
        {"role": "assistant", "content": "Paid."},
    ]
    get_order = ToolCall("get_order", {"id": 1.0})
    models = [
        add_agent_model(
            mock_provider, ["Hm.", get_order], get_order, get_order, ToolCall("refund")
        ),
        add_agent_model(mock_provider, [ToolCall("get_order", {"id": True}), get_order]),
        add_agent_model(mock_provider, ToolCall("get_order", "{oops")),
        add_agent_model(mock_provider, *[["Paid.", get_order]] * 3),
    ]
    limited_column = {"model_name": models[3].name, "settings": {"max_steps": 2}}

    [row] = run_experiment(
        api,
        [{"messages": messages, "tools": TOOLS}],
        *models[:3],
        limited_column,
        tool_results={"refund": {"ok": True}},
        checks=[{"kind": "regex", "value": "Done|Paid"}],
    ).list_rows()

    assert get_tool_results(models[0]) == ["open", "paid", "paid", '{"ok": true}']
    assert [len(model.requests) for model in models] == [5, 1, 1, 2]
    calls = [cell["answers"][0]["tool_invocations"] for cell in row["cells"][1:3]]
    assert [[call["state"] for call in group] for group in calls] == [
        ["skipped", "result"],
        ["error"],
    ]
    assert [cell["outcome"] for cell in row["cells"]] == ["passed", "failed", "failed", "failed"]
    assert "step limit" in row["cells"][3]["checks"][0]["detail"]


def test_prefix_is_never_trimmed_and_a_column_replaces_its_prompts(api, echo_model):
    settings = {"context_window": 16, "history_messages": 0}
    column = {"model_name": echo_model.name, "context_text": "Be brief.", "settings": settings}
    log = build_log(1)

    run_experiment(api, [log], column | {"prompts": ["Reply: {{messages}}", "Why?"]})

    expected_messages = [
        {"role": "system", "content": "Be brief."},
        *log["messages"][1:3],
        {"role": "user", "content": "Reply: Yes"},
        {"role": "assistant", "content": "Reply: Yes"},
        {"role": "user", "content": "Why?"},
    ]
    assert [body["messages"] for body in echo_model.requests] == [
        expected_messages[:4],
        expected_messages,
    ]


def test_ballot_judge_session_and_exports_show_the_conversation(lab, mock_provider):
    user, other_user = create_user(lab), create_user(lab)
    log = build_log(5)
    image = {"url": "data:image/png;base64," + b64encode(PNG).decode()}
    log["messages"][3]["content"].append({"type": "image_url", "image_url": image})
    prefix = log["messages"][:6]
    row = {"messages": prefix, "tools": TOOLS, "response": log["messages"][6]}
    model = add_agent_model(mock_provider, ToolCall("refund", {"id": 6}))
    judge = mock_provider.add_model('{"reasons": "So.", "score_a": 5, "score_b": 5}')
    experiment = run_experiment(user, [row], LOGGED, model, checks=[TOOL_CALL_CHECK])
    assert experiment.list_outcomes() == [["passed", "failed"]]

    [prompt_id] = experiment.request_json("GET", "/next-vote")["prompt_ids"]
    ballot = user.request_json("GET", f"/api/prompts/{prompt_id}/ballot")
    assert (ballot["messages"], ballot["identical"]) == (prefix, False)

    user.request_json(
        "POST", "/api/opinions", {"model_name": judge.name, "prompt_ids": [prompt_id]}
    )
    wait_until(lambda: len(judge.requests) == 2)
    judge_text = judge.requests[0]["messages"][-1]["content"]
    for text in ("the policy", "5 is broken", "Shall I", "Yes", "paid 5", 'refund({"id":6})'):
        assert text in judge_text

    session = experiment.open_session()
    assert [chat["muted"] for chat in session["chats"]] == [True, False]
    rows = user.request_json("GET", f"/api/sessions/{session['id']}/rows")["items"]
    assert [(row["prompt"]["content"], len(row["prompt"]["attachments"])) for row in rows] == [
        ("Order 5 is broken.", 0),
        ("Yes", 1),
    ]
    assert [answer["model_name"] for answer in rows[0]["answers"]] == ["logged"] * 2
    calls = rows[1]["answers"][1]["tool_invocations"]
    assert [(call["step"], call["result"]) for call in calls] == [(0, "paid 5"), (1, None)]
    user.request_json("POST", f"/api/sessions/{session['id']}/prompts", {"content": "And now?"})
    wait_until(lambda: len(model.requests) == 2)
    assert [message["role"] for message in model.requests[1]["messages"]] == [
        *(message["role"] for message in prefix),
        *("assistant", "tool", "user"),
    ]

    csv_text = user.get(f"/api/experiments/{experiment.id}/export?format=csv").text
    line = next(csv.DictReader(io.StringIO(csv_text)))
    assert (json.loads(line["messages"]), line["case_key"]) == (
        prefix,
        experiment.request_json("GET", "/rows")["items"][0]["case_key"],
    )
    response = other_user.post("/api/import", content=user.get("/api/export").content)
    assert response.is_success, response.text


def test_reuse_covers_every_input_of_a_replay(api, echo_model):
    def count_reused(log, **fields):
        body = {
            "set_id": upload_prompt_set(api, [log]).json()["id"],
            "columns": [{"model_name": echo_model.name}],
            "reuse": True,
        }
        return api.request_json("POST", "/api/experiments/estimate", body | fields)[
            "reused_answers"
        ]

    def edit_log(old, new):
        return json.loads(text.replace(old, new))

    text = json.dumps(build_log(1)).replace('[{"type": "text", "text": "Yes"}]', '"Yes"')
    log = json.loads(text)
    run_experiment(api, [log], echo_model)

    assert count_reused(log | {"id": 3, "tags": "new"}) == 1
    assert count_reused(log, tool_results={"refund": "No"}) == 0
    assert count_reused(log, prompts=["{{messages}}!"]) == 0
    for old in ("the policy", "Shall I", "paid 1", "integer", "ann"):
        assert count_reused(edit_log(old, "number")) == 0, old
