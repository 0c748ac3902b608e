"""Tests that need a dedicated lab: restarts, failover, per-user limits and embeddings."""

import signal
from collections import Counter

import pytest
from aiohttp import web

from tests.library.support import create_user
from tests.support.background_server import BackgroundServer
from tests.support.experiments import (
    add_blocking_model,
    add_grader_model,
    build_numbered_cases,
    run_experiment,
    start_experiment,
)
from tests.support.lab import Lab
from tests.support.mock_provider import Gate
from tests.support.waiting import wait_until

EMBEDDINGS = {"cat": [1, 0], "kitten": [0.96, 0.28], "tax": [0, 1]}


@pytest.fixture(scope="module")
def dedicated_lab(tmp_path_factory, mock_provider):
    async def serve_embeddings(request):
        texts = (await request.json())["input"]
        rows = [{"index": index, "embedding": EMBEDDINGS[text]} for index, text in enumerate(texts)]
        return web.json_response({"data": rows})

    app = web.Application()
    app.router.add_post("/embeddings", serve_embeddings)
    embedder = BackgroundServer(app, "")
    settings = f"""prompts_per_minute = 3\nstreams_per_user = 4
[embedder]\nkind = "openai-compatible"\nmodel = "m"\nbase_url = "{embedder.url}"\n"""
    lab = Lab(
        tmp_path_factory.mktemp("experiments") / "data", mock_provider, settings
    ).start_server()
    yield lab
    lab.stop_server()
    embedder.close()
    assert "Traceback" not in lab.log_path.read_text()


def add_gated_model(mock_provider, prompt):
    gate = Gate()
    model = mock_provider.add_model(
        lambda body: ["So", *[gate] * (body["messages"][-1]["content"] == prompt), " be it"]
    )
    return model, gate


def count_prompts(model):
    return Counter(body["messages"][-1]["content"] for body in model.requests)


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGTERM])
def test_run_resumes_after_restart_and_repeats_only_interrupted_turn(
    dedicated_lab, mock_provider, echo_model, signal_number
):
    model, gate = add_gated_model(mock_provider, "B1")
    cases = [{"turns": [f"A{index}", f"B{index}"]} for index in range(3)]
    experiment = start_experiment(dedicated_lab.api, cases, model, echo_model, concurrency=2)
    wait_until(lambda: experiment.get_state()["progress"]["done"] == 5)
    wait_until(lambda: count_prompts(model)["B1"])

    dedicated_lab.stop_server(signal_number)
    gate.set()
    experiment.api = dedicated_lab.start_server().api

    assert experiment.wait_until_ended()["status"] == "finished"
    assert experiment.list_answer_contents() == [
        [["So be it"] * 2, case["turns"]] for case in cases
    ]
    assert set(count_prompts(echo_model).values()) == {1}
    assert count_prompts(model) == count_prompts(echo_model) + Counter(["B1"])
    assert model.get_request_messages() == [
        ("user", "A1"),
        ("assistant", "So be it"),
        ("user", "B1"),
    ]


def test_run_executes_on_one_server_and_fails_over_to_another(
    dedicated_lab, create_lab, mock_provider, echo_model
):
    second_lab = create_lab(
        env={"ABREAST_DATABASE_URL": dedicated_lab.get_database_url()}
    ).start_server()
    model = add_blocking_model(mock_provider, 2)
    # Suspend the first server, so that the second one claims the experiment.
    dedicated_lab.process.send_signal(signal.SIGSTOP)
    try:
        experiment = start_experiment(second_lab.api, build_numbered_cases(6), model, concurrency=1)
        wait_until(lambda: len(model.requests) == 3)
    finally:
        dedicated_lab.process.send_signal(signal.SIGCONT)
    # A finished run proves that the first server has polled for experiments since SIGCONT.
    run_experiment(dedicated_lab.api, build_numbered_cases(1), echo_model)
    assert len(model.requests) == len(count_prompts(model)) == 3

    second_lab.kill_server()
    model.gate.set()

    experiment.api = dedicated_lab.api
    assert experiment.wait_until_ended()["progress"]["done"] == 6
    assert (len(model.requests), len(count_prompts(model))) == (7, 6)
    assert model.requests[2] == model.requests[3]


def test_run_waits_for_user_limits_and_reserves_interactive_capacity(
    dedicated_lab, mock_provider, echo_model
):
    api, gate = create_user(dedicated_lab), Gate()
    model = mock_provider.add_model(gate, "Done")
    experiment = start_experiment(api, build_numbered_cases(5), model)
    wait_until(lambda: model.open_streams == 2)
    assert (
        api.run_prompt(api.create_session(echo_model, echo_model), "Mine")[-1].data["status"]
        == "complete"
    )
    assert len(model.requests) == 2

    gate.set()

    assert "3 prompts a minute" in wait_until(lambda: experiment.get_state()["notice"])
    assert (
        api.run_prompt(api.create_session(echo_model), "Mine too")[-1].data["status"] == "complete"
    )
    state = experiment.request_json("POST", "/cancel")
    assert (state["progress"]["errors"], len(model.requests)) == (0, 3)


def test_added_check_is_scored_after_a_crash(dedicated_lab, mock_provider, echo_model):
    experiment = run_experiment(dedicated_lab.api, build_numbered_cases(3), echo_model)
    grader, check = add_grader_model(mock_provider, gate := Gate())
    experiment.request_json("POST", "/checks", check)
    wait_until(lambda: grader.open_streams == 3)

    dedicated_lab.kill_server()
    gate.set()
    experiment.api = dedicated_lab.start_server().api

    assert experiment.wait_until_ended()["status"] == "finished"
    assert (experiment.list_outcomes(), len(echo_model.requests)) == ([["passed"]] * 3, 3)


def test_experiments_share_half_of_a_members_streams(dedicated_lab, mock_provider, echo_model):
    api, model = create_user(dedicated_lab), mock_provider.add_model(gate := Gate(), "Done")
    experiments = [start_experiment(api, build_numbered_cases(1), model, model) for _ in range(2)]
    wait_until(lambda: model.open_streams == 2)

    session = api.create_session(echo_model, echo_model, echo_model)
    response = api.post(f"/api/sessions/{session['id']}/prompts", json={"content": "Mine"})

    assert (response.status_code, "you have 2" in response.text) == (429, True)
    assert len(model.requests) == 2
    gate.set()
    # The four cells are two prompts, so they fit the limit of three a minute.
    assert [each.wait_until_ended(20)["status"] for each in experiments] == ["finished"] * 2


def test_similarity_score_is_cosine_of_embeddings(dedicated_lab, echo_model):
    cases = [{"prompt": word, "expected": "cat"} for word in ("kitten", "tax")]
    experiment = run_experiment(
        dedicated_lab.api, cases, echo_model, checks=[{"kind": "similarity"}]
    )
    results = [row["cells"][0]["checks"][0] for row in experiment.list_rows()]
    assert [(result["passed"], result["score"]) for result in results] == [(True, 0.96), (False, 0)]
