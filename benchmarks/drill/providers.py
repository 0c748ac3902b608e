"""Injects disconnects, malformed JSON, stalls and 503s into one pane. Others must complete."""

from benchmarks.drill.answers import FAULT_COUNT, FLAKY
from benchmarks.drill.load import TIMEOUT_SECONDS
from tests.support.waiting import wait_until


def run_provider_scenario(scenario, lab):
    with scenario.run_load(lab, flaky=1, clients=FAULT_COUNT) as load:
        load.wait_for_prompts(1 if scenario.short else 3 * FAULT_COUNT)
    error_events = [event for event in load.client_log.done_events if event.status == "error"]
    scenario.check_condition(
        len(error_events) >= FAULT_COUNT - 1,
        f"Only {len(error_events)} answers ended with an error",
    )
    # Stalled connections must be closed, because providers bill while they are open.
    flaky_models = [
        model for id_, model in scenario.mock_provider.models.items() if id_.startswith(FLAKY)
    ]
    wait_until(lambda: not any(model.open_streams for model in flaky_models), TIMEOUT_SECONDS)
