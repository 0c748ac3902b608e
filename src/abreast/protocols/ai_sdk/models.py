"""Request and response models of the AI SDK protocol, with only the fields that Abreast uses."""

import base64
import re
from typing import Any, Literal

from pydantic import BaseModel, Field

from abreast.core import limits
from abreast.core.errors import InvalidInputError
from abreast.core.schema import Input, Output
from abreast.files.media_types import detect_media_type
from abreast.generation.models import PromptText, Title
from abreast.generation.request_builder import PromptFile
from abreast.providers.models import ModelName, Settings
from abreast.sessions.models import ChatChange
from abreast.turns.models import ApprovalDecision

_DATA_URL_PATTERN = re.compile(r"data:[^,]*;base64,")


class ClientApproval(BaseModel):
    approved: bool | None = Field(default=None, strict=True)


class ClientMessagePart(BaseModel):
    """One part of a message from the client.

    A tool call's arguments and result are not among the fields, so a client cannot change them.
    """

    type: str
    text: str = ""
    url: str = ""
    filename: str | None = Field(default=None, max_length=255)
    tool_call_id: str | None = Field(default=None, alias="toolCallId")
    state: str = ""
    approval: ClientApproval | None = None

    def decode_file(self) -> PromptFile:
        """Decode this part's base64 data URL. Any other URL raises `InvalidInputError`."""
        name = self.filename or "file"
        if not (header := _DATA_URL_PATTERN.match(self.url)):
            raise InvalidInputError(
                f"Send {name} as a base64 data URL. Abreast fetches no address."
            )
        try:
            data = base64.b64decode(self.url[header.end() :], validate=True)
        except ValueError:
            raise InvalidInputError(f"The data URL of {name} is not valid base64.") from None
        return PromptFile(name, detect_media_type(name, data), data)


class ClientMessage(BaseModel):
    id: Title
    role: Literal["system", "user", "assistant"]
    parts: list[ClientMessagePart]

    def get_text(self) -> str:
        return "\n\n".join(part.text for part in self.parts if part.type == "text")

    def decode_files(self) -> list[PromptFile]:
        parts = [part for part in self.parts if part.type == "file"]
        if len(parts) > limits.ATTACHMENTS_PER_PROMPT:
            raise InvalidInputError(
                f"A message may contain at most {limits.ATTACHMENTS_PER_PROMPT} files."
            )
        return [part.decode_file() for part in parts]

    def get_decisions(self) -> list[ApprovalDecision]:
        """Return the tool approval decisions that this message contains."""
        return [
            ApprovalDecision(tool_call_id=part.tool_call_id, approved=part.approval.approved)
            for part in self.parts
            if part.state == "approval-responded"
            and part.tool_call_id is not None
            and part.approval
            and part.approval.approved is not None
        ]


class ChatRequest(Input):
    """The body that `DefaultChatTransport` sends, with the chat's set-up as extra fields."""

    id: Title
    """The session's `external_session_key`."""
    messages: list[ClientMessage] = Field(min_length=1)
    """Only one message is read: the one that `messageId` identifies, or else the last."""
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    message_id: str | None = Field(default=None, alias="messageId")

    model_name: ModelName | None = None
    """Required in a chat's first request. Each set-up field persists until a request changes it."""
    context_text: PromptText | None = None
    settings: Settings | None = None
    tools: list[Title] | None = Field(default=None, max_length=32)

    def get_target_message(self) -> ClientMessage:
        """Return the message whose ID is `message_id`, or else the last message."""
        return next(
            (message for message in self.messages if message.id == self.message_id),
            self.messages[-1],
        )

    def to_chat_change(self) -> ChatChange:
        """Return the set-up fields that are not None as a `ChatChange`."""
        provided_fields = {name: value for name, value in self if value is not None}
        return ChatChange(
            **{
                name: provided_fields[name]
                for name in provided_fields.keys() & ChatChange.model_fields
            }
        )


class UIMessage(Output):
    """A message in the format of the AI SDK's `UIMessage` type."""

    id: str
    role: Literal["user", "assistant"]
    parts: list[dict[str, Any]]
    metadata: dict[str, Any] | None = Field(default=None, exclude_if=lambda value: value is None)
