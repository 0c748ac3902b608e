"""Benchmarks features at a baseline data size and at ten times that, and lists the slowest.

    python -m benchmarks.features [--all]

GET routes are discovered from the OpenAPI document, so new routes are included automatically.
"""

import asyncio
import re
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from abreast.client import Client
from tests.support.browser import BrowserProfile, launch_chromium
from tests.support.experiments import build_numbered_cases, encode_jsonl, start_experiment
from tests.support.lab import Lab
from tests.support.mock_provider import MockProvider
from tests.support.waiting import wait_until

SESSION_COUNT, TURN_COUNT, ITEM_COUNT, ROW_COUNT = 100, 30, 500, 80
_MAX_PRINTED_RESULTS = 12
_SEARCH_PATHS = ("/api/search", "/api/context-items", "/api/suggestions")
# Resolves to the time of the last DOM mutation, after 700 ms without another.
_RECORD_LAST_MUTATION = """window.lastMutationTime = new Promise((resolve) => {
    let timer;
    new MutationObserver(() => {
        const mutationTime = performance.now();
        clearTimeout(timer);
        timer = setTimeout(() => resolve(mutationTime), 700);
    }).observe(document, { childList: true, subtree: true });
})"""


def seed_data(api, models, scale):
    """Seed the lab. Return the IDs of the largest resources, keyed by API path parameter."""

    def create_voted_session(turn_count):
        session = api.create_session(*models)
        for turn in range(turn_count):
            prompt_id = api.run_prompt(session, f"Question {turn} about sorting")[0].data[
                "prompt_id"
            ]
            api.request_json("PUT", f"/api/prompts/{prompt_id}/vote", {"outcome": "tie"})
        return session, prompt_id

    with ThreadPoolExecutor(4) as executor:
        (session, prompt_id), *_ = executor.map(
            create_voted_session, [TURN_COUNT * scale] + [2] * SESSION_COUNT * scale
        )
    items = encode_jsonl({"content": f"Note {n} about sorting"} for n in range(ITEM_COUNT * scale))
    api.post("/api/library/import", params={"name": "a.jsonl"}, content=items).raise_for_status()
    cases = build_numbered_cases(ROW_COUNT * scale, expected="sorting")
    experiment = start_experiment(api, cases, *models, checks=[{"kind": "contains"}])
    set_id = experiment.wait_until_ended(timeout=600)["set_id"]
    wait_until(
        lambda: not api.request_json("GET", "/api/search", q="sorting")["notice"], timeout=600
    )
    return {
        "session_id": session["id"],
        "chat_id": session["chats"][0]["id"],
        "prompt_id": prompt_id,
        "message_id": api.get_last_message(session["chats"][0])["id"],
        "item_id": api.request_json("GET", "/api/context-items")["items"][0]["id"],
        "experiment_id": experiment.id,
        "set_id": set_id,
        "index": 0,
    }


def measure_median_ms(action, repeats=5):
    durations = []
    for _ in range(repeats):
        start_time = time.perf_counter()
        action()
        durations.append(time.perf_counter() - start_time)
    return median(durations) * 1000


def measure_api(api, ids):
    def measure_endpoint(method, path, body=None, repeats=5, **params):
        url = path.format(**ids)
        send_request = lambda: api.request(method, url, json=body, params=params).raise_for_status()  # noqa: E731
        return f"API {method} {path}{'?q=' if params else ''}", measure_median_ms(
            send_request, repeats
        )

    for method, path in api.list_operations():
        has_all_ids = set(re.findall(r"{(\w+)}", path)) <= ids.keys()
        if method == "GET" and has_all_ids and not path.endswith("/events"):
            yield measure_endpoint(method, path)
    yield from (measure_endpoint("GET", path, q="about sorting") for path in _SEARCH_PATHS)
    yield (
        "API ask",
        measure_median_ms(lambda: api.run_prompt({"id": ids["session_id"]}, "One more")),
    )
    yield measure_endpoint("PUT", "/api/prompts/{prompt_id}/vote", {"outcome": "all_bad"})
    yield measure_endpoint("POST", "/api/prompts/{prompt_id}/fork", repeats=1)
    yield measure_endpoint("POST", "/api/prompt-sets/from-history", {}, repeats=1)
    yield measure_endpoint("DELETE", "/api/sessions/{session_id}", repeats=1)
    yield measure_endpoint("DELETE", "/api/experiments/{experiment_id}", repeats=1)


