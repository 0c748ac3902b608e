"""Reads the event streams of Google's Gemini API."""

from typing import override

from abreast.providers.wire.reader import JsonObject
from abreast.providers.wire.sdk_reader import SdkReader


class GeminiReader(SdkReader):
    """Reads a Gemini stream. Its chunks are few and large, so they are stored without merging."""

    setting_paths = {
        "temperature": ("generationConfig.temperature",),
        "top_p": ("generationConfig.topP",),
        "max_tokens": ("generationConfig.maxOutputTokens",),
        "seed": ("generationConfig.seed",),
        "reasoning_effort": (
            "generationConfig.thinkingConfig.thinking_level",
            "generationConfig.thinkingConfig",
        ),
        "output_schema": ("generationConfig.responseJsonSchema",),
    }

    @override
    def handle_event(self, event: JsonObject) -> None:
        self.store_event(event)
        self.finished |= "blockReason" in event.get("promptFeedback", ())
        for candidate in event.get("candidates", ())[:1]:
            self.finished |= "finishReason" in candidate
            for part in candidate.get("content", {}).get("parts", ()):
                emit_delta = (
                    self.exchange.emit_reasoning if part.get("thought") else self.exchange.emit_text
                )
                emit_delta(part.get("text", ""))
                self.exchange.record_output(len(str(part.get("functionCall", ""))))
