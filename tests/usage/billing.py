"""A mock model that keeps its own bill, as the oracle of the spending tests."""

import json
from uuid import uuid4

from tests.support.mock_provider import encode_chunk


class BilledModel:
    """Bills each request on receipt: its input at four bytes a token, and `output_tokens`.

    `steps` precede the end of each response. With `tool_call`, each response calls that tool.
    """

    def __init__(self, mock_provider, *steps, tool_call=None, output_tokens=1):
        self.bills = []
        """The (input tokens, output tokens) of each request."""
        self._steps, self._tool_call, self._output_tokens = steps, tool_call, output_tokens
        self._prices = (0, 0)
        self.model = mock_provider.add_model(self._build_steps, finish=False)
        self.name = self.model.name

    def set_prices(self, admin, input_usd=0, output_usd=1):
        """Set the price of one token, and return this model."""
        self._prices = input_usd, output_usd
        body = {"input_price": input_usd * 1e6, "output_price": output_usd * 1e6}
        admin.request_json("PUT", f"/api/models/{self.name}", body)
        return self

    @property
    def billed_usd(self):
        input_usd, output_usd = self._prices
        return sum(inputs * input_usd + outputs * output_usd for inputs, outputs in self.bills)

    def _build_steps(self, body):
        input_tokens = len(json.dumps([body["messages"], body.get("tools", [])])) // 4
        self.bills.append((input_tokens, self._output_tokens))
        usage = {
            "prompt_tokens": input_tokens,
            "completion_tokens": self._output_tokens,
            "total_tokens": input_tokens + self._output_tokens,
        }
        delta = {"content": "Done"}
        if call := self._tool_call:
            function = {"name": call.name, "arguments": json.dumps(call.args)}
            part = {"index": 0, "id": uuid4().hex, "type": "function", "function": function}
            delta = {"tool_calls": [part]}
        end = encode_chunk(delta) + encode_chunk(finish_reason="stop", usage=usage)
        return [*self._steps, end + b"data: [DONE]\n\n"]


def list_ledger_rows(lab, model):
    query = "select * from abreast.usage where model_name = $1 order by created_at"
    return lab.run_sql(query, model.name)


def sum_ledger_cost(lab, model):
    return float(sum(row["cost_usd"] for row in list_ledger_rows(lab, model)))
