"""A minimal chat route on Vercel's AI SDK, without authentication or persistence."""

import asyncio
import json
from contextlib import asynccontextmanager
from types import SimpleNamespace

from benchmarks.streams.server import Server, iter_sse_events

_SERVER_SCRIPT = """
import http from "node:http";
import * as body from "node:stream/consumers";
import * as compatible from "@ai-sdk/openai-compatible";
import * as ai from "ai";

const models = compatible.createOpenAICompatible({
  name: "paced", baseURL: process.env.UPSTREAM, includeUsage: true,
});
const server = http.createServer();
server.on("request", async (request, response) => {
  if (request.method === "GET") return response.end();
  const payload = await body.json(request);
  const answer = ai.streamText({ model: models(payload.model), prompt: payload.prompt });
  answer.pipeUIMessageStreamToResponse(response);
});
server.listen(process.env.PORT, "127.0.0.1");
"""


class AiSdk(Server):
    name = "AI SDK"
    user_counts = (10, 15, 20, 25, 30, 35, 40, 50)
    persists_answers = False

    def __init__(self, upstream_url, data_dir, install_directory):
        super().__init__(upstream_url, data_dir)
        self.install_directories = [install_directory]

    def build_command(self):
        env = {"UPSTREAM": self.upstream_url, "PORT": str(self.port)}
        return (
            ["node", "--input-type=module", "--eval", _SERVER_SCRIPT],
            env,
            self.install_directories[0],
        )

    @asynccontextmanager
    async def open_user(self, models):
        async def stream_answer(pane, on_text):
            async with http.post("/", json={"model": models[pane], "prompt": "Count."}) as response:
                async for _, data in iter_sse_events(response):
                    if data.startswith(b'{"type":"text-delta"'):
                        on_text(pane, json.loads(data)["delta"])

        async def run_prompt(on_text):
            await asyncio.gather(*(stream_answer(pane, on_text) for pane in range(len(models))))

        async with self.create_http_session() as http:
            yield SimpleNamespace(run_prompt=run_prompt)
