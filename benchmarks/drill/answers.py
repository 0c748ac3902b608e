"""Mock answers, derived deterministically from the prompt so that the checker can verify them."""

import random

from tests.support.mock_provider import Disconnect, ErrorResponse

STEADY, FLAKY = "steady", "flaky"
_STALL_SECONDS = 86_400
_FAULTS = {
    "none": lambda steps: steps,
    "disconnect": lambda steps: [*steps[: len(steps) // 2], Disconnect()],
    "malformed_json": lambda steps: [*steps[: len(steps) // 2], b'data: {"choices": [\n\n'],
    "mid_stream_stall": lambda steps: [*steps[: len(steps) // 2], _STALL_SECONDS],
    "no_output": lambda _: [_STALL_SECONDS],
    "http_503": lambda _: [ErrorResponse(503, "Overloaded", {"retry-after": "0.05"})],
}
FAULT_COUNT = len(_FAULTS)


def generate_tokens(prompt, model_id):
    """Return the answer's tokens. Multibyte characters and surrogate pairs expose offset errors."""
    rng = random.Random(f"{prompt} {model_id}")
    token_count = rng.choice(
        [4, 10, 20, 60]
    )  # 60 tokens take longer than the progress save interval.
    return [f"{rng.choice('aé語🙂')}{n}-{rng.randrange(999)} " for n in range(token_count)]


def add_models(mock_provider, steady, flaky):
    """Register `steady` reliable and `flaky` fault-injecting models, and return their names.

    Flaky models use a provider with a short timeout.
    """
    model_ids = [f"{STEADY}-{n}" for n in range(steady)] + [f"{FLAKY}-{n}" for n in range(flaky)]
    for model_id in model_ids:
        mock_provider.add_model(_build_steps, id=model_id)
    return [
        f"{FLAKY if model_id.startswith(FLAKY) else 'test'}:{model_id}" for model_id in model_ids
    ]


def build_flaky_provider_settings(mock_provider):
    url = mock_provider.url
    return f'[providers.{FLAKY}]\nkind="openai-compatible"\nbase_url="{url}"\ntimeout=0.5'


def _build_steps(request):
    prompt, model_id = request["messages"][-1]["content"], request["model"]
    steps = [step for token in generate_tokens(prompt, model_id) for step in (0.025, token)]
    if model_id.startswith(FLAKY):
        # Each prompt starts with its index, so consecutive prompts cycle through `_FAULTS`.
        return list(_FAULTS.values())[int(prompt.split()[0]) % FAULT_COUNT](steps)
    return steps
