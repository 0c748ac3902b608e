"""A rule-based support bot. It misses an order number that is written in lower case."""

import re


def run(messages):
    if order := re.search(r"\b[A-Z]\d+\b", messages[-1]["content"]):
        call = {"name": "get_order", "arguments": {"order_id": order[0]}}
        return {"text": f"I am looking up order {order[0]}.", "tool_calls": [call]}
    return "What is your order number?"


def is_brief(answer, case):
    word_count = len(answer.text.split())
    return word_count <= 20, f"The answer has {word_count} words."
