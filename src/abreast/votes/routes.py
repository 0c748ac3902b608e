"""HTTP routes for ballots and votes. They are the only routes that can read sealed answers."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Annotated
from uuid import UUID

from fastapi import Depends, Response

from abreast.auth.links import allow_guests
from abreast.auth.users import CurrentPrincipal, CurrentUser, Guest
from abreast.core.errors import NotFoundError
from abreast.core.routing import create_api_router
from abreast.core.schema import Items, Output
from abreast.db.pool import Connection, Database, DatabaseDep
from abreast.live.log import LiveLogDep
from abreast.live.sse import EventStreamResponse
from abreast.sessions.attachments import build_attachment_response
from abreast.sessions.models import SessionSummary
from abreast.sessions.store import get_session
from abreast.turns import streams
from abreast.turns.engine import TurnEngineDep
from abreast.turns.models import ApprovalDecision
from abreast.turns.store import get_event_channel
from abreast.votes import ballots, queue_items, store, stream_synchronizer
from abreast.votes.ballots import UnredactedBallot
from abreast.votes.models import Ballot, BallotText, CallDecision, NewVote, Vote, VoteChange

router = create_api_router("Votes")
_POLL_INTERVAL_SECONDS = 1


class BallotEventData(Output):
    """The payload of each server-sent event, by event name."""

    text: BallotText


@dataclass
class _BallotService:
    """Gives the current user access to the answers to one prompt, even if they are sealed."""

    prompt_id: UUID
    user: CurrentUser
    database: DatabaseDep
    live: LiveLogDep

    async def get_unredacted_ballot(self) -> UnredactedBallot:
        async with self.database.include_sealed().open_user_transaction(self.user.id) as db:
            return await ballots.get_unredacted_ballot(db, self.prompt_id)

    async def get_ballot(self) -> Ballot:
        async with self.database.include_sealed().open_user_transaction(self.user.id) as db:
            ballot = await ballots.get_unredacted_ballot(db, self.prompt_id)
            return ballot.to_ballot(await _find_and_reveal_vote(db, ballot))

    async def cast_vote(self, new_vote: NewVote) -> Ballot:
        async with self.lock_for_update() as (db, ballot):
            await store.cast_vote(db, ballot, new_vote)
            await store.tie_preceding_turns(db, ballot)
        return await self.get_ballot()

    async def set_note(self, note: str) -> Vote | None:
        async with self.lock_for_update() as (db, ballot):
            await store.set_note(db, ballot, note)
            return await _find_and_reveal_vote(db, ballot)

    async def delete_vote(self) -> None:
        async with self.lock_for_update() as (db, ballot):
            await store.delete_vote(db, ballot)

    @asynccontextmanager
    async def lock_for_update(self) -> AsyncIterator[tuple[Connection, UnredactedBallot]]:
        """Yield a transaction and the ballot while holding the session lock.

        After the commit, publish a change event to the session's subscribers.
        """
        async with self.database.include_sealed().open_user_transaction(self.user.id) as db:
            ballot = await ballots.lock_unredacted_ballot(db, self.prompt_id)
            yield db, ballot
        if ballot.session_id:
            self.live.publish_change(ballot.session_id)


async def _find_and_reveal_vote(db: Connection, ballot: UnredactedBallot) -> Vote | None:
    """Return the user's vote, which names the authors. A vote from the queue has not shown them."""
    vote = await store.find_vote(db, ballot.prompt_id)
    if vote and ballot.subject.experiment_id and not ballot.revealed and ballot.state == "ended":
        await ballots.reveal_ballot(db, ballot)
    return vote


@dataclass
class _ReviewerBallotService:
    """Gives a reviewer access to one turn of their experiment, and never to its authors."""

    prompt_id: UUID
    guest: Guest
    database: Database

    async def get_ballot(self) -> Ballot:
        async with self._open_item() as (_, item):
            return item.to_ballot()

    async def cast_vote(self, new_vote: NewVote) -> Ballot:
        async with self._open_item() as (db, item):
            await queue_items.save_vote(db, item, new_vote)
        return await self.get_ballot()

    async def set_note(self, note: str) -> Vote | None:
        async with self._open_item() as (db, item):
            await queue_items.set_vote_note(db, item, note)
        return (await self.get_ballot()).vote

    async def delete_vote(self) -> None:
        async with self._open_item() as (db, item):
            await queue_items.delete_review(db, item)

    @asynccontextmanager
    async def _open_item(self) -> AsyncIterator[tuple[Connection, queue_items.AnonymousItem]]:
        async with self.database.open_user_transaction(self.guest.id) as db:
            yield db, await queue_items.load_item(db, queue_items.ItemAddress(self.prompt_id))


async def _create_voter_service(
    prompt_id: UUID, principal: CurrentPrincipal, database: DatabaseDep, live: LiveLogDep
) -> _BallotService | _ReviewerBallotService:
    if isinstance(principal, Guest):
        return _ReviewerBallotService(prompt_id, principal, database)
    return _BallotService(prompt_id, principal, database, live)


BallotServiceDep = Annotated[_BallotService, Depends()]
VoterServiceDep = Annotated[_BallotService | _ReviewerBallotService, Depends(_create_voter_service)]


