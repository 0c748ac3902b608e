import ast
import asyncio
import re
from pathlib import Path
from uuid import uuid4

import pytest

from abreast.client import (
    AbreastError,
    Answer,
    Check,
    Client,
    Column,
    NewExperiment,
    Score,
)
from tests.support.experiments import (
    Experiment,
    add_grader_model,
    start_experiment,
    upload_prompt_set,
)
from tests.support.waiting import wait_until

DOCS_PATH = Path(__file__).parents[2] / "docs/your-own-system.md"


@pytest.fixture(autouse=True)
def working_directory(lab, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ABREAST_DATA_DIR", str(lab.data_dir))


def build_design(api, cases, *columns, **fields):
    columns = [Column(model_name=item) if isinstance(item, str) else item for item in columns]
    return NewExperiment(
        set_id=upload_prompt_set(api, cases).json()["id"], columns=columns, **fields
    )


def call_client(api, method, *arguments, **options):
    async def call_method():
        async with Client.local() as client:
            return await getattr(client.experiments, method)(*arguments, **options)

    state = asyncio.run(call_method())
    assert state.status == "finished", state.notice
    return Experiment(api, str(state.id))


def test_function_column_keeps_metadata_for_checks_and_the_judge(api, mock_provider):
    grader, judge_check = add_grader_model(mock_provider)
    conversations = []

    def answer_question(messages, case):
        conversations.append([message["content"] for message in messages])
        match messages[-1]["content"]:
            case "raise":
                raise KeyError("missing")
            case "many values":
                return {"text": "x", "values": [0] * 200_000}
        metadata = {"context": [f"Passage {case.variables['topic']}"]}
        return Answer(text="Yes", metadata=metadata, usage={"output_tokens": 3}, cost_usd=0.25)

    async def is_grounded(answer, case):
        return Score(passed=answer.metadata["context"] == ["Passage a"], reason=answer.text)

    turns = [["One", "Two"], ["Three"], ["raise"], ["many values"]]
    cases = [{"turns": item, "topic": topic} for item, topic in zip(turns, "abcd", strict=True)]
    column = Column(model_name="python:bot", context_text="About {{topic}}")
    checks = [Check(kind="python", value="grounded"), Check(**judge_check)]
    functions = {"python:bot": answer_question, "grounded": is_grounded}
    design = build_design(api, cases, column, checks=checks)
    experiment = call_client(api, "run", design, functions)

    assert experiment.list_outcomes() == [["passed"], ["failed"], ["error"], ["error"]]
    assert ["About a", "One", "Yes", "Two"] in conversations
    cells = [row["cells"][0] for row in experiment.list_rows()]
    assert cells[1]["answers"][0]["metadata"] == {"context": ["Passage b"]}
    assert cells[1]["checks"][0]["detail"] == "Yes"
    assert re.match(
        r"KeyError: 'missing'\n\nTraceback.*in answer_question", cells[2]["error"], re.S
    )
    assert "100,000 values" in cells[3]["error"]
    assert "Passage b" in str(grader.requests)
    [summary] = experiment.request_json("GET", "/summary")["columns"]
    assert (summary["cost_usd"], summary["output_tokens"]) == (0.75, 9)
    assert not experiment.get_state()["spent_usd"]
    assert experiment.open_session(1)["chats"][0]["model_name"] == "python:bot"


def test_function_replays_a_log_as_a_model_does(api):
    function = {"name": "find_order", "arguments": '{"id": 7}'}
    call = {"id": "call_abc", "type": "function", "function": function}
    log = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Hello", "name": "Ada"},
        {"role": "assistant", "content": "Hi"},
        {"role": "user", "content": "Where is order 7?"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call_abc", "content": "Shipped"},
        {"role": "assistant", "content": "It has shipped."},
    ]
    requests = []
    functions = {
        "python:follower": lambda messages: requests.append(messages) or log[len(messages)],
        "python:selector": lambda _: log[4],
        "python:application": lambda _: {
            "text": "<think>Hm</think>Done",
            "tool_calls": [function | {"result": 1}],
        },
        "python:other": lambda _: {"role": "assistant", "tool_calls": [{"name": "refund"}]},
    }
    design = build_design(api, [{"messages": log}], *functions, checks=[Check(kind="tool_call")])
    experiment = call_client(api, "run", design, functions)

    assert requests == [log[:4], log[:6]]
    assert experiment.list_outcomes() == [["passed", "passed", "passed", "failed"]]
    answers = [cell["answers"][0] for cell in experiment.list_rows()[0]["cells"]]
    assert [answer["text"] for answer in answers] == ["It has shipped.", "", "Done", ""]
    results = [[call["result"] for call in answer["tool_invocations"]] for answer in answers]
    assert results == [["Shipped"], ["Shipped"], ["1"], [None]]


def test_python_check_is_added_to_a_finished_experiment_of_a_model(api, echo_model):
    experiment = start_experiment(
        api, [{"prompt": text} for text in ("0.9", "0.6", "x")], echo_model
    )
    experiment.wait_until_ended()
    functions = {"value": lambda answer: float(answer.text)}
    for options in ({"minimum": 0.7}, {"negate": True}):
        check = Check(kind="python", value="value", **options)
        call_client(api, "run_check", experiment.id, check, functions)

    results = [row["cells"][0]["checks"] for row in experiment.list_rows()]
    passed = [[result["passed"] for result in row] for row in results]
    assert passed == [[True, False], [False, False], [None, None]]
    assert results[1][0]["score"] == 0.6
    assert "ValueError: could not convert" in results[2][0]["detail"]
    assert len(echo_model.requests) == 3


def test_documented_examples_run_and_reuse_only_unchanged_code(api, capsys):
    text = DOCS_PATH.read_text()
    for name, content in re.findall(r"```\w+\n# (\w+\.py)\n(.*?)```", text, re.S):
        Path(name).write_text(content)
    Path("policy.txt").write_text("Refunds take five days.\n")
    Path("questions.csv").write_text("prompt\nHow long do refunds take?\n")
    program = compile(
        re.search(r"```python\n(from abreast.client import Check.*?)```", text, re.S)[1],
        DOCS_PATH,
        "exec",
        ast.PyCF_ALLOW_TOP_LEVEL_AWAIT,
    )
    asyncio.run(eval(program, {}))
    assert capsys.readouterr().out == "python:agent.py:run 1.0\npython:constant 0.0\n"

    def run_with_reuse():
        design = build_design(
            api, [{"prompt": "Refunds?"}], "python:agent.py:run", "python:constant", reuse=True
        )
        experiment = call_client(api, "run", design, {"python:constant": lambda _: "Same"})
        answers = [cell["answers"][0] for cell in experiment.list_rows()[0]["cells"]]
        assert not answers[1]["reused"]
        return answers[0]["reused"], answers[0]["metadata"]["context"]

    assert run_with_reuse() == (False, ["Refunds take five days."])
    assert run_with_reuse() == (True, ["Refunds take five days."])
    Path("policy.txt").write_text("Refunds take nine days.\n")
    assert run_with_reuse() == (False, ["Refunds take nine days."])


def test_task_routes_are_idempotent_and_private(api, other_user_api):
    column = {"model_name": "http:bot", "version": str(uuid4())}
    experiment = start_experiment(api, [{"prompt": "Hello"}], column, reuse=True)
    query = {"client_id": str(uuid4()), "wait": 5}
    [task] = wait_until(lambda: experiment.request_json("GET", "/tasks", **query)["items"])
    assert task["messages"] == [{"role": "user", "content": "Hello"}]
    assert experiment.request_json("GET", "/tasks")["items"] == []

    def build_batch(text):
        return {"items": [{"task_id": task["id"], "answer": {"text": text}, "is_reusable": False}]}

    path = f"/api/experiments/{experiment.id}"
    assert other_user_api.get(f"{path}/tasks").status_code == 404
    assert other_user_api.post(f"{path}/answers", json=build_batch("No")).status_code == 404
    assert api.post(f"{path}/answers", json={"items": [{"task_id": 1}]}).status_code == 422
    score_batch = {"items": [{"task_id": task["id"], "score": {"passed": True}}]}
    assert experiment.request_json("POST", "/scores", score_batch) == {"accepted": 0}
    assert experiment.request_json("POST", "/answers", build_batch("First")) == {"accepted": 1}
    assert experiment.request_json("POST", "/answers", build_batch("Second")) == {"accepted": 0}
    assert experiment.wait_until_ended()["status"] == "finished"
    assert experiment.list_answer_contents() == [[["First"]]]
    body = {"set_id": experiment.get_state()["set_id"], "columns": [column], "reuse": True}
    assert api.request_json("POST", "/api/experiments/estimate", body)["reused_answers"] == 0


def test_run_without_a_client_halts_and_resumes_only_with_the_same_version(api, lab):
    design = build_design(api, [{"prompt": "Hello"}], Column(model_name="python:f", version="1"))
    state = api.request_json("POST", "/api/experiments", design.model_dump(mode="json"))
    query = (
        "update abreast.tasks set renewed_at = '2000-01-01' where experiment_id = $1 returning id"
    )
    wait_until(lambda: lab.run_sql(query, state["id"]))
    state = Experiment(api, state["id"]).wait_until_ended()
    assert (state["status"], state["notice"][:30]) == ("halted", "No client is running python:f,")
    functions, changed = {"python:f": lambda _: "Hi"}, design.model_copy(deep=True)
    changed.columns[0].version = "2"
    with pytest.raises(AbreastError, match="python:f has changed"):
        call_client(api, "run", changed, functions, resume=state["id"])
    experiment = call_client(api, "run", design, functions, resume=state["id"])
    assert experiment.list_answer_contents() == [[["Hi"]]]
