"""Tests of latency, throughput and cost calculations, with fixed timestamps."""

import pytest
from pydantic_ai.messages import ModelResponse
from pydantic_ai.usage import RequestUsage

from abreast.providers import telemetry
from abreast.providers.exchange import Exchange
from abreast.providers.models import Settings, Telemetry
from abreast.providers.timing import Arrival, TimeRange


def measure_arrivals(arrivals, **usage):
    """Return telemetry for `arrivals`: (seconds since request, `text` or `reasoning`, delta).

    For a delayed read, the seconds are the range in which its bytes arrived.
    """
    exchange, step = Exchange(Settings(), None, None), Telemetry()
    exchange.sent = TimeRange(0, 0)
    for seconds, kind, delta in arrivals:
        earliest, latest = seconds if isinstance(seconds, tuple) else (seconds, seconds)
        if latest != exchange.last_read.latest:
            exchange.record_read(Arrival(latest, latest, earliest))
        getattr(exchange, f"emit_{kind}")(delta)
        getattr(exchange, f"{kind}_deltas").append(delta)
    telemetry.measure_step(step, exchange, [], ModelResponse([], usage=RequestUsage(**usage)))
    return step


def test_tokens_per_second_excludes_the_first_token():
    step = measure_arrivals(
        [(2 + index / 50, "text", "word") for index in range(101)], output_tokens=101
    )
    assert (step.ttft_ms, step.tokens_per_second) == pytest.approx((2000, 50))


def test_long_first_token_counts_as_one_token():
    arrivals = [(1 + index / 50, "text", "a" if index else "information") for index in range(21)]
    assert measure_arrivals(arrivals, output_tokens=21).tokens_per_second == pytest.approx(50)


def test_multi_token_chunks_do_not_inflate_tokens_per_second():
    step = measure_arrivals(
        [(seconds, "text", "word" * 50) for seconds in (1, 2, 3)], output_tokens=150
    )
    assert step.tokens_per_second == pytest.approx(50)


def test_hidden_reasoning_does_not_inflate_tokens_per_second():
    arrivals = [(20 + index / 50, "text", "word") for index in range(101)]
    step = measure_arrivals(arrivals, output_tokens=1101, output_reasoning_tokens=1000)
    assert step.tokens_per_second == pytest.approx(50)


def test_streamed_reasoning_counts_toward_ttft_and_tokens_per_second():
    arrivals = [
        (1 + index / 50, "reasoning" if index < 50 else "text", "word") for index in range(101)
    ]
    step = measure_arrivals(arrivals, output_tokens=101, output_reasoning_tokens=50)
    assert (step.ttft_ms, step.reasoning_ms, step.tokens_per_second) == pytest.approx(
        (1000, 1000, 50)
    )


def test_tokens_per_second_is_none_when_all_deltas_arrive_simultaneously():
    assert measure_arrivals([(1, "text", "word")] * 9, output_tokens=9).tokens_per_second is None


@pytest.mark.parametrize(
    ("last_read_at", "expected_rate"), [(1.3, 200), (1.35, None)], ids=["prompt", "late usage"]
)
def test_throttled_reads_give_the_true_rate_or_none(last_read_at, expected_rate):
    batches = [((1, 1.1), 20), ((1.1, 1.2), 20), ((1.2, last_read_at), 20)]
    arrivals = [(seconds, "text", "word" * count) for seconds, count in [(1, 1), *batches]]
    step = measure_arrivals(arrivals, output_tokens=61)
    assert step.tokens_per_second == pytest.approx(expected_rate)


@pytest.mark.parametrize(
    ("seconds", "expected_ms"),
    [((0.3, 0.31), 305), ((0.3, 0.35), None), ((3, 3.1), 3050), ((0.001, 0.011), 6)],
)
def test_ttft_is_none_beyond_the_tolerance(seconds, expected_ms):
    assert measure_arrivals([(seconds, "text", "two words")]).ttft_ms == pytest.approx(expected_ms)


def test_total_timings_are_unknown_when_a_step_timing_is_unknown():
    timed_step = Telemetry(steps=1, output_tokens=5, ttft_ms=1, duration_ms=2)
    total = telemetry.aggregate_steps([Telemetry(steps=1, output_tokens=5), timed_step])
    assert (total.ttft_ms, total.duration_ms) == (None, None)


def test_total_cost_is_unknown_when_any_step_cost_is_unknown():
    priced_step = Telemetry(input_tokens=1, output_tokens=10, tokens_per_second=10, cost_usd=1)
    unpriced_step = Telemetry(input_tokens=1, output_tokens=90, tokens_per_second=30)
    assert telemetry.aggregate_steps([priced_step, priced_step, Telemetry()]).cost_usd == 2
    total = telemetry.aggregate_steps([priced_step, unpriced_step])
    assert (total.cost_usd, total.tokens_per_second) == (None, 25)
