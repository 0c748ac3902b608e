"""Two versions of a rule-based ticket router. The candidate misses some refund requests."""

_KEYWORDS = {"security": ["someone else"], "refund": ["refund", "money back", "charged"]}


def _route_ticket(messages, keywords):
    text = messages[-1]["content"].lower()
    matches = (queue for queue, words in keywords.items() if any(word in text for word in words))
    return next(matches, "shipping")


def run_current(messages):
    return _route_ticket(messages, _KEYWORDS)


def run_candidate(messages):
    return _route_ticket(messages, _KEYWORDS | {"refund": ["refund"]})
