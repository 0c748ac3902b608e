"""A finished request must free its prompt at once, without the cyclic garbage collector."""

import gc
import weakref

import pytest
from pydantic_ai.messages import BinaryContent, ModelRequest, UserPromptPart

from abreast.providers import large_payloads
from tests.providers.protocol_server import Disconnect, HttpResponse
from tests.providers.protocols import Answer
from tests.support.mock_provider import Gate
from tests.support.waiting import wait_until

REPLIES = {
    "answer": [Answer()],
    "empty": [Answer(text=[])],
    "rejection": HttpResponse(400, {"error": "No"}),
    "disconnection": [Disconnect()],
    "cancellation": [Gate()],
}


@pytest.fixture
def _disable_garbage_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.usefixtures("_disable_garbage_collector")
@pytest.mark.parametrize("outcome", REPLIES)
@pytest.mark.parametrize(
    ("kind", "has_file"),
    [
        ("vllm", False),
        *((kind, True) for kind in ("vllm", "openai", "anthropic", "gemini", "ollama")),
    ],
)
def test_request_frees_its_prompt_and_listener(
    create_caller, protocol_server, kind, outcome, has_file
):
    caller = create_caller(**{kind: protocol_server.build_config(kind)})
    script = protocol_server.add_script(REPLIES[outcome])
    image = BinaryContent(bytes(300_000), media_type="image/png")
    part = UserPromptPart([image] if has_file else "a" * 300_000)
    earlier_payload_ids = set(large_payloads._payloads_by_value_id)
    recorder = caller.create_call(kind, script)
    references = [weakref.ref(value) for value in (image, part, recorder)]
    future = caller.submit_coroutine(recorder.run_step([ModelRequest([part])]))
    if outcome == "cancellation":
        wait_until(lambda: script.open_streams)
        future.cancel()
    wait_until(future.done)
    del image, part, recorder, future
    wait_until(lambda: not any(reference() for reference in references), 5)
    wait_until(lambda: set(large_payloads._payloads_by_value_id) <= earlier_payload_ids, 5)
