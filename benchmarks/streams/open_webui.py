"""Open WebUI 0.12 on SQLite, tuned for speed, and called with the requests of its own web UI."""

import asyncio
import json
import time
from contextlib import asynccontextmanager
from pathlib import Path
from uuid import uuid4

import socketio

from benchmarks.streams.server import Server

_ADMIN_CREDENTIALS = {"email": "admin@example.com", "password": "a-benchmark"}
_DISABLED_SETTINGS = (
    # Features that contact other hosts.
    "ENABLE_VERSION_UPDATE_CHECK ENABLE_OLLAMA_API ANONYMIZED_TELEMETRY ENABLE_COMMUNITY_SHARING",
    # Features that make additional model requests.
    "ENABLE_TITLE_GENERATION ENABLE_TAGS_GENERATION ENABLE_FOLLOW_UP_GENERATION",
    # Optional processing.
    "ENABLE_REALTIME_CHAT_SAVE ENABLE_COMPRESSION_MIDDLEWARE UVICORN_WS_PER_MESSAGE_DEFLATE",
    "ENABLE_MEMORIES ENABLE_CODE_INTERPRETER DATABASE_ENABLE_SESSION_SHARING",
)
_ENABLED_SETTINGS = (
    "OFFLINE_MODE DO_NOT_TRACK BYPASS_MODEL_ACCESS_CONTROL",
    "ENABLE_BASE_MODELS_CACHE ENABLE_QUERIES_CACHE ENABLE_ORJSON DATABASE_ENABLE_SQLITE_WAL",
    "ENABLE_CHAT_RESPONSE_STREAM_INPLACE_APPEND",
)
_SETTINGS = {
    **dict.fromkeys(" ".join(_DISABLED_SETTINGS).split(), "false"),
    **dict.fromkeys(" ".join(_ENABLED_SETTINGS).split(), "true"),
    "WEBUI_ADMIN_EMAIL": _ADMIN_CREDENTIALS["email"],
    "WEBUI_ADMIN_PASSWORD": _ADMIN_CREDENTIALS["password"],
    "OPENAI_API_KEY": "none",
    "HF_HUB_OFFLINE": "1",
    "RAG_EMBEDDING_ENGINE": "openai",
    "AUDIO_STT_ENGINE": "web",
    "MODELS_CACHE_TTL": "300",
    "DATABASE_USER_ACTIVE_STATUS_UPDATE_INTERVAL": "300",
    "THREAD_POOL_SIZE": "2000",
    "GLOBAL_LOG_LEVEL": "WARNING",
    "DEFAULT_MODEL_METADATA": json.dumps({"capabilities": {"builtin_tools": False, "usage": True}}),
}


async def _request_json(http, path, body=None):
    async with http.request("POST" if body else "GET", path, json=body) as response:
        return await response.json()


class OpenWebUi(Server):
    name = "Open WebUI"
    user_counts = (3, 5, 6, 7, 8, 10, 12, 15, 18, 20, 25, 30)
    ready_path = "/ready"
    _admin_token = None

    def __init__(self, upstream_url, data_dir, venv):
        super().__init__(upstream_url, data_dir)
        self.install_directories = [venv]

    def build_command(self):
        program = Path(self.install_directories[0], "bin", "open-webui")
        env = {"DATA_DIR": str(self.data_dir), "OPENAI_API_BASE_URL": self.upstream_url}
        address_options = ["--host", "127.0.0.1", "--port", str(self.port)]
        return [program, "serve", *address_options], _SETTINGS | env, self.data_dir

    @asynccontextmanager
    async def open_user(self, models):
        """Create one account per user, because tokens are broadcast to an account's sockets."""
        if self._admin_token is None:
            async with self.create_http_session() as http:
                self._admin_token = (
                    await _request_json(http, "/api/v1/auths/signin", _ADMIN_CREDENTIALS)
                )["token"]
        account = {"name": "A", "email": f"{uuid4().hex}@example.com", "role": "user"}
        async with self.create_http_session(self._admin_token) as http:
            token = (await _request_json(http, "/api/v1/auths/add", _ADMIN_CREDENTIALS | account))[
                "token"
            ]
        socket, auth = socketio.AsyncClient(reconnection=False), {"token": token}
        await socket.connect(
            self.url, auth=auth, transports=["websocket"], socketio_path="/ws/socket.io"
        )
        try:
            await socket.call("user-join", {"auth": auth})
            async with self.create_http_session(token) as http:
                await _request_json(http, "/api/models")
                yield _User(http, socket, models)
        finally:
            await socket.disconnect()


class _User:
    def __init__(self, http, socket, models):
        self._http, self._socket, self._models = http, socket, models
        self._chat_id, self._answer_ids = None, []
        self._events = asyncio.Queue()
        socket.on("events", lambda event: self._events.put_nowait(event))

    async def run_prompt(self, on_text):
        answer_ids = [str(uuid4()) for _ in self._models]
        async with asyncio.TaskGroup() as tasks:  # Tokens may arrive before the HTTP response.
            tasks.create_task(self._submit_prompt(answer_ids))
            pending_ids = set(answer_ids)
            while pending_ids:
                event = await self._events.get()
                id_, data = event.get("message_id"), event["data"].get("data") or {}
                if id_ in pending_ids and not event.get("shared"):
                    if data.get("type") == "response.output_text.delta":
                        on_text(answer_ids.index(id_), data["delta"])
                    elif data.get("done") or data.get("error"):
                        pending_ids.remove(id_)

    async def _submit_prompt(self, answer_ids):
        parent_id = self._answer_ids[-1] if self._answer_ids else None
        prompt = {"id": str(uuid4()), "role": "user", "content": "Count.", "models": self._models}
        message_fields = {
            "parentId": parent_id,
            "childrenIds": answer_ids,
            "timestamp": int(time.time()),
        }
        body = {
            "stream": True,
            "model": self._models[0],
            "id": answer_ids[0],
            "parent_id": parent_id,
            "session_id": self._socket.get_sid(),
            "user_message": prompt | message_fields,
            "message_ids": [
                {"model_id": model, "message_id": answer_ids[pane], "modelIdx": pane}
                for pane, model in enumerate(self._models)
            ],
        }
        if self._chat_id:
            body["chat_id"] = self._chat_id
        response = await _request_json(self._http, "/api/chat/completions", body)
        self._answer_ids += answer_ids
        if not self._chat_id:
            self._chat_id = response["chat_id"]
            join_event = {"chat_id": self._chat_id, "data": {"type": "join"}}
            await self._socket.emit("events:chat", join_event)

    async def list_saved_answers(self, _):
        chat = (await _request_json(self._http, f"/api/v1/chats/{self._chat_id}"))["chat"]
        messages = [chat["history"]["messages"][id_] for id_ in self._answer_ids]
        return [
            (json.dumps(message.get("output") or message.get("content")), None)
            for message in messages
        ]
