"""Under load, text events are merged before parsing. Merging must not change the output."""

import json
from types import SimpleNamespace

from hypothesis import given, settings
from hypothesis import strategies as st

from abreast.providers.exchange import Exchange
from abreast.providers.models import Settings
from abreast.providers.wire.chat import ChatReader

_EDGE_CASE_STRINGS = [
    '"',
    "\\",
    "\n\n",
    '"}',
    "data: ",
    '"delta":{"content":"',
    "\ud83d",
    "\ude00",
    "é",
    "a",
]
text_strategy = st.lists(st.sampled_from(_EDGE_CASE_STRINGS), max_size=3).map("".join)
text_delta_strategy = st.fixed_dictionaries({"content": text_strategy})
delta_strategy = st.one_of(
    text_delta_strategy,
    st.fixed_dictionaries({"reasoning_content": text_strategy}),
    st.fixed_dictionaries({"content": text_strategy, "reasoning_content": st.just("ha")}),
)


def encode_event(delta):
    chunk = {"id": "c", "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    return f"data: {json.dumps(chunk, separators=(',', ':'))}\n\n".encode()


def create_reader():
    listener = SimpleNamespace(on_text=len, on_reasoning=len)
    return ChatReader(Exchange(Settings(), None, listener))


def collect_output(reader):
    reader.flush_text()
    reader.exchange.finish_output()
    return "".join(reader.exchange.text_deltas), "".join(reader.exchange.reasoning_deltas)


@settings(max_examples=300)
@given(
    st.lists(text_delta_strategy, max_size=6) | st.lists(delta_strategy, max_size=6),
    st.integers(0, 600),
)
def test_batched_and_sequential_parsing_produce_the_same_output(deltas, split_offset):
    stream, sequential_reader, batch_reader = (
        b"".join(map(encode_event, deltas)),
        create_reader(),
        create_reader(),
    )
    sequential_reader.feed_bytes(stream)
    batch_reader.feed_batch(stream[:split_offset])
    batch_reader.feed_batch(stream[split_offset:])
    assert collect_output(batch_reader) == collect_output(sequential_reader)


@given(st.lists(text_strategy, min_size=1))
def test_consecutive_text_events_are_merged_into_one(fragments):
    stream = b"".join(encode_event({"content": fragment}) for fragment in fragments)
    assert create_reader().merge_text_events(stream) == encode_event(
        {"content": "".join(fragments)}
    )
