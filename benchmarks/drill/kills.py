"""Sends SIGKILL to the server at random times, during streaming and during startup."""

import random
import time

from benchmarks.drill.paused_answer import PausedAnswer

_STARTUP_KILL_FRACTION = 0.25
_MAX_UPTIME_SECONDS = 2
# Warm up before every third kill. On a slow machine, the others all hit the first requests.
_WARM_UP_INTERVAL = 3


def run_kill_scenario(scenario, lab):
    rng, kill_count = random.Random(scenario.seed), 3 if scenario.short else 50
    startup_kill_indexes = rng.sample(
        range(2, kill_count), round(kill_count * _STARTUP_KILL_FRACTION)
    )
    with scenario.run_load(lab, killed=True) as load:
        paused_answer, startup_seconds = PausedAnswer(scenario, lab), 0
        lab.kill_server()
        for kill_index in range(1, kill_count):
            delay_fraction, start_time = rng.random(), time.monotonic()
            if kill_index in startup_kill_indexes:
                lab.spawn_server()
                time.sleep(delay_fraction * startup_seconds)
            else:
                lab.start_server()
                startup_seconds = time.monotonic() - start_time
                if kill_index % _WARM_UP_INTERVAL == 0:
                    load.wait_for_prompts()
                time.sleep(delay_fraction * _MAX_UPTIME_SECONDS)
            lab.kill_server()
        lab.start_server()
        paused_answer.expect_state("interrupted", PausedAnswer.PREFIX)
        paused_answer.finish_stream()
        paused_answer.retry_prompt()
        paused_answer.expect_complete()
        load.wait_for_prompts()
    scenario.notes.insert(0, f"{kill_count} kills, {len(startup_kill_indexes)} during startup")
