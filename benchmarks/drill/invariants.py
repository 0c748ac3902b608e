"""Checks that the database is consistent with the responses that clients received."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from benchmarks.drill.answers import FLAKY, generate_tokens


@dataclass
class Prompt:
    """A prompt that the server acknowledged."""

    id: str
    session_id: str
    content: str
    chats: dict
    """Model names by chat ID."""
    resent: bool
    """Whether an earlier attempt failed, possibly after the prompt was saved."""


@dataclass
class DoneEvent:
    """An answer that the server reported as `done`."""

    message_id: str
    status: str
    text: str | None
    """The streamed text, or None if the client missed the `start` event."""


@dataclass
class ClientLog:
    prompts: list[Prompt] = field(default_factory=list)
    """In send order within each session."""
    done_events: list[DoneEvent] = field(default_factory=list)
    unexpected_errors: list[str] = field(default_factory=list)
    """Errors that no injected fault explains, such as status 500."""


@dataclass
class DatabaseSnapshot:
    """Rows as dictionaries, ordered by `position`."""

    prompts: list[dict]
    messages: list[dict]


def read_snapshot(lab, url=None):
    """Read prompts and messages as the superuser, including inactive versions."""
    prompts = "select id::text, session_id::text, content from session_prompts"
    messages = (
        "select id::text, chat_id::text, prompt_id::text, role, content, status from messages"
    )
    tables = (lab.run_sql(f"{query} order by position", url=url) for query in (prompts, messages))
    return DatabaseSnapshot(*([dict(row) for row in rows] for rows in tables))


def find_violations(client_log, snapshot, *, killed=False):
    """Return one message per violation. `killed` allows answers with status `interrupted`."""
    return [
        *client_log.unexpected_errors,
        *_check_order(client_log, snapshot),
        *_check_done_events(client_log, snapshot),
        *_check_answers(client_log, snapshot, killed),
        *(
            f"Still streaming: {message['id']}"
            for message in snapshot.messages
            if message["status"] == "streaming"
        ),
    ]


def _check_order(client_log, snapshot):
    """Check that each prompt is saved once and in order, with two messages in each chat."""
    expected, actual = defaultdict(list), defaultdict(list)
    for prompt in client_log.prompts:
        expected[prompt.session_id].append((prompt.id, prompt.content))
        for chat_id in prompt.chats:
            expected[chat_id] += [(prompt.id, prompt.content), (prompt.id, "an answer")]
    for row in snapshot.prompts:
        actual[row["session_id"]].append((row["id"], row["content"]))
    for row in snapshot.messages:
        content = row["content"] if row["role"] == "user" else "an answer"
        actual[row["chat_id"]].append((row["prompt_id"], content))
    for container_id, rows in expected.items():
        missing, extra = (
            Counter(rows) - Counter(actual[container_id]),
            Counter(actual[container_id]) - Counter(rows),
        )
        yield from (f"Lost from {container_id}: {row}" for row in missing)
        yield from (f"Doubled in {container_id}: {row}" for row in extra)
        if not missing and not extra and rows != actual[container_id]:
            yield f"Out of order: {container_id}"


def _check_done_events(client_log, snapshot):
    rows = {row["id"]: row for row in snapshot.messages}
    for event in client_log.done_events:
        row = rows.get(event.message_id)
        if row is None:
            yield f"Lost after its done: {event}"
        elif row["status"] != event.status or event.text not in (None, row["content"]):
            yield f"Not as its done said: {event} is saved as {row}"


def _check_answers(client_log, snapshot, killed):
    """Check each saved answer's content and status against the provider's output."""
    prompts = {prompt.id: prompt for prompt in client_log.prompts}
    for row in snapshot.messages:
        if row["role"] != "assistant" or not (prompt := prompts.get(row["prompt_id"])):
            continue
        model_id = prompt.chats[row["chat_id"]].partition(":")[2]
        full_text, status = "".join(generate_tokens(prompt.content, model_id)), row["status"]
        is_status_allowed = {
            "interrupted": killed or prompt.resent,
            "error": model_id.startswith(FLAKY),
        }
        if not full_text.startswith(row["content"]):
            yield f"Not the provider's words: {row}"
        elif status == "complete" and row["content"] != full_text:
            yield f"Complete, but cut short: {row}"
        elif status != "complete" and not is_status_allowed.get(status):
            yield f"Ended for no reason: {row}"
