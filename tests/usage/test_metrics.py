import httpx2
from prometheus_client.parser import text_string_to_metric_families

from tests.support.lab import read_events_until
from tests.support.mock_provider import Gate
from tests.usage.support import set_model_price


def get_metric(api, name, **labels):
    families = text_string_to_metric_families(api.get("/metrics").text)
    return sum(
        sample.value
        for family in families
        for sample in family.samples
        if sample.name == f"abreast_{name}" and labels.items() <= sample.labels.items()
    )


def test_metrics_endpoint_requires_admin(lab, other_user_api):
    assert httpx2.get(f"{lab.url}/metrics").status_code == 401
    assert other_user_api.get("/metrics").status_code == 403


def test_completed_answer_increments_metrics(api, mock_provider):
    def get_counter_values():
        return [
            get_metric(api, "answers_total", provider="test", status="complete"),
            get_metric(api, "tokens_total", provider="test", direction="output"),
            get_metric(api, "first_token_seconds_count", provider="test"),
            get_metric(api, "http_requests_total", route="/api/sessions/{session_id}/prompts"),
            round(get_metric(api, "cost_usd_total")),
        ]

    gate = Gate()
    session = api.create_session(set_model_price(api, mock_provider.add_model("One", gate, "Two")))
    initial_values = get_counter_values()
    with api.stream_events(session) as events:
        api.submit_prompt(session, "Go")
        read_events_until(events, "text")
        assert get_metric(api, "open_answers", status="streaming") >= 1
        gate.set()
        telemetry = read_events_until(events, "done")[-1].data["telemetry"]

    assert [
        current - initial
        for current, initial in zip(get_counter_values(), initial_values, strict=True)
    ] == [1, 2, int(telemetry["ttft_ms"] is not None), 1, 2]
    assert get_metric(api, "database_up") == 1


def test_metric_labels_contain_no_user_input(api, mock_provider):
    api.run_prompt(api.create_session(mock_provider.add_model("One", id="chosen-by-me")), "Go")
    api.get("/chosen-by-me")
    api.get("/api/sessions/chosen-by-me")
    api.request("PROPFIND", "/api/sessions")

    text = api.get("/metrics").text
    assert "chosen-by-me" not in text
    assert "PROPFIND" not in text
