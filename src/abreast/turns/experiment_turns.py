"""Loads one turn of an experiment's row, which ballots and the judge treat as a prompt.

Its `prompt_id` is `abreast.get_turn_id`, so it needs no table.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from hashlib import md5
from uuid import UUID

from pydantic import BaseModel

from abreast.cases import parsing
from abreast.cases.models import Case, Layout
from abreast.db.pool import Connection
from abreast.db.queries import load_queries
from abreast.generation.models import MessageStatus
from abreast.providers.models import Telemetry
from abreast.tools.models import ToolInvocation

_SQL = load_queries(__file__)


class TurnAnswer(BaseModel):
    """One column's answer to the turn."""

    id: UUID
    ballot_key: UUID
    column_index: int
    title: str | None
    model_name: str
    system_template: str
    status: MessageStatus
    content: str
    tool_calls: list[ToolInvocation]
    telemetry: Telemetry | None
    previous_contents: list[str]
    """The column's answers to the earlier turns."""


@dataclass(frozen=True)
class ExperimentTurn:
    experiment_id: UUID
    row_index: int
    index: int
    case: Case
    """The case as all columns send it, or without templates if theirs differ."""
    column_cases: dict[int, Case]
    """The case as each column of `answers` sends it, by column index."""
    answers: list[TurnAnswer]
    """The saved answers, in column order."""
    is_revealed: bool
    is_generating: bool
    """Whether the experiment is running, and a column may still answer this turn."""

    @property
    def prompt(self) -> str:
        return self.case.turns[self.index]

    def compute_hashes(self) -> tuple[UUID, UUID]:
        return compute_turn_hashes(self.case, self.index)


def compute_turn_hashes(case: Case, index: int) -> tuple[UUID, UUID]:
    """Return the `prompt_hash` and `cluster` of a vote on turn `index` of `case`.

    For a case of plain prompts, they are what `abreast.hash_prompt` gives in a session.
    """
    prompt = case.turns[index]
    if (case.messages or case.files) and case.case_key and case.cluster_key:
        return _hash_prompt(f"{case.case_key} {index} {prompt}"), case.cluster_key
    return _hash_prompt(prompt), _hash_prompt(case.turns[0])


def select_shared_case(
    column_case: Case,
    parse_case: Callable[[], Case],
    column_prompts: Sequence[tuple[str, ...]],
    index: int,
) -> Case:
    """Return `column_case`, or the case without templates if the columns' templates differ.

    The template of one column could identify its answer.
    """
    if len(set(column_prompts)) > 1 and len(parse_case().turns) > index:
        return parse_case()
    return column_case


async def find_experiment_turn(db: Connection, prompt_id: UUID) -> ExperimentTurn | None:
    """Return the turn with `prompt_id`, or None if there is none or it has no answer yet."""
    if not (position := await db.fetchrow("select * from abreast.find_turn($1)", prompt_id)):
        return None
    answers = await db.fetch(_SQL["list_answers"], *position)
    [(layout, cells, *keys, prompts, columns, is_revealed, is_generating)] = await db.fetch(
        _SQL["get_turn"], *position
    )
    experiment_id, row_index, index = position
    turn_answers = [TurnAnswer(**row) for row in answers]
    column_prompts = [tuple(column.get("prompts") or prompts) for column in columns]
    parse_case = cache(partial(parsing.parse_case, Layout(**layout), cells))
    column_cases = {
        answer.column_index: parse_case(column_prompts[answer.column_index], answer.system_template)
        for answer in turn_answers
    }
    first_case = column_cases[turn_answers[0].column_index]
    case = select_shared_case(first_case, parse_case, column_prompts, index)
    case.case_key, case.cluster_key = keys
    return ExperimentTurn(
        experiment_id,
        row_index,
        index,
        case,
        column_cases,
        turn_answers,
        is_revealed,
        is_generating,
    )


def _hash_prompt(prompt: str) -> UUID:
    return UUID(bytes=md5(prompt.encode(), usedforsecurity=False).digest())
