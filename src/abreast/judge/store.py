"""Stores opinions: their requests and results, and the vote that each verdict creates."""

from dataclasses import dataclass
from typing import NamedTuple
from uuid import UUID

from abreast.core.errors import ConflictError, InvalidInputError, NotFoundError, SealedError
from abreast.db.pool import Connection
from abreast.db.queries import load_queries
from abreast.judge.conversations import AnswerWithContext, JudgeConversation, format_tool_calls
from abreast.judge.grading import DEFAULT_RUBRIC
from abreast.judge.models import (
    JudgeState,
    NewOpinions,
    Opinion,
    OpinionEstimate,
    OpinionKind,
    OpinionResult,
    Verdict,
)
from abreast.providers.models import ModelInfo
from abreast.sessions import transcript
from abreast.tools.models import identify_answer
from abreast.turns.experiment_turns import find_experiment_turn

_SQL = load_queries(__file__)
# The cost estimate assumes these token counts for the instructions and for each kind of reply.
_INSTRUCTION_TOKENS = 400
_OUTPUT_TOKENS_BY_KIND = {"verdict": 150, "differences": 700, "merge": 700}


class OpinionClaim(NamedTuple):
    """The claim on a pending opinion's job. `token` is its fencing token."""

    id: UUID
    user_id: UUID
    token: UUID


class OpinionJob(NamedTuple):
    """The inputs that are needed to generate one opinion."""

    session_id: UUID | None
    """None if the prompt is an experiment's turn."""
    prompt_id: UUID
    kind: OpinionKind
    model_name: str
    rubric: str | None
    message_ids: list[UUID]


class _CandidatePrompt(NamedTuple):
    prompt_id: UUID
    experiment_id: UUID | None
    row_index: int | None
    turn: int | None
    message_ids: list[UUID]
    distinct_text_count: int
    is_generating: bool
    has_opinion: bool
    conversation_tokens: int
    answer_tokens: int


@dataclass(frozen=True)
class OpinionPlan:
    """The prompts that need an opinion, and the number skipped because they already have one."""

    kind: OpinionKind
    prompts: list[_CandidatePrompt]
    skipped_count: int

    def estimate_workload(self, model: ModelInfo) -> OpinionEstimate:
        """Estimate the number of requests and the cost of running this plan with `model`."""
        request_count = input_tokens = 0
        for prompt in self.prompts:
            opponent_count = prompt.distinct_text_count - 1
            prompt_request_count, requests_per_answer = (
                (opponent_count * (opponent_count + 1), 2 * opponent_count)
                if self.kind == "verdict"
                else (1, 1)
            )
            request_count += prompt_request_count
            input_tokens += prompt_request_count * (
                _INSTRUCTION_TOKENS + prompt.conversation_tokens
            )
            input_tokens += requests_per_answer * prompt.answer_tokens
        cost = None
        if model.input_price is not None and model.output_price is not None:
            output_tokens = request_count * _OUTPUT_TOKENS_BY_KIND[self.kind]
            cost = (input_tokens * model.input_price + output_tokens * model.output_price) / 1e6
        return OpinionEstimate(
            prompts=len(self.prompts),
            done_before=self.skipped_count,
            requests=request_count,
            cost_usd=cost,
        )


def _resolve_rubric(new_opinions: NewOpinions) -> str | None:
    return (new_opinions.rubric or DEFAULT_RUBRIC) if new_opinions.kind == "verdict" else None


async def plan_opinions(db: Connection, new_opinions: NewOpinions) -> OpinionPlan:
    """Select the prompts in the scope of `new_opinions` that need an opinion.

    A prompt whose answers cannot be compared is skipped. If it is the only one in `prompt_ids`, an
    error that gives the reason is raised instead.
    """
    missing_resource = await db.fetchval(
        _SQL["find_missing_resource"],
        new_opinions.prompt_ids,
        new_opinions.session_ids,
        new_opinions.experiment_id,
    )
    if missing_resource:
        raise NotFoundError(missing_resource)
    scope = new_opinions.prompt_ids, new_opinions.session_ids, new_opinions.voted
    rows = await db.fetch(
        _SQL["list_candidate_prompts"],
        *scope,
        new_opinions.kind,
        new_opinions.model_name,
        _resolve_rubric(new_opinions),
        new_opinions.again,
        new_opinions.experiment_id,
    )
    candidates = [_CandidatePrompt(*row) for row in rows]
    eligible = [
        candidate
        for candidate in candidates
        if len(candidate.message_ids) > 1 and not candidate.is_generating
    ]
    if len(new_opinions.prompt_ids) == 1 and not eligible:
        if await db.fetchval("select $1 = any(abreast.sealed_prompts())", *new_opinions.prompt_ids):
            raise SealedError("This prompt")
        if any(candidate.is_generating for candidate in candidates):
            raise ConflictError("An answer is still being written. Wait for it, or stop it.")
        raise InvalidInputError("The judge needs at least two finished answers to the prompt.")
    pending = [candidate for candidate in eligible if not candidate.has_opinion]
    return OpinionPlan(new_opinions.kind, pending, len(eligible) - len(pending))


