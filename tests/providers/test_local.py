"""Tests of the built-in engine with the smaller starter model. The first run downloads 272 MB."""

import json
import socket

import psutil
import pytest
from pydantic_ai.messages import ModelRequest, ToolReturnPart
from pydantic_ai.tools import ToolDefinition

from abreast.providers.local import files
from tests.providers.protocol_server import HttpResponse
from tests.support.lab import read_events_until
from tests.support.waiting import wait_until

pytestmark = pytest.mark.timeout(900)
MODEL_ID = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODEL_NAME = f"local:{MODEL_ID}"


def build_chat(model_name=MODEL_NAME, **settings):
    return {"model_name": model_name, "settings": {"temperature": 0, "max_tokens": 10} | settings}


def generate_answers(api, prompt, *chats):
    session = api.create_session(*chats)
    api.run_prompt(session, prompt)
    return [api.get_last_message(chat) for chat in session["chats"]]


def find_engine_processes(lab):
    processes = []
    for child in psutil.Process(lab.process.pid).children():
        if is_alive(child) and "abreast.providers.local.worker" in child.cmdline():
            processes.append(child)
    return processes


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture(scope="module")
def model_directory(api):
    [answer] = generate_answers(api, "Hi", build_chat(max_tokens=1))
    assert answer["error"] is None
    return files.find_model_files(MODEL_ID).path


def test_two_panes_are_serialized_and_report_exact_telemetry(lab, api, model_directory):
    schema = {"type": "object", "properties": {"ok": {"const": 1}}, "required": ["ok"]}
    structured_chat = build_chat(
        output_schema=schema | {"additionalProperties": False}, max_tokens=30
    )
    plain_answer, structured_answer = generate_answers(
        api, "What is the capital of France?", build_chat(seed=1), structured_chat
    )
    assert "Paris" in plain_answer["content"]
    assert json.loads(structured_answer["content"]) == {"ok": 1}
    telemetry = plain_answer["telemetry"]
    assert (telemetry["cost_usd"], telemetry["estimated"], telemetry["context_window"]) == (
        0,
        False,
        8192,
    )
    assert list(telemetry["not_applied"]) == ["seed"]
    assert bool(telemetry["queue_ms"]) != bool(structured_answer["telemetry"]["queue_ms"])
    assert "France" not in lab.log_path.read_text()


def test_prompt_over_context_window_fails_and_next_prompt_succeeds(api, model_directory):
    assert "does not fit" in generate_answers(api, "word " * 9000, build_chat())[0]["error"]
    assert (
        generate_answers(api, "Hi", build_chat(max_tokens=2))[0]["telemetry"]["output_tokens"] == 2
    )


@pytest.mark.parametrize(
    ("prompt", "event_name"),
    [("Tell a long story.", "text"), ("word " * 7000, "start")],
    ids=["decoding", "prefill"],
)
def test_stopped_answer_does_not_affect_the_next_answer(api, model_directory, prompt, event_name):
    session = api.create_session(build_chat(max_tokens=1000))
    with api.stream_events(session) as events:
        api.submit_prompt(session, prompt)
        read_events_until(events, event_name)
        api.request_json("POST", f"/api/sessions/{session['id']}/stop", {})
    assert api.get_last_message(session["chats"][0])["status"] == "stopped"
    assert (
        "Paris"
        in generate_answers(api, "What is the capital of France?", build_chat())[0]["content"]
    )


def test_engine_crash_fails_only_its_pane(lab, api, mock_provider, model_directory):
    session = api.create_session(build_chat(max_tokens=1000), mock_provider.add_model("Fine"))
    with api.stream_events(session) as events:
        api.submit_prompt(session, "Tell a long story.")
        next(event for event in events if event.name == "text" and event.data["delta"] != "Fine")
        for engine in find_engine_processes(lab):
            engine.kill()
    wait_until(
        lambda: (
            "streaming" not in [api.get_last_message(chat)["status"] for chat in session["chats"]]
        )
    )
    crashed_answer, unaffected_answer = map(api.get_last_message, session["chats"])
    assert "its process ended" in crashed_answer["error"]
    assert (bool(crashed_answer["content"]), unaffected_answer["status"]) == (True, "complete")
    assert generate_answers(api, "Hi", build_chat(max_tokens=1))[0]["telemetry"]["load_ms"]


