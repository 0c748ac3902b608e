"""Reads OpenAI chat completion streams, and tolerates the deviations of compatible servers."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, override

from abreast.providers.exchange import Exchange
from abreast.providers.request import generate_call_id
from abreast.providers.wire.reader import JsonObject, StreamError
from abreast.providers.wire.sdk_reader import SdkReader
from abreast.providers.wire.think_tags import ThinkTagParser

REASONING_FIELDS = ("reasoning_content", "reasoning")
_FINISH_REASONS = {"length": "length", "model_length": "length", "content_filter": "content_filter"}
_ERROR_FINISH_REASONS = ("error", "insufficient_system_resource", "abort")
# Matches an event whose delta has only text. The groups are the bytes before and after the text.
_TEXT_EVENT_PATTERN = re.compile(
    rb'((?>data: [^\n]*?"delta":\{(?:"role":"assistant",)?"content":"))'
    rb'(?:[^"\\\n]++|\\.)*+("\}[^\n]*+\n\n)'
)


@dataclass
class _PartialToolCall:
    id: str
    name: str = ""
    argument_fragments: list[str] = field(default_factory=list)
    extra_fields: JsonObject = field(default_factory=dict)

    def has_complete_arguments(self) -> bool:
        if not self.argument_fragments or not self.argument_fragments[-1].rstrip().endswith("}"):
            return False
        try:
            json.loads("".join(self.argument_fragments))
        except ValueError, RecursionError:
            return False
        return True


class ChatReader(SdkReader):
    """Reads a chat completion stream, and gives the SDK the answer as one well-formed chunk."""

    setting_paths = {
        "temperature": ("temperature",),
        "top_p": ("top_p",),
        "max_tokens": ("max_tokens", "max_completion_tokens"),
        "seed": ("seed", "random_seed"),
        "reasoning_effort": ("reasoning_effort", "reasoning.effort", "reasoning", "thinking"),
        "output_schema": ("response_format.json_schema.schema",),
    }

    def __init__(self, exchange: Exchange) -> None:
        super().__init__(exchange)
        self._think_tag_parser = ThinkTagParser(exchange)
        self._reasoning_field: str | None = None
        self._tool_calls: list[_PartialToolCall] = []
        self._tool_calls_by_key: dict[object, _PartialToolCall] = {}
        self._usage: JsonObject = {}
        self._finish_reason: str | None = None

    @override
    def handle_event(self, event: JsonObject) -> None:
        if usage := event.get("usage") or ("x_groq" in event and event["x_groq"].get("usage")):
            self._usage = {**usage}  # Some servers send cumulative usage, so keep the last.
        if not (choices := event.get("choices")):
            if event.get("object") == "error":
                raise StreamError(event)
            return
        choice = choices[0]
        if delta := choice.get("delta"):
            content = delta.pop("content", None)
            delta.pop("role", None)
            if delta:
                self._read_reasoning(delta)
            if type(content) is str:
                self._think_tag_parser.feed_text(content)
            elif content:
                self._read_content_blocks(content)
            if delta:
                self._read_refusal_and_tool_calls(delta)
        if finish_reason := choice.get("finish_reason"):
            if finish_reason in _ERROR_FINISH_REASONS:
                raise StreamError(choice.get("error") or finish_reason)
            self.finished = True
            self._finish_reason = self._finish_reason or _FINISH_REASONS.get(finish_reason)

    @override
    def merge_text_events(self, events: bytes) -> bytes:
        """Merge `events` into one, without parsing them, if they differ only in their text."""
        if first_match := _TEXT_EVENT_PATTERN.match(events):
            merged_event = events.replace(first_match[2] + first_match[1], b"")
            if _TEXT_EVENT_PATTERN.fullmatch(merged_event):
                return merged_event
        return events

    @override
    def flush_text(self) -> None:
        self._think_tag_parser.flush_buffer()

    @override
    def get_events(self) -> Iterable[JsonObject]:
        delta: JsonObject = {"role": "assistant", "content": "".join(self.exchange.text_deltas)}
        # Keep the server's own field for reasoning, so that later requests return it in that field.
        if details := list(super().get_events()):
            delta["reasoning_details"] = details
        elif self._reasoning_field:
            delta[self._reasoning_field] = "".join(self.exchange.reasoning_deltas)
        delta["tool_calls"] = [
            {
                **call.extra_fields,
                "index": index,
                "id": call.id or generate_call_id(),
                "type": "function",
                "function": {"name": call.name, "arguments": "".join(call.argument_fragments)},
            }
            for index, call in enumerate(call for call in self._tool_calls if call.name)
        ]
        choice = {"index": 0, "delta": delta, "finish_reason": self._finish_reason or "stop"}
        chunk = {"id": "answer", "object": "chat.completion.chunk", "created": 0, "model": ""}
        return [chunk | {"choices": [choice], "usage": self._normalize_usage()}]

    def _read_reasoning(self, delta: JsonObject) -> None:
        is_emitted = False
        for name in REASONING_FIELDS:
            if not is_emitted and (text := delta.get(name)) and isinstance(text, str):
                self._reasoning_field, is_emitted = name, True
                self.exchange.emit_reasoning(text)
        for detail in delta.get("reasoning_details") or ():  # This is OpenRouter's signed format.
            name = "summary" if "summary" in detail else "text"
            if name in detail and not detail.get("signature"):
                text = self.merge_delta(detail, (detail["type"], detail.get("index")), detail, name)
                if not is_emitted:
                    self.exchange.emit_reasoning(text)
            else:
                self.store_event(detail)

    def _read_content_blocks(self, blocks: list[JsonObject]) -> None:
        """Emit the text and reasoning in `blocks`, which Mistral sends as a list in `content`."""
        for block in blocks:
            if block["type"] == "text":
                self._think_tag_parser.feed_text(block["text"])
            elif block["type"] == "thinking":
                for thinking_block in block["thinking"]:
                    self.exchange.emit_reasoning(thinking_block.get("text", ""))

    def _read_refusal_and_tool_calls(self, delta: JsonObject) -> None:
        if refusal := delta.get("refusal"):
            self._finish_reason = "content_filter"
            self._think_tag_parser.feed_text(refusal)
        for fragment in delta.get("tool_calls") or ():
            function = fragment.get("function") or {}
            name, arguments = function.get("name") or "", function.get("arguments") or ""
            call = self._get_or_create_tool_call(
                fragment.get("index"), str(fragment.get("id") or ""), name
            )
            call.name = call.name or name
            text = arguments if isinstance(arguments, str) else json.dumps(arguments)
            if text:
                call.argument_fragments.append(text)
            if "extra_content" in fragment:  # This holds Gemini's thought signature.
                call.extra_fields["extra_content"] = fragment["extra_content"]
            self.exchange.record_output(len(name) + len(text))

    def _get_or_create_tool_call(
        self, index: int | None, call_id: str, name: str
    ) -> _PartialToolCall:
        """Return the tool call that a fragment continues, or create one if it starts a new call.

        Servers may omit or reuse `index` and `call_id`, and may repeat `name` in every fragment.
        """
        call = self._tool_calls_by_key.get((index, call_id)) or self._tool_calls_by_key.get(index)
        if call is None or (
            name
            and call.name
            and (
                name != call.name
                or call_id not in ("", call.id)
                or (not call_id and call.has_complete_arguments())
            )
        ):
            call = _PartialToolCall(call_id)
            self._tool_calls.append(call)
        call.id = call.id or call_id
        self._tool_calls_by_key[index] = call
        if call_id:
            self._tool_calls_by_key[index, call_id] = call
        return call

    def _normalize_usage(self) -> JsonObject | None:
        """Return the usage in OpenAI's format, and record any reported cost in the exchange."""
        usage = self._usage
        if not usage:
            return None
        if isinstance(cost := usage.get("cost"), int | float) and 0 <= cost < 1e6:
            self.exchange.cost_usd = None if usage.get("is_byok") else cost
        prompt_tokens = _get_token_count(usage, "prompt_tokens")
        # Some servers count reasoning tokens only in `total_tokens`.
        total_tokens = _get_token_count(usage, "total_tokens") if prompt_tokens else 0
        output_tokens = max(
            _get_token_count(usage, "completion_tokens"), total_tokens - prompt_tokens
        )
        cache_hit_tokens = _get_token_count(usage, "prompt_cache_hit_tokens")
        cached_tokens = cache_hit_tokens or _get_token_count(
            usage.get("prompt_tokens_details"), "cached_tokens"
        )
        reasoning_tokens = _get_token_count(
            usage.get("completion_tokens_details"), "reasoning_tokens"
        )
        return {
            "prompt_tokens": prompt_tokens,
            "completion_tokens": output_tokens,
            "total_tokens": prompt_tokens + output_tokens,
            "prompt_cache_hit_tokens": cached_tokens,
            "prompt_tokens_details": {"cached_tokens": cached_tokens},
            "completion_tokens_details": {"reasoning_tokens": reasoning_tokens},
        }


def _get_token_count(counts: Any, name: str) -> int:
    value = counts.get(name) if isinstance(counts, dict) else None
    return int(value) if isinstance(value, int | float) and 0 < value < 2**31 else 0
