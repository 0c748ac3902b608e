"""Benchmarks the web UI: script size, load time of a long session, and frame times during
streaming and while scrolling an experiment's grid.

Usage, from the checkout: .venv/bin/python -m benchmarks.page [weight] [open] [stream] [grid]
The server, the database and Chromium are real; the provider is a mock.
"""

import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.support.browser import BrowserProfile, launch_chromium
from tests.support.experiments import build_numbered_cases, start_experiment
from tests.support.lab import Lab
from tests.support.mock_provider import MockProvider

PROSE = """Both ways work, but they **trade memory for time** differently:

- A merge is simple, and needs `m + n` steps.
- A binary search is quicker on long inputs, and easier to get wrong.

"""
FUNCTION_TEMPLATE = """def median_{n}(values: list[float]) -> float:
    ordered = sorted(values)  # Sorting dominates.
    middle = len(ordered) // 2
    return (ordered[middle] + ordered[~middle]) / {n}.0
"""
TABLE_ROW_TEMPLATE = "| Method {n} | `O(n log {n})` | **{n} ms** | Keeps its input in order |\n"
TOKENS_PER_SECOND = 200
STREAM_SECONDS = 10

# Resolves to the time of the first frame that shows the newest answer in all four panes.
RECORD_RENDER_TIME = """window.renderTime = new Promise((resolve) => {
    const pollAnswers = () => document.querySelectorAll(".row:last-child .markdown").length === 4
        ? setTimeout(() => resolve(performance.now())) : requestAnimationFrame(pollAnswers);
    requestAnimationFrame(pollAnswers);
})"""
RECORD_FRAMES = """() => {
    const record = (window.record = { frames: [], tasks: [] });
    let previousTime;
    requestAnimationFrame(function recordFrame(now) {
        if (previousTime) record.frames.push(now - previousTime);
        previousTime = now;
        requestAnimationFrame(recordFrame);
    });
    const recordTasks = (list) =>
        record.tasks.push(...list.getEntries().map((task) => task.duration));
    new PerformanceObserver(recordTasks).observe({ type: "longtask" });
}"""
SCROLL_GRID = """async (step) => {
    const grid = document.querySelector(".results");
    let loadedFrames = 0;
    for (let frame = 1; frame <= 300; frame++) {
        await new Promise(requestAnimationFrame);
        loadedFrames += !grid.querySelector("[aria-busy=true]");
        grid.scrollTop = frame * step;
    }
    return loadedFrames / 300;
}"""


def record_frames(page):
    """Start recording frame times. Return a function that formats the results so far."""
    cdp_session = page.context.new_cdp_session(page)
    cdp_session.send("Performance.enable", {"timeDomain": "threadTicks"})
    page.evaluate(RECORD_FRAMES)
    start_time = time.monotonic()

    def format_report():
        record, seconds = page.evaluate("record"), time.monotonic() - start_time
        metrics = cdp_session.send("Performance.getMetrics")["metrics"]
        [task_seconds] = (metric["value"] for metric in metrics if metric["name"] == "TaskDuration")
        frames = record["frames"]
        return (
            f"{sum(frame < 20 for frame in frames) / len(frames):.1%} of {len(frames)} frames "
            f"under 20 ms (target 95%); longest task over 50 ms: "
            f"{max(record['tasks'], default=0):.0f} ms (target under 100); main thread: "
            f"{task_seconds / seconds:.0%} of a core, "
            f"{1000 * task_seconds / len(frames):.1f} ms per frame"
        )

    return format_report


def build_code_block(function_count):
    return (
        "```python\n"
        + "".join(FUNCTION_TEMPLATE.format(n=n) for n in range(function_count))
        + "```\n\n"
    )


def build_table(row_count):
    header = "| Name | Order | Time | Note |\n|---|---|--:|---|\n"
    return header + "".join(TABLE_ROW_TEMPLATE.format(n=n) for n in range(row_count)) + "\n"


def measure_script_size(browser, lab, mock_provider):
    model = mock_provider.add_model(PROSE + build_code_block(1))
    session = lab.api.create_session(model, model)
    lab.api.run_prompt(session, "Compare them.")
    for name, target in (("the first page", "/"), ("a session with code", session)):
        profile = BrowserProfile(browser, lab)
        page = profile.open_tab(target).page
        page.wait_for_selector(".chooser, .hljs-keyword")
        page.wait_for_timeout(1000)
        size = page.evaluate(
            """performance.getEntriesByType("resource")
                .filter(({ name }) => name.endsWith(".js") && !name.includes("/worker-"))
                .reduce((sum, entry) => sum + entry.encodedBodySize, 0)"""
        )
        if target is session:  # Resource timing omits the shared worker's script.
            [worker] = Path("src/abreast/static/assets").glob("worker-*.js")
            size += lab.api.get(f"/assets/{worker.name}").num_bytes_downloaded
        print(f"Script transfer size, {name}: {size / 1000:.0f} KB (target 200)")
        profile.close()


