"""Compares Abreast with other servers, each on one core, with the load on another. Linux only.

    python -m benchmarks.streams [--abreast VENV] [--open-webui VENV] [--ai-sdk FOLDER]

Without `--abreast` it measures this environment, whose size includes the development tools.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import uvloop

from benchmarks.streams.abreast_server import Abreast
from benchmarks.streams.ai_sdk import AiSdk
from benchmarks.streams.load import run_load
from benchmarks.streams.open_webui import OpenWebUi
from tests.support.programs import find_free_port

_COOLDOWN_SECONDS = 5


async def measure_idle_ttft_overhead(server, session_count, turn_count):
    """Return the formatted median time-to-first-token overhead with a single user."""
    results = [await run_load(server, 1, "burst", turn_count, 0.1) for _ in range(session_count)]
    assert not any(result.incomplete_count for result in results)
    return f"{median(ms for result in results for ms in result.ttft_overheads_ms):.1f} ms"


async def find_max_sustained_load(server, user_counts):
    """Try each of `user_counts` until one fails twice. Return the last sustained result."""
    best_result = None
    for user_count in user_counts:
        for _ in range(2):
            result = await run_load(server, user_count)
            print(f"{server.name}: {result}", file=sys.stderr)
            if result.is_sustained:
                best_result = result
                break
        else:
            break
    return best_result


def measure_server(server, core, user_counts):
    with server.run_server(core):
        pass
    with server.run_server(core) as startup_seconds:
        time.sleep(_COOLDOWN_SECONDS)
        metrics = {
            "Startup time, second start": f"{startup_seconds:.1f} s",
            "Idle memory": f"{server.get_memory_mb():.0f} MB",
            "Installed size": f"{server.get_installed_mb()} MB",
        }
        # Warm up imports, connections and JIT compilers.
        uvloop.run(run_load(server, server.user_counts[0], "burst", turn_count=5))
        time.sleep(_COOLDOWN_SECONDS)
        metrics |= {
            "TTFT overhead, idle": uvloop.run(measure_idle_ttft_overhead(server, 8, 5)),
            "Maximum sustained load": uvloop.run(
                find_max_sustained_load(server, user_counts or server.user_counts)
            ),
        }
        if isinstance(server, Abreast):
            server.history_turns = 1000
            metrics["TTFT overhead, idle, after 2,000 messages"] = uvloop.run(
                measure_idle_ttft_overhead(server, 1, 40)
            )
    print(server.name, *(f"  {name}: {value}" for name, value in metrics.items()), sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("--abreast", "--open-webui", "--ai-sdk"):
        parser.add_argument(option, type=lambda path: Path(path).absolute())
    parser.add_argument("--users", type=int, nargs="+", help="user counts to test on Abreast")
    args = parser.parse_args()
    server_core, load_core = sorted(os.sched_getaffinity(0))[:2]
    os.sched_setaffinity(0, {load_core})
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    port = find_free_port()
    provider_process = subprocess.Popen(
        [sys.executable, "-m", "benchmarks.streams.paced", str(port)]
    )
    try:
        with tempfile.TemporaryDirectory() as directory:
            url = f"http://127.0.0.1:{port}/v1"
            measure_server(
                Abreast(url, Path(directory, "abreast"), args.abreast), server_core, args.users
            )
            for server_class, install_directory in (
                (OpenWebUi, args.open_webui),
                (AiSdk, args.ai_sdk),
            ):
                if install_directory:
                    measure_server(
                        server_class(url, Path(directory, server_class.name), install_directory),
                        server_core,
                        None,
                    )
    finally:
        provider_process.terminate()


main()
