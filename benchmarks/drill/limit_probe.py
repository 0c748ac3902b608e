"""Sends requests at the boundary of a limit, and checks their cost and their rejection."""

from contextlib import contextmanager

from abreast.core.limits import MEGABYTE

_MAX_STALL_SECONDS = 0.5
_REJECTION_MARGIN_SECONDS = 1
"""Added to the within-limit request's time, since some limits trigger only at the end of a file."""
_BASE_MEMORY_MEGABYTES = 50
_MEMORY_FACTOR = 8
"""The allowed memory growth, as a multiple of the payload size."""


class LimitProbe:
    def __init__(self, scenario, lab, meter):
        self.scenario, self.lab, self.api, self._meter = scenario, lab, lab.api, meter
        self.model = scenario.mock_provider.add_model(self._discard_request)
        self._within_limit_seconds = 0

    def _discard_request(self, request):
        request.clear()
        return ["Read it"]

    def create_session(self, chats, **fields):
        return self.api.create_session(*[{"model_name": self.model.name, **fields}] * chats)

    def run_prompt(self, session, content, **fields):
        """Send a prompt and return the data of its `done` events."""
        return [
            event.data
            for event in self.api.run_prompt(session, content, **fields)
            if event.name == "done"
        ]

    def expect_complete_answers(self, session, content, **fields):
        done_events = self.run_prompt(session, content, **fields)
        self.scenario.check_condition(
            {event["status"] for event in done_events} == {"complete"},
            f"Expected complete answers, got {done_events}",
        )

    @contextmanager
    def measure_within_limit(self, label, size=0):
        """Check the cost of the block. `size` is the payload size that it must buffer, in bytes."""
        with self._meter.measure_cost() as cost:
            yield
        self._within_limit_seconds = cost.seconds
        self._check_cost(label, cost, size)

    def expect_rejection(self, label, method, path, expected_text, size=0, *, api=None, **request):
        with self._meter.measure_cost() as cost:
            response = (api or self.api).request(method, path, **request)
        self._check_rejection(label, response.status_code, response.text, expected_text, cost, size)

    def expect_early_rejection(self, label, path, size, expected_text):
        """Check that a `Content-Length` of `size` is rejected before the body is sent."""
        with self._meter.measure_cost() as cost:
            status, text = self.lab.send_upload_headers(path, size)
        self._check_rejection(label, status, text, expected_text, cost, 0)

    def _check_rejection(self, label, status, text, expected_text, cost, size):
        self._check_cost(f"{label}: {status}", cost, size)
        is_valid_rejection = 400 <= status < 500 and expected_text in text and '"detail"' in text
        self.scenario.check_condition(
            is_valid_rejection,
            f"{label}: expected a 4xx containing {expected_text!r}: {text[:300]}",
        )
        max_seconds = _REJECTION_MARGIN_SECONDS + self._within_limit_seconds
        self.scenario.check_condition(
            cost.seconds < max_seconds, f"{label}: rejection exceeded {max_seconds:.1f} s"
        )

    def _check_cost(self, label, cost, size):
        self.scenario.notes.append(f"{label:<58} {cost}")
        max_megabytes = _BASE_MEMORY_MEGABYTES + _MEMORY_FACTOR * size / MEGABYTE
        self.scenario.check_condition(
            cost.megabytes <= max_megabytes,
            f"{label}: memory growth exceeded {max_megabytes:.0f} MB",
        )
        self.scenario.check_condition(
            cost.stall_seconds < _MAX_STALL_SECONDS,
            f"{label}: stall exceeded {_MAX_STALL_SECONDS} s",
        )
