"""Tests of provider configuration: environment variables, saved settings, plugins and the CLI."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from abreast.core.config import ProviderConfig
from abreast.providers import connections
from tests.providers.protocol_server import API_KEY, HttpResponse
from tests.providers.protocols import Answer
from tests.support.lab import Lab
from tests.support.mock_provider import Gate
from tests.support.waiting import wait_until

PROVIDER_DOCS = (Path(__file__).parents[2] / "docs/providers.md").read_text()


def generate_answer(api, model_name, *prompts):
    session = api.create_session({"model_name": model_name})
    for prompt in prompts or ["Hi"]:
        api.run_prompt(session, prompt)
    return api.get_last_message(session["chats"][0])


def get_provider_models(api, provider):
    models = api.request_json("GET", "/api/models")["items"]
    return {model["model_id"]: model for model in models if model["provider"] == provider}


@pytest.fixture
def add_provider(api, protocol_server):
    """A function that adds a provider to the shared lab. Teardown deletes the added providers."""
    provider_names = set()

    def add_provider(name, kind, *list_steps):
        protocol_server.model_lists[name] = list(list_steps) or [{"data": []}]
        api.request_json("PUT", f"/api/providers/{name}", protocol_server.build_config(kind, name))
        provider_names.add(name)

    yield add_provider
    for name in provider_names:
        api.delete(f"/api/providers/{name}")


@pytest.fixture(scope="module")
def env_lab(tmp_path_factory, protocol_server):
    """A lab with providers from environment variables, and the documented plugin installed."""
    plugin_directory = tmp_path_factory.mktemp("plugin")
    for name, text in re.findall(r"```\w+\n# (\S+)\n(.*?)```", PROVIDER_DOCS, re.DOTALL):
        (plugin_directory / name).write_text(text)
    install_arguments = ["pip", "install", "-q", "--offline", "--no-build-isolation", "--no-deps"]
    target_arguments = [
        "--python",
        sys.executable,
        "--target",
        plugin_directory / "site",
        plugin_directory,
    ]
    subprocess.run([sys.executable, "-m", "uv", *install_arguments, *target_arguments], check=True)
    env = {"PYTHONPATH": str(plugin_directory / "site"), "HF_TOKEN": "hf_for_downloads"}
    env |= {"ANTHROPIC_API_KEY": API_KEY, "ANTHROPIC_BASE_URL": f"{protocol_server.url}/anthropic"}
    env |= {"ANTHROPIC_AUTH_TOKEN": "foreign", "OPENAI_ORG_ID": "foreign"}
    env |= {"OPENAI_API_KEY": "sk-foreign", "OPENAI_BASE_URL": f"{protocol_server.url}/gateway"}
    env |= {"OPENAI_CUSTOM_HEADERS": "x-secret: foreign"}
    lab = Lab(
        plugin_directory / "data", settings='[providers.echo]\nkind = "echo"', env=env
    ).start_server()
    yield lab
    lab.stop_server()
    assert "Traceback" not in lab.log_path.read_text()


def test_environment_credentials_are_sent_only_to_their_own_provider(env_lab, protocol_server):
    api, script = env_lab.api, protocol_server.add_script()
    api.request_json(
        "PUT", "/api/providers/mine", {"kind": "openai", "base_url": f"{protocol_server.url}/mine"}
    )
    for provider in ("anthropic", "mine", "openai"):
        assert generate_answer(api, f"{provider}:{script.id}")["content"] == "Hello"
    anthropic_request, saved_provider_request, gateway_request = script.requests
    assert anthropic_request.headers["x-api-key"] == API_KEY
    assert "foreign" not in str([anthropic_request.headers, saved_provider_request.headers])
    assert gateway_request.url == f"{protocol_server.url}/gateway/chat/completions"
    assert gateway_request.headers["authorization"] == "Bearer sk-foreign"
    assert "huggingface" not in [
        listed_provider["name"]
        for listed_provider in api.request_json("GET", "/api/providers")["items"]
    ]
    assert api.delete("/api/providers/anthropic").status_code == 409


@pytest.mark.parametrize(
    ("variables", "name", "expected_url"),
    [
        ({"MISTRAL_API_KEY": API_KEY}, "mistral", None),
        ({"GOOGLE_API_KEY": f" {API_KEY}\n"}, "gemini", None),
        ({"OLLAMA_HOST": "0.0.0.0"}, "ollama", "http://127.0.0.1:11434"),
        ({"OLLAMA_HOST": ":9"}, "ollama", "http://127.0.0.1:9"),
        (
            {"AZURE_OPENAI_API_KEY": API_KEY, "AZURE_OPENAI_ENDPOINT": "https://a.test/"},
            "azure",
            "https://a.test",
        ),
        ({"AZURE_OPENAI_API_KEY": API_KEY}, None, None),
        ({"HF_TOKEN": API_KEY, "OPENAI_API_KEY": ""}, None, None),
    ],
)
def test_environment_variables_configure_expected_provider(
    monkeypatch, variables, name, expected_url
):
    monkeypatch.setattr("os.environ", variables)
    base_urls = {
        name: config.base_url for name, config in connections.load_configs_from_env().items()
    }
    assert base_urls == ({name: expected_url} if name else {})


def test_explicitly_added_hugging_face_provider_uses_hf_token(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", API_KEY)
    provider = connections.create_provider("hf", ProviderConfig(kind="huggingface"))
    assert provider.config.api_key.get_secret_value() == API_KEY


def test_documented_plugin_lists_its_model_and_answers(env_lab):
    assert list(wait_until(lambda: get_provider_models(env_lab.api, "echo"))) == ["parrot"]
    answer = generate_answer(env_lab.api, "echo:parrot", "Pieces of eight")
    assert (answer["content"], answer["telemetry"]["cost_usd"]) == ("Pieces of eight ", 0)
    assert "Pieces of eight" in env_lab.api.get(f"/api/messages/{answer['id']}/request").text


def test_docs_list_every_provider_kind_and_key_variable():
    for kind in connections.load_kinds().values():
        assert not [
            name for name in (kind.id, *kind.key_variables) if f"`{name}`" not in PROVIDER_DOCS
        ]


def test_signed_reasoning_survives_restart_and_is_sent_only_to_originating_model(
    env_lab, protocol_server
):
    reasoning, signature = [" Odd \0 spacing\n", "é🙂\\u0000 "], "c2lnbmVkIGJ5IGl0"
    env_lab.api.request_json("PUT", "/api/providers/google", protocol_server.build_config("gemini"))
    env_lab.api.request_json("PUT", "/api/providers/gpt", protocol_server.build_config("openai"))
    model_ids = {"anthropic": "claude-sonnet-4-5", "google": "gemini-3.5-flash", "gpt": "gpt-5"}
    signed_answer = Answer(reasoning=reasoning, signature=signature)
    scripts = {
        name: protocol_server.add_script(signed_answer, id=model)
        for name, model in model_ids.items()
    }
    session = env_lab.api.create_session(
        *(
            {"model_name": f"{provider_name}:{model_id}"}
            for provider_name, model_id in model_ids.items()
        )
    )
    env_lab.api.run_prompt(session, "One")
    env_lab.stop_server()
    api = env_lab.start_server().api
    api.run_prompt(session, "Two")

    assert scripts["anthropic"].requests[1].body["messages"][1]["content"] == [
        {"type": "thinking", "thinking": "".join(reasoning), "signature": signature},
        {"type": "text", "text": "Hello"},
    ]
    assert scripts["google"].requests[1].body["contents"][1]["parts"] == [
        {"text": "".join(reasoning), "thought": True},
        {"text": "Hello", "thoughtSignature": signature},
    ]
    assert scripts["gpt"].requests[1].body["input"][1]["encrypted_content"] == signature
    other_script = protocol_server.add_script()
    for provider, chat in zip(model_ids, session["chats"], strict=True):
        api.request_json(
            "PATCH", f"/api/chats/{chat['id']}", {"model_name": f"{provider}:{other_script.id}"}
        )
    api.run_prompt(session, "Three")
    request_bodies = [json.dumps(request.body) for request in other_script.requests]
    assert [
        (body.count("Hello"), signature in body, "spacing" in body) for body in request_bodies
    ] == [(2, False, False)] * 3


def test_models_command_lists_models_and_doctor_detects_invalid_key(env_lab, protocol_server):
    protocol_server.model_lists["anthropic"] = [{"data": [{"id": "claude-haiku-4-5"}]}]
    passing_result = env_lab.run_command("doctor")
    assert re.search(r"ok +database", passing_result.stdout), passing_result.stderr
    assert re.search(r"ok +provider anthropic: lists 1 model$", passing_result.stdout, re.MULTILINE)
    assert re.search(
        r"anthropic:claude-haiku-4-5 +200,000 +1 +5", env_lab.run_command("models").stdout
    )
    protocol_server.model_lists["anthropic"] = [
        HttpResponse(401, {"error": {"message": f"Bad \x1b[2J{API_KEY}"}})
    ]
    failing_result = env_lab.run_command("doctor")
    assert (passing_result.returncode, failing_result.returncode) == (0, 1)
    assert re.search(r"FAILED +provider anthropic: .*ANTHROPIC_API_KEY", failing_result.stdout)
    assert API_KEY not in failing_result.stdout
    assert "\x1b" not in failing_result.stdout


def test_undecryptable_key_is_reported_and_can_be_replaced(env_lab, protocol_server):
    api = env_lab.api
    api.request_json("PUT", "/api/providers/restored", protocol_server.build_config("vllm"))
    env_lab.run_sql("update llm_providers set sealed_key = 'other' where name = 'restored'")
    api.request_json("PUT", "/api/models/local:reloads", {})
    assert (
        "Enter the key again" in api.request_json("POST", "/api/providers/restored/test")["error"]
    )
    api.request_json("PUT", "/api/providers/restored", protocol_server.build_config("vllm"))
    assert generate_answer(api, f"restored:{protocol_server.add_script().id}")["content"] == "Hello"


def test_saved_key_is_encrypted_and_never_exposed(lab, api, protocol_server, add_provider):
    add_provider("secret", "vllm")
    script = protocol_server.add_script()
    answer = generate_answer(api, f"secret:{script.id}")
    assert script.requests[0].headers["authorization"] == f"Bearer {API_KEY}"
    paths = ["/api/providers", "/api/models", f"/api/messages/{answer['id']}/request"]
    response_bodies = [json.dumps(api.request_json("GET", path)) for path in paths]
    assert API_KEY not in str(
        [response_bodies, lab.run_sql("select * from llm_providers"), lab.log_path.read_text()]
    )
    assert (
        API_KEY.encode()
        not in lab.run_sql("select sealed_key from llm_providers where name = 'secret'")[0][0]
    )
    changed_url_config = {"kind": "vllm", "base_url": f"{protocol_server.url}/elsewhere"}
    assert api.put("/api/providers/secret", json=changed_url_config).status_code == 422
    assert api.post("/api/providers/secret/test", json=changed_url_config).status_code == 422


def test_running_answer_completes_after_its_provider_is_deleted(api, protocol_server, add_provider):
    add_provider("leaving", "vllm")
    gate = Gate()
    script = protocol_server.add_script([gate, Answer()])
    session = api.create_session({"model_name": f"leaving:{script.id}"})
    api.submit_prompt(session, "Hi")
    wait_until(lambda: script.requests)
    api.request_json("DELETE", "/api/providers/leaving")
    gate.set()
    wait_until(lambda: api.get_last_message(session["chats"][0])["status"] == "complete")
    api.run_prompt(session, "Again")
    assert "No provider is named leaving" in api.get_last_message(session["chats"][0])["error"]


@pytest.mark.parametrize(
    ("body", "expected_detail"),
    [
        ({"kind": "telepathy"}, "The kinds are"),
        ({"kind": "azure"}, "needs a base_url"),
        ({"kind": "vllm", "base_url": "localhost:8000"}, "must look like"),
        ({"kind": "vllm", "base_url": "http://me:hunter2@127.0.0.1"}, "no password"),
        ({"kind": "vllm", "base_url": "http://127.0.0.1:99999"}, "base_url"),
        ({"kind": "vllm", "api_key": "hunter2\nx: y"}, "one word"),
    ],
)
def test_invalid_provider_config_is_rejected_with_422(api, body, expected_detail):
    response = api.put("/api/providers/wrong", json=body)
    assert (response.status_code, expected_detail in response.text, "hunter2" in response.text) == (
        422,
        True,
        False,
    )


def test_non_admin_provider_and_model_management_is_rejected_with_403(other_user_api):
    for method, path in [
        ("GET", "providers"),
        ("PUT", "providers/x"),
        ("DELETE", "providers/x"),
        ("POST", "providers/test/test"),
        ("PUT", "models/test:x"),
        ("DELETE", "models/test:x"),
    ]:
        assert other_user_api.request(method, f"/api/{path}", json={}).status_code == 403


def test_model_list_is_cached_and_unresponsive_provider_does_not_block_others(
    api, protocol_server, add_provider
):
    gate = Gate()
    add_provider("silent", "groq", gate, {"data": [{"id": "late"}, {"id": "whisper-large"}]})
    model_list = api.request_json("GET", "/api/models")
    assert model_list["refreshing"]
    assert wait_until(lambda: get_provider_models(api, "local"))
    gate.set()
    assert list(wait_until(lambda: get_provider_models(api, "silent"))) == ["late"]
    assert sum("/silent/" in request.url for request in protocol_server.list_requests) == 1


def test_slow_model_list_refresh_is_reported_and_its_result_is_cached(
    api, protocol_server, add_provider
):
    def get_refreshed_model_names():
        model_list = api.request_json("GET", "/api/models?cached=true")
        return not model_list["refreshing"] and [model["name"] for model in model_list["items"]]

    add_provider("busy", "vllm", {"data": [{"id": "old"}]})
    assert "busy:old" in wait_until(get_refreshed_model_names)
    gate = Gate()
    protocol_server.model_lists["busy"] = [gate, {"data": [{"id": "new"}]}]
    assert api.request_json("GET", "/api/models")["refreshing"]
    gate.set()
    assert "busy:new" in wait_until(get_refreshed_model_names)
    assert sum("/busy/" in request.url for request in protocol_server.list_requests) == 2


def test_listed_context_window_prices_and_supported_settings_are_applied(
    api, protocol_server, add_provider
):
    script = protocol_server.add_script(Answer(input=1000, output=100), id="maker/listed")
    model_entry = {"id": script.id, "context_length": 4000, "supported_parameters": ["top_p"]}
    model_entry["pricing"] = {"prompt": "0.000002", "completion": "0.00001"}
    add_provider(
        "router",
        "openrouter",
        {"data": [model_entry, {"id": "a/auto", "pricing": {"prompt": "-1"}}]},
    )
    assert wait_until(lambda: get_provider_models(api, "router"))["a/auto"]["input_price"] is None
    session = api.create_session(
        {"model_name": f"router:{script.id}", "settings": {"seed": 1, "top_p": 1}}
    )
    telemetry = api.run_prompt(session, "Hi")[-1].data["telemetry"]
    assert (telemetry["context_window"], list(telemetry["not_applied"])) == (4000, ["seed"])
    assert telemetry["cost_usd"] == pytest.approx(0.003)


def test_admin_overrides_apply_to_model_label_enabled_flag_prices_and_context_window(
    api, other_user_api, protocol_server, add_provider
):
    add_provider("tuned", "vllm")
    script = protocol_server.add_script(Answer(input=1000, cached=400, output=100))
    model_name = f"tuned:{script.id}"
    overrides = {"label": "House", "context_window": 2000, "input_price": 2, "output_price": 10}
    api.request_json("PUT", f"/api/models/{model_name}", overrides | {"cached_price": 0.5})
    assert get_provider_models(other_user_api, "tuned")[script.id].items() >= overrides.items()
    telemetry = generate_answer(other_user_api, model_name)["telemetry"]
    assert (telemetry["context_window"], telemetry["cost_usd"]) == (2000, pytest.approx(0.0024))
    assert api.put("/api/models/tuned:other", json={"label": "House"}).status_code == 409

    session = other_user_api.create_session({"model_name": model_name})
    api.request_json("PUT", f"/api/models/{model_name}", {"enabled": False})
    assert get_provider_models(other_user_api, "tuned") == {}
    other_user_api.run_prompt(session, "Hi")
    assert "switched off" in other_user_api.get_last_message(session["chats"][0])["error"]
    api.request_json("DELETE", f"/api/models/{model_name}")
    assert generate_answer(other_user_api, model_name)["telemetry"]["cost_usd"] is None
