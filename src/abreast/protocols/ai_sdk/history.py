"""Converts a chat's saved turns to the AI SDK's UI messages."""

import base64
from collections.abc import Sequence
from typing import Any
from uuid import UUID

from abreast.core import limits
from abreast.core.schema import Page
from abreast.db.pool import Connection
from abreast.generation.request_builder import PromptFile
from abreast.protocols.ai_sdk import store
from abreast.protocols.ai_sdk.chunks import ChunkTranslator
from abreast.protocols.ai_sdk.models import UIMessage
from abreast.sessions import transcript
from abreast.sessions.models import Message
from abreast.turns.history_loader import load_prompt_files
from abreast.turns.streams import build_saved_events


async def list_turns(
    db: Connection, chat_id: UUID, before: int | None, limit: int
) -> Page[UIMessage]:
    """Return up to `limit` turns before the position `before`, as UI messages, oldest first.

    Attachments are inlined, so the page ends early once they exceed `limits.ATTACHMENT_BYTES`.
    """
    aligned_before = before and before // 2 * 2
    page = await transcript.list_messages(db, chat_id, aligned_before, 2 * limit)
    user_messages = [message for message in page.items if message.role == "user"]
    answers = {message.prompt_id: message for message in page.items if message.role == "assistant"}
    prompts = await store.describe_prompts(db, list(answers))
    items: list[UIMessage] = []
    file_bytes = 0
    for user_message in reversed(user_messages):
        prompt_id = user_message.prompt_id
        key, has_files = prompts[prompt_id]
        files = (await load_prompt_files(db, [prompt_id]))[prompt_id] if has_files else []
        items[:0] = (
            _build_user_message(key, user_message.content, files),
            _build_assistant_message(answers[prompt_id]),
        )
        file_bytes += sum(len(file.data) for file in files)
        if file_bytes > limits.ATTACHMENT_BYTES:
            return Page[UIMessage](items=items, before=user_message.position)
    return Page[UIMessage](items=items, before=page.before)


def _build_user_message(key: str, text: str, files: Sequence[PromptFile]) -> UIMessage:
    parts = [
        {
            "type": "file",
            "mediaType": file.media_type,
            "filename": file.name,
            "url": f"data:{file.media_type};base64,{base64.b64encode(file.data).decode()}",
        }
        for file in files
    ]
    if text:
        parts.append({"type": "text", "text": text})
    return UIMessage(id=key, role="user", parts=parts)


def _build_assistant_message(message: Message) -> UIMessage:
    """Build the UI message for a saved answer.

    It is assembled from the stream's chunks as the client does, so that the two cannot differ.
    """
    parts: list[dict[str, Any]] = []
    metadata: dict[str, Any] = {}
    for chunk in ChunkTranslator().translate_events(build_saved_events(message)):
        match chunk.pop("type"):
            case "start" | "finish":
                metadata |= chunk["messageMetadata"]
            case "start-step":
                parts.append({"type": "step-start"})
            case "text-delta":
                parts.append({"type": "text", "text": chunk["delta"], "state": "done"})
            case "reasoning-delta":
                text = chunk["delta"]
                parts.append(
                    {"type": "reasoning", "id": chunk["id"], "text": text, "state": "done"}
                )
            case "tool-input-available":
                del chunk["dynamic"]
                parts.append(chunk | {"type": "dynamic-tool", "state": "input-available"})
            # A saved tool call's chunks are consecutive, so the cases below update the last part.
            case "tool-approval-request":
                parts[-1].update(state="approval-requested", approval={"id": chunk["approvalId"]})
            case "tool-approval-response":
                parts[-1]["state"] = "approval-responded"
                parts[-1]["approval"]["approved"] = chunk["approved"]
            case ("tool-output-available" | "tool-output-error" | "tool-output-denied") as kind:
                parts[-1].update(chunk, state=kind.removeprefix("tool-"))
    return UIMessage(id=str(message.id), role="assistant", parts=parts, metadata=metadata)