def measure_session_load(browser, lab, mock_provider):
    model = mock_provider.add_model(PROSE + build_code_block(2) + build_table(4))
    session = lab.api.create_session(
        *[{"model_name": model.name, "settings": {"history_messages": 0}}] * 4
    )
    for number in range(500):
        lab.api.run_prompt(session, f"Question {number}: which is the better way to find a median?")
    profile = BrowserProfile(browser, lab)
    profile.context.add_init_script(RECORD_RENDER_TIME)
    page = profile.context.new_page()
    render_times, response_times = [], []
    for _ in range(8):
        page.goto(f"/s/{session['id']}")
        render_times.append(page.evaluate("window.renderTime"))
        response_times.append(
            page.evaluate("performance.getEntriesByType('navigation')[0].responseEnd")
        )
        page.wait_for_timeout(1000)
    print(
        "Opening 4 panes of 1,000 messages: "
        f"{statistics.median(render_times[1:]):.0f} ms (target 300), "
        f"including a server response time of {statistics.median(response_times[1:]):.0f} ms; "
        f"with a cold cache, {render_times[0]:.0f} ms"
    )
    profile.close()


def build_paced_steps(tokens):
    """Return script steps that emit `tokens` at `TOKENS_PER_SECOND`, allowing for sleep overrun."""
    return [step for token in tokens for step in (1 / TOKENS_PER_SECOND - 0.0012, token)]


def measure_streaming(browser, lab, mock_provider):
    tokens = re.findall(r"(?s).{1,4}", (build_code_block(12) + build_table(25)) * 3)
    tokens = tokens[: TOKENS_PER_SECOND * STREAM_SECONDS]
    session = lab.api.create_session(
        *[mock_provider.add_model(*build_paced_steps(tokens)) for _ in range(8)]
    )
    # Fit all eight panes and auto-scroll, so that every token is laid out and painted.
    profile = BrowserProfile(browser, lab, viewport={"width": 2560, "height": 1080})
    tab = profile.open_tab(session)
    tab.prompt.wait_for()
    format_report = record_frames(tab.page)
    tab.submit_prompt("Show code and tables.")
    start_time = time.monotonic()
    while lab.api.get_last_message(session["chats"][-1])["status"] == "streaming":
        tab.page.evaluate("document.querySelector('.to-end')?.click()")
        time.sleep(0.5)
    tokens_per_second = len(tokens) / (time.monotonic() - start_time)
    print(f"8 panes at {tokens_per_second:.0f} tokens/s each: {format_report()}")
    profile.close()


def measure_grid_scrolling(browser, lab, mock_provider):
    columns = [mock_provider.add_model(PROSE) for _ in range(4)]
    checks = [{"kind": "contains", "value": "{{word}}"}]
    cases = [
        case | {"word": "merge" if n % 3 else "heap"}
        for n, case in enumerate(build_numbered_cases(2500))
    ]
    experiment = start_experiment(lab.api, cases, *columns, checks=checks)
    assert experiment.wait_until_ended(600)["status"] == "finished"
    profile = BrowserProfile(browser, lab)
    page = profile.open_tab(f"/experiments/{experiment.id}").page
    page.wait_for_selector(".brief")
    page.wait_for_selector(".pass-rate")
    for name, step in (("3,000 px/s", 50), ("full scrollbar drag", 860)):
        page.evaluate("document.querySelector('.results').scrollTop = 0")
        page.wait_for_timeout(500)
        format_report = record_frames(page)
        loaded_fraction = page.evaluate(SCROLL_GRID, step)
        print(
            f"10,000 cells, {name}: {format_report()}; "
            f"all rows loaded in {loaded_fraction:.0%} of frames"
        )
    profile.close()


def main():
    benchmarks = {
        "weight": measure_script_size,
        "open": measure_session_load,
        "stream": measure_streaming,
        "grid": measure_grid_scrolling,
    }
    mock_provider = MockProvider()
    with tempfile.TemporaryDirectory() as directory, launch_chromium() as browser:
        lab = Lab(Path(directory) / "data", mock_provider).start_server()
        try:
            for name in sys.argv[1:] or benchmarks:
                benchmarks[name](browser, lab, mock_provider)
        finally:
            lab.stop_server()


if __name__ == "__main__":
    main()
