"""Validates the invariants between an archive's records that the rest of Abreast relies on.

Only structural metadata is kept in memory: that of all sessions and prompts, and that of one chat's
turns at a time.
"""

from dataclasses import dataclass, field
from uuid import UUID

from abreast.core.schema import Input
from abreast.exports import records


class InvariantViolationError(Exception):
    pass


def require_invariant(condition: object, message: str) -> None:
    """Raise `InvariantViolationError` with `message` if `condition` is false."""
    if not condition:
        raise InvariantViolationError(message)


@dataclass(slots=True)
class _SessionState:
    master_chat_index: int
    sealed_prompt_id: UUID | None
    colours: set[int] = field(default_factory=set)
    last_position: int = -1
    last_active_id: UUID | None = None


@dataclass(slots=True)
class _PromptNode:
    session_id: UUID
    parent: _PromptNode | None
    active: bool
    content_hash: int
    is_empty: bool
    # The node's subtree occupies `subtree_size` consecutive indexes, from `preorder_index`.
    preorder_index: int = 0
    subtree_size: int = 1

    def is_ancestor(self, descendant: _PromptNode) -> bool:
        """Return whether this node is a proper ancestor of `descendant`."""
        return (
            self.preorder_index
            < descendant.preorder_index
            < self.preorder_index + self.subtree_size
        )


@dataclass(slots=True)
class _ChatState:
    id: UUID
    session_id: UUID
    answers: dict[UUID, tuple[int, _PromptNode]] = field(default_factory=dict)
    pending_user_message: records.MessageRecord | None = None
    """The user message whose answer must be the next record."""
    last_position: int = -1
    last_active_id: UUID | None = None


@dataclass(slots=True)
class _VoteTally:
    outcome: str
    winner_count: int = 0
    loser_count: int = 0

    def is_consistent(self) -> bool:
        """Return whether the winner and loser counts are valid for the vote's outcome."""
        if self.outcome == "best":
            return self.winner_count > 0 and self.loser_count > 0
        if self.outcome == "tie":
            return self.winner_count > 1 and self.loser_count == 0
        return self.winner_count == 0 and self.loser_count > 1


