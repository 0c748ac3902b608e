"""Benchmarks the import and exports of a long session, and the latency of concurrent requests.

python -m benchmarks.exports [MESSAGES_PER_PANE ...]
"""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import psutil

from tests.support.lab import Api, Lab
from tests.support.mock_provider import MockProvider

PANE_COUNT = 4
PROSE = "A **cache** trades memory for time, and `lru_cache` is the quickest way to try one. " * 4
TABLE = "| Policy | Hits | Cost |\n|---|--:|---|\n| LRU | 91% | low |\n| LFU | 94% | high |"
CODE = "def fib(n: int) -> int:\n    # Slow without a cache.\n    return fib(n - 1) + fib(n - 2)"
ANSWER = (
    f"## Caching\n\n{PROSE}\n\n- Measure\n- Decide\n\n{TABLE}\n\n```python\n{CODE}\n```\n\n{PROSE}"
)


def create_long_session(api, model, messages_per_pane):
    """Return a JSON export that repeats one real turn until each pane has `messages_per_pane`."""
    session = api.create_session(*[model] * PANE_COUNT)
    api.run_prompt(session, "How should I cache this?")
    export = api.request_json("GET", f"/api/sessions/{session['id']}/export")
    [prompt], template_messages = export["prompts"], export["messages"]
    prompt_ids = [str(uuid4()) for _ in range(messages_per_pane // 2)]
    export["prompts"] = [
        prompt | {"id": id_, "position": n, "parent_id": prompt_ids[n - 1] if n else None}
        for n, id_ in enumerate(prompt_ids)
    ]
    export["messages"] = []
    for pane in range(PANE_COUNT):
        parent_id = None
        for position in range(2 * len(prompt_ids)):
            position_fields = {
                "position": position,
                "turn": position // 2,
                "prompt_id": prompt_ids[position // 2],
            }
            id_fields = {"parent_id": parent_id, "id": (parent_id := str(uuid4()))}
            export["messages"].append(
                template_messages[2 * pane + position % 2] | position_fields | id_fields
            )
    return json.dumps(export).encode()


def measure_request(lab, name, method, path, body=None):
    """Send a request and print its cost, while a second client polls /healthz."""

    def send_request():
        start, size = time.perf_counter(), 0
        with lab.api.stream(method, path, content=body) as response:
            assert response.is_success, response.read()
            for chunk in response.iter_bytes():
                size += len(chunk)
        return time.perf_counter() - start, size

    server, latencies_ms, rss_samples = psutil.Process(lab.process.pid), [], []
    initial_rss = server.memory_info().rss
    with ThreadPoolExecutor(1) as executor, Api(lab.url, lab.token) as health_api:
        future = executor.submit(send_request)
        while not latencies_ms or not future.done():
            start = time.perf_counter()
            health_api.request_json("GET", "/healthz")
            latencies_ms.append(1000 * (time.perf_counter() - start))
            rss_samples.append(server.memory_info().rss)
            time.sleep(0.02)
    seconds, size = future.result()
    latencies_ms.sort()
    print(
        f"{name:>10} {seconds:6.2f} s {len(body or '') / 1e6 or size / 1e6:6.1f} MB   "
        f"server +{(max(rss_samples) - initial_rss) / 1e6:3.0f} MB   "
        f"/healthz median {latencies_ms[len(latencies_ms) // 2]:.0f} ms, "
        f"max {latencies_ms[-1]:.0f} ms"
    )


def main():
    mock_provider = MockProvider()
    with TemporaryDirectory() as directory:
        lab = Lab(Path(directory) / "data", mock_provider).start_server()
        try:
            for message_count in map(int, sys.argv[1:] or (1000, 10_000)):
                print(
                    f"{PANE_COUNT} panes of {message_count:,} messages; "
                    f"answers of {len(ANSWER)} characters"
                )
                export_body = create_long_session(
                    lab.api, mock_provider.add_model(ANSWER), message_count
                )
                measure_request(lab, "import", "POST", "/api/import", export_body)
                sessions = lab.api.request_json("GET", "/api/sessions")["items"]
                path = f"/api/sessions/{sessions[0]['id']}"
                for format in ("json", "csv", "markdown", "html"):
                    measure_request(lab, format, "GET", f"{path}/export?format={format}")
                measure_request(lab, "all data", "GET", "/api/export")
        finally:
            lab.stop_server()
            mock_provider.close()


if __name__ == "__main__":
    main()
