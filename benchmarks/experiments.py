"""Benchmarks `abreast run` and promptfoo on 10,000 cells against a zero-latency provider.

python -m benchmarks.experiments [--promptfoo PATH] [--cells N] [--columns N ...]

Both use the same cases, check and concurrency, store results in their own database, and write them
to a JSON file. Durations cover the whole command, including startup. `--promptfoo` is the path of
the promptfoo executable, and requires `node` on $PATH.
"""

import argparse
import json
import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from aiohttp import web

from abreast.db.cluster import find_postmaster
from tests.support.background_server import BackgroundServer
from tests.support.experiments import encode_jsonl
from tests.support.lab import COMMAND, Lab
from tests.support.mock_provider import encode_chunk
from tests.support.waiting import wait_until

CONCURRENCY = 16
ANSWER = "The capital of France is Paris, on the Seine. " * 4
USAGE = {"prompt_tokens": 12, "completion_tokens": 44, "total_tokens": 56}
STREAM_RESPONSE = (
    encode_chunk({"content": ANSWER})
    + encode_chunk(None, "stop", usage=USAGE)
    + b"data: [DONE]\n\n"
)
CHOICE = {"index": 0, "message": {"role": "assistant", "content": ANSWER}, "finish_reason": "stop"}
JSON_RESPONSE = json.dumps({"id": "c", "model": "m", "choices": [CHOICE], "usage": USAGE})


class InstantProvider(BackgroundServer):
    def __init__(self):
        self.request_times = []
        app = web.Application()
        app.router.add_post("/v1/chat/completions", self._handle_completion)
        super().__init__(app, "/v1")

    async def _handle_completion(self, request):
        self.request_times.append(time.perf_counter())
        if (await request.json()).get("stream"):
            return web.Response(body=STREAM_RESPONSE, content_type="text/event-stream")
        return web.json_response(text=JSON_RESPONSE)


def measure_command(name, command, env, provider, cell_count, directory):
    """Run `command` and return cells per second. CPU time includes PostgreSQL; RSS excludes it."""
    provider.request_times.clear()
    log_path, peak_rss_by_quarter, cpu_seconds_by_pid, start = (
        directory / f"{name}.log",
        {},
        {},
        time.perf_counter(),
    )
    with log_path.open("w") as log_file:
        process = subprocess.Popen(
            command, env=env, cwd=directory, stdout=log_file, stderr=log_file
        )
    while process.poll() is None:
        with suppress(psutil.Error):
            processes = [
                command_process := psutil.Process(process.pid),
                *command_process.children(recursive=True),
            ]
            if postmaster := find_postmaster(directory / "data" / "postgres"):
                processes += [postmaster.process, *postmaster.process.children()]
            cpu_seconds_by_pid |= {member.pid: sum(member.cpu_times()[:2]) for member in processes}
            quarter = min(3, 4 * len(provider.request_times) // cell_count)
            rss = max(
                member.memory_info().rss for member in processes if member.name() != "postgres"
            )
            peak_rss_by_quarter[quarter] = max(peak_rss_by_quarter.get(quarter, 0), rss)
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.5)
    seconds = time.perf_counter() - start
    assert (process.returncode, len(provider.request_times)) == (0, cell_count), (
        log_path.read_text()
    )
    request_seconds = provider.request_times[-1] - provider.request_times[0]
    print(
        f"{name:>10} {seconds:6.1f} s {cell_count / seconds:5.0f} cells/s "
        f"({cell_count / request_seconds:.0f} from the first request, at "
        f"{provider.request_times[0] - start:.1f} s, to the last)   "
        f"CPU {sum(cpu_seconds_by_pid.values()):.1f} s   "
        "peak RSS in MB per quarter: "
        f"{' '.join(f'{rss / 1e6:.0f}' for rss in peak_rss_by_quarter.values())}",
        flush=True,
    )
    return cell_count / seconds


def run_abreast(lab, provider, cases, column_count, directory):
    (file := directory / "set.jsonl").write_text(encode_jsonl(cases))
    command = [
        *(*COMMAND, "run", file, "--data-dir", lab.data_dir, "--out", directory / "abreast.json"),
        *("--check", "contains", "--concurrency", str(CONCURRENCY)),
        *(f"--model=test:m{column}" for column in range(column_count)),
    ]
    rate = measure_command(
        "abreast", command, lab.env, provider, len(cases) * column_count, directory
    )
    summary = json.loads((directory / "abreast.json").read_text())["summary"]
    assert [column["outcomes"]["passed"] for column in summary["columns"]] == [
        len(cases)
    ] * column_count
    return rate


