"""Runs the real `abreast` command and calls its API."""

import asyncio
import json
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from uuid import uuid4

import asyncpg
import httpx2

from abreast.auth.tokens import generate_token, hash_secret
from abreast.auth.users import OWNER
from abreast.db.cluster import find_postmaster
from tests.support.fork_server import ForkedCommand, can_fork, run_forked_command

COMMAND = [sys.executable, "-m", "abreast"]
# Leases keep their default durations, so that none expires on a slow machine.
SHORT_INTERVALS = {
    "ABREAST_TIMING__RENEWAL_SECONDS": "0.25",
    "ABREAST_TIMING__ACCESS_CHECK_SECONDS": "1",
}


def get_clean_environment():
    """Return `os.environ` without the developer's API keys and Abreast settings."""
    excluded_pattern = re.compile(
        r"ABREAST_(?!PROGRAMS_DIR)|.*_(API_KEY|BASE_URL)$|(OLLAMA|AZURE|GITHUB|GH)_|HF_TOKEN$"
    )
    return {name: value for name, value in os.environ.items() if not excluded_pattern.match(name)}


@dataclass
class Event:
    id: str
    name: str
    data: dict


def read_events(response):
    assert response.status_code == 200, response.read()
    remainder = b""
    for chunk in response.iter_bytes():
        *frames, remainder = (remainder + chunk).split(b"\n\n")
        for frame in frames:
            fields = dict(line.split(": ", 1) for line in frame.decode().split("\n"))
            if "event" in fields:
                yield Event(fields["id"], fields["event"], json.loads(fields["data"]))


def read_events_until(events, name):
    collected_events = []
    for event in events:
        collected_events.append(event)
        if event.name == name:
            return collected_events
    raise AssertionError(f"The stream ended before a {name} event: {collected_events}")


def join_text_deltas(events, chat=None):
    return "".join(
        event.data["delta"]
        for event in events
        if event.name == "text" and (chat is None or event.data["chat_id"] == chat["id"])
    )


class Api(httpx2.Client):
    def __init__(self, url, token):
        super().__init__(base_url=url, headers={"authorization": f"Bearer {token}"}, timeout=120)
        self.token = token

    def request_json(self, method, path, body=None, **params):
        response = self.request(method, path, json=body, params=params or None)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def list_operations(self):
        """Return (method, path) for every operation in the OpenAPI document."""
        paths = self.request_json("GET", "/openapi.json")["paths"]
        return [(method.upper(), path) for path, methods in paths.items() for method in methods]

    def create_session(self, *chats, **fields):
        """Create a session. Each of `chats` is a `MockModel` or a new chat's request body."""
        bodies = [chat if isinstance(chat, dict) else {"model_name": chat.name} for chat in chats]
        return self.request_json("POST", "/api/sessions", {"chats": bodies, **fields})

    def submit_prompt(self, session, content, **fields):
        """Send a prompt without waiting for its answers."""
        return self.request_json(
            "POST", f"/api/sessions/{session['id']}/prompts", {"content": content, **fields}
        )

    def run_prompt(self, session, content, **fields):
        """Send a prompt and return all events of its response stream."""
        with self.stream(
            "POST",
            f"/api/sessions/{session['id']}/prompts",
            content=json.dumps({"content": content, **fields}),
            headers={"accept": "text/event-stream", "content-type": "application/json"},
        ) as response:
            return list(read_events(response))

    @contextmanager
    def stream_events(self, session, last_event_id=None):
        headers = {"last-event-id": last_event_id} if last_event_id else {}
        with self.stream(
            "GET", f"/api/sessions/{session['id']}/events", headers=headers
        ) as response:
            yield read_events(response)

    def list_messages(self, chat, **params):
        return self.request_json("GET", f"/api/chats/{chat['id']}/messages", **params)["items"]

    def list_message_contents(self, chat):
        return [message["content"] for message in self.list_messages(chat)]

    def get_last_message(self, chat):
        return self.list_messages(chat)[-1]


