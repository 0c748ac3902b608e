import asyncpg
import pytest

from tests.judge.support import create_answered_session, parse_delimited_texts, wait_for_opinions
from tests.library.support import create_user
from tests.support.agents import add_agent_model, build_tool_chat, get_tool_results
from tests.support.experiments import (
    add_grader_model,
    build_experiment_body,
    build_numbered_cases,
    get_last_prompt,
    run_experiment,
    start_experiment,
)
from tests.support.mock_provider import Disconnect, ErrorResponse, Gate
from tests.support.waiting import wait_until
from tests.usage.support import set_model_price
from tests.votes.support import get_ballot

TWO_TURN_CASES = [{"turns": ["One", "Two"], "category": "pairs"}]


def test_row_becomes_an_ordinary_session_when_it_is_opened(lab, echo_model):
    api = create_user(lab)
    column = {"model_name": echo_model.name, "context_text": "On {{category}}", "title": "Mine"}
    experiment = run_experiment(api, TWO_TURN_CASES, column, echo_model)
    assert experiment.list_rows()[0]["session_id"] is None
    assert lab.run_sql("select from sessions where user_id = $1", api.id) == []

    session = experiment.open_session()

    assert (session["title"], session["tags"], session["experiment_row"]) == ("One", ["pairs"], 0)
    assert [(chat["title"], chat["context_text"]) for chat in session["chats"]] == [
        ("Mine", "On pairs"),
        (None, ""),
    ]
    assert [api.list_message_contents(chat) for chat in session["chats"]] == [
        ["One", "One", "Two", "Two"]
    ] * 2
    [row] = experiment.list_rows()
    assert row["session_id"] == experiment.open_session()["id"] == session["id"]
    assert row["cells"][1]["answers"][0]["chat_id"] == session["chats"][1]["id"]
    experiment.request_json("DELETE")
    [listed_session] = api.request_json("GET", "/api/sessions")["items"]
    assert api.request_json("GET", f"/api/sessions/{listed_session['id']}")["experiment_id"] is None


def test_row_ballot_hides_model_names(lab, mock_provider):
    api, models = (
        create_user(lab),
        [mock_provider.add_model("Left"), mock_provider.add_model("Right")],
    )
    experiment = run_experiment(api, build_numbered_cases(3), *models)
    [prompt_id] = experiment.request_json("GET", "/next-vote")["prompt_ids"]

    ballot = api.get(f"/api/prompts/{prompt_id}/ballot").raise_for_status()
    api.request_json("PUT", f"/api/prompts/{prompt_id}/vote", {"outcome": "tie"})

    assert ("Left" in ballot.text, models[0].id in ballot.text) == (True, False)
    assert experiment.request_json("GET", "/next-vote")["row"] == 1


def test_continuing_row_session_does_not_change_results(api, mock_provider):
    experiment = run_experiment(
        api,
        TWO_TURN_CASES,
        mock_provider.add_counting_model("a"),
        mock_provider.add_counting_model("b"),
    )
    initial_export = experiment.request_json("GET", "/export")
    session = experiment.open_session()

    prompt_id = api.run_prompt(session, "Three")[0].data["prompt_id"]
    api.run_prompt(session, "Edited", replaces=prompt_id)

    assert api.list_message_contents(session["chats"][0]) == [
        *("One", "a1", "Two", "a2", "Edited", "a4")
    ]
    api.request_json("DELETE", f"/api/sessions/{session['id']}")
    assert experiment.request_json("GET", "/export") == initial_export


def test_retry_repeats_only_failed_turns_with_original_settings(api, mock_provider, echo_model):
    is_failing = True
    flaky_model = mock_provider.add_model(
        lambda body: (
            [ErrorResponse(400, "Down")]
            if is_failing and get_last_prompt(body) == "Two"
            else ["Fine"]
        )
    )
    experiment = run_experiment(api, TWO_TURN_CASES, echo_model, flaky_model)
    assert experiment.list_outcomes() == [["answered", "error"]]
    session = experiment.open_session()
    chat_update = {"context_text": "Meddled", "settings": {"temperature": 2}}
    api.request_json("PATCH", f"/api/chats/{session['chats'][1]['id']}", chat_update)
    api.run_prompt(session, "Mine")
    is_failing = False

    experiment.resume_and_wait(retry=True)

    assert experiment.list_answer_contents() == [[["One", "Two"], ["Fine", "Fine"]]]
    assert (len(echo_model.requests), len(flaky_model.requests)) == (3, 4)
    assert flaky_model.get_request_messages() == [
        ("user", "One"),
        ("assistant", "Fine"),
        ("user", "Two"),
    ]
    assert "temperature" not in flaky_model.requests[-1]


