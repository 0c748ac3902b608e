"""Mock models that keep their own bills, and the check of the ledger against those bills."""

import json
from collections import Counter
from dataclasses import dataclass
from functools import partial
from uuid import uuid4

from tests.support.mock_provider import encode_chunk

OUTPUT_TOKENS = 200
REPO = "acme/shop"
ROUNDING_USD = 1e-9
_REASONING_TOKENS = 160
_REASONING_STEPS = 16
_OUTPUT_TO_INPUT_PRICE_RATIO = 100


@dataclass
class BilledRequest:
    input_tokens: int
    output_tokens: int = 0
    is_complete: bool = False


class MeteredModel:
    """Bills input on receipt, and each output token as it is produced.

    A response has `OUTPUT_TOKENS` tokens. Most are hidden reasoning, which takes
    `reasoning_seconds` and sends nothing. An answer reads issue 1 of `REPO` in all but the last
    of its `step_count` requests. Its text is `build_text(prompt)`.
    """

    def __init__(
        self, mock_provider, purpose, token_usd, reasoning_seconds=0, step_count=1, build_text=str
    ):
        self.purpose = purpose
        self.requests = []
        self.mock = mock_provider.add_model(self._build_steps, finish=False)
        self.name = self.mock.name
        self._input_usd, self._output_usd = token_usd / _OUTPUT_TO_INPUT_PRICE_RATIO, token_usd
        self._reasoning_seconds, self._step_count = reasoning_seconds, step_count
        self._build_text = build_text

    def set_prices(self, nodes):
        """Set the prices through each of `nodes`, since without Valkey the others lag."""
        prices = {"input_price": self._input_usd * 1e6, "output_price": self._output_usd * 1e6}
        for node in nodes:
            node.api.request_json("PUT", f"/api/models/{self.name}", prices)

    def calculate_cost(self, request):
        return request.input_tokens * self._input_usd + request.output_tokens * self._output_usd

    @property
    def billed_usd(self):
        return sum(map(self.calculate_cost, self.requests))

    def _build_steps(self, body):
        messages = body["messages"]
        request = BilledRequest(len(json.dumps([messages, body.get("tools", [])])) // 4)
        self.requests.append(request)

        def bill_output(token_count):
            request.output_tokens += token_count
            request.is_complete = request.output_tokens == OUTPUT_TOKENS

        prompt_index = max(n for n, message in enumerate(messages) if message["role"] == "user")
        step_number = 1 + sum(message["role"] == "tool" for message in messages[prompt_index:])
        if step_number < self._step_count:
            function = {"name": "get_issue", "arguments": json.dumps({"repo": REPO, "number": 1})}
            call = {"index": 0, "id": uuid4().hex, "type": "function", "function": function}
            delta = {"tool_calls": [call]}
        else:
            delta = {"content": self._build_text(messages[prompt_index]["content"])}
        usage = {
            "prompt_tokens": request.input_tokens,
            "completion_tokens": OUTPUT_TOKENS,
            "total_tokens": request.input_tokens + OUTPUT_TOKENS,
        }
        reasoning_step = [
            self._reasoning_seconds / _REASONING_STEPS,
            partial(bill_output, _REASONING_TOKENS // _REASONING_STEPS),
        ]
        return [
            *reasoning_step * _REASONING_STEPS,
            partial(bill_output, OUTPUT_TOKENS - _REASONING_TOKENS),
            encode_chunk(delta),
            encode_chunk(finish_reason="stop", usage=usage) + b"data: [DONE]\n\n",
        ]


def find_ledger_violations(model, ledger_rows):
    """Yield a message for each way in which `ledger_rows` contradict the bill of `model`.

    The ledger may have extra estimated rows, because a reservation precedes its request.
    """
    rows = [row for row in ledger_rows if row["model_name"] == model.name]
    if not model.requests:
        yield f"{model.name} ({model.purpose}) received no request"
    if len(rows) < len(model.requests):
        yield f"{model.name} received {len(model.requests)} requests, and has {len(rows)} rows"
    if purposes := {row["purpose"] for row in rows} - {model.purpose}:
        yield f"{model.name} has rows with the purposes {purposes}, not {model.purpose}"
    billed_costs = Counter(round(model.calculate_cost(request), 9) for request in model.requests)
    exact_costs = Counter(round(float(row["cost_usd"]), 9) for row in rows if not row["estimated"])
    if unbilled_costs := exact_costs - billed_costs:
        yield f"{model.name} has exact rows that match no billed request: {unbilled_costs}"