@router.get("/prompts/{prompt_id}/ballot")
@allow_guests("review")
async def get_ballot(voter_service: VoterServiceDep) -> Ballot:
    """Return the prompt's active answers, shuffled. Authors are hidden until a vote or reveal."""
    return await voter_service.get_ballot()


@router.get("/prompts/{prompt_id}/ballot/files/{file_id}", response_class=Response)
@allow_guests("review")
async def download_ballot_file(
    prompt_id: UUID, file_id: UUID, principal: CurrentPrincipal, database: DatabaseDep
) -> Response:
    """Download one of the `files` of an experiment's ballot or of a queue's item."""
    async with database.open_user_transaction(principal.id) as db:
        return build_attachment_response(await queue_items.find_file(db, prompt_id, file_id))


@router.get(
    "/prompts/{prompt_id}/ballot/events",
    response_class=EventStreamResponse,
    responses={200: {"model": BallotEventData, "description": "As `text/event-stream`"}},
)
async def stream_ballot_events(ballot_service: BallotServiceDep) -> EventStreamResponse:
    """Stream all answers from the beginning, at the same rate.

    When the stream ends, request the ballot again.
    """
    ballot = await ballot_service.get_unredacted_ballot()
    if ballot.session_id is None:
        return EventStreamResponse(_stream_saved_texts(ballot))
    keys_by_message_id = {entry.author.message_id: entry.key for entry in ballot.entries}
    channel = get_event_channel(ballot.session_id, sealed=ballot.sealed)
    events = streams.stream_answer_events(
        ballot_service.live,
        ballot_service.database.include_sealed(),
        ballot_service.user.id,
        channel,
        keys_by_message_id,
    )
    return EventStreamResponse(
        stream_synchronizer.stream_synchronized_frames(events, keys_by_message_id)
    )


async def _stream_saved_texts(ballot: UnredactedBallot) -> AsyncGenerator[bytes]:
    """Yield the answers of an experiment's turn, which are saved only when they have ended."""
    yield stream_synchronizer.encode_frame({entry.key: entry.content for entry in ballot.entries})
    if ballot.awaits_entries:
        await asyncio.sleep(_POLL_INTERVAL_SECONDS)  # The client then requests the ballot again.


@router.post("/prompts/{prompt_id}/ballot/approvals", status_code=202, response_class=Response)
async def decide_ballot_tool_call(
    decision: CallDecision, ballot_service: BallotServiceDep, turns: TurnEngineDep
) -> None:
    """Approve or deny one of the ballot's `awaited` calls, for all the answers that made it."""
    ballot = await ballot_service.get_unredacted_ballot()
    message_id, call_id = ballot.find_call(decision.call)
    tool_decision = ApprovalDecision(tool_call_id=call_id, approved=decision.approved)
    await turns.submit_decisions(ballot_service.user.id, message_id, [tool_decision])


@router.post("/prompts/{prompt_id}/reveal")
async def reveal_answers(ballot_service: BallotServiceDep) -> Ballot:
    """Reveal the answers' authors without voting. No later vote on this prompt is blind."""
    async with ballot_service.lock_for_update() as (db, ballot):
        await ballots.reveal_ballot(db, ballot)
    return await ballot_service.get_ballot()


@router.put("/prompts/{prompt_id}/vote")
@allow_guests("review")
async def cast_vote(new_vote: NewVote, voter_service: VoterServiceDep) -> Ballot:
    """Vote on the prompt's active answers, replacing any earlier vote, and reveal the authors.

    In an experiment, it also records a tie on the turns of identical answers that precede it. A
    reviewer's vote reveals nothing and records no tie.
    """
    return await voter_service.cast_vote(new_vote)


@router.patch("/prompts/{prompt_id}/vote")
@allow_guests("review")
async def update_vote_note(change: VoteChange, voter_service: VoterServiceDep) -> Vote:
    if vote := await voter_service.set_note(change.note):
        return vote
    raise NotFoundError("vote")


@router.delete("/prompts/{prompt_id}/vote", status_code=204)
@allow_guests("review")
async def delete_vote(voter_service: VoterServiceDep) -> None:
    await voter_service.delete_vote()


@router.post("/prompts/{prompt_id}/vote/undo")
async def undo_vote_change(ballot_service: BallotServiceDep) -> Ballot:
    """Restore the vote that you last changed or deleted. It is kept for a day."""
    async with ballot_service.lock_for_update() as (db, ballot):
        await store.undo_vote_change(db, ballot)
    return await ballot_service.get_ballot()


@router.get("/sessions/{session_id}/votes")
async def list_votes(session_id: UUID, user: CurrentUser, database: DatabaseDep) -> Items[Vote]:
    """List your votes on all versions of the session's prompts, oldest first.

    Judges' verdicts are not included.
    """
    async with database.open_user_transaction(user.id) as db:
        await get_session(db, session_id)
        return Items(items=await store.list_votes(db, session_id))


@router.get("/sealed-sessions")
async def list_sealed_sessions(user: CurrentUser, database: DatabaseDep) -> Items[SessionSummary]:
    """List the sessions that await a blind vote."""
    async with database.open_user_transaction(user.id) as db:
        return Items(items=await ballots.list_sealed_sessions(db))
