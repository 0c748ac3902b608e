"""Benchmarks Abreast's overhead per tool call: python -m benchmarks.tool_calls

A mock model calls a tool on a real MCP server at every step. The overhead is the interval between
consecutive model requests minus the tool's duration. It includes the mock's response, saving the
step, and building the next request.
"""

import statistics
import time
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.agents import ToolCall, add_agent_model, build_notes_settings, build_tool_chat
from tests.support.lab import Lab
from tests.support.mock_provider import MockProvider

STEP_COUNT = 8
ANSWER_COUNT = 25


def measure_overheads_ms(api, mock_provider, result_length):
    calls = [
        ToolCall("repeat", {"text": str(n), "times": result_length}) for n in range(STEP_COUNT)
    ]
    model, request_times = add_agent_model(mock_provider, *calls), []
    script = model.script
    model.script = lambda body: request_times.append(time.perf_counter()) or script(body)
    session = api.create_session(build_tool_chat(model))
    api.run_prompt(session, "Go")
    invocations = api.get_last_message(session["chats"][0])["tool_invocations"]
    assert [call["state"] for call in invocations] == ["result"] * STEP_COUNT
    intervals_ms = (1000 * (after - before) for before, after in pairwise(request_times))
    return [
        interval - call["duration_ms"]
        for interval, call in zip(intervals_ms, invocations, strict=True)
    ]


def main():
    mock_provider = MockProvider()
    with TemporaryDirectory() as directory:
        lab = Lab(
            Path(directory, "data"), mock_provider, build_notes_settings(directory)
        ).start_server()
        try:
            measure_overheads_ms(lab.api, mock_provider, 1)  # Starts the MCP server.
            for length in (100, 5_000, 50_000):
                overheads_ms = [
                    overhead
                    for _ in range(ANSWER_COUNT)
                    for overhead in measure_overheads_ms(lab.api, mock_provider, length)
                ]
                median, p95 = (
                    statistics.median(overheads_ms),
                    statistics.quantiles(overheads_ms, n=20)[-1],
                )
                print(f"Results of {length:>6,} characters: {median:.1f} ms, p95 {p95:.1f}")
        finally:
            lab.stop_server()


if __name__ == "__main__":
    main()
