"""An answer paused mid-stream, so that a fault always affects one regardless of timing."""

from contextlib import suppress

from benchmarks.drill.load import CONNECTION_ERRORS, TIMEOUT_SECONDS
from tests.support.mock_provider import Gate
from tests.support.waiting import wait_until


class PausedAnswer:
    PREFIX, FULL_TEXT = "Once ", "Once upon a time"

    def __init__(self, scenario, lab):
        """Start an answer and wait until `PREFIX` is saved."""
        self._scenario, self._lab, self._gate = scenario, lab, Gate()
        suffix = self.FULL_TEXT.removeprefix(self.PREFIX)
        self._model = scenario.mock_provider.add_model(self.PREFIX, self._gate, suffix)
        session = lab.api.create_session(self._model)
        self._prompt = lab.api.submit_prompt(session, "Tell a story")
        self._message_id = self._prompt["answers"][0]["message_id"]
        wait_until(lambda: self._get_state()[1], TIMEOUT_SECONDS)

    def finish_stream(self):
        """Unblock the provider and wait until it has sent the remaining text."""
        self._gate.set()
        wait_until(lambda: not self._model.open_streams, TIMEOUT_SECONDS)

    def retry_prompt(self):
        accepted = self._lab.api.request_json("POST", f"/api/prompts/{self._prompt['id']}/answers")
        self._message_id = accepted["answers"][0]["message_id"]

    def expect_state(self, *expected):
        """Check that (status, content) equals `expected`, once the server is available."""
        actual = self._get_state()
        self._scenario.check_condition(
            actual == expected, f"Expected answer state {expected}, got {actual}"
        )

    def expect_complete(self):
        wait_until(lambda: self._get_state()[0] != "streaming", TIMEOUT_SECONDS)
        self.expect_state("complete", self.FULL_TEXT)

    def _get_state(self):
        def try_request():
            with suppress(*CONNECTION_ERRORS):
                if (
                    response := self._lab.api.get(f"/api/messages/{self._message_id}")
                ).status_code != 503:
                    return response.json()["status"], response.json()["content"]
            return None

        return wait_until(try_request, TIMEOUT_SECONDS)
