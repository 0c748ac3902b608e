from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

from tests.nodes.conftest import LIMIT_SETTINGS
from tests.nodes.support import build_chat_request
from tests.support.mock_provider import Gate


def post_prompt(api, session):
    return api.post(f"/api/sessions/{session['id']}/prompts", json={"content": "Go"})


def assert_prompt_rate_limit(first_api, second_api, owner_api, mock_provider):
    gate, prompt_id = Gate(), str(uuid4())
    model = mock_provider.add_model(gate, "Yes")
    session = first_api.create_session(model)
    first_api.submit_prompt(session, "First", id=prompt_id)
    assert [post_prompt(second_api, session).status_code for _ in range(4)] == [409] * 4
    gate.set()
    for _ in range(4):
        second_api.run_prompt(session, "First", id=prompt_id)
    for api in (second_api, first_api, second_api):
        api.run_prompt(session, "More")

    rejected_responses = [
        post_prompt(first_api, session),
        second_api.post(f"/api/prompts/{prompt_id}/answers"),
        first_api.post("/api/chat", json=build_chat_request(uuid4().hex, model)),
    ]

    for response in rejected_responses:
        assert (response.status_code, "4 prompts a minute" in response.text) == (429, True)
        assert 1 <= int(response.headers["retry-after"]) <= 60
    assert (len(model.requests), len(first_api.list_messages(session["chats"][0]))) == (4, 8)
    owner_session = owner_api.create_session(model)
    assert all(
        owner_api.run_prompt(owner_session, "Go")[-1].data["status"] == "complete" for _ in range(5)
    )


def test_prompt_rate_limit_is_shared_across_nodes(cluster, mock_provider):
    assert_prompt_rate_limit(*cluster.create_user(), cluster.a, mock_provider)


def test_prompt_rate_limit_is_enforced_without_valkey(create_lab, mock_provider):
    lab = create_lab(settings=LIMIT_SETTINGS).start_server()
    user = lab.add_user()
    assert_prompt_rate_limit(user, user, lab.api, mock_provider)


def test_stream_limit_holds_for_concurrent_prompts_to_both_nodes(cluster, mock_provider):
    apis = cluster.create_user()
    model = mock_provider.add_model("Wait", Gate())
    sessions = [apis[0].create_session(model) for _ in range(8)]

    with ThreadPoolExecutor(8) as executor:
        responses = list(executor.map(post_prompt, apis * 4, sessions))

    assert sorted(response.status_code for response in responses) == [202] * 3 + [429] * 5
    assert all(int(response.headers["retry-after"]) for response in responses if response.is_error)
    for session in sessions:
        apis[1].request_json("POST", f"/api/sessions/{session['id']}/stop")
    too_many_chats_response = post_prompt(apis[0], apis[0].create_session(*[model] * 4))
    assert (too_many_chats_response.status_code, "Mute some" in too_many_chats_response.text) == (
        422,
        True,
    )
    # Rejected prompts do not count toward the rate limit, so this is the fourth of 4 allowed.
    assert (
        post_prompt(apis[0], apis[0].create_session(mock_provider.add_model("Yes"))).status_code
        == 202
    )
