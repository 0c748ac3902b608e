"""The Abreast server, with one non-owner account per simulated user."""

import asyncio
import json
import sys
from contextlib import asynccontextmanager
from pathlib import Path
from uuid import uuid4

from abreast.auth.tokens import generate_token, hash_secret
from abreast.auth.users import OWNER
from abreast.core import programs
from abreast.core.config import Config
from abreast.db.pool import open_database
from abreast.live.log import RETENTION_SECONDS
from benchmarks.streams.server import Server, iter_sse_events

_SETTINGS_TEMPLATE = """
[providers.paced]
kind = "openai-compatible"
base_url = "{}"
"""


class Abreast(Server):
    name = "Abreast"
    user_counts = (50, 70, 80, 90, 100, 115, 125, 140, 150, 175, 200)
    history_turns = 0
    """The number of turns to seed in each new user's chats."""

    def __init__(self, upstream_url, data_dir, venv):
        super().__init__(upstream_url, data_dir)
        self._executable = Path(venv or sys.prefix, "bin", "abreast")
        self.install_directories = [
            venv or sys.prefix,
            programs.ensure_installed(programs.POSTGRESQL).parent,
        ]
        (data_dir / "abreast.toml").write_text(_SETTINGS_TEMPLATE.format(upstream_url))

    def build_command(self):
        options = ["--data-dir", self.data_dir, "--port", str(self.port)]
        # Seeding a long chat would exceed the default rate limit.
        env = {"ABREAST_PROMPTS_PER_MINUTE": "100000"}
        return [self._executable, "serve", *options, "--no-browser"], env, self.data_dir

    async def _create_user_token(self):
        """Create a user like `abreast users add`, without a subprocess. Return its token."""
        token = generate_token()
        async with (
            open_database(Config(), self.data_dir) as database,
            database.open_user_transaction(OWNER.id) as db,
        ):
            await db.execute(
                "select abreast.add_user($1, $2)", f"{uuid4()}@example.com", hash_secret(token)
            )
        return token

    @asynccontextmanager
    async def open_user(self, models):
        settings = {"history_messages": 10} if self.history_turns else {}
        chats = [{"model_name": f"paced:{model}", "settings": settings} for model in models]
        async with self.create_http_session(await self._create_user_token()) as http:
            async with http.post("/api/sessions", json={"chats": chats}) as response:
                user = _User(http, await response.json())
            for _ in range(self.history_turns):
                await user.run_prompt(lambda *_: None)
            if self.history_turns:  # Wait for the seeded turns' buffered events to expire.
                await asyncio.sleep(RETENTION_SECONDS + 1)
            yield user


class _User:
    def __init__(self, http, session):
        self._http, self._prompts_path = http, f"/api/sessions/{session['id']}/prompts"
        self._chat_ids = [chat["id"] for chat in session["chats"]]

    async def run_prompt(self, on_text):
        headers = {"accept": "text/event-stream"}
        async with self._http.post(
            self._prompts_path, json={"content": "Count."}, headers=headers
        ) as response:
            async for name, data in iter_sse_events(response):
                if name == b"text":
                    event = json.loads(data)
                    on_text(self._chat_ids.index(event["chat_id"]), event["delta"])

    async def list_saved_answers(self, turn_count):
        answers = []
        for chat_id in self._chat_ids:
            async with self._http.get(
                f"/api/chats/{chat_id}/messages?limit={2 * turn_count}"
            ) as response:
                messages = (await response.json())["items"]
            answers += [
                (message["content"], message["telemetry"]["ttft_ms"]) for message in messages[1::2]
            ]
        return answers