class Lab:
    """A data directory and its server, with `mock_provider` configured as provider `test`.

    Under pytest a lab is accelerated: it polls at `SHORT_INTERVALS`, copies the template cluster,
    and forks its server and its commands. `accelerated=False` is for tests of the first start, of
    durability and of memory use. With `fork=True`, such a lab still forks.
    """

    cluster_template = None
    """A `ClusterTemplate`, set by conftest.py. Benchmarks have none, and are not accelerated."""

    def __init__(
        self, data_dir, mock_provider=None, settings="", env=None, *, accelerated=True, fork=False
    ):
        self.data_dir = data_dir
        self.accelerated = accelerated and self.cluster_template is not None
        self._fork = fork or self.accelerated
        self.env = (
            get_clean_environment() | (SHORT_INTERVALS if self.accelerated else {}) | (env or {})
        )
        if "[embedder]" not in settings:  # Typing a prompt would download and run a model.
            self.env["ABREAST_EMBEDDER__KIND"] = "off"
        self.process = None
        self.port = 0
        data_dir.mkdir(parents=True, exist_ok=True)
        if mock_provider:
            settings += (
                f'\n[providers.test]\nkind = "openai-compatible"\nbase_url = "{mock_provider.url}"'
            )
        (data_dir / "abreast.toml").write_text(settings)
        self.log_path = data_dir / "server.log"

    def copy_cluster_template(self):
        """Copy the template if the lab is accelerated and its embedded cluster does not exist."""
        if self.accelerated and "ABREAST_DATABASE_URL" not in self.env:
            self.cluster_template.copy_if_missing(self.data_dir)

    def spawn_server(self, command=COMMAND, **options):
        """Start the server without waiting for readiness. A restart reuses the port."""
        arguments = ["serve", "--data-dir", self.data_dir, "--port", str(self.port), "--no-browser"]
        if command == COMMAND:  # Another command may be another version, with other migrations.
            self.copy_cluster_template()
        if self._fork and command == COMMAND and not options and can_fork(self.env):
            self.process = ForkedCommand(arguments, self.env, self.log_path)
            return
        with self.log_path.open("a") as log_file:
            self.process = subprocess.Popen(
                [*command, *arguments],
                env=self.env,
                stdout=subprocess.PIPE,
                stderr=log_file,
                text=True,
                **options,
            )

    def start_server(self, command=COMMAND, **options):
        self.spawn_server(command, **options)
        url_match = re.search(
            r"(http://[^/]+:(\d+))(/\?token=\S+)?", self.process.stdout.readline()
        )
        assert url_match, self.log_path.read_text()
        self.sign_in_url, self.url, self.port = url_match[0], url_match[1], int(url_match[2])
        configured_token = self.env.get("ABREAST_OWNER_TOKEN")
        self.token = configured_token or (self.data_dir / "token").read_text().strip()
        self.api = Api(self.url, self.token)
        return self

    def stop_server(self, signal_number=signal.SIGTERM):
        if self.process:
            self.process.send_signal(signal_number)
            self.process.communicate(timeout=60)
            process, self.process = self.process, None
            return process.returncode
        return None

    def kill_server(self):
        self.stop_server(signal.SIGKILL)

    def run_command(self, *arguments, fork=True, **options):
        """Run an `abreast` subcommand on this lab's data directory.

        `options` are those of `subprocess.run`. `fork=False` starts a new interpreter, which
        also tests the command's own imports. The template cluster is not copied.
        """
        arguments = [*arguments, "--data-dir", self.data_dir]
        supports_options = options.keys() <= {"input", "timeout"}
        if fork and self._fork and supports_options and can_fork(self.env):
            return run_forked_command(arguments, self.env, **options)
        command = [*COMMAND, *arguments]
        return subprocess.run(command, env=self.env, capture_output=True, text=True, **options)

    def add_user(self):
        email = f"{uuid4().hex}@example.com"
        if self.postmaster:  # The SQL function that `abreast users add` calls.
            token, query = generate_token(), "select abreast.add_user($1, $2)"
            self.run_sql(query, email, hash_secret(token), role="postgres", user_id=OWNER.id)
            return Api(self.url, token)
        result = self.run_command("users", "add", email)
        assert result.returncode == 0, result.stderr
        return Api(self.url, result.stdout.strip())

    def send_upload_headers(self, path, size):
        """POST with `Content-Length: size` and no body. Return the response's status and text."""
        headers = {"authorization": f"Bearer {self.token}", "content-length": size}
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request("POST", path, headers=headers)
            response = connection.getresponse()
            return response.status, response.read().decode()

    @property
    def postmaster(self):
        return find_postmaster(self.data_dir / "postgres")

    def get_database_url(self, name="postgres"):
        password = (self.data_dir / "postgres.password").read_text()
        return f"postgresql://postgres:{password}@127.0.0.1:{self.postmaster.port}/{name}"

    def run_sql(self, query, *arguments, role=None, user_id=None, url=None):
        """Run `query` as the superuser, or as `role` with the JWT claims of `user_id`."""

        async def fetch_rows():
            connection = await asyncpg.connect(url or self.get_database_url())
            try:
                if role:
                    claims = json.dumps({"sub": str(user_id)} if user_id else {})
                    await connection.execute(
                        f"set role {role}; set request.jwt.claims = '{claims}'"
                    )
                return await connection.fetch(query, *arguments)
            finally:
                await connection.close()

        # Use another thread, because Playwright owns this thread's event loop.
        with ThreadPoolExecutor(1) as executor:
            return executor.submit(asyncio.run, fetch_rows()).result()
