import re
import socket
import subprocess
import tomllib
from pathlib import Path

import pytest

from tests.support.agents import (
    NOTES_SERVER_COMMAND,
    ToolCall,
    add_agent_model,
    build_notes_settings,
    build_tool_chat,
    send_approval,
    wait_for_status,
)
from tests.support.lab import Lab
from tests.support.mock_provider import Gate
from tests.support.programs import find_free_port
from tests.support.waiting import wait_until

AGENTS_DOC_PATH = Path(__file__).parents[2] / "docs" / "agents.md"


class HttpNotesServer:
    def __init__(self, directory):
        self.port = find_free_port()
        self._directory = directory
        self.process = None

    def ensure_running(self):
        if self.process is None or self.process.poll() is not None:
            self.process = subprocess.Popen(
                [*NOTES_SERVER_COMMAND, self._directory, str(self.port)]
            )
            wait_until(self._is_listening)

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@pytest.fixture(scope="module")
def http_notes(notes_directory):
    server = HttpNotesServer(notes_directory)
    server.ensure_running()
    yield server
    server.process.kill()
    server.process.wait()


@pytest.fixture(scope="module")
def api(tmp_path_factory, mock_provider, notes_directory, http_notes):
    """Yield the API of a lab with stdio and HTTP MCP sources and the plugin in docs/agents.md."""
    directory = tmp_path_factory.mktemp("sources")
    code_blocks = dict(
        re.findall(r"```\w+\n# (\S+)\n(.*?)```", AGENTS_DOC_PATH.read_text(), re.DOTALL)
    )
    (directory / "shop_tools.py").write_text(code_blocks["shop_tools.py"])
    [(group, entries)] = tomllib.loads(code_blocks["pyproject.toml"])["project"][
        "entry-points"
    ].items()
    (dist_info := directory / "shop_tools-1.dist-info").mkdir()
    (dist_info / "METADATA").write_text("Name: shop-tools\nVersion: 1\n")
    (dist_info / "entry_points.txt").write_text(f"[{group}]\nshop = {entries['shop']}\n")
    settings = (
        build_notes_settings(notes_directory, "stdio", 'env = { GIVEN = "yes" }')
        + build_notes_settings(notes_directory, "hasty", "timeout = 0.3")
        + f'[tools.http]\nurl = "http://127.0.0.1:{http_notes.port}/mcp"\n'
        + '[tools.missing]\ncommand = ["no-such-program"]\n'
    )
    env = {"PYTHONPATH": str(directory), "SOME_SECRET": "hunter2"}
    lab = Lab(directory / "data", mock_provider, settings, env).start_server()
    yield lab.api
    lab.stop_server()


def run_tool_calls(api, model, *sources):
    session = api.create_session(build_tool_chat(model, *sources))
    api.run_prompt(session, "Go")
    chat = session["chats"][0]
    if api.get_last_message(chat)["status"] == "waiting":
        send_approval(api, api.get_last_message(chat))
    return wait_for_status(api, chat, "complete")["tool_invocations"]


@pytest.mark.parametrize("source", ["stdio", "http"])
def test_mcp_server_lists_and_runs_read_and_write_tools(api, mock_provider, notebook, source):
    tools_by_name = {
        tool["name"]: tool
        for tool in api.request_json("GET", f"/api/tool-sources/{source}/tools")["items"]
    }
    assert (tools_by_name["read_notes"]["read_only"], tools_by_name["add_note"]["read_only"]) == (
        True,
        False,
    )

    calls = run_tool_calls(
        api,
        add_agent_model(mock_provider, notebook.build_add_call("milk"), notebook.build_read_call()),
        source,
    )

    assert [call["result"] for call in calls] == ["Added milk", "Notes: milk"]


def test_tool_startup_emits_loading_phase_before_answering_phase(api, mock_provider):
    events = api.run_prompt(
        api.create_session(build_tool_chat(mock_provider.add_model("Hi"), "stdio")), "Go"
    )
    phases = [
        (event.data["phase"], event.data["detail"]) for event in events if event.name == "phase"
    ]
    assert phases[:2] == [("loading", "Starting its tools"), ("answering", None)]


