"""Clients that send prompts continuously, retry during faults, and log every response."""

import random
import threading
import time
from contextlib import contextmanager, suppress
from itertools import count
from uuid import uuid4

import httpx2

from benchmarks.drill.invariants import ClientLog, DoneEvent, Prompt
from tests.support.lab import Api, read_events
from tests.support.waiting import wait_until

TIMEOUT_SECONDS = 120
"""Only a failing scenario reaches this timeout."""
CONNECTION_ERRORS = (httpx2.NetworkError, httpx2.RemoteProtocolError)
"""Retryable errors. Timeouts are excluded, so that a hanging request fails the scenario."""
_PROMPTS_PER_SESSION = 12
_RETRY_SECONDS = 0.1


class _UnavailableError(Exception):
    """A retryable response with status 503."""


class Client:
    """A simulated user. Resends a prompt with the same ID until it receives every `done` event."""

    def __init__(self, api, models, client_log):
        self.api = api
        self.session = None
        self.answered_count = 0
        self._models = models
        self._client_log = client_log

    def create_session(self):
        body = {"chats": [{"model_name": name} for name in self._models]}
        self.session = _run_with_retry(
            lambda _: _check_response(self.api.post("/api/sessions", json=body)).json()
        )

    def run_prompt(self, content, *, use_session_stream=False):
        """Send `content`, retrying until all answers finish.

        With `use_session_stream`, the first attempt reads the session's event stream, as the web UI
        does. Other attempts read the prompt's response stream.
        """
        chats = {chat["id"]: chat["model_name"] for chat in self.session["chats"]}
        prompt = Prompt(str(uuid4()), self.session["id"], content, chats, resent=False)
        path, body = f"/api/sessions/{prompt.session_id}", {"id": prompt.id, "content": content}
        acknowledged = False

        def record_acknowledgement(attempt):
            nonlocal acknowledged
            if not acknowledged:
                acknowledged, prompt.resent = True, attempt > 0
                self._client_log.prompts.append(prompt)

        def send_prompt(attempt):
            if use_session_stream and attempt == 0:
                with self.api.stream("GET", f"{path}/events") as stream:
                    _check_response(stream)
                    _check_response(self.api.post(f"{path}/prompts", json=body))
                    record_acknowledgement(attempt)
                    return self._read_answers(read_events(stream), prompt)
            headers = {"accept": "text/event-stream"}
            with self.api.stream("POST", f"{path}/prompts", json=body, headers=headers) as stream:
                _check_response(stream)
                record_acknowledgement(attempt)
                return self._read_answers(read_events(stream), prompt)

        _run_with_retry(send_prompt)
        self.answered_count += 1

    def _read_answers(self, events, prompt):
        """Log `done` events. Return whether every answer finished before the stream closed."""
        texts, pending_chat_ids = {}, set(prompt.chats)
        deadline = time.monotonic() + TIMEOUT_SECONDS
        for event in events:
            assert time.monotonic() < deadline, f"Timed out waiting for an answer to {prompt}"
            message_id = event.data.get("message_id")
            if event.name == "start":
                texts[message_id] = ""
            elif event.name == "text":
                texts[message_id] += event.data["delta"]
            elif event.name == "done":
                self._client_log.done_events.append(
                    DoneEvent(message_id, event.data["status"], texts.get(message_id))
                )
                pending_chat_ids.discard(event.data["chat_id"])
                if not pending_chat_ids:
                    return True
        return False


class Load:
    def __init__(self, lab, models, seed, *, clients, after_prompt=None):
        """`after_prompt(client, rng)` is called after each prompt is answered."""
        self.client_log = ClientLog()
        self.clients = [
            Client(Api(lab.url, lab.token), models, self.client_log) for _ in range(clients)
        ]
        self._seed = seed
        self._after_prompt = after_prompt
        self._stop_event = threading.Event()

    @contextmanager
    def run_clients(self):
        """Run each client in a thread. On exit, wait for each to finish its current prompt."""
        threads = [
            threading.Thread(target=self._run_client, args=pair, daemon=True)
            for pair in enumerate(self.clients)
        ]
        for thread in threads:
            thread.start()
        try:
            yield self
        finally:
            self._stop_event.set()
        for thread in threads:
            thread.join(TIMEOUT_SECONDS)
            if thread.is_alive():
                self.client_log.unexpected_errors.append("Timed out waiting for a client's answers")

    def wait_for_prompts(self, prompt_count=1):
        """Wait until every client has completed `prompt_count` more prompts."""
        targets = [(client, client.answered_count + prompt_count) for client in self.clients]
        wait_until(
            lambda: (
                self.client_log.unexpected_errors
                or all(c.answered_count >= target_count for c, target_count in targets)
            ),
            TIMEOUT_SECONDS,
        )

    def _run_client(self, index, client):
        rng = random.Random(f"{self._seed} {index}")
        try:
            with client.api:
                for turn in count():
                    if self._stop_event.is_set():
                        return
                    if turn % _PROMPTS_PER_SESSION == 0:
                        client.create_session()
                    content = f"{index + turn} of client {index}, seed {self._seed}"
                    client.run_prompt(content, use_session_stream=rng.random() < 0.5)
                    if self._after_prompt:
                        self._after_prompt(client, rng)
        except Exception as error:
            self.client_log.unexpected_errors.append(f"Client {index} failed: {error!r}")


def _check_response(response):
    if response.status_code == 503:
        raise _UnavailableError
    assert response.is_success, (
        f"{response.request.url.path}: {response.status_code} {response.read()}"
    )
    return response


def _run_with_retry(operation):
    """Retry `operation(attempt)` until it returns a truthy value. Callers enforce the timeout."""
    for attempt in count():
        with suppress(*CONNECTION_ERRORS, _UnavailableError):
            if result := operation(attempt):
                return result
        time.sleep(_RETRY_SECONDS)
    return None
