import asyncio
import json
import threading
from types import SimpleNamespace

from abreast.cases import parsing
from abreast.cases.models import Layout
from abreast.experiments import sets
from tests.support.experiments import build_experiment_body, run_experiment, upload_prompt_set


def test_cases_are_parsed_and_converted_outside_the_event_loop_in_bounded_batches(monkeypatch):
    batch_sizes, threads, parse_case = [], set(), parsing.parse_case

    async def fetch_cases(_query, _set_id, positions):
        batch_sizes.append(len(positions))
        return [(index, json.dumps({"prompt": f"Q{index}"}), None, None) for index in positions]

    def record_thread(value):
        threads.add(threading.current_thread())
        return value

    monkeypatch.setattr(parsing, "parse_case", lambda *args: record_thread(parse_case(*args)))
    layout = Layout(columns=["prompt"], prompts=["prompt"], expected=[None], tags=[])
    db, prompt_set = SimpleNamespace(fetch=fetch_cases), SimpleNamespace(id=None, layout=layout)

    cases = asyncio.run(sets.map_cases(db, prompt_set, range(200), record_thread))

    assert [case.turns for case in cases.values()] == [[f"Q{index}"] for index in range(200)]
    assert (batch_sizes, threading.current_thread() in threads) == ([64, 64, 64, 8], False)


def test_estimate_counts_whole_prompts_and_grid_truncates_them(api, mock_provider):
    model = mock_provider.add_model(lambda _: ["A"])
    cases = [{"prompt": "{{topic}} " + "x" * 400_000, "topic": f"T{index}"} for index in range(3)]

    body = build_experiment_body(api, cases, model)
    [column] = api.request_json("POST", "/api/experiments/estimate", body)["columns"]
    experiment = run_experiment(api, cases, model)

    assert 300_000 <= column["input_tokens"] <= 300_100
    assert [row["prompt"] for row in experiment.request_json("GET", "/rows")["items"]] == [
        f"T{index} " + "x" * 197 for index in range(3)
    ]
    assert len(experiment.request_json("GET", "/rows/0")["turns"][0]) == 400_003


def test_variable_count_is_limited_in_rows_and_designs(api, echo_model):
    template = "{{x}}" * 10_001
    body = build_experiment_body(api, [{"x": ""}], echo_model, prompts=[template])
    for response in (
        upload_prompt_set(api, [{"prompt": template, "x": ""}]),
        api.post("/api/experiments/estimate", json=body),
    ):
        assert "more than 10,000 {{variables}}" in response.json()["detail"]
    assert upload_prompt_set(api, [{"prompt": template}]).is_success
