"""A scriptable mock of an OpenAI-compatible server, served on a loopback port."""

import asyncio
import json
import threading
from dataclasses import dataclass, field
from uuid import uuid4

from aiohttp import web

from tests.support.background_server import BackgroundServer


class Gate(threading.Event):
    """A step that blocks the response until the test calls `set()`."""


@dataclass
class ErrorResponse:
    """As a script's first step, returns an HTTP error instead of a stream."""

    status: int
    message: str
    headers: dict = field(default_factory=dict)


class Disconnect:
    """A step that aborts the connection."""


class DisconnectBeforeHeaders:
    """As a script's first step, aborts the connection before any response."""


def encode_chunk(delta=None, finish_reason=None, **fields):
    choices = [{"index": 0, "delta": delta or {}, "finish_reason": finish_reason}]
    body = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    return f"data: {json.dumps(body | {'choices': choices} | fields)}\n\n".encode()


@dataclass
class MockModel:
    """A model whose `script` is a sequence of steps, or a function from the request body to one.

    A step is text, raw bytes, a delay in seconds, a callback, a `Gate`, a `Disconnect` or an
    `ErrorResponse`.
    """

    script: object
    id: str
    finish: bool = True
    requests: list = field(default_factory=list)
    open_streams: int = 0

    @property
    def name(self):
        return f"test:{self.id}"

    def get_request_messages(self, index=-1):
        """Return the messages of the request at `index`, as (role, content) pairs."""
        return [
            (message["role"], message["content"]) for message in self.requests[index]["messages"]
        ]


class MockProvider(BackgroundServer):
    def __init__(self):
        self.models = {}
        app = web.Application(client_max_size=2**29)
        app.router.add_post("/v1/chat/completions", self._handle_completion)
        app.router.add_get("/v1/models", self._list_models)
        super().__init__(app, "/v1")

    def add_model(self, *steps, id=None, finish=True):
        """Register a model. With `finish=False`, the script must end the stream itself."""
        script = steps[0] if steps and callable(steps[0]) else steps
        model = MockModel(script, id or f"model-{uuid4().hex[:8]}", finish)
        self.models[model.id] = model
        return model

    def add_counting_model(self, label):
        """Register a model that answers `{label}1`, then `{label}2`, and so on."""
        model = self.add_model(lambda _: [f"{label}{len(model.requests)}"])
        return model

    async def _list_models(self, _):
        rows = [{"id": id, "object": "model", "created": 1, "owned_by": "t"} for id in self.models]
        return web.json_response({"object": "list", "data": rows})

    async def _handle_completion(self, request):
        body = await request.json()
        model = self.models.get(body["model"]) or MockModel(
            [ErrorResponse(404, "No such model")], ""
        )
        model.requests.append(body)
        steps = list(model.script(body) if callable(model.script) else model.script)
        if steps and isinstance(error_response := steps[0], ErrorResponse):
            error = {"error": {"message": error_response.message}}
            return web.json_response(
                error, status=error_response.status, headers=error_response.headers
            )
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        if steps and isinstance(steps[0], DisconnectBeforeHeaders):
            request.transport.abort()
            return response
        model.open_streams += 1
        try:
            await response.prepare(request)
            for step in steps:
                if isinstance(step, Disconnect):
                    request.transport.abort()
                    return response
                await _run_step(step, response)
            if model.finish:
                token_count = sum(isinstance(step, str) for step in steps)
                usage = {
                    "prompt_tokens": 7,
                    "completion_tokens": token_count,
                    "total_tokens": 7 + token_count,
                }
                await response.write(
                    encode_chunk(finish_reason="stop", usage=usage) + b"data: [DONE]\n\n"
                )
        except ConnectionResetError:  # The client cancelled the request.
            pass
        finally:
            model.open_streams -= 1
        return response


async def _run_step(step, response):
    if isinstance(step, Gate):
        while not step.is_set():  # noqa: ASYNC110 - it is set from the test's thread
            await asyncio.sleep(0.005)
    elif callable(step):
        step()
    elif isinstance(step, int | float):
        await asyncio.sleep(step)
    else:
        await response.write(encode_chunk({"content": step}) if isinstance(step, str) else step)
