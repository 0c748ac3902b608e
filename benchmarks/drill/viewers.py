"""Tests backpressure with an event stream client that never reads."""

import socket
from contextlib import contextmanager, suppress

from abreast.core.limits import MEGABYTE
from benchmarks.drill.load import TIMEOUT_SECONDS
from tests.support.lab import join_text_deltas

# Includes the kernel's socket buffers.
_MAX_BUFFERED_MEGABYTES = 20


@contextmanager
def open_stalled_viewer(lab, session):
    """Yield a socket subscribed to the events of `session`, with only the status code read."""
    with socket.socket() as viewer:
        viewer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        viewer.settimeout(TIMEOUT_SECONDS)
        viewer.connect(("127.0.0.1", lab.port))
        viewer.sendall(
            f"GET /api/sessions/{session['id']}/events HTTP/1.1\r\nHost: 127.0.0.1:{lab.port}\r\n"
            f"Authorization: Bearer {lab.token}\r\nConnection: close\r\n\r\n".encode()
        )
        assert viewer.recv(12) == b"HTTP/1.1 200"
        yield viewer


def run_viewer_scenario(scenario, lab):
    """Stream more than the buffer limit, then drain the stalled socket to measure its buffer."""
    chunk, chunk_count = "x" * 10_000, 150
    high_volume_model = scenario.mock_provider.add_model(*[chunk] * chunk_count)
    chat = {"model_name": high_volume_model.name, "settings": {"history_messages": 0}}
    session, prompt_count = lab.api.create_session(*[chat] * 4), 5 if scenario.short else 25
    with open_stalled_viewer(lab, session) as stalled_viewer, scenario.run_load(lab) as load:
        for _ in range(prompt_count):
            received_length = len(join_text_deltas(lab.api.run_prompt(session, "Flood")))
            scenario.check_condition(
                received_length == 4 * chunk_count * len(chunk), "An active viewer missed text"
            )
        load.wait_for_prompts()
        buffered_megabytes = _drain_socket(stalled_viewer) / MEGABYTE
    lab.api.request_json("DELETE", f"/api/sessions/{session['id']}")
    streamed_megabytes = prompt_count * received_length / MEGABYTE
    scenario.notes.insert(
        0,
        f"{streamed_megabytes:.0f} MB streamed; "
        f"stalled viewer disconnected after {buffered_megabytes:.1f} MB",
    )
    scenario.check_condition(
        buffered_megabytes < _MAX_BUFFERED_MEGABYTES,
        f"Buffered {buffered_megabytes:.1f} MB for a stalled viewer",
    )


def _drain_socket(viewer):
    """Read until EOF or `_MAX_BUFFERED_MEGABYTES`, and return the byte count."""
    size = 0
    with suppress(ConnectionError):
        while size < _MAX_BUFFERED_MEGABYTES * MEGABYTE and (chunk := viewer.recv(MEGABYTE)):
            size += len(chunk)
    return size
