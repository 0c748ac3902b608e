"""Estimates the token counts of the requests that a case causes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple
from uuid import UUID

from pydantic_core import to_json

from abreast.cases.checks import Check
from abreast.cases.conversation import MessageDict, build_messages, list_content_parts
from abreast.cases.models import Case
from abreast.checks.registry import CHECK_KINDS
from abreast.files.media_types import TEXT_MEDIA_TYPE
from abreast.generation.models import Setup
from abreast.generation.prefix import get_file_url
from abreast.generation.reply import TOKENS_PER_MESSAGE
from abreast.generation.request_builder import TOKENS_PER_FILE
from abreast.generation.spending import bound_file_tokens

_EXPECTED_JUDGE_TOKENS = 150
_JUDGE_PROMPT_BYTES = 1500
_AVERAGE_BYTES_PER_TOKEN = 4


class RequestTokens(NamedTuple):
    input_tokens: int
    output_tokens: int


@dataclass(frozen=True)
class RequestSizer:
    """Gives likely token counts or, with `is_bound`, counts each byte as a token."""

    file_sizes: Mapping[UUID, int]
    is_bound: bool = False

    def list_turn_requests(
        self, case: Case, setup: Setup, output_tokens: int
    ) -> list[list[RequestTokens]]:
        """Return the requests of each turn. The model is assumed to repeat the logged calls."""
        input_tokens = sum(map(self._count_message, build_messages(case, setup.context_text)))
        for definition in filter(None, [setup.settings.output_schema, case.tools]):
            input_tokens += self._count_text(to_json(definition).decode())
        input_tokens += 0 if setup.context_text else TOKENS_PER_MESSAGE  # The chat template's
        for file in case.files:
            input_tokens += self._count_file(file.media_type, self.file_sizes.get(file.id, 0))
        requests = []
        for message in case.logged if case.recorded_calls else ():
            message_tokens = self._count_message(message.root)
            if message.tool_calls and message is not case.logged[-1]:
                requests.append(RequestTokens(input_tokens, min(message_tokens, output_tokens)))
            if message.role != "assistant" or message is not case.logged[-1]:
                input_tokens += message_tokens
        turn_requests = [[*requests, RequestTokens(input_tokens, output_tokens)]]
        for prompt in case.turns[1:]:
            input_tokens += output_tokens + TOKENS_PER_MESSAGE + self._count_text(prompt)
            turn_requests.append([RequestTokens(input_tokens, output_tokens)])
        return turn_requests

    def list_judge_requests(
        self, case: Case, setup: Setup, check: Check, answer_tokens: int
    ) -> list[RequestTokens]:
        turn_requests = self.list_turn_requests(case, setup, answer_tokens)
        return [
            RequestTokens(
                _JUDGE_PROMPT_BYTES // _AVERAGE_BYTES_PER_TOKEN
                + self._count_text(rubric)
                + sum(turn_requests[turn][-1])
                + self._count_text(case.expected[turn] or ""),
                _EXPECTED_JUDGE_TOKENS,
            )
            for turn, rubric in CHECK_KINDS[check.kind].list_judge_requests(check, case)
        ]

    def _count_text(self, text: str) -> int:
        bytes_per_token = 1 if self.is_bound else _AVERAGE_BYTES_PER_TOKEN
        return len(text.encode()) // bytes_per_token + TOKENS_PER_MESSAGE

    def _count_message(self, message: MessageDict) -> int:
        texts, file_tokens = [], 0
        for part in list_content_parts(message):
            if url := get_file_url(part):
                media_type = "image/*" if "image_url" in part else "application/pdf"
                file_tokens += self._count_file(media_type, len(url))
            else:
                texts.append(str(part.get("text", part)))
        if calls := message.get("tool_calls"):
            texts.append(to_json(calls).decode())
        return self._count_text("".join(texts)) + file_tokens

    def _count_file(self, media_type: str, size: int) -> int:
        if media_type == TEXT_MEDIA_TYPE:
            return size if self.is_bound else size // _AVERAGE_BYTES_PER_TOKEN
        return bound_file_tokens(media_type, size) if self.is_bound else TOKENS_PER_FILE