def measure_pages(lab, ids):
    paths = ["/", "/s/{session_id}", "/library", "/ranking", "/usage", "/settings", "/experiments"]
    paths += ["/experiments/{experiment_id}", "/experiments/{experiment_id}/vote"]
    with launch_chromium() as browser:
        profile = BrowserProfile(browser, lab)
        profile.context.add_init_script(_RECORD_LAST_MUTATION)
        for path in paths:
            durations_ms = []
            for _ in range(3):
                with profile.open_tab(path.format(**ids)).page as page:
                    durations_ms.append(page.evaluate("lastMutationTime"))
            yield f"Page {path}", median(durations_ms)
        profile.close()


def measure_commands(lab, model, directory):
    (directory / "set.jsonl").write_text(encode_jsonl(build_numbered_cases(10)))
    (directory / "note.md").write_text("A note")
    for name, *arguments in (
        ["ask", "-m", model.name, "Hello"],
        ["run", directory / "set.jsonl", "-m", model.name],
        ["library import", directory / "note.md"],
        ["models"],
        ["doctor"],
        ["backup", directory / "lab.backup"],
    ):
        command = [*name.split(), *arguments]
        yield (
            f"CLI {name}",
            measure_median_ms(lambda c=command: lab.run_command(*c).check_returncode(), repeats=1),
        )


def measure_client(lab, ids):
    async def list_sessions():
        return [session async for session in client.sessions()]

    async def create_client():
        return Client(lab.url, lab.token)

    calls = {
        "history": lambda: client.history(ids["session_id"]),
        "sessions": list_sessions,
        "library.search": lambda: client.library.search("about sorting"),
        "experiments.grid": lambda: client.experiments.grid(ids["experiment_id"]),
    }
    with asyncio.Runner() as runner:
        client = runner.run(create_client())
        for name, call in calls.items():
            yield f"Client {name}", measure_median_ms(lambda call=call: runner.run(call()))
        runner.run(client.close())


def measure_features(mock_provider, scale):
    models = [mock_provider.add_model("Some words about sorting. " * 20) for _ in range(4)]
    with tempfile.TemporaryDirectory() as directory:
        lab = Lab(Path(directory, "data"), mock_provider, "[embedder]").start_server()
        try:
            ids = seed_data(lab.api, models, scale)
            return {
                **dict(measure_pages(lab, ids)),
                **dict(measure_client(lab, ids)),
                **dict(measure_commands(lab, models[0], Path(directory))),
                **dict(measure_api(lab.api, ids)),
            }
        finally:
            lab.stop_server()


def main():
    mock_provider = MockProvider()
    try:
        baseline_ms, scaled_ms = (
            measure_features(mock_provider, 1),
            measure_features(mock_provider, 10),
        )
    finally:
        mock_provider.close()
    for category in ("Page", "Client", "CLI", "API"):
        names = sorted(
            (name for name in scaled_ms if name.startswith(category)), key=scaled_ms.get
        )[::-1]
        for name in names if "--all" in sys.argv else names[:_MAX_PRINTED_RESULTS]:
            print(f"{baseline_ms[name]:8.1f} {scaled_ms[name]:8.1f} ms  {name}")
        print(f"{len(names)} measurements, median {median(map(scaled_ms.get, names)):.1f} ms\n")


if __name__ == "__main__":
    main()
