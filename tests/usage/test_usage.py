from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from tests.support.agents import add_agent_model, build_tool_chat, send_approval, wait_for_status
from tests.support.browser import PHONE
from tests.support.lab import read_events_until
from tests.support.mock_provider import ErrorResponse, Gate, encode_chunk
from tests.support.waiting import wait_until
from tests.usage.support import set_model_price


def get_model_usage(api, model):
    model_totals = [
        entry
        for entry in api.request_json("GET", "/api/usage")["models"]
        if entry["name"] == model.name
    ]
    return model_totals and tuple(
        model_totals[0][key] for key in ("requests", "input_tokens", "cost_usd")
    )


def test_fork_duplicate_and_delete_do_not_change_usage(api, mock_provider):
    model = set_model_price(api, mock_provider.add_model("One"))
    session = api.create_session(model)
    prompt = api.submit_prompt(session, "Go")
    wait_for_status(api, session["chats"][0], "complete")
    assert get_model_usage(api, model) == (1, 7, 1)

    api.request_json("POST", f"/api/prompts/{prompt['id']}/fork", {})
    api.request_json("POST", f"/api/chats/{session['chats'][0]['id']}/duplicate", {})
    api.request_json("DELETE", f"/api/sessions/{session['id']}")

    assert get_model_usage(api, model) == (1, 7, 1)


def test_answer_deleted_while_streaming_is_counted(api, mock_provider):
    model = set_model_price(api, mock_provider.add_model("One", Gate()))
    session = api.create_session(model)
    with api.stream_events(session) as events:
        api.submit_prompt(session, "Go")
        read_events_until(events, "text")
    api.request_json("DELETE", f"/api/sessions/{session['id']}")

    request_count, _, cost = wait_until(lambda: get_model_usage(api, model))
    assert (request_count, cost) == (1, 1)


def test_steps_before_and_after_approval_are_each_counted_once(api, mock_provider, notebook):
    model = set_model_price(
        api, add_agent_model(mock_provider, ["Adding.", notebook.build_add_call("milk")])
    )
    session = api.create_session(build_tool_chat(model))
    api.run_prompt(session, "Go")
    assert get_model_usage(api, model) == (1, 7, 1)

    send_approval(api, api.get_last_message(session["chats"][0]))
    answer = wait_for_status(api, session["chats"][0], "complete")

    assert get_model_usage(api, model) == (2, 14, answer["telemetry"]["cost_usd"]) == (2, 14, 2)


def test_unpriced_model_has_null_cost_and_rejected_request_is_not_counted(api, mock_provider):
    unpriced_model, failing_model = (
        mock_provider.add_model("One"),
        mock_provider.add_model(ErrorResponse(400, "No")),
    )
    api.run_prompt(api.create_session(unpriced_model, failing_model), "Go")

    assert (get_model_usage(api, unpriced_model), get_model_usage(api, failing_model)) == (
        (1, 7, None),
        [],
    )


def test_answer_completes_despite_negative_usage_from_provider(api, mock_provider):
    usage = {"prompt_tokens": 7, "completion_tokens": -1, "total_tokens": 6, "cost": -1}
    final_chunk = encode_chunk(finish_reason="stop", usage=usage) + b"data: [DONE]\n\n"
    model = set_model_price(api, mock_provider.add_model("One", final_chunk, finish=False))
    session = api.create_session(model)
    api.run_prompt(session, "Go")

    assert api.get_last_message(session["chats"][0])["status"] == "complete"


def test_user_sees_own_usage_and_admin_sees_all_usage_without_content(
    api, other_user_api, mock_provider
):
    admin_model, user_model = (
        set_model_price(api, mock_provider.add_model("Mine")),
        set_model_price(api, mock_provider.add_model("Private")),
    )
    api.run_prompt(api.create_session(admin_model), "Go")
    other_user_api.run_prompt(other_user_api.create_session(user_model, title="Private"), "Private")

    assert (
        get_model_usage(other_user_api, admin_model),
        get_model_usage(other_user_api, user_model),
    ) == ([], (1, 7, 1))
    assert get_model_usage(api, user_model) == (1, 7, 1)
    [user_usage] = other_user_api.request_json("GET", "/api/usage")["users"]
    all_usage = api.request_json("GET", "/api/usage")
    assert user_usage in all_usage["users"]
    assert "Private" not in str(all_usage)
    assert all_usage["days"][0]["name"] == f"{datetime.now(UTC):%Y-%m-%d}"
    for grouping in ("days", "models", "purposes", "users"):
        assert (
            sum(entry["requests"] for entry in all_usage[grouping])
            == all_usage["total"]["requests"]
        )


@pytest.mark.parametrize("month", ["2027-13", "0000-01", "2027-1", "May"])
def test_invalid_month_is_rejected_with_422(api, month):
    assert api.get("/api/usage", params={"month": month}).status_code == 422


def test_usage_page_shows_monthly_totals(lab, create_profile, api, mock_provider):
    priced_model, unpriced_model = (
        set_model_price(api, mock_provider.add_model("One")),
        mock_provider.add_model("One", id="<b>bold</b>"),
    )
    api.run_prompt(api.create_session(priced_model, unpriced_model), "Go")

    tab = create_profile(lab).open_tab("/usage")
    page = tab.page

    expect(page.get_by_role("row", name=priced_model.name)).to_contain_text("171$1.00")
    expect(page.get_by_role("row", name=unpriced_model.name)).to_contain_text("171unknown")
    expect(page.get_by_role("region", name="Total")).to_contain_text("≥ ")
    assert tab.find_accessibility_violations() == []
    page.set_viewport_size(PHONE)
    assert page.locator(".usage").evaluate("page => page.scrollWidth <= page.clientWidth")
    tab.get_button("Earlier month").click()
    expect(page.get_by_text("Nothing used in this month")).to_be_visible()