def run_promptfoo(program, provider, cases, column_count, directory):
    settings = {"apiBaseUrl": provider.url, "apiKey": "none"}
    config = {
        "prompts": ["{{prompt}}"],
        "providers": [{"id": f"openai:chat:m{n}", "config": settings} for n in range(column_count)],
        "defaultTest": {"assert": [{"type": "contains", "value": "{{expected}}"}]},
        "tests": [{"vars": case} for case in cases],
        "sharing": False,
    }
    (directory / "config.json").write_text(json.dumps(config))
    disabled_features = ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION", "DEBUG_LOG")
    env = {
        **{f"PROMPTFOO_DISABLE_{name}": "1" for name in disabled_features},
        # promptfoo still sends a "telemetry disabled" event. The mock, as its proxy, rejects it.
        **dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY"], provider.url.removesuffix("/v1")),
        "NO_PROXY": "127.0.0.1",
        "PATH": os.environ["PATH"],
        "HOME": str(directory),
    }
    command = [
        *(program, "eval", "--config", "config.json", "--output", "promptfoo.json"),
        *("--no-cache", "--no-share", "--no-table", "--no-progress-bar"),
        *("--max-concurrency", str(CONCURRENCY)),
    ]
    subprocess.run([program, "--version"], env=env, check=True, capture_output=True)
    rate = measure_command(
        "promptfoo", command, env, provider, len(cases) * column_count, directory
    )
    stats = json.loads((directory / "promptfoo.json").read_text())["results"]["stats"]
    assert stats["successes"] == len(cases) * column_count
    return rate


def measure_rescoring(api, path, cell_count, run_seconds):
    """Print the time from adding a `contains` check until all saved answers have its score."""
    start = time.perf_counter()
    api.request_json("POST", f"{path}/checks", {"kind": "contains", "value": "Seine"})
    while api.request_json("GET", path)["status"] == "running":
        time.sleep(0.05)
    seconds = time.perf_counter() - start
    columns = api.request_json("GET", f"{path}/summary")["columns"]
    assert sum(column["checks"][1]["passed"] for column in columns) == cell_count
    print(f"{'':>10} rescoring {seconds:.2f} s, {seconds / run_seconds:.0%} of the run's time")


def measure_result_requests(lab, row_count, cell_count, run_seconds):
    """Print the time to rescore an experiment, of the web UI's requests, and of its deletion."""
    api = lab.start_server().api
    path = f"/api/experiments/{api.request_json('GET', '/api/experiments')['items'][0]['id']}"
    measure_rescoring(api, path, cell_count, run_seconds)
    path_suffixes = {
        "progress": "",
        "50 rows": f"/rows?offset={row_count // 2}",
        "filtered": "/rows?show=failed",
        "summary": "/summary",
        "next vote": "/next-vote",
        "CSV": "/export?format=csv",
    }
    durations = {
        name: api.get(path + suffix).raise_for_status().elapsed
        for name, suffix in path_suffixes.items()
    }
    durations["delete"] = api.delete(path).raise_for_status().elapsed
    start = time.perf_counter()
    wait_until(lambda: time.sleep(0.2) or not lab.run_sql("select from experiments"), 600)
    formatted_durations = ", ".join(
        f"{name} {1000 * duration.total_seconds():.0f} ms" for name, duration in durations.items()
    )
    print(
        f"{'':>10} {formatted_durations}, and {time.perf_counter() - start:.1f} s in the background"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--promptfoo", type=Path)
    parser.add_argument("--cells", type=int, default=10_000)
    parser.add_argument("--columns", type=int, nargs="+", default=[4, 1])
    options, provider = parser.parse_args(), InstantProvider()
    for column_count in options.columns:
        row_count = options.cells // column_count
        cases = [
            {"prompt": f"{n}. France's capital?", "expected": "Paris"} for n in range(row_count)
        ]
        print(f"{row_count:,} rows, {column_count} columns, concurrency {CONCURRENCY}", flush=True)
        with TemporaryDirectory() as directory:
            lab = Lab(Path(directory, "data"), provider)
            try:
                abreast_rate = run_abreast(lab, provider, cases, column_count, Path(directory))
                cell_count = row_count * column_count
                measure_result_requests(lab, row_count, cell_count, cell_count / abreast_rate)
            finally:
                lab.stop_server()
            if options.promptfoo:
                program = options.promptfoo.absolute()
                promptfoo_rate = run_promptfoo(
                    program, provider, cases, column_count, Path(directory)
                )
                print(
                    f"{'':>10} Abreast runs at "
                    f"{abreast_rate / promptfoo_rate:.1f} times promptfoo's rate"
                )
    provider.close()


if __name__ == "__main__":
    main()