def test_cancel_stops_models_and_resume_skips_finished_turns(api, mock_provider):
    gate = Gate()
    model = mock_provider.add_model(
        lambda body: ["Half", gate] if get_last_prompt(body) == "Two" else ["Done"]
    )
    experiment = start_experiment(api, TWO_TURN_CASES, model, repeats=5, concurrency=2)
    wait_until(lambda: len(model.requests) == 4)

    state = experiment.request_json("POST", "/cancel")

    assert (state["status"], state["progress"]["done"]) == ("cancelled", 0)
    wait_until(lambda: model.open_streams == 0)
    assert len(model.requests) == 4
    gate.set()
    assert experiment.resume_and_wait()["status"] == "finished"
    assert experiment.list_answer_contents() == [[["Done", "Half"]]] * 5
    assert [*map(get_last_prompt, model.requests)].count("One") == 5


def test_write_is_never_executed_and_gets_only_a_canned_result(api, mock_provider, notebook):
    model = add_agent_model(mock_provider, notebook.build_add_call("Unseen"))
    cases = build_numbered_cases(1)

    [row] = run_experiment(api, cases, build_tool_chat(model)).list_rows()

    [answer] = row["cells"][0]["answers"]
    [call] = answer["tool_invocations"]
    assert (answer["status"], call["state"], len(model.requests)) == ("complete", "skipped", 1)

    model = add_agent_model(mock_provider, notebook.build_add_call("Unseen"))
    tool_results = {call["tool_name"]: {"id": 7}}
    experiment = run_experiment(api, cases, build_tool_chat(model), tool_results=tool_results)

    assert (experiment.list_answer_contents(), notebook.calls) == ([[["Done"]]], [])
    assert get_tool_results(model) == ['{"id": 7}']


def test_consecutive_failures_in_one_column_halt_run(api, mock_provider):
    model = mock_provider.add_model(ErrorResponse(400, "No credit"))
    state = start_experiment(
        api, build_numbered_cases(100), model, concurrency=4
    ).wait_until_ended()
    assert state["status"] == "halted"
    assert "25 times in a row" in state["notice"]
    assert "No credit" in state["notice"]
    assert 25 <= len(model.requests) < 30


def test_background_requests_reserve_one_provider_slot_for_interactive_use(lab, api, mock_provider):
    settings = {"kind": "openai-compatible", "base_url": mock_provider.url, "max_concurrency": 3}
    api.request_json("PUT", "/api/providers/narrow", settings)
    gate = Gate()
    gated_model, interactive_model = (
        mock_provider.add_model(gate, "Late"),
        mock_provider.add_model("At once"),
    )
    column = {"model_name": f"narrow:{gated_model.id}"}
    experiments = [start_experiment(api, build_numbered_cases(4), column) for _ in range(2)]
    wait_until(lambda: gated_model.open_streams == 2)
    judged_session = create_answered_session(api, mock_provider, "One", "Other")
    api.request_json("POST", "/api/opinions", {**column, "session_ids": [judged_session["id"]]})
    claimed_query = (
        "select from opinions join abreast.jobs using (id) "
        "where claim is not null and model_name = $1"
    )
    wait_until(lambda: lab.run_sql(claimed_query, column["model_name"]))

    api.run_prompt(
        session := api.create_session({"model_name": f"narrow:{interactive_model.id}"}), "Hi"
    )

    assert (api.get_last_message(session["chats"][0])["content"], len(gated_model.requests)) == (
        "At once",
        2,
    )
    gate.set()
    assert [experiment.wait_until_ended()["progress"]["done"] for experiment in experiments] == [
        4,
        4,
    ]
    wait_for_opinions(api, judged_session)
    api.request_json("DELETE", "/api/providers/narrow")


def test_run_released_after_last_cell_is_marked_finished(lab, api, echo_model):
    experiment = run_experiment(api, build_numbered_cases(1), echo_model)
    wait_until(lambda: not lab.run_sql("select from abreast.jobs where id = $1", experiment.id))
    lab.run_sql(
        "with experiment as (update experiments set status = 'running' where id = $1 returning *) "
        "insert into abreast.jobs (id, user_id, kind) "
        "select id, user_id, 'experiment' from experiment",
        experiment.id,
    )
    experiment.wait_until_ended()
    assert len(echo_model.requests) == 1
    assert experiment.get_state()["status"] == "finished"


