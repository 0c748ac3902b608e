"""Computes a step's telemetry from its exchange, and aggregates the steps of an answer."""

import json
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any

from pydantic_ai import messages as parts
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.usage import RequestUsage

from abreast.providers.exchange import Exchange, OutputSpan
from abreast.providers.models import Telemetry
from abreast.providers.timing import RELATIVE_TOLERANCE, measure_milliseconds

_SUMMED_FIELDS = {
    *("input_tokens", "output_tokens", "reasoning_tokens", "cached_tokens", "cost_usd"),
    *("duration_ms", "reasoning_ms", "queue_ms", "load_ms", "retry_ms", "steps"),
}
# Output that spans less time arrived in one burst, so its rate measures only the network.
_MIN_SPAN_SECONDS = 0.005
# With this many chunks per token, a provider streams single tokens.
_SINGLE_TOKEN_CHUNK_RATIO = 0.9


def count_bytes(text: str) -> int:
    """Return the UTF-8 size of `text`, which is an upper bound of its token count."""
    return len(text if text.isascii() else text.encode(errors="replace"))


def estimate_tokens(text: str) -> int:
    """Estimate the token count of `text` as its UTF-8 size divided by 4, rounded up."""
    return -(-count_bytes(text) // 4)


def measure_step(
    step: Telemetry,
    exchange: Exchange,
    messages: Sequence[parts.ModelMessage],
    response: parts.ModelResponse | None,
    tools: Sequence[ToolDefinition] = (),
    *,
    is_billable: bool = False,
) -> RequestUsage | None:
    """Set the timings and token counts of `step`, and return the billable usage.

    Return None if the request produced neither a `response` nor any output, unless `is_billable`
    says that the provider had accepted it.
    """
    reasoning_span, answer_span = exchange.reasoning_span, exchange.answer_span
    step.steps = 1
    step.not_applied.update(exchange.not_applied)
    _measure_durations(step, exchange)
    if response:
        step.finish_reason = response.finish_reason
    elif not (exchange.has_output or is_billable):
        return None

    usage = response.usage if response else RequestUsage()
    if not usage.input_tokens:
        step.estimated = True
        usage.input_tokens = sum(map(estimate_tokens, iter_request_texts(messages, tools)))
    visible_reasoning_tokens = estimate_tokens("".join(exchange.reasoning_deltas))
    if not usage.output_tokens and exchange.has_output:
        step.estimated = True
        text = "".join(exchange.text_deltas)
        argument_tokens = max(0, answer_span.character_count - len(text)) // 4
        usage.output_tokens = estimate_tokens(text) + argument_tokens + visible_reasoning_tokens
        usage.output_reasoning_tokens = visible_reasoning_tokens
    step.input_tokens, step.output_tokens = usage.input_tokens, usage.output_tokens
    step.cached_tokens = usage.cache_read_tokens or None
    step.reasoning_tokens = (
        usage.output_reasoning_tokens or usage.details.get("reasoning_tokens") or None
    )

    # Hidden or summarized reasoning was generated before streaming began, so the rate excludes it.
    is_reasoning_hidden = (
        step.reasoning_tokens and visible_reasoning_tokens < step.reasoning_tokens / 2
    )
    streamed_tokens = usage.output_tokens - (
        (step.reasoning_tokens or 0) if is_reasoning_hidden else 0
    )
    spans = [
        span
        for span in ([answer_span] if is_reasoning_hidden else [reasoning_span, answer_span])
        if span.character_count
    ]
    if spans:
        step.tokens_per_second = _measure_token_rate(spans, streamed_tokens)
    return usage


def _measure_durations(step: Telemetry, exchange: Exchange) -> None:
    reasoning_span, answer_span = exchange.reasoning_span, exchange.answer_span
    load_seconds, ended = exchange.load_seconds, exchange.ended or exchange.last_read
    step.duration_ms = measure_milliseconds(exchange.sent, ended, load_seconds)
    if load_seconds:
        step.load_ms = (step.load_ms or 0) + load_seconds * 1000
    if spans := [span for span in (reasoning_span, answer_span) if span.character_count]:
        first_token = min((span.first_token for span in spans), key=attrgetter("latest"))
        step.ttft_ms = measure_milliseconds(exchange.sent, first_token, load_seconds)
    if reasoning_span.character_count:
        reasoning_end = max(
            answer_span.first_token,
            reasoning_span.last_read.widen_to_first_byte(),
            key=attrgetter("latest"),
        )
        step.reasoning_ms = measure_milliseconds(reasoning_span.first_token, reasoning_end)


def _measure_token_rate(spans: Sequence[OutputSpan], token_count: int) -> float | None:
    """Return the tokens per second after the first read, or None if it may be off by 3%."""
    first_span = min(spans, key=attrgetter("first_read.latest"))
    last_span = max(spans, key=attrgetter("last_read.latest"))
    first_read, last_read = first_span.first_read, last_span.last_read
    stream_seconds = last_read.midpoint - first_read.midpoint
    if stream_seconds < _MIN_SPAN_SECONDS:
        return None
    error_seconds = first_read.error + _bound_last_token_error(last_span)
    # The tokens of the first read precede the measured interval. If chunks hold many tokens,
    # only the characters tell how many those are.
    first_spans = [span for span in spans if span.first_read is first_read]
    if sum(span.chunk_count for span in spans) >= _SINGLE_TOKEN_CHUNK_RATIO * token_count:
        token_count -= sum(span.first_read_chunk_count for span in first_spans)
    else:
        first_read_size = sum(span.first_read_size for span in first_spans)
        character_count = sum(span.character_count for span in spans)
        token_count -= max(1, round(token_count * first_read_size / character_count))
    if token_count <= 0 or error_seconds > RELATIVE_TOLERANCE * stream_seconds:
        return None
    return token_count / stream_seconds


def _bound_last_token_error(span: OutputSpan) -> float:
    """Return by how many seconds the last token may differ from the midpoint of its read.

    A delayed read can end in events that came long after the token, such as the usage. That is
    ruled out to the extent that the pace of the earlier reads predicts the time of the last one.
    """
    first_read, checkpoint_read, last_read = span.first_read, span.checkpoint_read, span.last_read
    error_seconds = last_read.midpoint - last_read.first_byte_earliest
    paced_size = span.checkpoint_size - span.first_read_size
    remaining_size = span.character_count - span.checkpoint_size
    if paced_size >= remaining_size:
        seconds_per_character = (checkpoint_read.midpoint - first_read.midpoint) / paced_size
        predicted_at = checkpoint_read.midpoint + remaining_size * seconds_per_character
        error_seconds = min(error_seconds, abs(last_read.midpoint - predicted_at) + last_read.error)
    return error_seconds


def aggregate_steps(steps: Sequence[Telemetry]) -> Telemetry:
    """Combine `steps` into one answer's telemetry. A sum is None if any of its terms is unknown."""
    totals: dict[str, Any] = {"not_applied": {}}
    for step in steps:
        for name, value in vars(step).items():
            if value is not None and name in _SUMMED_FIELDS:
                totals[name] = totals.get(name, 0) + value
        totals["not_applied"] |= step.not_applied
        totals["finish_reason"] = step.finish_reason
    timed_token_count, timed_seconds = 0, 0.0
    for step in steps:
        if step.estimated:
            totals["estimated"] = True
        if step.input_tokens is not None and step.cost_usd is None:
            totals["cost_usd"] = None
        if step.steps and step.duration_ms is None:
            totals["duration_ms"] = None
        if step.reasoning_tokens and step.reasoning_ms is None:
            totals["reasoning_ms"] = None
        if step.output_tokens:
            totals.setdefault("ttft_ms", step.ttft_ms)
            if step.tokens_per_second:
                timed_token_count += step.output_tokens
                timed_seconds += step.output_tokens / step.tokens_per_second
                totals["tokens_per_second"] = timed_token_count / timed_seconds
    return Telemetry(**totals)


def iter_request_texts(
    messages: Sequence[parts.ModelMessage], tools: Sequence[ToolDefinition]
) -> Iterator[str]:
    """Yield each text that a provider counts as input. Binary files are excluded."""
    for tool in tools:
        yield json.dumps([tool.name, tool.description, tool.parameters_json_schema])
    for message in messages:
        for part in message.parts:
            match part:
                case parts.ToolCallPart():
                    yield part.tool_call_id + part.tool_name + part.args_as_json_str()
                case parts.ToolReturnPart():
                    yield part.tool_call_id + part.model_response_str()
                case parts.UserPromptPart(content=list(items)):
                    yield from (item for item in items if isinstance(item, str))
                case _ if isinstance(content := getattr(part, "content", None), str):
                    yield content
