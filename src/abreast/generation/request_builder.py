"""Construction of a model request from a chat's turns. Only this module trims or repairs them."""

import sys
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from pydantic_ai.messages import (
    BinaryContent,
    ImageUrl,
    ModelMessage,
    ModelRequest,
    SystemPromptPart,
    UserContent,
    UserPromptPart,
)
from pydantic_ai.tools import ToolDefinition

from abreast.cases.conversation import MessageDict
from abreast.files.media_types import TEXT_MEDIA_TYPE
from abreast.generation.models import Setup
from abreast.generation.reply import TOKENS_PER_MESSAGE, ModelReply
from abreast.providers.models import FileKind, ModelInfo
from abreast.providers.plugin import ProviderError
from abreast.providers.telemetry import estimate_tokens, iter_request_texts

# These are rough token estimates for content that has no text to count.
TOKENS_PER_FILE = 1500
_DEFAULT_OUTPUT_TOKENS = 4096


@dataclass(frozen=True)
class PromptFile:
    name: str
    media_type: str
    data: bytes

    @property
    def kind(self) -> FileKind | None:
        """Return the file kind that a model must support, or None for a text file."""
        return None if self.media_type == TEXT_MEDIA_TYPE else _get_file_kind(self.media_type)

    @cached_property
    def content(self) -> UserContent:
        """Return the file as message content. It is cached, so that all chats share one copy."""
        if self.kind is None:
            return f"{self.name}:\n{self.data.decode('utf-8-sig')}"
        return BinaryContent(self.data, media_type=self.media_type)


@dataclass(frozen=True)
class PromptContent:
    text: str
    files: Sequence[PromptFile] = ()

    def get_content_parts(self) -> list[UserContent]:
        return [*(file.content for file in self.files), *filter(None, [self.text])]

    def to_model_request(self) -> ModelRequest:
        return ModelRequest([UserPromptPart(self.get_content_parts() if self.files else self.text)])

    def estimate_token_count(self) -> int:
        return TOKENS_PER_MESSAGE + sum(
            estimate_tokens(content) if isinstance(content, str) else TOKENS_PER_FILE
            for content in self.get_content_parts()
        )

    def find_unsupported_file(self, model: ModelInfo) -> PromptFile | None:
        supported_kinds = model.file_kinds
        unsupported_files = (
            file
            for file in self.files
            if supported_kinds is not None and file.kind and file.kind not in supported_kinds
        )
        return next(unsupported_files, None)


@dataclass(slots=True)
class HistoryTurn:
    prompt_content: PromptContent
    reply: ModelReply
    model_name: str | None
    """The model that wrote the reply, or None if it is plain text that any model accepts."""


@dataclass(slots=True)
class Conversation:
    """The prompt to answer, and the turns that precede it."""

    prompt: PromptContent
    turns: Sequence[HistoryTurn] = ()
    """The history, oldest first, if it is in memory."""
    history_pager: Callable[[RequestBuilder], Awaitable[Sequence[HistoryTurn]]] | None = None
    """Replaces `turns`: returns the newest turns, at least as many as the builder can fit."""
    turn_count: int | None = None
    """The length of the whole history of `history_pager`."""
    prefix: Sequence[MessageDict] = ()
    """OpenAI-style messages that replace the system prompt and the first turn's prompt.

    A conversation with a prefix is never trimmed.
    """

    async def load_turns(self, builder: RequestBuilder) -> Sequence[HistoryTurn]:
        return await self.history_pager(builder) if self.history_pager else self.turns

    def count_turns(self) -> int:
        return len(self.turns) if self.turn_count is None else self.turn_count


def iter_request_files(messages: Sequence[ModelMessage]) -> Iterator[BinaryContent | ImageUrl]:
    for message in messages:
        for part in message.parts:
            if isinstance(part, UserPromptPart) and not isinstance(part.content, str):
                yield from (
                    item for item in part.content if isinstance(item, BinaryContent | ImageUrl)
                )


def _get_file_kind(media_type: str) -> FileKind:
    return "image" if media_type.startswith("image/") else "pdf"


def _build_unsupported_file_error(
    model: ModelInfo, kind: FileKind | None, name: str
) -> ProviderError:
    return ProviderError(
        f"{model.model_id} cannot read {'images' if kind == 'image' else 'PDFs'}, so {name} was "
        "not sent. Choose another model, or leave the file out."
    )


def estimate_tool_tokens(tools: Sequence[ToolDefinition]) -> int:
    return sum(map(estimate_tokens, iter_request_texts((), tools)))


