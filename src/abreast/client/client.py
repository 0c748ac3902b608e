"""The `Client` class, with the methods for sessions, prompts, streaming and history."""

import os
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Any, Self
from uuid import UUID

from abreast.client.events import Event, read_events
from abreast.client.experiments import ExperimentsClient
from abreast.client.http import Body, HttpClient, extract_id
from abreast.client.library import LibraryClient
from abreast.client.reviewers import ReviewersClient
from abreast.client.shares import SharesClient
from abreast.core import server_discovery
from abreast.core.config import load_config, load_owner_token
from abreast.core.directories import get_default_data_dir
from abreast.core.errors import UnavailableError
from abreast.core.schema import Page
from abreast.library.models import HistoryMatch, SearchMode, SearchResults
from abreast.sessions.models import Chat, Message, NewChat, Session, SessionSummary, TranscriptRow
from abreast.turns.models import DoneEvent, StartEvent

SessionRef = SessionSummary | UUID | str
ChatRefs = Sequence[Chat | UUID | str] | None


class Client:
    """An asynchronous client for the server at `url`, authenticated with `token`.

    A rejected request raises `ApiError`, and a lost connection raises `UnavailableError`. A model
    failure raises nothing: its answer has the status `error`.
    """

    def __init__(self, url: str, token: str) -> None:
        self._http = HttpClient(url, token)
        self.library = LibraryClient(self._http)
        self.experiments = ExperimentsClient(self._http)
        self.reviewers = ReviewersClient(self._http)
        self.shares = SharesClient(self._http)

    @classmethod
    def local(cls, data_dir: Path | str | None = None) -> Self:
        """Return the owner's client for the server that runs on `data_dir`.

        The default is the same as the CLI's: `ABREAST_DATA_DIR`, or else the default directory.
        """
        directory = Path(data_dir or os.environ.get("ABREAST_DATA_DIR") or get_default_data_dir())
        directory = directory.expanduser()
        try:
            url = server_discovery.find_server_url(directory) if directory.is_dir() else None
        except OSError as error:
            raise UnavailableError(
                f"Cannot read the directory {directory}: {error.strerror}."
            ) from None
        if url is None:
            raise UnavailableError(f"No lab runs on {directory}. Start one with `abreast`.")
        return cls(url, load_owner_token(load_config(directory), directory))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Close the client's HTTP connections."""
        await self._http.close_session()

    async def call(self, method: str, path: str, body: Body = None, **query: object) -> Any:
        """Send a request to any API route, and return the decoded JSON response."""
        return await self._http.request_json(method, path, body, **query)

    async def create_session(
        self, *chats: NewChat | str, title: str | None = None, tags: Sequence[str] = ()
    ) -> Session:
        """Create a session with `chats`, each given as a model name or a complete set-up."""
        setups = [{"model_name": chat} if isinstance(chat, str) else chat for chat in chats]
        body = {"chats": setups, "title": title, "tags": tags}
        return await self._http.request_model(Session, "POST", "/api/sessions", body)

    async def ask(self, session: SessionRef, prompt: str, chats: ChatRefs = None) -> list[Message]:
        """Send `prompt`, and return the answers in the order of their chats.

        This waits until every answer has ended or is waiting for a tool approval.
        """
        events = self.stream(session, prompt, chats)
        ids = {event.chat_id: event.message_id async for event in events}
        return [
            await self._http.request_model(Message, "GET", f"/api/messages/{ids[chat.id]}")
            for chat in (await self.session(session)).chats
            if chat.id in ids
        ]

    async def stream(
        self, session: SessionRef, prompt: str, chats: ChatRefs = None
    ) -> AsyncIterator[Event]:
        """Send `prompt`, and yield the events of its answers.

        Abandoning the iterator does not stop the models; `stop` does.
        """
        path, body = (
            f"{_build_session_path(session)}/prompts",
            {"content": prompt, "chat_ids": _extract_chat_ids(chats)},
        )
        is_done_by_message: dict[UUID, bool] = {}
        async with self._http.open_response(
            "POST", path, body, accept="text/event-stream"
        ) as response:
            async for event in read_events(response.content.iter_any()):
                if isinstance(event, StartEvent | DoneEvent):
                    is_done_by_message[event.message_id] = isinstance(event, DoneEvent)
                yield event
        if not (is_done_by_message and all(is_done_by_message.values())):
            raise UnavailableError(
                "The stream ended before its answers finished. Read them from the session."
            )

    async def stop(self, session: SessionRef, chats: ChatRefs = None) -> None:
        """Stop the running answers of `chats`, or of all chats in `session`."""
        await self.call(
            "POST", f"{_build_session_path(session)}/stop", {"chat_ids": _extract_chat_ids(chats)}
        )

    async def session(self, session: SessionRef) -> Session:
        """Return one session with its chats."""
        return await self._http.request_model(Session, "GET", _build_session_path(session))

    async def sessions(self) -> AsyncIterator[SessionSummary]:
        """Yield the user's sessions: pinned ones first, then the most recently prompted."""
        async for page in self._http.iter_pages(Page[SessionSummary], "/api/sessions"):
            for session in page:
                yield session

    async def history(self, session: SessionRef) -> list[TranscriptRow]:
        """Return all active prompts of `session` with their answers, oldest first."""
        pages = [
            page
            async for page in self._http.iter_pages(
                Page[TranscriptRow], f"{_build_session_path(session)}/rows"
            )
        ]
        return [row for page in reversed(pages) for row in page]

    async def search(
        self, text: str, mode: SearchMode = "both", limit: int = 20
    ) -> SearchResults[HistoryMatch]:
        """Search the user's prompts and answers for `text`."""
        response_type = SearchResults[HistoryMatch]
        return await self._http.request_model(
            response_type, "GET", "/api/search", q=text, mode=mode, limit=limit
        )

    async def delete_session(self, session: SessionRef) -> None:
        await self.call("DELETE", _build_session_path(session))


def _build_session_path(session: SessionRef) -> str:
    return f"/api/sessions/{extract_id(session)}"


def _extract_chat_ids(chats: ChatRefs) -> list[UUID] | None:
    return None if chats is None else [*map(extract_id, chats)]
