"""Caps are limits, and every request that was sent is in the ledger. The oracle is the bill."""

import time

import pytest

from abreast.auth.tokens import generate_token, hash_secret
from abreast.auth.users import OWNER
from tests.judge.support import create_answered_session, generate_opinion, parse_delimited_texts
from tests.support.agents import (
    Notebook,
    ToolCall,
    build_notes_settings,
    build_tool_chat,
    send_approval,
    wait_for_status,
)
from tests.support.lab import Api, Lab
from tests.support.mock_provider import DisconnectBeforeHeaders, ErrorResponse, Gate
from tests.support.waiting import wait_until
from tests.usage.billing import BilledModel, list_ledger_rows, sum_ledger_cost
from tests.usage.support import set_model_price

REPEAT_CALL = ToolCall("repeat", {"text": "Again"})
CAP_SETTINGS = "[monthly_cap]\nuser_usd = 5\n"


@pytest.fixture(scope="module")
def capped_lab(tmp_path_factory, mock_provider, notes_directory):
    settings = CAP_SETTINGS + build_notes_settings(notes_directory)
    lab = Lab(tmp_path_factory.mktemp("capped") / "data", mock_provider, settings).start_server()
    yield lab
    lab.stop_server()
    assert "Traceback" not in lab.log_path.read_text()


def add_user_with_spending(lab, mock_provider, usd):
    user = lab.add_user()
    model = BilledModel(mock_provider, output_tokens=usd).set_prices(lab.api)
    user.run_prompt(user.create_session(model), "Go")
    return user


def get_spent_usd(user):
    return user.request_json("GET", "/api/usage")["caps"][-1]["spent_usd"]


@pytest.mark.parametrize("settings", [{}, {"max_tokens": 1}], ids=["unbounded", "bounded"])
def test_two_looping_agents_stop_at_the_monthly_cap(capped_lab, mock_provider, settings):
    user = add_user_with_spending(capped_lab, mock_provider, 2)
    agent = BilledModel(mock_provider, tool_call=REPEAT_CALL).set_prices(capped_lab.api)
    session = user.create_session(*[build_tool_chat(agent, max_steps=20, **settings)] * 2)

    user.run_prompt(session, "Go")

    assert (agent.billed_usd, get_spent_usd(user)) == (3, 5)
    for chat in session["chats"]:
        assert "cap of $5.00 is reached" in user.get_last_message(chat)["error"]


def test_panes_run_in_parallel_while_their_reservations_fit(capped_lab, mock_provider):
    user, gate = capped_lab.add_user(), Gate()
    model = BilledModel(mock_provider, gate).set_prices(capped_lab.api, output_usd=1e-5)
    session = user.create_session(*[model] * 3)
    user.submit_prompt(session, "Go")
    wait_until(lambda: model.model.open_streams == 3)
    gate.set()


def test_request_whose_bound_exceeds_the_cap_is_never_sent(capped_lab, mock_provider):
    user, model = capped_lab.add_user(), BilledModel(mock_provider).set_prices(capped_lab.api)
    session = user.create_session({"model_name": model.name, "settings": {"max_tokens": 6}})

    error = user.run_prompt(session, "Go")[-1].data["error"]

    assert "has $5.0000 left, and this could cost $6.0000" in error
    assert model.bills == []


def test_cap_is_checked_after_an_approval(capped_lab, mock_provider, notes_directory):
    user = add_user_with_spending(capped_lab, mock_provider, 4)
    call = Notebook(notes_directory).build_add_call("milk")
    agent = BilledModel(mock_provider, tool_call=call).set_prices(capped_lab.api)
    session = user.create_session(build_tool_chat(agent))
    user.run_prompt(session, "Go")

    send_approval(user, user.get_last_message(session["chats"][0]))

    assert "is reached" in wait_for_status(user, session["chats"][0], "error")["error"]
    assert agent.billed_usd == 1


def test_verdict_whose_estimate_exceeds_the_cap_is_rejected(capped_lab, mock_provider):
    user = capped_lab.add_user()
    models = [
        set_model_price(capped_lab.api, mock_provider.add_model(text), 0) for text in "abcdef"
    ]
    session = user.create_session(*models)
    user.run_prompt(session, "Go")
    judge = BilledModel(mock_provider).set_prices(capped_lab.api, output_usd=0.01)
    body = {"model_name": judge.name, "session_ids": [session["id"]]}

    response = user.post("/api/opinions", json=body)

    assert (response.status_code, judge.bills) == (402, [])
    assert "could cost $45.0000" in response.text
    assert user.request_json("POST", "/api/opinions", body | {"dry_run": True})["cost_usd"] == 45
    assert user.request_json("GET", "/api/judge")["pending"] == 0


def test_model_without_a_price_is_rejected_under_a_cap(capped_lab, mock_provider):
    user, model = capped_lab.add_user(), mock_provider.add_model("One")
    session = user.create_session(model)

    response = user.post(f"/api/sessions/{session['id']}/prompts", json={"content": "Go"})

    assert (response.status_code, model.requests) == (402, [])
    assert f"needs the price of {model.name}" in response.text
    set_model_price(capped_lab.api, model, 0)
    assert user.run_prompt(session, "Go")[-1].data["status"] == "complete"


