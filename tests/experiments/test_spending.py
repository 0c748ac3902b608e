"""An experiment's cap and `spent_usd`. The oracle is the mock provider's own bill."""

from base64 import b64encode
from contextlib import closing

import pytest

from abreast.db.embedded import EmbeddedPostgres
from benchmarks.drill.database_proxy import DatabaseProxy
from tests.library.support import create_user
from tests.support.agents import ToolCall, build_tool_chat
from tests.support.experiments import (
    add_grader_model,
    build_experiment_body,
    build_numbered_cases,
    run_experiment,
    start_experiment,
)
from tests.support.mock_provider import Gate
from tests.support.waiting import wait_until
from tests.usage.billing import BilledModel, list_ledger_rows, sum_ledger_cost
from tests.usage.support import set_model_price


def build_column(model):
    return {"model_name": model.name, "settings": {"max_tokens": 1}}


def assert_ledger_covers_bill(lab, state, model):
    """Every billed request has a ledger row, and the bill is within `spent_usd` and the cap."""
    assert len(list_ledger_rows(lab, model)) == len(model.bills)
    assert state["spent_usd"] == pytest.approx(sum_ledger_cost(lab, model))
    assert model.billed_usd - 1e-9 <= state["spent_usd"] <= state["cap_usd"]


def test_agent_experiment_is_not_billed_past_its_cap(lab, api, mock_provider):
    call = ToolCall("repeat", {"text": "A long tool result. " * 100})
    model = BilledModel(mock_provider, tool_call=call, output_tokens=50)
    model.set_prices(api, input_usd=3e-6, output_usd=15e-6)
    column = build_tool_chat(model, max_tokens=50, max_steps=9)

    state = start_experiment(
        api, build_numbered_cases(100), column, cap_usd=0.25
    ).wait_until_ended()

    assert (state["status"], state["progress"]["errors"]) == ("capped", 0)
    assert 0.15 < model.billed_usd == pytest.approx(state["spent_usd"])
    assert_ledger_covers_bill(lab, state, model)


def test_bound_of_a_request_includes_the_files_of_its_case(api, mock_provider):
    model = BilledModel(mock_provider).set_prices(api, input_usd=1e-5, output_usd=0)
    image_url = "data:image/png;base64," + b64encode(b"\x89PNG\r\n\x1a\n" + bytes(32)).decode()
    cases, column = build_numbered_cases(1, image=image_url), build_column(model)

    body = build_experiment_body(api, cases, column)
    estimate = api.request_json("POST", "/api/experiments/estimate", body)
    state = start_experiment(api, cases, column, cap_usd=0.4).wait_until_ended()

    assert estimate["likely_usd"] < 0.4 < estimate["most_usd"]
    assert (state["status"], model.bills) == ("capped", [])


def test_cancelled_requests_count_against_the_cap_after_resume(lab, api, mock_provider):
    model = BilledModel(mock_provider, gate := Gate()).set_prices(api)
    experiment = start_experiment(
        api, build_numbered_cases(9), build_column(model), cap_usd=5, concurrency=2
    )
    wait_until(lambda: len(model.bills) == 2)
    assert experiment.request_json("POST", "/cancel")["spent_usd"] == 2
    gate.set()

    state = experiment.resume_and_wait()

    assert (state["status"], state["progress"]["done"], model.billed_usd) == ("capped", 3, 5)
    assert_ledger_covers_bill(lab, state, model)


def test_requests_lost_in_a_crash_count_against_the_cap(create_lab, mock_provider):
    lab = create_lab().start_server()
    model = BilledModel(mock_provider, gate := Gate()).set_prices(lab.api)
    experiment = start_experiment(
        lab.api, build_numbered_cases(9), build_column(model), cap_usd=5, concurrency=2
    )
    wait_until(lambda: len(model.bills) == 2)

    lab.kill_server()
    gate.set()
    experiment.api = lab.start_server().api

    state = experiment.wait_until_ended()
    assert (state["status"], state["progress"]["done"], model.billed_usd) == ("capped", 3, 5)
    assert_ledger_covers_bill(lab, state, model)


