"""Shared setup and result collection for fault scenarios."""

from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.drill import answers
from benchmarks.drill.invariants import find_violations, read_snapshot
from benchmarks.drill.load import Load
from tests.support.lab import Lab
from tests.support.mock_provider import MockProvider


class CannotRunError(Exception):
    """This machine does not meet a scenario's requirements."""


@dataclass
class Scenario:
    """The state of one scenario run, with measurements in `notes` and errors in `failures`."""

    directory: Path
    mock_provider: MockProvider
    seed: int = 1
    short: bool = False
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def check_condition(self, condition, message):
        if not condition:
            self.failures.append(message)

    @contextmanager
    def create_lab(self, name="data", settings="", **options):
        """Yield a lab without starting its server. A traceback in its log is a failure."""
        settings += "\n" + answers.build_flaky_provider_settings(self.mock_provider)
        lab = Lab(self.directory / name, self.mock_provider, settings, **options)
        lab.log_path = self.directory / f"{Path(name).name}.log"
        try:
            yield lab
        finally:
            lab.stop_server()
        before, marker, after = lab.log_path.read_text().partition("Traceback")
        self.check_condition(
            not marker, f"The server logged: {before[-200:]}{marker}{after[:6000]}"
        )

    @contextmanager
    def run_load(self, lab, *, flaky=0, killed=False, **options):
        """Run clients during the block, and check the invariants on exit."""
        models = answers.add_models(self.mock_provider, 3 - flaky, flaky)
        options.setdefault("clients", 3 if self.short else 6)
        with Load(lab, models, self.seed, **options).run_clients() as load:
            yield load
        snapshot = read_snapshot(lab, lab.env.get("ABREAST_DATABASE_URL"))
        self.failures += find_violations(load.client_log, snapshot, killed=killed)
        status_counts = Counter(
            {event.message_id: event.status for event in load.client_log.done_events}.values()
        )
        self.notes.append(
            f"{len(load.client_log.prompts):,} prompts, "
            f"{sum(prompt.resent for prompt in load.client_log.prompts)} of them resent; answers: "
            + ", ".join(f"{count:,} {status}" for status, count in status_counts.most_common())
        )
