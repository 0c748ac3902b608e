"""Implements `abreast ask`, which sends one prompt to several models."""

import asyncio
import json
import signal
import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any
from uuid import UUID

from pydantic_core import to_jsonable_python

from abreast.cli.columns import TerminalPane, show_columns
from abreast.cli.connection import open_client, validate_options
from abreast.client import ApiError, Client, Json, NewChat
from abreast.core import limits
from abreast.core.errors import InvalidInputError, TooLargeError
from abreast.sessions.models import Session


def ask_models(
    data_dir: Path, chats: Sequence[Mapping[str, Any]], prompt: str | None, *, as_json: bool
) -> bool:
    """Send `prompt` to each of `chats`, print the answers, and return whether all completed.

    If `prompt` is None or `-`, it is read from standard input.
    """
    content = _read_standard_input() if prompt in (None, "-") else prompt
    if not content or not content.strip():
        raise InvalidInputError("The prompt is empty. Give it as an argument or on standard input.")
    setups = [validate_options(NewChat, chat) for chat in chats]
    return asyncio.run(_compare_models(data_dir, setups, content, as_json=as_json))


def _read_standard_input() -> str:
    if sys.stdin.isatty():
        print("Type the prompt, then Ctrl-D:", file=sys.stderr)
    data = sys.stdin.buffer.read(limits.PROMPT_BYTES + 1)
    if len(data) > limits.PROMPT_BYTES:
        raise TooLargeError(limits.PROMPT_TOO_LARGE_MESSAGE)
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidInputError(f"Standard input is not text in UTF-8: {error}") from error


async def _compare_models(
    data_dir: Path, chats: Sequence[NewChat], content: str, *, as_json: bool
) -> bool:
    """Create a session, stream its answers, and return whether all of them completed."""
    async with open_client(data_dir) as client:
        session = await client.create_session(*chats)
        panes = {chat.id: TerminalPane(chat.model_name) for chat in session.chats}
        stop_tasks = _install_stop_handlers(client, session)
        try:
            with nullcontext() if as_json else show_columns(list(panes.values())):
                async for event in client.stream(session, content):
                    panes[event.chat_id].apply_event(event)
        except ApiError as error:
            if error.status < 500:  # The prompt was rejected, so the session is empty.
                await client.delete_session(session)
            raise
        await asyncio.gather(*stop_tasks)
    if as_json:
        print(
            json.dumps(_build_report(session, content, panes), indent=2, default=to_jsonable_python)
        )
    return all(pane.status == "complete" for pane in panes.values())


def _install_stop_handlers(client: Client, session: Session) -> list[asyncio.Task[None]]:
    """Make SIGINT and SIGTERM stop the models, which keeps their partial answers.

    A second signal of the same kind exits. The returned list collects the stop request tasks.
    """
    loop = asyncio.get_running_loop()
    stop_tasks: list[asyncio.Task[None]] = []

    def handle_signal(signal_number: int) -> None:
        loop.remove_signal_handler(signal_number)
        stop_tasks.append(loop.create_task(client.stop(session)))

    for signal_number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(signal_number, handle_signal, signal_number)
    return stop_tasks


def _build_report(session: Session, prompt: str, panes: Mapping[UUID, TerminalPane]) -> Json:
    """Build the object that `--json` prints."""
    answers = [
        {
            "chat_id": chat_id,
            "message_id": pane.message_id,
            "model_name": pane.model_name,
            "content": "".join(pane.text),
            "reasoning": "".join(pane.reasoning),
            "status": pane.status,
            "error": pane.error,
            "telemetry": pane.telemetry,
        }
        for chat_id, pane in panes.items()
    ]
    return {"session_id": session.id, "prompt": prompt, "answers": answers}