def test_spending_counts_after_the_account_is_deleted_and_created_again(capped_lab, mock_provider):
    user = add_user_with_spending(capped_lab, mock_provider, 4)
    model = set_model_price(capped_lab.api, mock_provider.add_model("One", Gate()))
    session = user.create_session({"model_name": model.name, "settings": {"max_tokens": 1}})
    user.submit_prompt(session, "Deleted in flight")
    wait_until(lambda: user.get_last_message(session["chats"][0])["content"])
    address = user.request_json("GET", "/api/account")["email"]
    user.request_json("DELETE", "/api/account")
    wait_until(lambda: list_ledger_rows(capped_lab, model))

    token, query = generate_token(), "select abreast.add_user($1, $2)"
    capped_lab.run_sql(query, address, hash_secret(token), role="postgres", user_id=OWNER.id)
    new_user = Api(capped_lab.url, token)

    assert get_spent_usd(new_user) == 5
    path = f"/api/sessions/{new_user.create_session(model)['id']}/prompts"
    assert new_user.post(path, json={"content": "Go"}).status_code == 402


def test_two_nodes_share_a_cap(capped_lab, create_lab, mock_provider, notes_directory):
    second_node = create_lab(
        settings=CAP_SETTINGS + build_notes_settings(notes_directory),
        env={"ABREAST_DATABASE_URL": capped_lab.get_database_url()},
    )
    gate, user = Gate(), capped_lab.add_user()
    model = BilledModel(mock_provider, gate).set_prices(capped_lab.api)
    second_node.start_server()
    chats = []
    for api in (user, Api(second_node.url, user.token)):
        session = api.create_session(
            *[{"model_name": model.name, "settings": {"max_tokens": 1}}] * 4
        )
        api.submit_prompt(session, "Go")
        chats += session["chats"]
    wait_until(lambda: model.model.open_streams == 5)

    gate.set()

    expected_statuses = ["complete"] * 5 + ["error"] * 3
    wait_until(
        lambda: sorted(user.get_last_message(chat)["status"] for chat in chats) == expected_statuses
    )
    assert model.billed_usd == get_spent_usd(user) == 5


def test_suspended_users_agent_sends_no_further_request(lab, mock_provider):
    user = lab.add_user()
    user_id = user.request_json("GET", "/api/account")["id"]

    def suspend_at_fifth_request():
        if len(agent.bills) == 5:
            lab.run_sql("update profiles set suspended = true where id = $1", user_id)

    agent = BilledModel(mock_provider, 0, suspend_at_fifth_request, tool_call=REPEAT_CALL)
    agent.set_prices(lab.api)
    [answer] = user.submit_prompt(user.create_session(build_tool_chat(agent, max_steps=25)), "Go")[
        "answers"
    ]

    query = "select from messages where id = $1 and status <> 'streaming'"
    wait_until(lambda: lab.run_sql(query, answer["message_id"]))
    assert len(agent.bills) == len(list_ledger_rows(lab, agent)) == 5


def test_suspending_a_user_stops_the_stream_in_flight(lab, mock_provider):
    user, model = lab.add_user(), mock_provider.add_model("One", Gate())
    [answer] = user.submit_prompt(user.create_session(model), "Go")["answers"]
    wait_until(lambda: model.open_streams)
    user_id = user.request_json("GET", "/api/account")["id"]

    lab.run_sql("update profiles set suspended = true where id = $1", user_id)

    query = "select from messages where id = $1 and status = 'stopped'"
    wait_until(lambda: lab.run_sql(query, answer["message_id"]))


def test_judge_requests_cancelled_by_a_sibling_are_in_the_ledger(lab, api, mock_provider):
    last_gate, blocked_gate = Gate(), Gate()

    def build_steps(request):
        if len(judge.requests) == 6:
            last_gate.set()
        texts = parse_delimited_texts(request)
        is_unreadable = (texts["Answer A"], texts["Answer B"]) == ("a", "b")
        return [last_gate, "Not JSON"] if is_unreadable else [blocked_gate]

    judge = set_model_price(api, mock_provider.add_model(build_steps))
    session = create_answered_session(api, mock_provider, "a", "b", "c")

    assert generate_opinion(api, session, judge)["status"] == "error"

    rows = list_ledger_rows(lab, judge)
    assert len(rows) == len(judge.requests) == 7  # The unreadable reply is requested twice.
    assert sorted(row["estimated"] for row in rows) == [False, False, *[True] * 5]
    assert {row["purpose"] for row in rows} == {"judge"}


def test_request_stopped_before_its_first_token_is_charged_for_its_input(lab, api, mock_provider):
    model = BilledModel(mock_provider, Gate(), output_tokens=0).set_prices(api, 0.001, 0)
    session = api.create_session(build_tool_chat(model))
    api.submit_prompt(session, "word " * 4000)
    wait_until(lambda: model.bills)

    api.request_json("POST", f"/api/sessions/{session['id']}/stop")

    assert sum_ledger_cost(lab, model) == pytest.approx(model.billed_usd, rel=0.05)