def test_cost_estimate_is_unknown_if_any_model_has_no_price(api, mock_provider, echo_model):
    priced_column = {
        "model_name": set_model_price(api, mock_provider.add_model()).name,
        "settings": {"max_tokens": 1000},
    }

    def estimate_cost(*columns):
        body = build_experiment_body(api, TWO_TURN_CASES * 3, *columns, repeats=2)
        return api.request_json("POST", "/api/experiments/estimate", body)

    priced_estimate, mixed_estimate = (
        estimate_cost(priced_column),
        estimate_cost(priced_column, echo_model),
    )
    assert (
        priced_estimate["answers"],
        priced_estimate["likely_usd"],
        priced_estimate["most_usd"],
    ) == (12, 4800, 12_000)
    assert (mixed_estimate["likely_usd"], mixed_estimate["most_usd"]) == (None, None)
    assert [column["likely_usd"] for column in mixed_estimate["columns"]] == [4800, None]
    assert echo_model.requests == []


def test_cost_cap_is_enforced_at_high_concurrency(api, mock_provider):
    model = set_model_price(api, mock_provider.add_model("a", "b", "c"))
    column = {"model_name": model.name, "settings": {"max_tokens": 4}}
    experiment = start_experiment(api, build_numbered_cases(12), column, cap_usd=20, concurrency=64)

    state = experiment.wait_until_ended()

    assert (state["status"], state["spent_usd"], len(model.requests)) == ("capped", 18, 6)
    experiment.request_json("PATCH", body={"cap_usd": 37})
    state = experiment.resume_and_wait()
    assert (state["status"], state["spent_usd"], len(model.requests)) == ("finished", 36, 12)


def test_judge_cost_counts_towards_cap(api, mock_provider, echo_model):
    judge = set_model_price(api, mock_provider.add_model('{"reasons": "So.", ', '"score": 5}'))
    check = {"kind": "judge", "model_name": judge.name}
    experiment = start_experiment(
        api,
        build_numbered_cases(5),
        set_model_price(api, echo_model, 0),
        checks=[check],
        cap_usd=4096 + 3,
    )
    state = experiment.wait_until_ended()
    assert (state["status"], state["spent_usd"]) == ("capped", 4)
    assert judge.requests[0]["max_tokens"] == 4096


@pytest.mark.parametrize(
    ("has_price", "expected_message"), [(False, "the price"), (True, "max tokens")]
)
def test_cap_without_price_or_max_tokens_is_rejected(api, echo_model, has_price, expected_message):
    body = build_experiment_body(
        api,
        build_numbered_cases(1),
        set_model_price(api, echo_model) if has_price else echo_model,
        cap_usd=1,
    )
    assert (
        f"A cap needs {expected_message}"
        in api.post("/api/experiments", json=body).json()["detail"]
    )


def test_deleting_experiment_stops_run_and_deletes_its_results(lab, mock_provider):
    api, gate = create_user(lab), Gate()
    model = mock_provider.add_model(lambda body: [gate] if len(model.requests) == 3 else ["Done"])
    experiment = start_experiment(api, build_numbered_cases(9), model, concurrency=1)
    wait_until(lambda: len(model.requests) == 3)

    experiment.request_json("DELETE")

    assert api.request_json("GET", "/api/experiments")["items"] == []
    assert api.get(f"/api/experiments/{experiment.id}/rows").status_code == 404
    wait_until(lambda: not lab.run_sql("select from experiments where id = $1", experiment.id))
    assert lab.run_sql("select from setups where user_id = $1", api.id) == []
    wait_until(lambda: model.open_streams == 0)
    assert len(model.requests) == 3


def test_run_halts_when_user_is_suspended(lab, mock_provider):
    api, model = create_user(lab), mock_provider.add_model(Gate())
    experiment = start_experiment(api, build_numbered_cases(3), model, concurrency=1)
    wait_until(lambda: model.open_streams)
    lab.run_sql("update profiles set suspended = true where id = $1", api.id)
    halted_query = "select from experiments where id = $1 and status = 'halted'"
    wait_until(lambda: lab.run_sql(halted_query, experiment.id) and model.open_streams == 0)
    assert len(model.requests) == 1


def test_cells_are_saved_while_another_column_hangs(api, mock_provider, echo_model):
    hanging_model = mock_provider.add_model(Gate())
    experiment = start_experiment(api, build_numbered_cases(60), hanging_model, echo_model)

    experiment.wait_for_cells(60)
    experiment.request_json("POST", "/cancel")

    assert experiment.list_outcomes() == [[None, "answered"]] * 60
    csv_text = api.get(f"/api/experiments/{experiment.id}/export?format=csv").text
    assert (csv_text.count('"answered"'), csv_text.count('"pending"')) == (60, 60)


