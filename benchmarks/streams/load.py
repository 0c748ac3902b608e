"""Load generator: concurrent users each send consecutive prompts to four models."""

import asyncio
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field

import numpy as np
import psutil

from benchmarks.streams.paced import (
    PACES,
    PANE_COUNT,
    PROVIDER_TTFT_PATTERN,
    TOKEN_PATTERN,
    get_monotonic_microseconds,
    list_model_ids,
)

_RAMP_UP_SECONDS = 2
_MAX_TTFT_OVERHEAD_MS, _MAX_TOKEN_DELAY_MS = 250, 150


@dataclass
class LoadResult:
    stream_count: int
    ttft_overheads_ms: list = field(default_factory=list)
    token_delays_ms: list = field(default_factory=list)
    saved_ttft_errors_ms: list = field(default_factory=list)
    incomplete_count: int = 0
    """The number of streamed or saved answers whose token sequence is incomplete."""
    cpu_us_per_token: float = 0

    @property
    def is_sustained(self):
        return (
            not self.incomplete_count
            and np.percentile(self.ttft_overheads_ms, 99) <= _MAX_TTFT_OVERHEAD_MS
            and np.percentile(self.token_delays_ms, 99) <= _MAX_TOKEN_DELAY_MS
        )

    def __str__(self):
        def format_percentiles(values):
            return "p50 {:.1f} ms, p99 {:.1f} ms".format(*np.percentile(values, [50, 99]))

        errors = self.saved_ttft_errors_ms
        return (
            f"{self.stream_count} streams, "
            f"{'sustained' if self.is_sustained else 'not sustained'}: "
            f"TTFT overhead {format_percentiles(self.ttft_overheads_ms)}, "
            f"token delay {format_percentiles(self.token_delays_ms)}, "
            f"{self.cpu_us_per_token:.0f} µs per token, {self.incomplete_count} incomplete"
            + (f", saved TTFT error {format_percentiles(errors)}" if errors else "")
        )


def list_process_tree(process):
    return [process, *process.children(recursive=True)]


def _get_tree_cpu_seconds(process):
    seconds = 0
    for member in list_process_tree(process):
        with suppress(psutil.NoSuchProcess):  # Counted in the parent's `children_*` times.
            times = member.cpu_times()
            seconds += times.user + times.system + times.children_user + times.children_system
    return seconds


def _is_complete(text, pace):
    return [int(token_index) for token_index, _ in TOKEN_PATTERN.findall(text)] == list(
        range(pace.token_count)
    )


def _evaluate_turn(send_time, deltas_by_pane, pace, result):
    """Add one turn's metrics to `result`. Runs after the load, to keep client CPU usage low."""
    for deltas in deltas_by_pane:
        result.incomplete_count += not _is_complete("".join(delta for _, delta in deltas), pace)
        result.ttft_overheads_ms += [
            (receive_time - send_time) / 1000 - pace.first_token_seconds * 1000
            for receive_time, _ in deltas[:1]
        ]
        result.token_delays_ms += [
            (receive_time - int(emit_time)) / 1000
            for receive_time, delta in deltas
            for _, emit_time in TOKEN_PATTERN.findall(delta)
        ]


async def run_load(server, user_count, pace_name="steady", turn_count=2, pause_seconds=0):
    pace, result, recorded_turns = PACES[pace_name], LoadResult(user_count * PANE_COUNT), []

    async def run_user(user, delay):
        await asyncio.sleep(delay)
        for _ in range(turn_count):
            deltas_by_pane, send_time = (
                [[] for _ in range(PANE_COUNT)],
                get_monotonic_microseconds(),
            )
            recorded_turns.append((send_time, deltas_by_pane))
            await user.run_prompt(
                lambda pane, text, deltas_by_pane=deltas_by_pane: deltas_by_pane[pane].append(
                    (get_monotonic_microseconds(), text)
                )
            )
            await asyncio.sleep(pause_seconds)

    async with AsyncExitStack() as stack:
        models = list_model_ids(pace_name)
        users = [
            await stack.enter_async_context(server.open_user(models)) for _ in range(user_count)
        ]
        initial_cpu_seconds = _get_tree_cpu_seconds(server.process)
        await asyncio.gather(
            *(run_user(user, _RAMP_UP_SECONDS * n / user_count) for n, user in enumerate(users))
        )
        token_count = result.stream_count * turn_count * pace.token_count
        result.cpu_us_per_token = (
            (_get_tree_cpu_seconds(server.process) - initial_cpu_seconds) * 1e6 / token_count
        )
        for user in users if server.persists_answers else ():
            answers = await user.list_saved_answers(turn_count)
            result.incomplete_count += turn_count * PANE_COUNT - sum(
                _is_complete(text, pace) for text, _ in answers
            )
            result.saved_ttft_errors_ms += [
                ttft_ms - int(PROVIDER_TTFT_PATTERN.search(text)[1]) / 1000
                for text, ttft_ms in answers
                if ttft_ms is not None
            ]
    for send_time, deltas_by_pane in recorded_turns:
        _evaluate_turn(send_time, deltas_by_pane, pace, result)
    return result
