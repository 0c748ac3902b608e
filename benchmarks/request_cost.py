"""Measures the CPU time of one request: `python -m benchmarks.request_cost [--profile]`.

The mock provider answers at once, from another process. The reference is a bare aiohttp request.
"""

import asyncio
import cProfile
import gc
import sys
import time

import aiohttp
import uvloop
from pydantic_ai.messages import ModelRequest

from abreast.core.config import ProviderConfig
from abreast.providers.call import ModelCall
from abreast.providers.key_cipher import ApiKeyCipher
from abreast.providers.models import SavedModel, Settings
from abreast.providers.registry import ProviderRegistry
from benchmarks.streams.paced import run_paced_provider

CONCURRENCY, REQUEST_COUNT, ROUND_COUNT = 16, 800, 5
MODELS = {
    "openai-compatible": "instant-0",
    "groq": "llama-3.1-8b-instant",
    "deepseek": "deepseek-chat",
}


class NullListener:
    on_text = on_reasoning = on_phase = staticmethod(lambda _: None)


async def measure_cpu_time(name, send_request):
    async def run_worker():
        for _ in range(REQUEST_COUNT // CONCURRENCY):
            await send_request()

    started_at = time.process_time()
    await send_request()
    first_seconds, round_seconds = time.process_time() - started_at, []
    for _ in range(ROUND_COUNT):
        started_at = time.process_time()
        await asyncio.gather(*(run_worker() for _ in range(CONCURRENCY)))
        round_seconds.append(time.process_time() - started_at)
    microseconds = min(round_seconds) / REQUEST_COUNT * 1e6
    print(f"{name}: {microseconds:.0f} µs a request; the first takes {first_seconds * 1000:.0f} ms")


async def measure_requests(base_url, profile):
    async with aiohttp.ClientSession() as session:

        async def send_bare_request():
            body = {"model": "instant-0", "messages": [{"role": "user", "content": "Hi"}]}
            async with session.post(f"{base_url}/chat/completions", json=body) as response:
                await response.read()

        await measure_cpu_time("Bare aiohttp", send_bare_request)

    configs = {kind: ProviderConfig(kind=kind, base_url=base_url, api_key="k") for kind in MODELS}
    registry, settings = ProviderRegistry(configs, None, ApiKeyCipher("")), Settings(max_tokens=50)
    registry.saved_models["openai-compatible:instant-0"] = SavedModel(input_price=1, output_price=2)
    for kind, model_id in MODELS.items():

        async def send_request(model_name=f"{kind}:{model_id}"):
            call = ModelCall(registry, model_name, settings, background=True)
            await call.stream_response([ModelRequest.user_text_prompt("Hi")], NullListener)
            assert call.get_telemetry().cost_usd

        await measure_cpu_time(kind, send_request)
        if profile:
            with cProfile.Profile() as profiler:
                await measure_cpu_time(f"{kind}, profiled", send_request)
            profiler.print_stats("tottime")
        await registry.model_caches[kind].provider.close()


if __name__ == "__main__":
    gc.set_threshold(20_000)  # As the `abreast` command does.
    with run_paced_provider() as url:
        uvloop.run(measure_requests(url, "--profile" in sys.argv))
