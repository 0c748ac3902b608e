"""Measures the accuracy of saved timings, idle and under load: `python -m benchmarks.figures`.

The reference is a paced mock provider, which writes its own send time into each token. The measured
answers are 60 tokens at 200 a second.
"""

import random
import signal
import statistics
import tempfile
import threading
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path

from benchmarks.streams.paced import PROVIDER_TTFT_PATTERN, TOKEN_PATTERN, run_paced_provider
from tests.support.lab import Lab

PROMPT_COUNT, PANE_COUNT, SLOW_STREAM_COUNT, SLOW_PANE_COUNT = 20, 4, 256, 16
SETTINGS_TEMPLATE = '[providers.paced]\nkind = "openai-compatible"\nbase_url = "{}"\n'


def compute_errors(message):
    """Return the errors of the saved timings of `message`. A null timing has the error None."""
    send_times = [
        int(microseconds) for _, microseconds in TOKEN_PATTERN.findall(message["content"])
    ]
    stream_ms = (send_times[-1] - send_times[0]) / 1000
    ttft_ms = int(PROVIDER_TTFT_PATTERN.search(message["content"])[1]) / 1000
    true_values = {
        "ttft_ms": ttft_ms,
        "duration_ms": ttft_ms + stream_ms,
        "tokens_per_second": (len(send_times) - 1) / stream_ms * 1000,
    }
    saved_values = message["telemetry"]
    return {
        name: None if saved_values[name] is None else (saved_values[name] / value - 1) * 100
        for name, value in true_values.items()
    }


@contextmanager
def run_slow_streams(lab):
    """Start streams of 20 tokens a second, which last until the server stops."""
    for _ in range(SLOW_STREAM_COUNT // SLOW_PANE_COUNT):
        lab.api.submit_prompt(
            lab.api.create_session(*[{"model_name": "paced:slow-0"}] * SLOW_PANE_COUNT), "Count."
        )
    yield


@contextmanager
def inject_stalls(lab):
    """Suspend the server for up to 400 ms at a time, as CPU-bound work on its event loop would."""
    is_finished, generator = threading.Event(), random.Random(0)

    def stall_repeatedly():
        while not is_finished.wait(generator.uniform(0.05, 0.4)):
            lab.process.send_signal(signal.SIGSTOP)
            time.sleep(generator.uniform(0.01, 0.4))
            lab.process.send_signal(signal.SIGCONT)

    (thread := threading.Thread(target=stall_repeatedly)).start()
    try:
        yield
    finally:
        is_finished.set()
        thread.join()


def measure_errors(lab, scenario_name):
    session, errors = lab.api.create_session(*[{"model_name": "paced:fast-0"}] * PANE_COUNT), []
    for _ in range(PROMPT_COUNT):
        lab.api.run_prompt(session, "Count.")
        errors += (compute_errors(lab.api.get_last_message(chat)) for chat in session["chats"])
    print(f"{scenario_name}, {len(errors)} answers")
    for name in errors[0]:
        values = [error[name] for error in errors if error[name] is not None] or [0]
        print(
            f"  {name}: median error {statistics.median(values):+.2f}%, "
            f"worst {max(values, key=abs):+.2f}%, "
            f"{sum(error[name] is None for error in errors)} null"
        )


def main():
    scenarios = {
        "Idle": nullcontext,
        "With stalls": inject_stalls,
        f"Beside {SLOW_STREAM_COUNT} slow streams": run_slow_streams,
    }
    with run_paced_provider() as base_url, tempfile.TemporaryDirectory() as directory:
        lab = Lab(Path(directory, "data"), settings=SETTINGS_TEMPLATE.format(base_url))
        lab.start_server()
        try:
            for name, create_load in scenarios.items():
                with create_load(lab):
                    measure_errors(lab, name)
        finally:
            lab.stop_server()


if __name__ == "__main__":
    main()