async def enqueue_opinions(
    db: Connection, new_opinions: NewOpinions, plan: OpinionPlan
) -> list[UUID]:
    """Insert the pending opinions of `plan`, replacing any failed ones, and return their ids."""
    rows = [candidate._asdict() for candidate in plan.prompts]
    inserted_rows = await db.fetch(
        _SQL["enqueue_opinions"],
        rows,
        new_opinions.kind,
        new_opinions.model_name,
        _resolve_rubric(new_opinions),
    )
    return [row["id"] for row in inserted_rows]


async def get_job(db: Connection, claim: OpinionClaim) -> OpinionJob | None:
    row = await db.fetchrow(_SQL["get_job"], claim.id)
    return OpinionJob(*row) if row else None


async def load_job_answers(db: Connection, job: OpinionJob) -> list[AnswerWithContext]:
    if job.session_id is None:
        if (turn := await find_experiment_turn(db, job.prompt_id)) is None:
            raise NotFoundError("prompt")
        answers_by_id = {answer.id: answer for answer in turn.answers}
        if not answers_by_id.keys() >= set(job.message_ids):
            raise NotFoundError("answer")
        return [
            AnswerWithContext(
                JudgeConversation.from_experiment_turn(turn, answer),
                answer.content,
                format_tool_calls(answer.tool_calls),
                identify_answer(answer.content, answer.tool_calls),
            )
            for answer in map(answers_by_id.__getitem__, job.message_ids)
        ]
    messages = [await transcript.get_message(db, message_id) for message_id in job.message_ids]
    return [
        AnswerWithContext(
            await JudgeConversation.load_for_answer(db, message),
            message.content,
            format_tool_calls(message.tool_invocations),
        )
        for message in messages
    ]


async def save_outcome(
    db: Connection,
    claim: OpinionClaim,
    job: OpinionJob,
    outcome: OpinionResult | str,
    cost_usd: float | None,
) -> None:
    """Save `outcome`, which is a result or an error message, if `claim` is still valid.

    A result replaces the model's earlier opinion of the same kind and rubric on the prompt. A
    verdict is also saved as the judge's vote, with a comparison for each pair of answers.
    """
    if not await db.fetchval(_SQL["lock_claimed_opinion"], claim.id, claim.token):
        return
    status, result, error = (
        ("error", None, outcome) if isinstance(outcome, str) else ("complete", outcome, None)
    )
    await db.execute(_SQL["delete_superseded_opinions"], claim.id, status)
    await db.execute(_SQL["save_outcome"], claim.id, status, result, error, cost_usd)
    if isinstance(result, Verdict):
        turn = None if job.session_id else await find_experiment_turn(db, job.prompt_id)
        hashes = turn.compute_hashes() if turn else (None, None)
        await db.execute(_SQL["record_verdict"], claim.id, *hashes)


async def list_opinions(db: Connection, session_id: UUID) -> list[Opinion]:
    rows = await db.fetch(_SQL["list_opinions"], session_id, None, None)
    return [Opinion(**row) for row in rows]


async def list_row_opinions(db: Connection, experiment_id: UUID, row_index: int) -> list[Opinion]:
    rows = await db.fetch(_SQL["list_opinions"], None, experiment_id, row_index)
    return [Opinion(**row) for row in rows]


async def delete_opinion(db: Connection, opinion_id: UUID) -> UUID | None:
    """Delete the opinion and, for a verdict, its vote.

    Return the ID of its session, or None if it is on an experiment's turn.
    """
    if (row := await db.fetchrow(_SQL["delete_opinion"], opinion_id)) is None:
        raise NotFoundError("opinion")
    session_id: UUID | None = row[0]
    return session_id


async def delete_pending_opinions(db: Connection) -> None:
    await db.execute("delete from opinions where status = 'pending'")


async def get_judge_state(db: Connection) -> JudgeState:
    [(model_name, rubric, pending)] = await db.fetch(_SQL["get_judge_state"])
    return JudgeState(
        model_name=model_name,
        rubric=rubric or DEFAULT_RUBRIC,
        default_rubric=DEFAULT_RUBRIC,
        pending=pending,
    )
