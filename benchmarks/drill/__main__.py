"""Runs fault scenarios: `python -m benchmarks.drill [--seed N] [PART ...]`."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.drill import (
    disk,
    fuzz,
    kills,
    limits,
    outages,
    providers,
    silence,
    soak,
    spending,
    viewers,
)
from benchmarks.drill.scenario import CannotRunError, Scenario
from tests.support.mock_provider import MockProvider


def _wrap_with_lab(run_scenario):
    def run_with_lab(scenario):
        with scenario.create_lab() as lab:
            run_scenario(scenario, lab.start_server())

    return run_with_lab


_FAULT_SCENARIOS = {
    "kills": _wrap_with_lab(kills.run_kill_scenario),
    "embedded": _wrap_with_lab(outages.run_embedded_scenario),
    "outside": outages.run_external_scenario,
    "silence": silence.run_silence_scenario,
    "disk": disk.run_disk_scenario,
    "providers": _wrap_with_lab(providers.run_provider_scenario),
    "viewer": _wrap_with_lab(viewers.run_viewer_scenario),
    "spending": spending.run_spending_scenario,
}
_SCENARIOS = _FAULT_SCENARIOS | {
    "limits": limits.run_limits_scenario,
    "fuzz": fuzz.run_fuzz_scenario,
    "soak": soak.run_soak_scenario,
}
_MAX_PRINTED_FAILURES = 10


def _run_scenario(name, seed, short):
    """Run the scenario `name`, print its report, and return whether it had no failures."""
    start_time, mock_provider = time.monotonic(), MockProvider()
    with tempfile.TemporaryDirectory(prefix="abreast-drill-") as directory:
        scenario = Scenario(Path(directory), mock_provider, seed, short)
        try:
            _SCENARIOS[name](scenario)
            status = "FAILED" if scenario.failures else "passed"
        except CannotRunError as error:
            status, scenario.notes = "skipped", [str(error)]
        finally:
            mock_provider.close()
    print(f"{name}: {status} in {time.monotonic() - start_time:.0f} s")
    for line in (*scenario.notes, *scenario.failures[:_MAX_PRINTED_FAILURES]):
        print(f"  {line}", flush=True)
    return not scenario.failures


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.drill")
    parser.add_argument(
        "parts", nargs="*", help=f"any of {', '.join(_SCENARIOS)} (default: the first eight)"
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--short", action="store_true", help="run the test suite's short form")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(_SCENARIOS):
        parser.error(f"Unknown parts: {', '.join(unknown)}")
    passed = [
        _run_scenario(name, arguments.seed, arguments.short)
        for name in arguments.parts or _FAULT_SCENARIOS
    ]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
