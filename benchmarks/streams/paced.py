"""A mock provider that uses less CPU than the servers under test. Its argument is the port.

Each token contains its index and send time, so a client can detect loss and measure delay.
"""

import asyncio
import json
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from typing import NamedTuple

import httptools
import uvloop

PANE_COUNT = 4


class Pace(NamedTuple):
    token_count: int
    first_token_seconds: float
    token_interval_seconds: float


PACES = {
    "steady": Pace(200, 0.1, 0.02),
    "burst": Pace(20, 0, 0),
    "instant": Pace(3, 0, 0),
    "fast": Pace(60, 0.3, 0.005),
    "slow": Pace(100_000, 0.1, 0.05),
}
TOKEN_PATTERN = re.compile(r"(\d+)@(\d+)")
PROVIDER_TTFT_PATTERN = re.compile(r"after (\d+)")


def list_model_ids(pace):
    return [f"{pace}-{pane}" for pane in range(PANE_COUNT)]


def get_monotonic_microseconds():
    return time.monotonic_ns() // 1000


def _encode_event(**fields):
    chunk = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m"} | fields
    return f"data: {json.dumps(chunk, separators=(',', ':'))}\n\n".encode()


def _build_choices(finish_reason=None, **delta):
    return [{"index": 0, "delta": delta, "finish_reason": finish_reason}]


_TOKEN_EVENT_TEMPLATE = _encode_event(choices=_build_choices(role="assistant", content="%d@%d%s "))


class _Connection(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.parser, self.body = transport, httptools.HttpRequestParser(self), b""
        self.loop = asyncio.get_running_loop()

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_body(self, data):
        self.body += data

    def on_message_complete(self):
        body, self.body = self.body, b""
        content_type = b"text/event-stream" if body else b"application/json"
        self.transport.write(
            b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\ncontent-type: %s\r\n\r\n"
            % content_type
        )
        if not body:
            model_ids = [model_id for pace in PACES for model_id in list_model_ids(pace)]
            self.write_chunks(
                json.dumps({"data": [{"id": model_id} for model_id in model_ids]}).encode(), b""
            )
            return
        self.pace, self.request_time = (
            PACES.get(json.loads(body)["model"].split("-")[0], PACES["instant"]),
            get_monotonic_microseconds(),
        )
        self.send_tokens(0)

    def send_tokens(self, token_index):
        pace = self.pace
        while token_index < pace.token_count and not self.transport.is_closing():
            now = get_monotonic_microseconds()
            delay = (
                pace.first_token_seconds
                + token_index * pace.token_interval_seconds
                - (now - self.request_time) / 1e6
            )
            if delay > 0.001:
                self.loop.call_later(delay, self.send_tokens, token_index)
                return
            self.write_chunks(
                _TOKEN_EVENT_TEMPLATE
                % (
                    token_index,
                    now,
                    b"" if token_index else b" after %d" % (now - self.request_time),
                )
            )
            token_index += 1
        if token_index == pace.token_count:
            usage = {
                "prompt_tokens": 9,
                "completion_tokens": token_index,
                "total_tokens": 9 + token_index,
            }
            final_events = _encode_event(choices=_build_choices("stop")) + _encode_event(
                choices=[], usage=usage
            )
            self.write_chunks(final_events + b"data: [DONE]\n\n", b"")

    def write_chunks(self, *chunks):
        self.transport.write(b"".join(b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in chunks))


@contextmanager
def run_paced_provider():
    """Run this module in a subprocess, and yield its base URL."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    process = subprocess.Popen([sys.executable, "-m", __name__, str(port)])
    try:
        while process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.05)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        process.kill()
        process.wait()


async def _run_server(port):
    loop = asyncio.get_running_loop()
    server = await loop.create_server(_Connection, "127.0.0.1", port, backlog=4096)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(_run_server(int(sys.argv[1])))
