from datetime import UTC, datetime, timedelta

from tests.support.agents import wait_for_status
from tests.usage.support import set_model_price

INSERT_USAGE_SQL = """insert into abreast.usage
    (message_id, step, user_id, model_name, input_tokens, output_tokens, cost_usd, created_at)
select gen_random_uuid(), 0, id, 'a:b', 1, 1, $1, date_trunc('month', now(), 'UTC') + $2::interval
from profiles where not is_admin"""


def test_monthly_caps_reject_paid_requests_on_every_route_with_402(create_lab, mock_provider):
    lab = create_lab(settings="[monthly_cap]\nuser_usd = 3\nlab_usd = 5\n").start_server()
    admin, user = lab.api, lab.add_user()
    paid_model = set_model_price(admin, mock_provider.add_model("One"))
    free_model = set_model_price(admin, mock_provider.add_model("Free"), usd=0)
    lab.run_sql(INSERT_USAGE_SQL, 100, timedelta(seconds=-1))  # Last month.
    lab.run_sql(INSERT_USAGE_SQL, 1, timedelta(0))

    deleted_session, session = user.create_session(paid_model), user.create_session(paid_model)
    user.run_prompt(deleted_session, "The second dollar")
    user.request_json("DELETE", f"/api/sessions/{deleted_session['id']}")
    prompt = user.submit_prompt(session, "The third")
    wait_for_status(user, session["chats"][0], "complete")
    new_chats_body = {"chats": [{"model_name": paid_model.name}]}
    added_chat = user.request_json("POST", f"/api/sessions/{session['id']}/chats", new_chats_body)[
        "chats"
    ][-1]
    message = {"id": "1", "role": "user", "parts": [{"type": "text", "text": "More"}]}
    responses = [
        user.post(f"/api/sessions/{session['id']}/prompts", json={"content": "More"}),
        user.post(f"/api/prompts/{prompt['id']}/answers", json={}),
        user.post(f"/api/chats/{added_chat['id']}/catch-up"),
        user.post(
            "/api/chat", json={"id": "k", "messages": [message], "model_name": paid_model.name}
        ),
    ]

    next_month = datetime.now(UTC).replace(day=1) + timedelta(days=31)
    for response in responses:
        assert response.status_code == 402, response.text
        assert f"cap of $3.00 is reached. It lifts on 1 {next_month:%B %Y}" in response.text
    assert len(paid_model.requests) == 2
    assert user.list_message_contents(session["chats"][0]) == ["The third", "One"]
    assert user.run_prompt(user.create_session(free_model), "Go")[-1].data["status"] == "complete"
    [cap] = user.request_json("GET", "/api/usage")["caps"]
    assert (cap["scope"], cap["spent_usd"]) == ("user", 3)

    # The spending of a deleted account still counts towards the lab's cap.
    lab.run_sql("delete from auth.users where id in (select id from profiles where not is_admin)")
    admin_session = admin.create_session(paid_model)
    admin.run_prompt(admin_session, "The fourth")
    admin.run_prompt(admin_session, "The fifth")
    response = admin.post(f"/api/sessions/{admin_session['id']}/prompts", json={"content": "More"})
    assert "The lab's monthly spending cap of $5.00" in response.text
    usage = admin.request_json("GET", "/api/usage")
    assert [(user_usage["name"], user_usage["cost_usd"]) for user_usage in usage["users"]] == [
        ("Deleted accounts", 3),
        ("Owner", 2),
    ]