def test_refused_attempts_cost_nothing_and_hold_no_reservation(lab, api, mock_provider):
    refusal = ErrorResponse(429, "Later", {"retry-after": "0.01"})
    model = mock_provider.add_model(lambda _: [refusal if len(model.requests) < 3 else "One"])
    api.run_prompt(api.create_session(set_model_price(api, model)), "Go")

    assert [(row["purpose"], row["cost_usd"]) for row in list_ledger_rows(lab, model)] == [
        ("chat", 1)
    ]
    assert lab.run_sql("select from abreast.reservations where model_name = $1", model.name) == []


def test_attempt_dropped_before_its_response_has_an_estimated_row(lab, api, mock_provider):
    model = mock_provider.add_model(
        lambda _: [DisconnectBeforeHeaders() if len(model.requests) == 1 else "One"]
    )
    api.run_prompt(api.create_session(set_model_price(api, model)), "word " * 4000)

    rows = list_ledger_rows(lab, model)
    assert len(model.requests) == 2
    assert sorted((row["estimated"], row["input_tokens"]) for row in rows) == [
        (False, 7),
        (True, 5000),
    ]
    assert lab.run_sql("select from abreast.reservations where model_name = $1", model.name) == []


def test_request_in_flight_at_a_crash_is_in_the_ledger(create_lab, mock_provider):
    lab = create_lab().start_server()
    model = BilledModel(mock_provider, Gate(), output_tokens=0).set_prices(lab.api, 0.001, 0)
    lab.api.submit_prompt(lab.api.create_session(model), "word " * 4000)
    wait_until(lambda: model.bills)

    lab.kill_server()
    lab.start_server()

    [row] = list_ledger_rows(lab, model)
    assert (row["estimated"], row["purpose"]) == (True, "chat")
    assert float(row["cost_usd"]) == pytest.approx(model.billed_usd, rel=0.05)


def test_bounded_request_lost_in_a_crash_is_charged_its_bound_under_a_monthly_cap(
    create_lab, mock_provider
):
    lab = create_lab(settings=CAP_SETTINGS).start_server()
    model = BilledModel(mock_provider, Gate(), output_tokens=3).set_prices(lab.api)
    chat = {"model_name": model.name, "settings": {"max_tokens": 3}}
    lab.api.submit_prompt(lab.api.create_session(chat), "Go")
    wait_until(lambda: model.bills)

    lab.kill_server()
    lab.start_server()

    assert sum_ledger_cost(lab, model) == model.billed_usd == 3


@pytest.mark.parametrize("settings", [{}, {"max_tokens": 30_000}], ids=["unbounded", "bounded"])
def test_stopped_request_is_charged_1000_tokens_a_second_under_a_monthly_cap(
    capped_lab, mock_provider, settings
):
    user = capped_lab.add_user()
    model = BilledModel(mock_provider, Gate(), output_tokens=1200)
    model.set_prices(capped_lab.api, output_usd=1e-4)
    session = user.create_session({"model_name": model.name, "settings": settings})
    started_at = time.monotonic()
    user.submit_prompt(session, "Go")
    wait_until(lambda: model.bills)
    time.sleep(0.2)

    user.request_json("POST", f"/api/sessions/{session['id']}/stop")

    max_usd = (1 + time.monotonic() - started_at) * 1000 * 1e-4
    assert model.billed_usd <= get_spent_usd(user) <= max_usd
    assert user.request_json("GET", "/api/usage")["total"]["estimated"]


def test_unbounded_request_lost_in_a_crash_is_charged_until_its_lease_expired(
    create_lab, mock_provider
):
    lab = create_lab(settings=CAP_SETTINGS).start_server()
    model = BilledModel(mock_provider, Gate()).set_prices(lab.api, output_usd=1e-4)
    lab.api.submit_prompt(lab.api.create_session(model), "Go")
    wait_until(lambda: model.bills)
    # Simulate a runner that held the request for 20 seconds, and was then down for an hour.
    lab.run_sql(
        """with lease as (
            insert into abreast.leases values ('crashed', '{}', now() - interval '3600 s')
        )
        update abreast.reservations set runner = 'crashed', created_at = now() - interval '3620 s',
            lease_expires_at = now() - interval '3615 s'"""
    )

    lab.run_sql("select abreast.settle_abandoned_reservations('crashed')")

    [row] = list_ledger_rows(lab, model)
    assert (float(row["cost_usd"]), row["estimated"]) == (pytest.approx(21_000 * 1e-4), True)


def test_unbounded_request_killed_under_a_monthly_cap_is_charged_at_least_its_bill(
    create_lab, mock_provider
):
    lab = create_lab(settings=CAP_SETTINGS).start_server()
    model = BilledModel(mock_provider, Gate(), output_tokens=1200)
    model.set_prices(lab.api, output_usd=1e-4)
    lab.api.submit_prompt(lab.api.create_session(model), "Go")
    wait_until(lambda: model.bills)
    time.sleep(0.2)

    lab.kill_server()
    lab.start_server()

    assert model.billed_usd <= get_spent_usd(lab.api) < 2
