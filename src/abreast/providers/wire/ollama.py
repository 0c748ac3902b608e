"""Ollama's native chat protocol, which the `local` provider's workers also use."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from typing import Any, override

from pydantic_ai import messages as parts
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.profiles import ModelProfile
from pydantic_ai.usage import RequestUsage

from abreast.providers.exchange import Exchange, get_current_exchange
from abreast.providers.plugin import DirectModel, ProviderError
from abreast.providers.request import UNSUPPORTED_SETTING_MESSAGE, generate_call_id
from abreast.providers.wire.reader import EventStreamReader, JsonObject
from abreast.providers.wire.think_tags import ThinkTagParser

_OPTION_NAMES = {"temperature": "temperature", "top_p": "top_p", "seed": "seed"}
_OPTION_NAMES["max_tokens"] = "num_predict"


class OllamaReader(EventStreamReader):
    def __init__(self, exchange: Exchange) -> None:
        super().__init__(exchange)
        self._think_tag_parser = ThinkTagParser(exchange)
        self._tool_calls: list[parts.ToolCallPart] = []
        self._final_event: JsonObject = {}

    @override
    def handle_event(self, event: JsonObject) -> None:
        message = event.get("message") or {}
        self.exchange.emit_reasoning(message.get("thinking") or "")
        self._think_tag_parser.feed_text(message.get("content") or "")
        for call in message.get("tool_calls") or ():
            function = call["function"]
            self.exchange.record_output(len(str(function)))
            call_id = call.get("id") or generate_call_id()
            self._tool_calls.append(
                parts.ToolCallPart(function["name"], function.get("arguments"), call_id)
            )
        if event.get("done"):
            self.finished = self.closed = True
            self._final_event = event
            self.exchange.load_seconds = event.get("load_duration", 0) / 1e9

    @override
    def flush_text(self) -> None:
        self._think_tag_parser.flush_buffer()

    def build_response(self) -> parts.ModelResponse:
        reasoning, text = (
            "".join(self.exchange.reasoning_deltas),
            "".join(self.exchange.text_deltas),
        )
        return parts.ModelResponse(
            [
                # Chat templates include reasoning only between the tool steps of one answer.
                *([parts.ThinkingPart(reasoning)] if reasoning and self._tool_calls else []),
                *([parts.TextPart(text)] if text else []),
                *self._tool_calls,
            ],
            usage=RequestUsage(
                input_tokens=self._final_event.get("prompt_eval_count", 0),
                output_tokens=self._final_event.get("eval_count", 0),
            ),
            finish_reason="length" if self._final_event.get("done_reason") == "length" else "stop",
        )


class OllamaModel(DirectModel):
    """A model that builds its requests in Ollama's native format."""

    def __init__(
        self,
        model_id: str,
        send_request: Callable[[JsonObject, OllamaReader], Awaitable[None]],
        capabilities: Sequence[str],
    ) -> None:
        """Create the model. `send_request` sends a body and feeds the response to a reader."""
        self.profile = ModelProfile(
            supports_tools="tools" in capabilities, supports_json_schema_output=True
        )
        self._model_id = model_id
        self._send_request = send_request
        self._supports_thinking = "thinking" in capabilities

    @override
    async def request(
        self,
        messages: Sequence[parts.ModelMessage],
        settings: Mapping[str, Any],
        parameters: ModelRequestParameters,
    ) -> parts.ModelResponse:
        exchange = get_current_exchange()
        reader = OllamaReader(exchange)
        body = self._build_request_body(messages, settings, parameters, exchange)
        await self._send_request(body, reader)
        return reader.build_response()

    def _build_request_body(
        self,
        messages: Sequence[parts.ModelMessage],
        settings: Mapping[str, Any],
        parameters: ModelRequestParameters,
        exchange: Exchange,
    ) -> JsonObject:
        options = {
            option_name: settings[setting_name]
            for setting_name, option_name in _OPTION_NAMES.items()
            if setting_name in settings
        }
        if exchange.context_window:
            options["num_ctx"] = exchange.context_window
        body: JsonObject = {
            "model": self._model_id,
            "messages": [
                ollama_message
                for message in messages
                for ollama_message in _to_ollama_messages(message)
            ],
            "options": options,
            # Otherwise Ollama silently truncates the start of a long prompt.
            "truncate": False,
            "shift": False,
        }
        if "thinking" in settings and self._supports_thinking:
            body["think"] = "low" if settings["thinking"] == "minimal" else settings["thinking"]
        elif "thinking" in settings:
            exchange.not_applied["reasoning_effort"] = UNSUPPORTED_SETTING_MESSAGE
        if parameters.output_object:
            body["format"] = parameters.output_object.json_schema
        if parameters.function_tools:
            body["tools"] = [
                {
                    "type": "function",
                    "function": {
                        "name": tool.name,
                        "description": tool.description or "",
                        "parameters": tool.parameters_json_schema,
                    },
                }
                for tool in parameters.function_tools
            ]
        return body


def _to_ollama_messages(message: parts.ModelMessage) -> Iterator[JsonObject]:
    if isinstance(message, parts.ModelResponse):
        calls = [
            {
                "id": call.tool_call_id,
                "function": {"name": call.tool_name, "arguments": call.args_as_dict()},
            }
            for call in message.tool_calls
        ]
        extra_fields = {"thinking": message.thinking, "tool_calls": calls} if calls else {}
        yield {"role": "assistant", "content": message.text or "", **extra_fields}
        return
    for part in message.parts:
        if isinstance(part, parts.SystemPromptPart):
            yield {"role": "system", "content": part.content}
        elif isinstance(part, parts.UserPromptPart):
            items = [part.content] if isinstance(part.content, str) else part.content
            files = [item for item in items if isinstance(item, parts.BinaryContent)]
            text = "\n\n".join(item for item in items if isinstance(item, str))
            images = {"images": [file.base64 for file in files]} if files else {}
            yield {"role": "user", "content": text, **images}
        elif isinstance(part, parts.ToolReturnPart):
            yield {
                "role": "tool",
                "content": part.model_response_str(),
                "tool_name": part.tool_name,
                "tool_call_id": part.tool_call_id,
            }
        else:
            raise ProviderError(f"This model does not support {part.part_kind} parts.")
