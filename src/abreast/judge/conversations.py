"""Builds the conversation context that a judge reads. It omits the model's name and settings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from pydantic_core import to_json

from abreast.cases.conversation import (
    LoggedTurn,
    get_system_prompt,
    render_system_prompt,
    split_logged_turns,
)
from abreast.cases.messages import ChatMessage
from abreast.cases.models import Case
from abreast.db.pool import Connection
from abreast.generation.request_builder import PromptContent
from abreast.judge.client import QuotedText
from abreast.sessions.models import Message
from abreast.tools.models import ToolInvocation
from abreast.tools.toolset import truncate_text
from abreast.turns import store
from abreast.turns.experiment_turns import ExperimentTurn, TurnAnswer

_MAX_PREVIOUS_TURNS = 10
_MAX_TOOL_TEXT_LENGTH = 2000


@dataclass(frozen=True)
class JudgeConversation:
    """The prompt, previous turns and system prompt that preceded an answer."""

    prompt: str
    previous_turns: Sequence[tuple[str, str]] = ()
    """The earlier (prompt, answer) pairs, oldest first."""
    system_prompt: str = ""
    logged_steps: str = ""
    """The logged calls and results between the prompt and the answer."""

    @classmethod
    async def load_for_answer(cls, db: Connection, answer: Message) -> Self:
        """Load the conversation before `answer`, with up to `_MAX_PREVIOUS_TURNS` past turns."""
        question, turn = await store.load_saved_turn(db, answer)
        previous_turns = [
            (
                _to_text(previous_turn.prompt_content),
                "\n\n".join(response.text or "" for response in previous_turn.reply.responses),
            )
            for previous_turn in turn.history_loader.turns[-_MAX_PREVIOUS_TURNS:]
        ]
        return cls(_to_text(question), tuple(previous_turns), turn.setup.context_text)

    @classmethod
    def from_case(cls, case: Case, system_prompt: str, earlier_answers: Sequence[str]) -> Self:
        """Return what precedes turn `len(earlier_answers)` of `case`, with its whole prefix."""
        *earlier_turns, last_turn = split_logged_turns(case) or [LoggedTurn([], [])]
        notes = [f"[The attached file {file.name} is not shown here]" for file in case.files]
        prompts = ["\n\n".join([last_turn.format_prompt(case.turns[0]), *notes]), *case.turns[1:]]
        logged_steps, replies = _format_steps(last_turn.steps), list(earlier_answers)
        if logged_steps and replies:
            logged_steps, replies[0] = "", f"{logged_steps}\n\n{replies[0]}"
        previous_turns = (
            *((turn.format_prompt(), _format_steps(turn.steps)) for turn in earlier_turns),
            *zip(prompts, replies, strict=False),
        )
        system_prompt = system_prompt or get_system_prompt(case)
        return cls(prompts[len(replies)], previous_turns, system_prompt, logged_steps)

    @classmethod
    def from_experiment_turn(cls, turn: ExperimentTurn, answer: TurnAnswer) -> Self:
        case = turn.column_cases[answer.column_index]
        system_prompt = render_system_prompt(answer.system_template, case)
        conversation = cls.from_case(case, system_prompt, answer.previous_contents)
        if case.messages:
            return conversation
        return replace(
            conversation, previous_turns=conversation.previous_turns[-_MAX_PREVIOUS_TURNS:]
        )


class AnswerWithContext(NamedTuple):
    conversation: JudgeConversation
    text: str
    tool_calls: str = ""
    """The answer's tool calls, as `format_tool_calls` describes them."""
    identity: str | None = None
    """What `identify_answer` returns, if that is more than the text."""


def format_tool_calls(calls: Sequence[ToolInvocation]) -> str:
    """Describe each call with its arguments, state and result. Its id could identify the model."""
    return "\n\n".join(
        f"{call.tool_name}({truncate_text(to_json(call.args).decode(), _MAX_TOOL_TEXT_LENGTH)})\n"
        f"{call.state}: {truncate_text(call.result or '', _MAX_TOOL_TEXT_LENGTH)}"
        for call in calls
    )


def quote_answers(answers: Mapping[str, AnswerWithContext]) -> Iterator[QuotedText]:
    """Yield the conversation context, the prompt, and then each of `answers` under its label.

    Context that the answers share is yielded once. System prompts that differ are omitted, because
    they are the subject of the comparison and not part of the task.
    """
    conversations = {label: answer.conversation for label, answer in answers.items()}
    first, *others = conversations.values()
    if first.system_prompt and all(
        conversation.system_prompt == first.system_prompt for conversation in others
    ):
        yield QuotedText("System prompt", first.system_prompt)
    if all(conversation.previous_turns == first.previous_turns for conversation in others):
        conversations = {"": first}
    for label, conversation in conversations.items():
        label_suffix = label and f" in the chat of {label}"
        for prompt, reply in conversation.previous_turns:
            yield QuotedText(f"Earlier prompt{label_suffix}", prompt)
            yield QuotedText(f"Earlier reply{label_suffix}", reply)
    if all(conversation.prompt == first.prompt for conversation in others):
        yield QuotedText("Prompt", first.prompt)
    else:
        for label, answer in answers.items():
            yield QuotedText(f"Prompt of {label}", answer.conversation.prompt)
    if first.logged_steps:
        yield QuotedText("Steps between the prompt and the answer", first.logged_steps)
    for label, answer in answers.items():
        if answer.tool_calls:
            yield QuotedText(f"Tool calls of {label}", answer.tool_calls)
        yield QuotedText(label, answer.text)


def _format_steps(messages: Sequence[ChatMessage]) -> str:
    """Describe logged assistant and tool messages, with their calls."""
    texts = []
    for message in messages:
        if text := message.text:
            texts.append(text if message.role == "assistant" else f"{message.role}: {text}")
        texts += (f"{call.name}({to_json(call.arguments).decode()})" for call in message.tool_calls)
    return "\n\n".join(texts)


def _to_text(question: PromptContent) -> str:
    """Return the text of `question`, with a placeholder for each image or PDF."""
    return "\n\n".join(
        content if isinstance(content, str) else "[An attached image or PDF, not shown here]"
        for content in question.get_content_parts()
    )
