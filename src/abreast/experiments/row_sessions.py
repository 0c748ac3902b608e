"""Copies a row of an experiment, with its logged prefix and its files, into an ordinary session."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID, uuid4

from pydantic_ai.messages import BinaryContent

from abreast.cases.conversation import LoggedTurn, list_content_parts, split_logged_turns
from abreast.cases.messages import ChatMessage
from abreast.cases.models import Case
from abreast.core.errors import ConflictError, InvalidInputError
from abreast.core.fields import LOGGED_MODEL_NAME
from abreast.db.pool import Connection
from abreast.db.queries import load_queries
from abreast.experiments.plan import ExperimentPlan
from abreast.generation.logged_answers import build_logged_answer
from abreast.generation.models import Setup, Step
from abreast.generation.prefix import get_file_url
from abreast.generation.reply import ModelReply
from abreast.sessions import store as session_store
from abreast.sessions.attachments import save_attachment
from abreast.sessions.models import NewChat, NewSession, Session
from abreast.sessions.setups import save_setups
from abreast.tools.models import ToolInvocation

_SQL = load_queries(__file__)
_MAX_TITLE_LENGTH = 60
_MISSING_PROMPT = "(No user message)"
_LOGGED_SETUP = Setup(model_name=LOGGED_MODEL_NAME)

type _Record = dict[str, Any]


@dataclass
class _Transcript:
    """The records of a new session. Each chat's turns form one branch."""

    chat_ids: list[UUID]
    prompts: list[_Record] = field(default_factory=list)
    messages: list[_Record] = field(default_factory=list)
    _last_messages: dict[int, _Record] = field(default_factory=dict)

    def add_turn(
        self, text: str, file_ids: Sequence[UUID], answers: dict[int, _Record], *, to_all: bool
    ) -> None:
        """Append a prompt, and `answers` to it by column index."""
        prompt = {
            "id": uuid4(),
            "position": len(self.prompts),
            "parent_id": self.prompts[-1]["id"] if self.prompts else None,
            "content": text,
            "to_all": to_all,
            "file_ids": list(dict.fromkeys(file_ids)),
        }
        self.prompts.append(prompt)
        for column, answer in answers.items():
            for fields in ({"role": "user", "content": text}, answer | {"role": "assistant"}):
                parent = self._last_messages.get(column)
                message = self._last_messages[column] = fields | {
                    "id": uuid4(),
                    "parent_id": parent and parent["id"],
                    "position": parent["position"] + 1 if parent else 0,
                    "chat_id": self.chat_ids[column],
                    "prompt_id": prompt["id"],
                }
                self.messages.append(message)


async def open_row_session(
    db: Connection, user_id: UUID, experiment_id: UUID, plan: ExperimentPlan, row_index: int
) -> Session:
    """Return the row's session. The first call creates it, with the answers that are saved."""
    await db.execute(_SQL["lock_row"], experiment_id, row_index)
    if session_id := await db.fetchval(_SQL["find_session"], experiment_id, row_index):
        return await session_store.get_session(db, session_id)
    if not (
        answers := list(map(dict, await db.fetch(_SQL["list_answers"], experiment_id, row_index)))
    ):
        raise ConflictError("This row has no answer yet.")
    [cases] = await plan.load_cases(db, [row_index])
    case, setups = cases[plan.main_column], plan.render_setups(cases)
    session = await _create_session(db, plan, case, setups)
    transcript = _Transcript([chat.id for chat in session.chats])
    *earlier_turns, last_turn = split_logged_turns(case) or [LoggedTurn([], [])]
    await save_setups(db, user_id, [*setups, *[_LOGGED_SETUP] * bool(earlier_turns)])
    for turn in earlier_turns:
        answer = _prepend_steps(turn.steps, {"setup_id": _LOGGED_SETUP.compute_id(user_id)})
        text, file_ids = turn.format_prompt(), await _save_files(db, turn.prompts)
        copies = dict.fromkeys(range(len(setups)), answer)
        transcript.add_turn(text or _MISSING_PROMPT, file_ids, copies, to_all=True)
    file_ids = [*(file.id for file in case.files), *await _save_files(db, last_turn.prompts)]
    answers_by_prompt: dict[tuple[int, str], dict[int, _Record]] = {}
    for answer in answers:
        column, turn_index = answer["column_index"], answer["turn"]
        text = cases[column].turns[turn_index]
        if not turn_index:
            text = last_turn.format_prompt(text) or _MISSING_PROMPT
            answer = _prepend_steps(last_turn.steps, answer)
        answer["setup_id"] = setups[column].compute_id(user_id)
        answers_by_prompt.setdefault((turn_index, text), {})[column] = answer
    to_all = all(other.turns == case.turns for other in cases)
    for (turn_index, text), turn_answers in answers_by_prompt.items():
        transcript.add_turn(text, () if turn_index else file_ids, turn_answers, to_all=to_all)
    await db.execute(
        _SQL["insert_prompts"], experiment_id, row_index, session.id, transcript.prompts
    )
    await db.execute(_SQL["insert_messages"], transcript.messages)
    return await session_store.get_session(db, session.id)