class ArchiveInvariants:
    """Validates the records of sessions, chats, prompts, messages and votes.

    Call `check_record` for each record in section order, and `finish_section` after each section.
    """

    def __init__(self) -> None:
        self._sessions: dict[UUID, _SessionState] = {}
        self._unvisited_chats: dict[UUID, UUID] = {}
        self._prompts: dict[UUID, _PromptNode] = {}
        self._setup_ids: set[UUID] = set()
        self._attachment_ids: set[UUID] = set()
        self._verdict_judges: dict[UUID, str] = {}
        self._votes: dict[UUID, _VoteTally] = {}
        self._current_chat: _ChatState | None = None

    def check_record(self, record: Input) -> None:
        """Validate `record` against the earlier records, and store what later records need."""
        match record:
            case records.MessageRecord():
                self._check_message(record)
            case records.PromptRecord():
                self._check_prompt(record)
            case records.ChatRecord():
                self._check_chat(record)
            case records.SessionRecord():
                require_invariant(record.id not in self._sessions, "Its id is used twice")
                self._sessions[record.id] = _SessionState(
                    record.master_chat_index, record.sealed_prompt_id
                )
            case records.SetupRecord():
                require_invariant(record.id not in self._setup_ids, "Its id is used twice")
                self._setup_ids.add(record.id)
            case records.AttachmentRecord():
                self._attachment_ids.add(record.id)
            case records.PromptAttachmentRecord():
                require_invariant(
                    record.attachment_id in self._attachment_ids, "Its attachment is missing"
                )
                require_invariant(record.prompt_id in self._prompts, "Its prompt is missing")
                self._prompts[record.prompt_id].is_empty = False
            case records.OpinionRecord():
                self._check_subject(record)
                if record.kind == "verdict" and record.status == "complete":
                    self._verdict_judges[record.id] = record.model_name
            case records.VoteRecord():
                self._check_vote(record)
            case records.VoteAnswerRecord():
                require_invariant(record.vote_id in self._votes, "Its vote is missing")
                require_invariant(record.setup_id in self._setup_ids, "Its set-up is missing")
                self._votes[record.vote_id].winner_count += record.won
                self._votes[record.vote_id].loser_count += not record.won

    def finish_section(self, section: str) -> None:
        """Validate the invariants that require all the records of `section`."""
        if section == "chats":
            for id_, session in self._sessions.items():
                require_invariant(session.colours, f"Session {id_} has no chats")
                require_invariant(
                    session.master_chat_index < len(session.colours),
                    f"Session {id_} lacks its master",
                )
        elif section == "prompts":
            for id_, session in self._sessions.items():
                has_branch = session.last_active_id or session.last_position < 0
                require_invariant(has_branch, f"Session {id_} shows no branch")
                require_invariant(
                    session.sealed_prompt_id in (None, session.last_active_id),
                    f"The sealed prompt of session {id_} is not its last shown prompt",
                )
            self._assign_preorder_indexes()
        elif section == "prompt_attachments":
            for id_, prompt in self._prompts.items():
                require_invariant(not prompt.is_empty, f"Prompt {id_} has neither text nor a file")
        elif section == "messages":
            self._finish_chat()
        elif section == "vote_answers":
            for id_, vote in self._votes.items():
                require_invariant(
                    vote.is_consistent(), f"The answers of vote {id_} do not fit its outcome"
                )

    def _get_session(self, session_id: UUID) -> _SessionState:
        require_invariant(session_id in self._sessions, "Its session is missing")
        return self._sessions[session_id]

    def _check_subject(self, record: records.EvaluationRecord) -> None:
        require_invariant(
            record.prompt_id is None or record.prompt_id in self._prompts, "Its prompt is missing"
        )

    def _check_vote(self, vote: records.VoteRecord) -> None:
        require_invariant(vote.id not in self._votes, "Its id is used twice")
        self._check_subject(vote)
        require_invariant(
            vote.opinion_id is None or self._verdict_judges.get(vote.opinion_id, "") == vote.judge,
            "Its opinion is not a complete verdict of its judge",
        )
        self._votes[vote.id] = _VoteTally(vote.outcome)

    def _check_chat(self, chat: records.ChatRecord) -> None:
        colours = self._get_session(chat.session_id).colours
        require_invariant(chat.id not in self._unvisited_chats, "Its id is used twice")
        self._unvisited_chats[chat.id] = chat.session_id
        if chat.removed_at is None:
            in_order = chat.position == len(colours)
            require_invariant(in_order, "A session's chats must count up from position 0")
            require_invariant(
                chat.colour not in colours, "Another chat of the session has its colour"
            )
            colours.add(chat.colour)

    def _check_prompt(self, prompt: records.PromptRecord) -> None:
        session = self._get_session(prompt.session_id)
        require_invariant(prompt.id not in self._prompts, "Its id is used twice")
        require_invariant(prompt.position > session.last_position, "Its position is out of order")
        session.last_position = prompt.position
        parent = self._prompts.get(prompt.parent_id) if prompt.parent_id else None
        require_invariant(
            parent.session_id == prompt.session_id if parent else prompt.parent_id is None,
            "Its parent is not an earlier prompt of its session",
        )
        if prompt.active:
            require_invariant(
                prompt.parent_id == session.last_active_id, "The shown prompts are not one branch"
            )
            session.last_active_id = prompt.id
        text = prompt.content
        self._prompts[prompt.id] = _PromptNode(
            prompt.session_id, parent, prompt.active, hash(text), is_empty=not text.strip()
        )

    def _assign_preorder_indexes(self) -> None:
        """Index the prompt trees in preorder, so that `is_ancestor` takes constant time.

        This relies on parents preceding their children in `_prompts`.
        """
        root = _PromptNode(UUID(int=0), None, False, 0, False)
        for prompt in reversed(self._prompts.values()):
            parent = prompt.parent or root
            # The index is relative to the parent's until the second loop makes it absolute.
            prompt.preorder_index = parent.subtree_size
            parent.subtree_size += prompt.subtree_size
        for prompt in self._prompts.values():
            prompt.preorder_index += (prompt.parent or root).preorder_index

    def _finish_chat(self) -> None:
        if self._current_chat and self._current_chat.pending_user_message:
            raise InvariantViolationError(
                f"Message {self._current_chat.pending_user_message.id} has no answer"
            )

    def _check_message(self, message: records.MessageRecord) -> None:
        if self._current_chat is None or self._current_chat.id != message.chat_id:
            self._finish_chat()
            require_invariant(
                message.chat_id in self._unvisited_chats,
                "Its chat is missing, or the chat's messages are not contiguous",
            )
            self._current_chat = _ChatState(
                message.chat_id, self._unvisited_chats.pop(message.chat_id)
            )
        chat = self._current_chat
        prompt = self._prompts.get(message.prompt_id)
        if prompt is None or prompt.session_id != chat.session_id:
            raise InvariantViolationError("Its prompt is not one of its session's")
        require_invariant(message.position > chat.last_position, "Its position is out of order")
        require_invariant(
            message.role == ("assistant" if chat.pending_user_message else "user"),
            "A turn must be a user's message, then an assistant's",
        )
        if chat.pending_user_message:
            _check_answer(message, chat.pending_user_message)
            require_invariant(message.setup_id in self._setup_ids, "Its set-up is missing")
            chat.answers[message.id] = (message.turn, prompt)
            chat.last_active_id = message.id if message.active else chat.last_active_id
        else:
            _check_user_message(message, chat, prompt)
        chat.pending_user_message = None if chat.pending_user_message else message
        chat.last_position = message.position


def _check_user_message(
    user_message: records.MessageRecord, chat: _ChatState, prompt: _PromptNode
) -> None:
    require_invariant(
        hash(user_message.content) == prompt.content_hash, "Its text is not its prompt's"
    )
    require_invariant(user_message.setup_id is None, "Only an answer has a set-up")
    turn = 0
    if user_message.parent_id:
        require_invariant(
            user_message.parent_id in chat.answers, "Its parent is not an earlier answer"
        )
        parent_turn, parent_prompt = chat.answers[user_message.parent_id]
        require_invariant(
            parent_prompt.is_ancestor(prompt), "Its prompt does not follow its parent's"
        )
        turn = parent_turn + 1
    require_invariant(user_message.turn == turn, f"Its turn should be {turn}")
    if user_message.active:
        require_invariant(prompt.active, "It is shown, but its prompt is not")
        require_invariant(
            user_message.parent_id == chat.last_active_id, "The shown messages are not one branch"
        )


def _check_answer(answer: records.MessageRecord, user_message: records.MessageRecord) -> None:
    expected = {
        "parent_id": user_message.id,
        "position": user_message.position + 1,
        "prompt_id": user_message.prompt_id,
        "turn": user_message.turn,
        "active": user_message.active,
    }
    for name, value in expected.items():
        require_invariant(
            getattr(answer, name) == value, f"Its {name} does not fit the message before it"
        )