@pytest.mark.parametrize("source", ["stdio", "http"])
def test_mcp_server_exit_during_call_fails_only_that_call(api, mock_provider, http_notes, source):
    restart_gate = Gate()
    model = add_agent_model(
        mock_provider, ToolCall("die"), [restart_gate, ToolCall("repeat", {"text": "back"})]
    )
    session = api.create_session(build_tool_chat(model, source))
    api.submit_prompt(session, "Go")
    wait_until(lambda: len(model.requests) == 2)
    if source == "http":
        http_notes.process.wait()
        http_notes.ensure_running()
    restart_gate.set()

    failed_call, next_call = wait_for_status(api, session["chats"][0], "complete")[
        "tool_invocations"
    ]

    assert (failed_call["state"], failed_call["result"]) == (
        "error",
        f"Lost the connection to the MCP server {source}.",
    )
    assert next_call["result"] == "back"


def test_mcp_server_receives_configured_environment_without_parent_secrets(api, mock_provider):
    model = add_agent_model(
        mock_provider, [ToolCall("variable", {"name": name}) for name in ("GIVEN", "SOME_SECRET")]
    )
    assert [call["state"] for call in run_tool_calls(api, model, "stdio")] == ["result", "error"]


def test_timeout_fails_read_and_marks_write_outcome_unknown(api, mock_provider, notebook):
    notebook.block_calls()
    read_call, write_call = run_tool_calls(
        api,
        add_agent_model(mock_provider, notebook.build_read_call(), notebook.build_add_call("milk")),
        "hasty",
    )
    notebook.unblock_calls()

    assert "no reply in 0.3 seconds" in read_call["result"]
    assert (read_call["outcome_unknown"], write_call["outcome_unknown"]) == (False, True)


def test_mcp_server_exception_marks_write_outcome_unknown(api, mock_provider, notebook):
    [write_call] = run_tool_calls(
        api, add_agent_model(mock_provider, notebook.build_add_call("crash")), "http"
    )
    assert (write_call["outcome_unknown"], notebook.calls) == (True, ["add crash"])


def test_duplicate_tool_names_are_prefixed_with_source_name(api, mock_provider):
    [call] = run_tool_calls(
        api, add_agent_model(mock_provider, ToolCall("http_repeat", {"text": "a"})), "stdio", "http"
    )
    assert (call["source"], call["result"]) == ("http", "a")


def test_mcp_server_start_failure_fails_only_its_chat(api, mock_provider):
    session = api.create_session(
        build_tool_chat(mock_provider.add_model("Hi"), "missing"), mock_provider.add_model("Hi")
    )
    api.run_prompt(session, "Go")

    failed_answer, completed_answer = map(api.get_last_message, session["chats"])
    assert "[tools.missing]" in failed_answer["error"]
    assert completed_answer["status"] == "complete"


def test_inspect_omits_tools_of_unavailable_source_and_reports_the_gap(api, mock_provider):
    session = api.create_session(build_tool_chat(mock_provider.add_model("Hi"), "missing", "shop"))
    api.run_prompt(session, "Go")

    inspection = api.request_json(
        "GET", f"/api/messages/{api.get_last_message(session['chats'][0])['id']}/request"
    )

    body, [gap] = inspection["request"]["body"], inspection["gaps"]
    assert body["messages"] == [{"role": "user", "content": "Go"}]
    assert [tool["function"]["name"] for tool in body["tools"]] == ["stock", "order"]
    assert gap.startswith("The tools of missing are left out.")


def test_inspect_returns_setup_without_request_after_provider_is_deleted(api, mock_provider):
    api.request_json(
        "PUT", "/api/providers/gone", {"kind": "openai-compatible", "base_url": mock_provider.url}
    )
    session = api.create_session(
        {"model_name": f"gone:{mock_provider.add_model('Hi').id}", "context_text": "Be"}
    )
    api.run_prompt(session, "Go")
    api.request_json("DELETE", "/api/providers/gone")

    inspection = api.request_json(
        "GET", f"/api/messages/{api.get_last_message(session['chats'][0])['id']}/request"
    )

    assert (inspection["request"], inspection["setup"]["context_text"]) == (None, "Be")
    assert "No provider is named gone" in inspection["gaps"][0]


def test_example_plugin_from_docs_is_discovered_and_runs(api, mock_provider):
    model = add_agent_model(
        mock_provider,
        [ToolCall("stock", {"item": "tea"}), ToolCall("stock", {"item": "gold"})],
        ToolCall("order", {"item": "tea", "count": 2}),
    )
    calls = run_tool_calls(api, model, "shop")

    assert [(call["state"], call["result"], call["approved"]) for call in calls] == [
        ("result", '{"item":"tea","count":3}', None),
        ("error", "We do not sell gold.", None),
        ("result", "5 in stock", True),
    ]
    assert model.requests[0]["tools"][0]["function"]["description"] == "Count an item in stock."
    assert "shop" in [
        source["name"] for source in api.request_json("GET", "/api/tool-sources")["items"]
    ]
