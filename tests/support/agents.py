"""Mock models that call tools, and helpers for the notes MCP server."""

import json
import sys
from dataclasses import dataclass, field
from pathlib import Path
from uuid import uuid4

from tests.support.mock_provider import encode_chunk
from tests.support.waiting import wait_until

NOTES_SERVER_COMMAND = [sys.executable, str(Path(__file__).with_name("notes_server.py"))]


@dataclass
class ToolCall:
    name: str
    args: dict | str = field(default_factory=dict)
    id: str | None = None


def add_agent_model(mock_provider, *replies):
    """Add a model that returns `replies` in order, then `Done`.

    Each reply is a `ToolCall`, or a list of `ToolCall`s and other `MockModel` steps.
    """

    def build_steps(_):
        request_index = len(model.requests) - 1
        reply = replies[request_index] if request_index < len(replies) else "Done"
        steps = reply if isinstance(reply, list) else [reply]
        calls = [step for step in steps if isinstance(step, ToolCall)]
        chunks = (encode_tool_call(call, index, request_index) for index, call in enumerate(calls))
        return [*(step for step in steps if not isinstance(step, ToolCall)), *chunks]

    model = mock_provider.add_model(build_steps)
    return model


def encode_tool_call(call, index, request_index):
    arguments = call.args if isinstance(call.args, str) else json.dumps(call.args)
    function = {"name": call.name, "arguments": arguments}
    call_id = call.id or f"call_{request_index}_{index}"
    part = {"index": index, "id": call_id, "type": "function", "function": function}
    return encode_chunk({"tool_calls": [part]})


def build_tool_chat(model, *sources, **settings):
    return {"model_name": model.name, "tools": list(sources or ["notes"]), "settings": settings}


def get_tool_results(model, index=-1):
    return [
        message["content"]
        for message in model.requests[index]["messages"]
        if message["role"] == "tool"
    ]


def wait_for_status(api, chat, status):
    """Wait until the last message of `chat` has `status`, and return that message."""
    return wait_until(lambda: (answer := api.get_last_message(chat))["status"] == status and answer)


def send_approval(api, answer, approved=True, index=-1):
    body = {"tool_call_id": answer["tool_invocations"][index]["tool_call_id"], "approved": approved}
    return api.post(f"/api/messages/{answer['id']}/approvals", json=body)


def build_notes_settings(directory, name="notes", extra_settings=""):
    command = json.dumps([*NOTES_SERVER_COMMAND, str(directory)])
    return f"\n[tools.{name}]\ncommand = {command}\n{extra_settings}\n"


class Notebook:
    """A uniquely named book on the notes server, which isolates one test's tool calls."""

    def __init__(self, directory):
        self.name = uuid4().hex
        self._log_path = directory / f"{self.name}.calls"
        self._block_path = directory / f"{self.name}.hold"
        self.block_calls, self.unblock_calls = self._block_path.touch, self._block_path.unlink
        self.fail_next_write = (directory / f"{self.name}.full").touch

    def build_read_call(self):
        return ToolCall("read_notes", {"book": self.name})

    def build_add_call(self, text):
        return ToolCall("add_note", {"book": self.name, "text": text})

    @property
    def calls(self):
        """The tool calls that the notes server executed, in order."""
        return self._log_path.read_text().splitlines() if self._log_path.exists() else []