async def _create_session(
    db: Connection, plan: ExperimentPlan, case: Case, setups: Sequence[Setup]
) -> Session:
    """Create a session with a chat for each column. Those that are not models are muted."""
    chats = [
        NewChat.model_construct(**{name: getattr(setup, name) for name in NewChat.model_fields})
        for setup in setups
    ]
    title = " ".join(case.turns[0][: 4 * _MAX_TITLE_LENGTH].split())
    if len(title) > _MAX_TITLE_LENGTH:
        title = title[:_MAX_TITLE_LENGTH] + "…"
    is_model = [column.kind == "model" for column in plan.design.columns]
    master_index = is_model.index(True) if any(is_model) else 0
    session = await session_store.create_session(
        db,
        NewSession(
            title=title or None, chats=chats, tags=case.tags, master_chat_index=master_index
        ),
    )
    if not all(is_model):
        await db.execute(_SQL["mute_chats"], session.id, is_model)
    return session


async def _save_files(db: Connection, messages: Sequence[ChatMessage]) -> list[UUID]:
    """Save the files that `messages` hold as data URLs, if they are valid attachments."""
    urls = (get_file_url(part) for message in messages for part in list_content_parts(message.root))
    file_ids = []
    for number, url in enumerate(filter(None, urls), 1):
        try:
            data = BinaryContent.from_data_uri(url).data
            file_ids.append((await save_attachment(db, f"File {number}", data)).id)
        except ValueError, InvalidInputError:
            continue
    return file_ids


def _prepend_steps(steps: Sequence[ChatMessage], answer: _Record) -> _Record:
    """Return the columns of the message `answer`, with the logged `steps` before its own."""
    if not steps:
        return answer
    logged = build_logged_answer(steps, always_record_steps="content" in answer)
    content = answer.get("content", "")
    own_steps = [Step(**step) for step in answer.get("steps", ())]
    own_calls = [ToolInvocation(**call) for call in answer.get("tool_invocations", ())]
    own_reply = ModelReply.from_saved_message(
        content, answer.get("replay"), own_calls, own_steps[-1].content_end if own_steps else None
    )
    if not own_steps and answer.get("status") == "complete":
        fields = {"content_end": len(content), "reasoning_end": len(answer["reasoning"])}
        own_steps = [Step(index=0, telemetry=answer["telemetry"] or {}, **fields)]
    logged_content = logged.content + "\n\n" * bool(logged.content and content)
    for step in own_steps:
        step.index += len(logged.steps)
        step.content_end += len(logged_content if step.content_end else logged.content)
    for call in own_calls:
        call.step += len(logged.steps)
    responses = [*logged.responses, *own_reply.responses[: len(own_steps)]]
    return answer | {
        "content": logged_content + content,
        "steps": logged.steps + own_steps,
        "tool_invocations": logged.tool_calls + own_calls,
        "replay": ModelReply(responses).serialize_replay(),
    }
