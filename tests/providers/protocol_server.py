"""A loopback server that mocks every provider. The request path selects the protocol."""

import asyncio
import socket
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from uuid import uuid4

from aiohttp import web

from tests.providers import protocols
from tests.support.mock_provider import Gate

API_KEY = "sk-test-0123456789abcdef"
PROTOCOLS = {
    "/chat/completions": protocols.encode_chat_completions,
    "/responses": protocols.encode_responses,
    "/messages": protocols.encode_anthropic_messages,
    ":streamGenerateContent": protocols.encode_gemini,
    "/api/chat": protocols.encode_ollama,
}


@dataclass
class HttpResponse:
    code: int
    body: object
    headers: dict = field(default_factory=dict)


class Disconnect:
    """A step that closes the connection."""


@dataclass
class Request:
    url: str
    headers: Mapping
    body: dict


@dataclass
class Script:
    """The responses to a model's requests, in order. The last one repeats.

    Each is an `HttpResponse` or a list of steps: an `Answer`, bytes, a delay in seconds, a `Gate`
    or a `Disconnect`.
    """

    id: str
    replies: list
    requests: list = field(default_factory=list)
    open_streams: int = 0
    current_step: object = None


class ProtocolServer:
    def __init__(self):
        self.scripts = {}
        self.model_lists = {}
        """By provider name: any delays or gates, then the response to a model list request."""
        self.list_requests = []
        listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self._loop = asyncio.new_event_loop()
        app = web.Application(client_max_size=2**28)
        app.router.add_get("/{provider}/{path:.*}", self._list_models)
        app.router.add_post("/{provider}/api/show", self._show_model)
        app.router.add_post("/{provider}/{path:.*}", self._handle_completion)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        self._loop.run_until_complete(self._runner.setup())
        self._loop.run_until_complete(web.SockSite(self._runner, listener).start())
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def add_script(self, *replies, id=None):
        replies = [
            reply if isinstance(reply, list | HttpResponse) else [reply] for reply in replies
        ]
        script = Script(id or f"m-{uuid4().hex[:8]}", replies or [[protocols.Answer()]])
        self.scripts[script.id.split("/")[-1]] = script
        return script

    def build_config(self, kind, name=None, **fields):
        return {
            "kind": kind,
            "base_url": f"{self.url}/{name or kind}",
            "api_key": API_KEY,
            **fields,
        }

    def close(self):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _list_models(self, request):
        self.list_requests.append(Request(str(request.url), request.headers, {}))
        *steps, reply = self.model_lists.get(
            request.match_info["provider"], [{"data": [], "models": []}]
        )
        for step in steps:
            await _wait_for_step(step)
        return _build_response(
            reply if isinstance(reply, HttpResponse) else HttpResponse(200, reply)
        )

    async def _show_model(self, request):
        is_plain = (await request.json())["model"].startswith("plain")
        model_info = {"general.architecture": "llama", "llama.context_length": 131072}
        capabilities = ["completion"] + ([] if is_plain else ["tools", "thinking", "vision"])
        return web.json_response({"model_info": model_info, "capabilities": capabilities})

    async def _handle_completion(self, request):
        body = await request.json()
        script = self.scripts[(body.get("model") or request.path).split("/")[-1].split(":")[0]]
        reply = script.replies[min(len(script.requests), len(script.replies) - 1)]
        script.requests.append(Request(str(request.url), request.headers, body))
        if isinstance(reply, HttpResponse):
            return _build_response(reply)
        encode_answer = next(
            encoder for suffix, encoder in PROTOCOLS.items() if request.path.endswith(suffix)
        )
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        script.open_streams += 1
        try:
            await response.prepare(request)
            for step in reply:
                script.current_step = step
                if isinstance(step, bytes):
                    await response.write(step)
                elif isinstance(step, protocols.Answer):
                    await response.write(b"".join(encode_answer(step)))
                elif isinstance(step, Disconnect):
                    request.transport.close()
                else:
                    await _wait_for_step(step)
        finally:
            script.open_streams -= 1
        return response


def _build_response(http_response):
    if isinstance(http_response.body, str):
        return web.Response(
            text=http_response.body, status=http_response.code, headers=http_response.headers
        )
    return web.json_response(
        http_response.body, status=http_response.code, headers=http_response.headers
    )


async def _wait_for_step(step):
    if isinstance(step, Gate):
        while not step.is_set():  # noqa: ASYNC110 - it is set from the test's thread
            await asyncio.sleep(0.005)
    else:
        await asyncio.sleep(step)