def test_retry_after_cancel_requests_only_the_errors(api, mock_provider):
    gate = Gate()

    def build_steps(body):
        if len(model.requests) in (2, 5):
            return [ErrorResponse(400, "Refused")]
        return [*[gate] * (len(model.requests) == 13), "Fine"]

    model = mock_provider.add_model(build_steps)
    experiment = start_experiment(api, build_numbered_cases(80), model, concurrency=1)
    wait_until(lambda: len(model.requests) == 13)
    assert experiment.request_json("POST", "/cancel")["progress"]["errors"] == 2

    state = experiment.resume_and_wait(retry=True)

    assert model.requests[13:] == [model.requests[1], model.requests[4]]
    assert (state["status"], state["progress"]["done"], state["progress"]["errors"]) == (
        *("cancelled", 12, 0),
    )
    gate.set()
    assert experiment.resume_and_wait()["status"] == "finished"


@pytest.mark.parametrize("is_judge_down", [False, True])
def test_outage_halts_run_without_an_error_cell(api, mock_provider, echo_model, is_judge_down):
    is_down, grade = True, '{"reasons": "So.", "score": 5}'
    model = mock_provider.add_model(
        lambda _: [ErrorResponse(429, "Slow down", {"retry-after": "86400"}) if is_down else grade]
    )
    column = echo_model if is_judge_down else model
    checks = [{"kind": "judge", "model_name": model.name}] if is_judge_down else []
    experiment = start_experiment(api, build_numbered_cases(3), column, checks=checks)

    state = experiment.wait_until_ended()

    assert (state["status"], "Slow down" in state["notice"]) == ("halted", True)
    assert (state["progress"]["errors"], state["progress"]["unchecked"]) == (0, 0)
    is_down = False
    assert experiment.resume_and_wait()["status"] == "finished"
    assert experiment.list_outcomes() == [["passed" if is_judge_down else "answered"]] * 3
    assert len(echo_model.requests) == 3 * is_judge_down


def test_interrupted_stream_is_requested_again(api, mock_provider):
    model = mock_provider.add_model(
        lambda _: ["Half", 0.01, Disconnect()] if len(model.requests) == 1 else ["Whole"]
    )
    grader, check = add_grader_model(mock_provider)
    grade_steps = grader.script
    grader.script = lambda _: (
        ["{", 0.01, Disconnect()] if len(grader.requests) == 1 else grade_steps
    )
    experiment = run_experiment(api, build_numbered_cases(1), model, checks=[check])
    assert experiment.list_answer_contents() == [[["Whole"]]]
    assert experiment.list_outcomes() == [["passed"]]


def test_agent_cells_keep_tool_calls_and_checks_read_the_final_text(api, mock_provider, notebook):
    models = [
        add_agent_model(mock_provider, ["Let me look.", notebook.build_read_call()], final_text)
        for final_text in ("Found", "Missing")
    ]
    grader, judge_check = add_grader_model(mock_provider)
    checks = [{"kind": "equals", "value": "Found"}, judge_check]
    experiment = run_experiment(
        api, build_numbered_cases(1), *map(build_tool_chat, models), checks=checks
    )

    [row], [grid_row] = experiment.list_rows(), experiment.request_json("GET", "/rows")["items"]
    [first], [second] = (cell["answers"] for cell in row["cells"])
    assert experiment.list_outcomes() == [["passed", "failed"]]
    assert (first["content"], first["text"]) == ("Let me look.\n\nFound", "Found")
    assert [(cell["text"], cell["tool_names"]) for cell in grid_row["cells"]] == [
        ("Found", ["read_notes"]),
        ("Missing", ["read_notes"]),
    ]
    is_shared = {answer["tool_invocations"][0]["shared"] for answer in (first, second)}
    assert (len(notebook.calls), is_shared) == (1, {False, True})
    ballot = get_ballot(api, first["prompt_id"])
    assert [answer["tool_calls"][0]["tool_name"] for answer in ballot["answers"]] == [
        "read_notes"
    ] * 2
    assert "read_notes" in parse_delimited_texts(grader.requests[0])["Tool calls of Answer"]
    assert "read_notes" in api.get(f"/api/experiments/{experiment.id}/export?format=csv").text


def test_server_role_cannot_update_answers_or_scores(lab):
    for statement in ("cell_answers set content = ''", "cell_scores set passed = true"):
        with pytest.raises(asyncpg.InsufficientPrivilegeError):
            lab.run_sql(f"update {statement}", role="abreast_server")
