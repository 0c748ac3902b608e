"""Reads the event streams of OpenAI's Responses API."""

from typing import override

from abreast.providers.wire.reader import JsonObject, StreamError
from abreast.providers.wire.sdk_reader import SdkReader


class ResponsesReader(SdkReader):
    setting_paths = {
        "temperature": ("temperature",),
        "top_p": ("top_p",),
        "max_tokens": ("max_output_tokens",),
        "reasoning_effort": ("reasoning.effort",),
        "output_schema": ("text.format.schema",),
    }

    @override
    def handle_event(self, event: JsonObject) -> None:
        event_type = event["type"].removeprefix("response.")
        if event_type in ("error", "failed"):
            raise StreamError(event.get("response", event))
        if not event_type.endswith(".delta"):
            if (
                event_type == "reasoning_summary_part.added"
                and self.exchange.reasoning_span.character_count
            ):
                self.exchange.emit_reasoning("\n\n")
            self.finished = self.closed = event_type in ("completed", "incomplete")
            return self.store_event(event)
        group_key = (
            event_type,
            event.get("item_id"),
            event.get("content_index"),
            event.get("summary_index"),
        )
        text = self.merge_delta(event, group_key, event, "delta")
        if event_type in ("output_text.delta", "refusal.delta"):
            return self.exchange.emit_text(text)
        if event_type.startswith("reasoning"):
            return self.exchange.emit_reasoning(text)
        return self.exchange.record_output(len(text))