@dataclass(slots=True)
class RequestBuilder:
    """Combines the current prompt with as much history as fits the model's context window."""

    setup: Setup
    model: ModelInfo
    prompt_content: PromptContent
    partial_reply: ModelReply
    """The steps that the current answer has already completed."""
    tool_tokens: int
    """The estimated size of the tool definitions, which count against the window."""

    def build_messages(
        self, history_turns: Sequence[HistoryTurn]
    ) -> tuple[list[ModelMessage], int]:
        """Return the messages to send, and the number of `history_turns` that they include."""
        if file := self.prompt_content.find_unsupported_file(self.model):
            raise _build_unsupported_file_error(self.model, file.kind, file.name)
        setup, (turns, _) = self.setup, self._select_turns(history_turns)
        messages: list[ModelMessage] = []
        if setup.context_text:
            messages.append(ModelRequest([SystemPromptPart(setup.context_text)]))
        for turn_index, turn in enumerate(
            (*turns, HistoryTurn(self.prompt_content, self.partial_reply, setup.model_name))
        ):
            is_same_model = turn.model_name in (None, setup.model_name)
            reply = turn.reply if is_same_model else turn.reply.strip_provider_details(turn_index)
            messages += (
                turn.prompt_content.to_model_request(),
                *reply.to_model_messages(self._max_result_length),
            )
        return messages, len(turns)

    def build_after_prefix(
        self, prefix: Sequence[ModelMessage], history_turns: Sequence[HistoryTurn]
    ) -> list[ModelMessage]:
        """Return `prefix`, which holds the first prompt, and everything after it, untrimmed."""
        if (supported_kinds := self.model.file_kinds) is not None:
            for file in iter_request_files(prefix):
                if (kind := _get_file_kind(file.media_type)) not in supported_kinds:
                    raise _build_unsupported_file_error(self.model, kind, "the case")
        messages = list(prefix)
        current_turn = HistoryTurn(self.prompt_content, self.partial_reply, None)
        for turn_index, turn in enumerate((*history_turns, current_turn)):
            if turn_index:
                messages.append(turn.prompt_content.to_model_request())
            messages += turn.reply.to_model_messages(sys.maxsize)
        return messages

    def can_fit_more_history(self, history_turns: Sequence[HistoryTurn]) -> bool:
        return self._select_turns(history_turns)[1]

    @property
    def _context_window(self) -> int:
        return self.setup.settings.context_window or self.model.context_window or sys.maxsize

    @property
    def _max_result_length(self) -> int:
        """Return a tool result's maximum length: one character per token of the context window.

        That is about a quarter of the window.
        """
        return self._context_window

    def _select_turns(self, history_turns: Sequence[HistoryTurn]) -> tuple[list[HistoryTurn], bool]:
        """Return the newest whole turns that fit, and whether older turns could also fit."""
        if not history_turns:
            return [], self.setup.settings.history_messages not in (0, 1)
        settings, context_window = self.setup.settings, self._context_window
        reserved_output_tokens = min(
            settings.max_tokens or min(_DEFAULT_OUTPUT_TOKENS, context_window // 4),
            context_window // 2,
        )
        remaining_tokens = (
            context_window - reserved_output_tokens - estimate_tokens(self.setup.context_text)
        )
        remaining_tokens -= (
            self.prompt_content.estimate_token_count()
            + self.partial_reply.estimate_token_count(self._max_result_length)
        )
        remaining_tokens -= self.partial_reply.estimate_reasoning_tokens() + self.tool_tokens
        max_turns = (
            sys.maxsize if settings.history_messages is None else settings.history_messages // 2
        )
        selected_turns: list[HistoryTurn] = []
        for turn in reversed(history_turns[max(0, len(history_turns) - max_turns) :]):
            # Skip the whole turn: providers reject an empty answer, and many reject two consecutive
            # prompts.
            if turn.reply.is_empty() or turn.prompt_content.find_unsupported_file(self.model):
                continue
            remaining_tokens -= (
                turn.prompt_content.estimate_token_count()
                + turn.reply.estimate_token_count(self._max_result_length)
            )
            if turn.model_name == self.setup.model_name:
                remaining_tokens -= turn.reply.estimate_reasoning_tokens()
            if remaining_tokens < 0:
                break
            selected_turns.append(turn)
        return selected_turns[::-1], remaining_tokens >= 0 and len(history_turns) < max_turns
