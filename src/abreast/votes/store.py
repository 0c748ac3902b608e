"""Stores people's votes. A voter has at most one on a prompt, which names exact answers."""

from uuid import UUID

import asyncpg

from abreast.core.errors import ConflictError, NotFoundError
from abreast.db.pool import Connection
from abreast.db.queries import load_queries
from abreast.votes import ballots
from abreast.votes.ballots import BallotEntry, UnredactedBallot
from abreast.votes.models import NewVote, Vote
from abreast.votes.winners import compute_winners

_SQL = load_queries(__file__)
_MAX_TIES_PER_VOTE = 100


async def find_vote(db: Connection, prompt_id: UUID) -> Vote | None:
    """Return the user's vote on `prompt_id`, or None if there is none."""
    row = await db.fetchrow(_SQL["list_votes"], prompt_id, None)
    return Vote(**row) if row else None


async def list_votes(db: Connection, session_id: UUID) -> list[Vote]:
    return [Vote(**row) for row in await db.fetch(_SQL["list_votes"], None, session_id)]


async def cast_vote(db: Connection, ballot: UnredactedBallot, new_vote: NewVote) -> None:
    """Save `new_vote`, replacing any earlier vote on the prompt, and reveal the ballot.

    An unchanged choice keeps its `blind` flag, and a changed one can be undone. Raise
    `ConflictError` if the user has voted on the same answers in a copy of the session.
    """
    ballot.require_ended()
    keys_by_id = {
        answer_id: entry.key
        for entry in ballot.entries
        for answer_id in _get_accepted_ids(ballot, entry)
    }
    identities = {entry.key: entry.identity for entry in ballot.candidates}
    won_by_key = compute_winners(new_vote, identities, keys_by_id)
    if title := await _find_duplicate_vote(db, ballot):
        raise _create_duplicate_vote_error(f"“{title}”")
    previous = await db.fetchrow(_SQL["get_choice"], ballot.prompt_id)
    if previous and dict(previous["answers"]) == won_by_key:
        blind = previous["blind"]
    else:
        blind = await _is_blind(db, ballot)
        await db.execute(
            _SQL["save_replaced_vote" if previous else "delete_replaced_vote"], ballot.prompt_id
        )
    try:
        vote_id = await db.fetchval(
            _SQL["upsert_vote"],
            *ballot.subject,
            "tie" if all(won_by_key.values()) else new_vote.outcome,
            new_vote.note,
            blind,
            ballot.fingerprint,
            ballot.is_identical,
        )
    except asyncpg.UniqueViolationError:
        raise _create_duplicate_vote_error("a copy of this session") from None
    await db.execute(_SQL["delete_answers"], vote_id)
    answer_ids = [entry.author.message_id for entry in ballot.candidates]
    await db.execute(_SQL["insert_answers"], vote_id, answer_ids, list(won_by_key.values()))
    await db.execute(_SQL["derive_comparisons"], vote_id)
    await ballots.reveal_ballot(db, ballot)


async def tie_preceding_turns(db: Connection, ballot: UnredactedBallot) -> None:
    """Record a tie on the identical turns between `ballot` and the previous differing turn.

    A person is never asked about identical answers. Each such turn of an experiment belongs to one
    turn that differs, so ties enter the ranking at the same rate as votes.
    """
    subject = ballot.subject
    if subject.experiment_id is None or ballot.is_identical:
        return
    for (turn_id,) in await db.fetch(
        _SQL["list_preceding_identical_turns"],
        *(subject.experiment_id, subject.row_index, subject.turn, _MAX_TIES_PER_VOTE),
    ):
        turn = await ballots.lock_unredacted_ballot(db, turn_id)
        if turn.is_identical and not turn.revealed and not await _find_duplicate_vote(db, turn):
            keys = [entry.key for entry in turn.candidates]
            await cast_vote(db, turn, NewVote(outcome="tie", among=keys))


async def set_note(db: Connection, ballot: UnredactedBallot, note: str) -> None:
    await db.execute(_SQL["set_note"], ballot.prompt_id, note)
    await ballots.mark_changed(db, ballot)


async def delete_vote(db: Connection, ballot: UnredactedBallot) -> None:
    await db.execute(_SQL["save_replaced_vote"], ballot.prompt_id)
    await db.execute(_SQL["delete_vote"], ballot.prompt_id)
    await ballots.mark_changed(db, ballot)


async def undo_vote_change(db: Connection, ballot: UnredactedBallot) -> None:
    """Restore the last changed or deleted vote, with its answers, note and `blind` flag."""
    await db.execute(_SQL["delete_vote"], ballot.prompt_id)
    try:
        vote_id = await db.fetchval(_SQL["restore_replaced_vote"], ballot.prompt_id)
    except asyncpg.UniqueViolationError:
        raise _create_duplicate_vote_error("a copy of this session") from None
    if vote_id is None:
        raise NotFoundError("earlier vote to restore")
    await db.execute(_SQL["derive_comparisons"], vote_id)
    await ballots.mark_changed(db, ballot)


async def _find_duplicate_vote(db: Connection, ballot: UnredactedBallot) -> str | None:
    """Return the title of another session or experiment with a vote on the same answers."""
    title: str | None = await db.fetchval(
        _SQL["find_duplicate_vote"], ballot.prompt_id, ballot.fingerprint
    )
    return title


def _get_accepted_ids(ballot: UnredactedBallot, entry: BallotEntry) -> list[UUID]:
    """Return the IDs by which a vote may refer to `entry`.

    A sealed ballot accepts only the key. Submitting a prompt returns each chat's message ID, so a
    vote by message ID would not be blind.
    """
    return [entry.key] if ballot.sealed else [entry.key, *entry.ids]


async def _is_blind(db: Connection, ballot: UnredactedBallot) -> bool:
    """Return whether the server has sent nothing that names the authors of the answers.

    A session's answers are displayed with their authors, unless they are sealed.
    """
    subject = ballot.subject
    if subject.experiment_id is None or ballot.revealed:
        return ballot.sealed
    return bool(await db.fetchval(_SQL["is_row_blind"], subject.experiment_id, subject.row_index))


def _create_duplicate_vote_error(location: str) -> ConflictError:
    return ConflictError(f"You voted on these same answers in {location}. Change the vote there.")
