"""Reads the event streams of Anthropic's Messages API."""

from typing import override

from abreast.providers.wire.reader import JsonObject
from abreast.providers.wire.sdk_reader import SdkReader


class MessagesReader(SdkReader):
    setting_paths = {
        "temperature": ("temperature",),
        "top_p": ("top_p",),
        "max_tokens": ("max_tokens",),
        "reasoning_effort": ("output_config.effort", "thinking"),
        "output_schema": ("output_config.format.schema",),
    }
    _delta_fields = {"text_delta": "text", "thinking_delta": "thinking"}
    _delta_fields["input_json_delta"] = "partial_json"

    @override
    def handle_event(self, event: JsonObject) -> None:
        event_type = event["type"]
        if event_type == "content_block_delta" and (
            field := self._delta_fields.get(event["delta"]["type"])
        ):
            self._emit_delta(
                field, self.merge_delta(event, (event["index"], field), event["delta"], field)
            )
        elif event_type != "ping":
            if event_type == "content_block_start":
                block = event["content_block"]
                self._emit_delta(block["type"], block.get(block["type"]) or block.get("name") or "")
            self.finished = self.closed = event_type == "message_stop"
            self.store_event(event)

    def _emit_delta(self, field: str, text: str) -> None:
        if field == "text":
            self.exchange.emit_text(text)
        elif field == "thinking":
            self.exchange.emit_reasoning(text)
        else:
            self.exchange.record_output(len(text))
