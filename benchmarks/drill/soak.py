"""Soak test with constant load and faults. Memory usage must be stable after warm-up."""

import statistics
import time

from benchmarks.drill.memory import get_database_megabytes, get_server_megabytes
from benchmarks.drill.viewers import open_stalled_viewer

_SAMPLE_INTERVAL_SECONDS = 5
# A leak of 1 kB per answer would exceed this threshold.
_MAX_GROWTH_MEGABYTES = 4


def run_soak_scenario(scenario, minutes=15):
    with scenario.create_lab() as lab:
        lab.start_server()
        samples = []

        def request_random_path(client, rng):
            session, chat = client.session, rng.choice(client.session["chats"])
            answer = client.api.get_last_message(chat)
            paths = [
                "/api/sessions",
                f"/api/sessions/{session['id']}/rows",
                f"/api/sessions/{session['id']}/totals",
                f"/api/messages/{answer['id']}/request",
                f"/api/search?q=a{rng.randrange(60)}",
                "/api/usage",
                "/metrics",
            ]
            client.api.get(rng.choice(paths)).raise_for_status()

        with scenario.run_load(lab, flaky=1, after_prompt=request_random_path) as load:
            load.wait_for_prompts()
            deadline = time.monotonic() + minutes * 60
            while time.monotonic() < deadline and not load.client_log.unexpected_errors:
                with open_stalled_viewer(lab, load.clients[0].session):
                    time.sleep(_SAMPLE_INTERVAL_SECONDS)
                samples.append((get_server_megabytes(lab), get_database_megabytes(lab)))
    for name, series in zip(("server", "database"), zip(*samples, strict=True), strict=True):
        medians = compute_window_medians(series)
        scenario.notes.append(
            f"{name}, median MB per window: " + ", ".join(f"{median:.1f}" for median in medians)
        )
        scenario.check_condition(
            is_memory_stable(series),
            f"The {name}'s memory grew by more than {_MAX_GROWTH_MEGABYTES} MB",
        )


def compute_window_medians(series):
    """Split `series` into five equal windows and return the median of each."""
    window_size = len(series) // 5
    return [statistics.median(series[n * window_size : (n + 1) * window_size]) for n in range(5)]


def is_memory_stable(series):
    """Compare the last window with the second. The first window is warm-up."""
    _, baseline, *_, last = compute_window_medians(series)
    return last - baseline <= _MAX_GROWTH_MEGABYTES
