import asyncio
import socket
import threading

from aiohttp import web


class BackgroundServer:
    """Serves an aiohttp application on a loopback port, in a background thread."""

    def __init__(self, app, path=""):
        listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}{path}"
        self._loop = asyncio.new_event_loop()
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._run_coroutine(self._runner.setup())
        self._run_coroutine(web.SockSite(self._runner, listener).start())

    def close(self):
        self._run_coroutine(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _run_coroutine(self, coroutine):
        asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()
