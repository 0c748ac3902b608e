"""Tests against llama-server and Ollama from conda-forge. Set TEST_REAL_ENGINES=1 to run them."""

import json
import os
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx2
import psutil
import pytest

from abreast.core.programs import ensure_installed
from tests.support.lab import Lab, get_clean_environment
from tests.support.programs import find_free_port
from tests.support.waiting import wait_until

pytestmark = [
    pytest.mark.skipif(
        not os.environ.get("TEST_REAL_ENGINES"), reason="Installs llama.cpp and Ollama"
    ),
    pytest.mark.timeout(1800),
]
LLAMA, OLLAMA = "llama.cpp ==9222 cpu*", "ollama ==0.24.0 cpu*"
ENDPOINTS = {
    "llama-chat": ("llamacpp", "llama", ""),
    "llama-messages": ("anthropic", "llama", ""),
    "llama-responses": ("openai", "llama", "/v1"),
    "ollama-native": ("ollama", "ollama", ""),
    "ollama-chat": ("openai-compatible", "ollama", "/v1"),
    "ollama-messages": ("anthropic", "ollama", ""),
    "ollama-responses": ("openai", "ollama", "/v1"),
}


def is_reachable(url):
    with suppress(httpx2.TransportError):
        return httpx2.get(url).is_success


def kill_process_tree(process):
    for tree_process in [*psutil.Process(process.pid).children(recursive=True), process]:
        tree_process.kill()
    process.wait()


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    from huggingface_hub import snapshot_download

    from tests.providers.gguf_file import convert_to_gguf

    file_patterns = ["config.json", "tokenizer*.json", "model.safetensors"]
    model_directory = snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=file_patterns
    )
    gguf_path = tmp_path_factory.mktemp("gguf") / "smol.gguf"
    convert_to_gguf(Path(model_directory), gguf_path)
    return gguf_path


@pytest.fixture(scope="module")
def api(model_file):
    # Use separate environments: Ollama crashes if it loads llama.cpp's ggml library.
    llama_executable, ollama_executable = (
        ensure_installed([LLAMA]) / "llama-server",
        ensure_installed([OLLAMA]) / "ollama",
    )
    home_directory = model_file.parent
    ports = {"llama": find_free_port(), "ollama": find_free_port()}
    urls = {engine: f"http://127.0.0.1:{port}" for engine, port in ports.items()}
    env = get_clean_environment() | {
        "HOME": str(home_directory),
        "OLLAMA_HOST": urls["ollama"],
        "OLLAMA_NO_CLOUD": "1",
    }
    llama_command = [
        llama_executable,
        "-m",
        model_file,
        "--alias",
        "smol",
        "-c",
        "1024",
        "-t",
        "1",
    ]
    with ExitStack() as stack:
        log_file = stack.enter_context((home_directory / "engines.log").open("w"))
        for command in (
            [*llama_command, "--port", str(ports["llama"])],
            [ollama_executable, "serve"],
        ):
            stack.callback(
                kill_process_tree,
                subprocess.Popen(command, env=env, stdout=log_file, stderr=log_file),
            )
        wait_until(
            lambda: is_reachable(f"{urls['llama']}/health") and is_reachable(urls["ollama"]), 120
        )
        (home_directory / "Modelfile").write_text(f"FROM {model_file}\nPARAMETER num_thread 1")
        subprocess.run(
            [ollama_executable, "create", "smol"], cwd=home_directory, env=env, check=True
        )
        settings = "".join(
            f'[providers.{name}]\nkind = "{kind}"\n'
            f'base_url = "{urls[engine]}{path}"\ntimeout = 60\n'
            for name, (kind, engine, path) in ENDPOINTS.items()
        )
        lab = Lab(home_directory / "data", settings=settings).start_server()
        stack.callback(lab.stop_server)
        yield lab.api


def generate_answers(api, model_name, *prompts, **settings):
    chat = {"model_name": model_name, "settings": {"temperature": 0, "max_tokens": 24} | settings}
    session = api.create_session(chat)
    for prompt in prompts:
        api.run_prompt(session, prompt)
    return api.list_messages(session["chats"][0])[1::2]


@pytest.mark.parametrize("provider", ENDPOINTS)
def test_two_turn_chat_reports_engine_token_counts(api, provider):
    first_answer, second_answer = generate_answers(
        api, f"{provider}:smol", "What is the capital of France?", "And of Italy?"
    )
    assert (first_answer["error"], second_answer["error"]) == (None, None)
    assert "Paris" in first_answer["content"]
    assert "Rome" in second_answer["content"]
    telemetry = second_answer["telemetry"]
    assert (telemetry["estimated"], telemetry["not_applied"]) == (False, {})
    assert telemetry["input_tokens"] > first_answer["telemetry"]["input_tokens"]


def test_engine_models_appear_in_the_model_list(api):
    model_list = wait_until(
        lambda: not (response := api.request_json("GET", "/api/models"))["refreshing"] and response
    )
    assert {"llama-chat:smol", "ollama-native:smol:latest"} <= {
        model["name"] for model in model_list["items"]
    }


@pytest.mark.parametrize("provider", ["llama-chat", "ollama-native"])
def test_max_tokens_output_schema_and_context_window_are_enforced(api, provider):
    [truncated_answer] = generate_answers(
        api, f"{provider}:smol", "Tell a long story.", max_tokens=5
    )
    assert (
        truncated_answer["telemetry"]["finish_reason"],
        truncated_answer["telemetry"]["output_tokens"],
    ) == ("length", 5)
    schema = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
    schema["additionalProperties"] = False
    [structured_answer] = generate_answers(
        api, f"{provider}:smol", "Is the sky blue?", output_schema=schema, max_tokens=60
    )
    assert list(json.loads(structured_answer["content"])) == ["ok"]
    [rejected_answer] = generate_answers(
        api, f"{provider}:smol", "word " * 2000, context_window=512
    )
    assert "does not fit the model's window" in rejected_answer["error"]


def test_missing_ollama_model_is_reported(api):
    assert "no such model" in generate_answers(api, "ollama-native:missing", "Hi")[0]["error"]


def test_built_in_engine_loads_a_gguf_file(api, model_file):
    [answer] = generate_answers(api, f"local:{model_file}", "What is the capital of France?")
    assert "Paris" in answer["content"], answer["error"]
    assert answer["telemetry"]["context_window"] == 8192