def test_lost_commit_acknowledgement_counts_each_cell_once(create_lab, tmp_path, mock_provider):
    (directory := tmp_path / "database").mkdir()
    database = EmbeddedPostgres(directory)
    with database.hold_usage_lock(), closing(DatabaseProxy(database.ensure_running())) as proxy:
        settings = "[timing]\ndatabase_timeout_seconds = 2"
        lab = create_lab(settings=settings, env={"ABREAST_DATABASE_URL": proxy.url}).start_server()
        model = BilledModel(mock_provider, "Marker").set_prices(lab.api)
        silenced = proxy.silence_at_commit(b"Marker", deliver_commit=True)
        checks = [{"kind": "contains", "value": "Done"}]
        experiment = start_experiment(lab.api, build_numbered_cases(6), model, checks=checks)

        def fetch_rows(query):
            return [*map(tuple, lab.run_sql(query, url=database.ensure_running()))]

        totals_query = "select spent_usd, done_count, score_count from experiments"
        totals = wait_until(lambda: fetch_rows(f"{totals_query} where status = 'finished'"))

        assert (silenced.is_set(), model.billed_usd, totals) == (True, 6, [(6, 6, 6)])
        query = f"select sum(cost_usd) from abreast.usage where experiment_id = '{experiment.id}'"
        assert fetch_rows(query) == [(6,)]
        lab.kill_server()


def test_monthly_cap_halts_a_members_agent_experiment(create_lab, mock_provider):
    lab = create_lab(settings="[monthly_cap]\nuser_usd = 5\n").start_server()
    model = BilledModel(mock_provider, tool_call=ToolCall("absent")).set_prices(lab.api)

    state = start_experiment(
        create_user(lab),
        build_numbered_cases(4),
        build_column(model),
        tool_results={"absent": "Again"},
    ).wait_until_ended()

    assert (state["status"], "monthly spending cap" in state["notice"]) == ("halted", True)
    assert (model.billed_usd, state["spent_usd"], state["progress"]["errors"]) == (5, 5, 0)


def test_suspension_stops_an_agent_before_its_next_request(lab, mock_provider):
    user = create_user(lab)

    def suspend_at_fifth_request():
        if len(model.bills) == 5:
            lab.run_sql("update profiles set suspended = true where id = $1", user.id)

    model = BilledModel(mock_provider, suspend_at_fifth_request, tool_call=ToolCall("absent"))
    column = {"model_name": model.set_prices(lab.api).name, "settings": {"max_steps": 25}}
    experiment = start_experiment(
        user, build_numbered_cases(1), column, tool_results={"absent": "Again"}
    )

    query = "select spent_usd, error_count from experiments where id = $1 and status = 'halted'"
    [row] = wait_until(lambda: lab.run_sql(query, experiment.id))
    assert (len(model.bills), len(list_ledger_rows(lab, model)), row["error_count"]) == (5, 5, 0)


def test_added_judge_check_stops_at_the_cap_and_resumes(lab, api, mock_provider, echo_model):
    grader, check = add_grader_model(mock_provider)
    set_model_price(api, grader)
    experiment = run_experiment(api, build_numbered_cases(5), set_model_price(api, echo_model, 0))
    experiment.request_json("PATCH", body={"cap_usd": 4096 + 1})

    state = experiment.add_check_and_wait(**check)

    assert (state["status"], state["spent_usd"], len(grader.requests)) == ("capped", 2, 2)
    assert state["progress"]["pending_scores"] == 3
    experiment.request_json("PATCH", body={"cap_usd": None})
    state = experiment.resume_and_wait()
    assert (state["status"], len(grader.requests), len(echo_model.requests)) == ("finished", 5, 5)
    assert state["spent_usd"] == sum_ledger_cost(lab, grader) == 5
