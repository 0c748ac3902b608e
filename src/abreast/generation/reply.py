"""Conversion of an answer's responses and tool results into history for a model request."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, Self, cast

from pydantic_ai.messages import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    ModelResponsePart,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
)

from abreast.providers.telemetry import estimate_tokens
from abreast.tools.models import ToolInvocation
from abreast.tools.toolset import truncate_text

TOKENS_PER_MESSAGE = 5
SKIPPED_CALL_RESULT = "No result of this call is available."
_PLACEHOLDER_RESULTS = {
    "denied": "The user denied this call, so it did not run.",
    "cancelled": "This call was cancelled.",
    "skipped": SKIPPED_CALL_RESULT,
}
_OUTCOME_BY_STATE: dict[str, Literal["success", "failed"]] = {"result": "success"}


@dataclass(frozen=True)
class ModelReply:
    """The model responses and tool calls of one answer."""

    responses: Sequence[ModelResponse] = ()
    """One response for each step."""
    tool_calls: Sequence[ToolInvocation] = ()

    @classmethod
    def from_saved_message(
        cls,
        text: str,
        replay: str | None,
        tool_calls: Sequence[ToolInvocation],
        steps_end_offset: int | None,
    ) -> Self:
        """Build a reply from the columns of a saved message.

        `steps_end_offset` is the offset in `text` at which the last complete step ends, or None if
        the answer has no steps.
        """
        responses = load_replay(replay)
        trailing_text = (
            text[steps_end_offset:].lstrip("\n")
            if steps_end_offset is not None
            else ""
            if replay
            else text
        )
        return cls(
            [*responses, *([ModelResponse([TextPart(trailing_text)])] if trailing_text else [])],
            tool_calls,
        )

    def serialize_replay(self) -> str | None:
        """Return the responses as JSON, or None if the plain text represents them fully."""
        parts = [part for response in self.responses for part in response.parts]
        if all(type(part) is TextPart and not part.provider_details for part in parts):
            return None
        return ModelMessagesTypeAdapter.dump_json(list(self.responses)).decode()

    def strip_provider_details(self, turn_index: int) -> Self:
        """Return a copy of the reply that can be sent to a different model.

        Reasoning and signatures are removed, because they are valid only for the model that
        produced them. Call ids are replaced by hashes that include `turn_index`: Mistral accepts
        only nine alphanumeric characters, and Anthropic rejects duplicate ids in a request.
        """

        def derive_call_id(original_id: str) -> str:
            return hashlib.sha256(f"{turn_index} {original_id}".encode()).hexdigest()[:9]

        return type(self)(
            [
                ModelResponse(list(_extract_portable_parts(response, derive_call_id)))
                for response in self.responses
            ],
            [
                call.model_copy(update={"tool_call_id": derive_call_id(call.tool_call_id)})
                for call in self.tool_calls
            ],
        )

    def is_empty(self) -> bool:
        return not any(map(_has_content, self.responses))

    def to_model_messages(self, max_result_length: int) -> Iterator[ModelMessage]:
        """Yield each non-empty response, followed by a result for each of its tool calls.

        Denied and unfinished calls get a placeholder. Results are truncated to `max_result_length`
        characters.
        """
        calls_by_id = {call.tool_call_id: call for call in self.tool_calls}
        for response in filter(_has_content, self.responses):
            yield response
            if response.tool_calls:
                yield ModelRequest(
                    [
                        _build_tool_return(
                            part, calls_by_id.get(part.tool_call_id), max_result_length
                        )
                        for part in response.tool_calls
                    ]
                )

    def estimate_token_count(self, max_result_length: int) -> int:
        texts = [response.text or "" for response in self.responses]
        texts += (
            str(call.args) + (call.result or "")[:max_result_length] for call in self.tool_calls
        )
        return sum(TOKENS_PER_MESSAGE + estimate_tokens(text) for text in texts)

    def estimate_reasoning_tokens(self) -> int:
        return sum(estimate_tokens(response.thinking or "") for response in self.responses)


def load_replay(replay: str | None) -> list[ModelResponse]:
    """Parse the JSON that `ModelReply.serialize_replay` produced."""
    messages = ModelMessagesTypeAdapter.validate_json(replay) if replay else []
    return cast(list[ModelResponse], messages)


def _has_content(response: ModelResponse) -> bool:
    return bool(response.tool_calls or (response.text or "").strip())


def _extract_portable_parts(
    response: ModelResponse, derive_call_id: Callable[[str], str]
) -> Iterator[ModelResponsePart]:
    for part in response.parts:
        if isinstance(part, TextPart):
            yield TextPart(part.content)
        elif isinstance(part, ToolCallPart):
            yield ToolCallPart(
                part.tool_name, part.args_as_dict(), derive_call_id(part.tool_call_id)
            )


def _build_tool_return(
    part: ToolCallPart, call: ToolInvocation | None, max_length: int
) -> ToolReturnPart:
    state = call.state if call and not call.is_open else "cancelled"
    text = _PLACEHOLDER_RESULTS.get(state) or truncate_text(
        (call and call.result) or "", max_length
    )
    outcome = _OUTCOME_BY_STATE.get(state, "failed")
    return ToolReturnPart(part.tool_name, text, part.tool_call_id, outcome=outcome)