def test_only_admin_can_load_or_download_an_unlisted_model(api, other_user_api, model_directory):
    model_name = f"local:{model_directory}"
    for rejected_answer in generate_answers(
        other_user_api,
        "Hi",
        build_chat(model_name),
        build_chat("local:/nowhere"),
        build_chat("local:a/b"),
    ):
        assert "Ask an admin" in rejected_answer["error"]
        assert (
            other_user_api.get(f"/api/messages/{rejected_answer['id']}/request").status_code == 403
        )
    assert (
        "neither a GGUF file nor"
        in generate_answers(api, "Hi", build_chat("local:/nowhere"))[0]["error"]
    )
    assert (
        "is named owner/model" in generate_answers(api, "Hi", build_chat("local:../up"))[0]["error"]
    )
    api.request_json("PUT", f"/api/models/{model_name}", {})
    assert (
        generate_answers(other_user_api, "Hi", build_chat(model_name, max_tokens=1))[0]["status"]
        == "complete"
    )
    api.request_json("DELETE", f"/api/models/{model_name}")


def test_at_most_two_models_stay_loaded(lab, api, model_directory):
    model_names = [MODEL_NAME, f"local:{model_directory}", f"local:{model_directory}/"]
    answers = generate_answers(api, "Hi", *(build_chat(name, max_tokens=1) for name in model_names))
    assert [answer["error"] for answer in answers] == [None] * 3
    wait_until(lambda: len(find_engine_processes(lab)) == 2)


def test_engine_runs_offline_unloads_when_idle_and_exits_with_the_server(
    create_lab, model_directory
):
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{bound_socket.getsockname()[1]}"}
        lab = create_lab(
            settings='[providers.local]\nkind = "local"\nunload_after = 0', env=env
        ).start_server()
        assert generate_answers(lab.api, "Hi", build_chat(max_tokens=1))[0]["status"] == "complete"
    wait_until(lambda: not find_engine_processes(lab))
    session = lab.api.create_session(build_chat())
    with lab.api.stream_events(session) as events:
        lab.api.submit_prompt(session, "word " * 7000)
        next(event for event in events if event.data.get("phase") == "answering")
    [engine] = find_engine_processes(lab)
    lab.kill_server()
    wait_until(lambda: not is_alive(engine))
    lab.start_server()  # Teardown stops the database through a running server.


def test_failed_download_reports_remedy(create_caller, protocol_server, monkeypatch, tmp_path):
    protocol_server.model_lists["hub"] = [HttpResponse(404, {"error": "Repository not found"})]
    monkeypatch.setenv("HF_ENDPOINT", f"{protocol_server.url}/hub")
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    recorder = create_caller(local={"kind": "local", "models": ["no/such"]}).call_model(
        "local", "no/such"
    )
    assert "Could not download no/such from Hugging Face. Check its name" in recorder.error
    assert recorder.phases == ["downloading"]


def test_model_can_call_tools_only_if_its_chat_template_supports_them(
    create_caller, model_directory, tmp_path
):
    for file in model_directory.iterdir():
        if file.name != "tokenizer_config.json":
            (tmp_path / file.name).symlink_to(file.resolve())
    config = json.loads((model_directory / "tokenizer_config.json").read_text())
    config["chat_template"] = "{{ tools | tojson }}" + config["chat_template"]
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    caller = create_caller(local={"kind": "local", "models": [str(tmp_path)]})
    tools = [ToolDefinition(name="clock", parameters_json_schema={"type": "object"})]
    # The model is too small to generate a tool call, so `output_schema` forces one.
    tool_call_schema = {"const": {"name": "clock", "arguments": {"zone": "UTC"}}}
    recorder = caller.call_model(
        "local", str(tmp_path), tools=tools, output_schema=tool_call_schema, max_tokens=60
    )
    assert (recorder.error, recorder.text, recorder.tool_calls) == (
        None,
        "",
        [("clock", {"zone": "UTC"})],
    )
    result = ToolReturnPart("clock", "Noon", recorder.response.tool_calls[0].tool_call_id)
    history = [ModelRequest.user_text_prompt("Hi"), recorder.response, ModelRequest([result])]
    assert caller.call_model("local", str(tmp_path), history, tools, max_tokens=2).error is None
    assert list(
        caller.call_model("local", MODEL_ID, tools=tools, max_tokens=1).telemetry.not_applied
    ) == ["tools"]
