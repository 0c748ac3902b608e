"""Loads ballots: the answers to a prompt, in random order and with their authors hidden.

The database hides the messages of a sealed prompt from every other route. A voter can therefore
learn only what this module and `stream_synchronizer` put into a response.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import NamedTuple
from uuid import UUID

from pydantic import BaseModel

from abreast.cases.messages import ChatMessage
from abreast.cases.models import CaseFile
from abreast.core.errors import ConflictError, NotFoundError
from abreast.db.pool import Connection
from abreast.db.queries import load_queries
from abreast.generation.models import MessageStatus
from abreast.sessions import branches
from abreast.sessions.models import OPEN_STATUSES, SessionSummary
from abreast.tools.models import ToolInvocation, identify_answer
from abreast.turns.experiment_turns import ExperimentTurn, find_experiment_turn
from abreast.votes import stream_synchronizer
from abreast.votes.models import (
    AnswerAuthor,
    Ballot,
    BallotAnswer,
    BallotState,
    BallotToolCall,
    PendingToolCall,
    Vote,
)

_SQL = load_queries(__file__)


class BallotEntry(BaseModel):
    """One answer on a ballot, including the fields that are hidden from the voter."""

    key: UUID
    ids: list[UUID]
    content: str
    status: MessageStatus
    calls: list[ToolInvocation]
    previous: str | None = None
    """The column's previous answer, in an experiment.

    In a session, the voter has already read that answer with its author's name.
    """
    author: AnswerAuthor

    @property
    def identity(self) -> str:
        return identify_answer(self.content, self.calls)

    @property
    def is_eligible(self) -> bool:
        """Return whether the answer can be voted on: it is complete, or stopped with some text.

        A failed answer is excluded, because a provider outage does not measure the model's quality.
        """
        return self.status == "complete" or (self.status == "stopped" and self.content != "")

    @property
    def pending_calls(self) -> list[ToolInvocation]:
        """Return the tool calls that await the user's approval or denial."""
        return [call for call in self.calls if call.state == "waiting" and call.approved is None]


class VoteSubject(NamedTuple):
    """The columns of `votes` that identify a session's prompt, or else an experiment's turn.

    For a session's prompt, the database computes `prompt_hash` and `cluster`.
    """

    prompt_id: UUID | None = None
    experiment_id: UUID | None = None
    row_index: int | None = None
    turn: int | None = None
    prompt_hash: UUID | None = None
    cluster: UUID | None = None


@dataclass(frozen=True)
class UnredactedBallot:
    """A prompt and its active answers, including their authors and full text.

    `votes.store` depends only on this class, `reveal_ballot` and `mark_changed`, and not on where
    the answers are stored.
    """

    prompt_id: UUID
    subject: VoteSubject
    session_id: UUID | None
    """None if the prompt is an experiment's turn."""
    prompt: str
    sealed: bool
    revealed: bool
    entries: list[BallotEntry]
    awaits_entries: bool = False
    """Whether a running experiment may still add an answer."""
    messages: Sequence[ChatMessage] = ()
    files: Sequence[CaseFile] = ()

    @property
    def candidates(self) -> list[BallotEntry]:
        """Return the entries that can be voted on."""
        return [entry for entry in self.entries if entry.is_eligible]

    @property
    def is_identical(self) -> bool:
        """Return whether the answers have ended, and two or more candidates all have one text."""
        texts = [entry.identity for entry in self.candidates]
        return self.state == "ended" and len(texts) > 1 and len(set(texts)) == 1

    @property
    def fingerprint(self) -> str:
        """Return a hash of the candidates' keys, which is the same in a fork or an import."""
        return sha256(b"".join(entry.key.bytes for entry in self.candidates)).hexdigest()

    @property
    def state(self) -> BallotState:
        """Return `streaming` or `waiting` if an answer has that status, and otherwise `ended`."""
        statuses = {entry.status for entry in self.entries}
        if self.awaits_entries or "streaming" in statuses:
            return "streaming"
        return "waiting" if "waiting" in statuses else "ended"

    def require_ended(self) -> None:
        """Raise `ConflictError` if an answer is still streaming or waiting."""
        if self.state != "ended":
            raise ConflictError("The answers have not ended. Wait for them, or stop them.")

    def find_call(self, run_key: str) -> tuple[UUID, str]:
        """Return the message ID and call ID of the tool call with `run_key`.

        Read-only calls are ignored, because they need no approval.
        """
        for entry in self.entries:
            for call in entry.calls:
                if call.run_key == run_key and not call.read_only:
                    return entry.author.message_id, call.tool_call_id
        raise NotFoundError("tool call on this ballot")

    def to_ballot(self, vote: Vote | None) -> Ballot:
        """Return the redacted ballot that the voter may see.

        Authors are included only if `vote` is given or the prompt is revealed. While any answer is
        running, all answers have the same status and are truncated at the same length.
        """
        running_entries = [entry for entry in self.entries if entry.status in OPEN_STATUSES]
        visible_length = stream_synchronizer.get_visible_length(
            len(entry.content) for entry in running_entries
        )
        state = self.state
        pending_calls = {
            str(call.run_key): call for entry in running_entries for call in entry.pending_calls
        }
        return Ballot(
            prompt_id=self.prompt_id,
            session_id=self.session_id,
            turn=self.subject.turn,
            prompt=self.prompt,
            messages=list(self.messages),
            files=list(self.files),
            sealed=self.sealed,
            state=state,
            identical=self.is_identical,
            answers=[
                BallotAnswer(
                    key=entry.key,
                    content=entry.content[:visible_length],
                    previous=entry.previous,
                    tool_calls=[]
                    if self.sealed
                    else [BallotToolCall(**dict(call)) for call in entry.calls],
                    status=entry.status if state == "ended" else state,
                    counts=state == "ended" and entry.is_eligible,
                    author=entry.author if self.revealed or vote else None,
                )
                for entry in self.entries
            ],
            awaited=[
                PendingToolCall(
                    call=key, tool_name=call.tool_name, source=call.source, args=call.args
                )
                for key, call in sorted(pending_calls.items())
            ],
            vote=vote,
        )


