"""Validates a vote against the answers that it compares."""

from collections.abc import Mapping
from uuid import UUID

from abreast.core.errors import ConflictError, InvalidInputError
from abreast.votes.models import NewVote

CHANGED_ANSWERS_MESSAGE = (
    "The answers have changed since you read them. Review them and vote again."
)


def compute_winners(
    new_vote: NewVote, identities: Mapping[UUID, str], keys_by_id: Mapping[UUID, UUID]
) -> dict[UUID, bool]:
    """Validate `new_vote`, and return whether each candidate won, by key.

    `identities` has each candidate's text by key, and a candidate with the text of the best one
    wins too. `keys_by_id` has the key for each id by which the vote may refer to an answer.
    """
    if len(identities) < 2:
        raise ConflictError("A vote needs two different answers that did not fail.")
    if new_vote.among is not None:
        viewed_keys = {keys_by_id.get(answer_id) for answer_id in new_vote.among}
        if None in viewed_keys or not identities.keys() <= viewed_keys:
            raise ConflictError(CHANGED_ANSWERS_MESSAGE)
    best_key = keys_by_id.get(new_vote.best) if new_vote.best else None
    best_identity = identities.get(best_key) if best_key else None
    if new_vote.best and best_identity is None:
        raise InvalidInputError("`best` is not one of the answers that can be voted on.")
    return {
        key: new_vote.outcome == "tie" or identity == best_identity
        for key, identity in identities.items()
    }
