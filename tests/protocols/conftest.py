import json
import os
import subprocess
from pathlib import Path
from urllib.parse import quote
from uuid import uuid4

import pytest

from abreast.core import programs
from tests.support.waiting import wait_until

DRIVER_SCRIPT = Path(__file__).parents[2] / "web/tools/ai-sdk/driver.ts"


class SdkChat:
    """A proxy for one `Chat` instance of the real AI SDK, which runs in Node.js."""

    def __init__(self, node, api, key):
        self._node, self._api, self._name, self.key = node, api, uuid4().hex, key
        self.path = f"/api/chat/{quote(key, safe='')}"

    def send_command(self, command, *args):
        line = json.dumps({"tab": self._name, "command": command, "args": args})
        print(line, file=self._node.stdin, flush=True)
        return json.loads(self._node.stdout.readline())

    def start_method(self, method, *args):
        """Call `method` on the chat without waiting for the resulting stream."""
        self._finish_count = len(self.send_command("call", method, *args)["finishes"])

    def wait_for_finish(self):
        return wait_until(
            lambda: (
                len((state := self.send_command("look"))["finishes"]) > self._finish_count and state
            )
        )

    def run_method(self, method, *args):
        self.start_method(method, *args)
        return self.wait_for_finish()

    def send_message(self, text, **fields):
        state = self.run_method("sendMessage", {"text": text, **fields})
        assert state["error"] is None
        return state["messages"][-1]

    def wait_for_text(self, text):
        wait_until(lambda: text in json.dumps(self.messages[-1:]))

    @property
    def messages(self):
        return self.send_command("look")["messages"]

    def list_saved_messages(self):
        return self._api.request_json("GET", f"{self.path}/messages")["items"]

    def reload_chat(self):
        chat = SdkChat(self._node, self._api, self.key)
        chat.send_command("open", self.key, {}, self.list_saved_messages())
        return chat


@pytest.fixture(scope="session")
def example_model(mock_provider):
    return mock_provider.add_model()


@pytest.fixture(scope="session")
def node(lab, example_model):
    with subprocess.Popen(
        [programs.ensure_installed(programs.NODE) / "node", DRIVER_SCRIPT],
        env=os.environ
        | {"LAB_URL": lab.url, "LAB_TOKEN": lab.token, "LAB_MODEL": example_model.name},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        encoding="utf-8",
    ) as process:
        yield process
        process.kill()


@pytest.fixture
def open_chat(node, api):
    """A factory of chats with the SDK's default transport. Keywords are extra body fields."""

    def create_chat(model, key=None, **body):
        chat = SdkChat(node, api, key or uuid4().hex)
        chat.send_command("open", chat.key, {"model_name": model.name, **body}, [])
        return chat

    return create_chat


@pytest.fixture
def open_example(node, api):
    """A factory of chats that use the documentation's example application as `user_id`."""

    def create_chat(chat_id, user_id):
        chat = SdkChat(node, api, f"{user_id}/{chat_id}")
        chat.send_command("openExample", chat_id, user_id)
        return chat

    return create_chat
