import asyncio
import threading
from dataclasses import dataclass, field

import pytest
from pydantic_ai.messages import ModelRequest

from abreast.core.config import ProviderConfig
from abreast.core.errors import AbreastError
from abreast.providers.call import ModelCall
from abreast.providers.connections import load_kinds
from abreast.providers.key_cipher import ApiKeyCipher
from abreast.providers.models import Settings
from abreast.providers.registry import ProviderRegistry
from tests.providers.protocol_server import ProtocolServer


@dataclass
class CallRecorder:
    """A stream listener that records a call's output and its response or error."""

    call: ModelCall
    text: str = ""
    reasoning: str = ""
    phases: list = field(default_factory=list)
    response: object = None
    error: str | None = None
    error_type: type | None = None

    def on_text(self, delta):
        self.text += delta

    def on_reasoning(self, delta):
        self.reasoning += delta

    def on_phase(self, phase):
        self.phases.append(phase.phase)

    @property
    def telemetry(self):
        return self.call.get_telemetry()

    @property
    def tool_calls(self):
        return [(call.tool_name, call.args_as_dict()) for call in self.response.tool_calls]

    async def run_step(self, messages="Hi", tools=()):
        if isinstance(messages, str):
            messages = [ModelRequest.user_text_prompt(messages)]
        try:
            self.response = await self.call.stream_response(messages, self, tools)
        except AbreastError as error:
            self.error, self.error_type = str(error), type(error)
        return self


class ModelCaller:
    """Calls models as a turn does, on a separate thread: Playwright owns this thread's loop."""

    def __init__(self, configs, create_loop=asyncio.new_event_loop):
        configs = {name: ProviderConfig(**config) for name, config in configs.items()}
        self.registry = ProviderRegistry(configs, None, ApiKeyCipher(""))
        self._loop = create_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def submit_coroutine(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def create_call(self, provider, script, *, user_id=None, background=False, **settings):
        model_id = getattr(script, "id", script)
        if provider == "openrouter" and "/" not in model_id:
            model_id = f"maker/{model_id}"
        model_name = f"{provider}:{model_id}"
        return CallRecorder(
            ModelCall(
                self.registry, model_name, Settings(**settings), user_id, background=background
            )
        )

    def call_model(self, provider, script, messages="Hi", tools=(), **settings):
        return self.submit_coroutine(
            self.create_call(provider, script, **settings).run_step(messages, tools)
        ).result()

    def close(self):
        for model_cache in self.registry.model_caches.values():
            self.submit_coroutine(model_cache.provider.close()).result()
        self._loop.call_soon_threadsafe(self._loop.stop)


@pytest.fixture(scope="session")
def protocol_server():
    server = ProtocolServer()
    yield server
    server.close()


@pytest.fixture(scope="session")
def caller(protocol_server):
    """A caller with one provider per built-in remote kind, named after it, on the mock server."""
    caller = ModelCaller(
        {kind: protocol_server.build_config(kind) for kind in load_kinds() if kind != "local"}
    )
    yield caller
    caller.close()


@pytest.fixture
def create_caller():
    callers = []
    yield lambda **configs: callers.append(ModelCaller(configs)) or callers[-1]
    for caller in callers:
        caller.close()