async def get_unredacted_ballot(db: Connection, prompt_id: UUID) -> UnredactedBallot:
    prompt = await db.fetchrow(_SQL["get_prompt"], prompt_id)
    if prompt is None:
        if turn := await find_experiment_turn(db, prompt_id):
            return _build_turn_ballot(prompt_id, turn)
        raise NotFoundError("prompt")
    entries = [BallotEntry(**row) for row in await db.fetch(_SQL["list_entries"], prompt_id)]
    return UnredactedBallot(**prompt, subject=VoteSubject(prompt_id), entries=entries)


def _build_turn_ballot(prompt_id: UUID, turn: ExperimentTurn) -> UnredactedBallot:
    entries = [
        BallotEntry(
            key=answer.ballot_key,
            ids=[answer.id],
            content=answer.content,
            status=answer.status,
            calls=answer.tool_calls,
            previous=answer.previous_contents[-1] if answer.previous_contents else None,
            author=AnswerAuthor(
                message_id=answer.id,
                chat_id=None,
                title=answer.title,
                colour=answer.column_index,
                position=answer.column_index,
                model_name=answer.model_name,
                telemetry=answer.telemetry,
            ),
        )
        for answer in sorted(turn.answers, key=lambda answer: answer.ballot_key)
    ]
    position = turn.experiment_id, turn.row_index, turn.index
    return UnredactedBallot(
        prompt_id=prompt_id,
        subject=VoteSubject(None, *position, *turn.compute_hashes()),
        session_id=None,
        prompt=turn.prompt,
        sealed=False,
        revealed=turn.is_revealed,
        entries=entries,
        awaits_entries=turn.is_generating,
        messages=turn.case.messages,
        files=turn.case.files,
    )


async def lock_unredacted_ballot(db: Connection, prompt_id: UUID) -> UnredactedBallot:
    """Lock the experiment's turn or the session of `prompt_id`, and return the prompt's ballot."""
    if not await db.fetchval(_SQL["lock_turn"], prompt_id):
        await branches.lock_prompt(db, prompt_id, allow_sealed=True)
    return await get_unredacted_ballot(db, prompt_id)


async def reveal_ballot(db: Connection, ballot: UnredactedBallot) -> None:
    """Mark the prompt as revealed. If it was sealed, unseal it and index its answers for search."""
    ballot.require_ended()
    if (subject := ballot.subject).experiment_id:
        await db.execute(
            _SQL["reveal_turn"], subject.experiment_id, subject.row_index, subject.turn
        )
        return
    await db.execute(_SQL["reveal_prompt"], ballot.prompt_id)
    if ballot.sealed:
        await db.execute(_SQL["index_answers"], ballot.prompt_id)


async def mark_changed(db: Connection, ballot: UnredactedBallot) -> None:
    """Record that the vote on `ballot` has changed."""
    await db.execute(_SQL["touch_session"], ballot.session_id)


async def list_sealed_sessions(db: Connection) -> list[SessionSummary]:
    return [SessionSummary(**row) for row in await db.fetch(_SQL["list_sealed_sessions"])]
