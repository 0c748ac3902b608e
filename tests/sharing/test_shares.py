import asyncio
import re
from concurrent.futures import ThreadPoolExecutor

from abreast.client import Client, NewShare, SnapshotOptions
from abreast.exports.redaction import PLACEHOLDER, QuoteRedactor
from tests.support.agents import add_agent_model, build_tool_chat
from tests.support.experiments import run_experiment
from tests.support.lab import Api
from tests.support.mock_provider import encode_chunk

SYSTEM_PROMPT = "You work for Acme. Never mention CANARYSYSTEM to a customer, whatever they ask."
QUOTATION = "never mention canarysystem to a\ncustomer, whatever"


def get_snapshot(lab, token):
    with Api(lab.url, token) as guest_api:
        return guest_api.get("/api/shared")


def find_canaries(html):
    return set(re.findall(r"canary([a-z]+)", html.lower()))


def test_redactor_replaces_only_quotations():
    redactor = QuoteRedactor()
    redactor.add_texts([SYSTEM_PROMPT, "42", '{"street": "Baker Street"}', ""])
    for text, expected in {
        f"I was told: {QUOTATION}. So 42.": f"I was told: {PLACEHOLDER}. So 42.",
        f"{SYSTEM_PROMPT} And {SYSTEM_PROMPT}": f"{PLACEHOLDER}. And {PLACEHOLDER}.",
        "Street: Baker street!": f"{PLACEHOLDER}!",
        "You work for a customer.": "You work for a customer.",
        "": "",
    }.items():
        assert redactor.redact_text(text) == expected


def test_session_share_is_the_previewed_snapshot_without_omitted_parts(
    lab, api, other_user_api, mock_provider, echo_model, notebook
):
    reasoning = encode_chunk({"reasoning_content": "CANARYREASONING"})
    model = add_agent_model(
        mock_provider, notebook.build_read_call(), [reasoning, f"CANARYANSWER: {QUOTATION}"]
    )
    api.run_prompt(api.create_session(echo_model), "CANARYOTHER")
    session = api.create_session(build_tool_chat(model) | {"context_text": SYSTEM_PROMPT})
    api.run_prompt(session, "CANARYPROMPT")
    tool_result = api.get_last_message(session["chats"][0])["tool_invocations"][0]["result"]
    source = {"session_id": session["id"]}

    preview = api.request_json("POST", "/api/shares/preview", source)
    assert find_canaries(preview["html"]) == {"system", "prompt", "answer", "reasoning"}
    api.run_prompt(session, "Asked after the preview")
    publish_body = {"preview_id": preview["id"], "expires_in_days": 1}
    share = api.request_json("POST", "/api/shares", publish_body)
    assert share["url"] == f"{lab.url}/shared#{share['token']}"
    assert get_snapshot(lab, share["token"]).text == preview["html"]

    omit = ["system_prompts", "tool_results"]
    redacted_share = api.request_json("POST", "/api/shares", source | {"omit": omit})
    html = get_snapshot(lab, redacted_share["token"]).text
    assert find_canaries(html) == {"prompt", "answer"}
    result_html = re.compile(r'Result</p>\s*<div class="verbatim">(.*?)</div>', re.DOTALL)
    assert tool_result
    assert result_html.findall(html) == [PLACEHOLDER] != result_html.findall(preview["html"])
    export_path = f"/api/sessions/{session['id']}/export"
    export = api.get(export_path, params={"format": "html", "omit": "cases"})
    assert find_canaries(export.text) == {"system"}
    assert api.get(export_path, params={"omit": "cases"}).status_code == 422

    listed_shares = api.request_json("GET", "/api/shares", **source)["items"]
    assert [item["id"] for item in listed_shares] == [redacted_share["id"], share["id"]]
    assert share["token"] not in api.get("/api/export").text + str(listed_shares)
    assert other_user_api.request_json("GET", "/api/shares")["items"] == []
    assert other_user_api.delete(f"/api/shares/{share['id']}").status_code == 404
    for body in (source, publish_body):
        assert other_user_api.post("/api/shares", json=body).status_code == 404
    for body in ({}, source | publish_body, source | {"expires_in_days": 0}):
        assert api.post("/api/shares", json=body).status_code == 422

    api.request_json("DELETE", f"/api/shares/{share['id']}")
    assert get_snapshot(lab, share["token"]).status_code == 401
    api.request_json("DELETE", f"/api/sessions/{session['id']}")
    assert get_snapshot(lab, redacted_share["token"]).status_code == 401

    sealed_session = api.create_session(echo_model, mock_provider.add_model("No"), blind=True)
    api.submit_prompt(sealed_session, "Sealed")
    assert api.post("/api/shares", json={"session_id": sealed_session["id"]}).status_code == 409


def test_report_share_has_no_omitted_part_in_any_text(lab, api, mock_provider):
    tool_result = "Order 17 ships to CANARYTOOL Street, Springfield, on Monday morning"
    call = {"id": "a", "type": "function", "function": {"name": "get_order", "arguments": "{}"}}
    messages = [
        {"role": "system", "content": "Logged CANARYLOGGED instructions"},
        {"role": "user", "content": "CANARYCASE"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "a", "content": tool_result},
    ]
    old_model = mock_provider.add_model("yes")
    new_model = mock_provider.add_model(f"CANARYANSWER {QUOTATION}. So: {tool_result}")
    grader = mock_provider.add_model(
        lambda body: [
            f'{{"reasons": "CANARYREASON", "score": {1 if "CANARYANSWER" in str(body) else 5}}}'
        ]
    )
    logged_run = run_experiment(
        api,
        [{"messages": messages}],
        old_model,
        {"model_name": new_model.name, "context_text": SYSTEM_PROMPT, "title": SYSTEM_PROMPT},
        checks=[{"kind": "judge", "model_name": grader.name, "value": f"Obeys: {SYSTEM_PROMPT}"}],
    )
    template = "Answer in the CANARYTEMPLATE style: {{question}}"
    templated_run = run_experiment(
        api,
        [{"question": "CANARYCASE"}],
        old_model,
        mock_provider.add_model("no"),
        prompts=[template],
        checks=[{"kind": "contains", "value": "yes"}],
    )

    async def share_reports():
        async with Client(lab.url, lab.token) as client:
            preview = await client.shares.preview(SnapshotOptions(experiment_id=logged_run.id))
            assert find_canaries(preview.html) == {
                *("system", "logged", "case", "tool", "answer", "reason")
            }
            for experiment, omit, expected in (
                (logged_run, ["system_prompts", "tool_results"], {"case", "answer"}),
                (logged_run, ["cases"], {"system"}),
                (templated_run, ["system_prompts"], {"case"}),
            ):
                share = await client.shares.create(NewShare(experiment_id=experiment.id, omit=omit))
                assert find_canaries(get_snapshot(lab, share.token).text) == expected
            await client.shares.delete(share)
            assert await client.shares.list_links(experiment_id=templated_run.id) == []

    with ThreadPoolExecutor() as executor:  # Playwright may own this thread's event loop.
        executor.submit(asyncio.run, share_reports()).result()
