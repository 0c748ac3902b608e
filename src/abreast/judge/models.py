"""Request and response models for opinions. The content of every opinion is model-labelled.

An opinion is a judge model's verdict on, comparison of, or merge of the answers to one prompt.
"""

from datetime import datetime
from typing import Annotated, Literal, Self
from uuid import UUID

from pydantic import Field, StringConstraints, model_validator

from abreast.core import limits
from abreast.core.schema import Input, Output
from abreast.providers.models import ModelName

OpinionKind = Literal["verdict", "differences", "merge"]
Rubric = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=20_000)]
AnswerIndex = Annotated[int, Field(ge=0, lt=limits.CHATS_PER_SESSION)]
"""The index of an answer in its opinion's `answers`."""


class NewOpinions(Input):
    """A request for opinions.

    Give exactly one of `prompt_ids`, `session_ids`, `experiment_id` and `voted`.
    """

    kind: OpinionKind = "verdict"
    model_name: ModelName
    rubric: Rubric | None = None
    """The rubric for a verdict. If it is omitted, the default rubric is used."""
    prompt_ids: list[UUID] = Field(default=[], max_length=100_000)
    session_ids: list[UUID] = Field(default=[], max_length=100_000)
    """Selects every active prompt of these sessions."""
    experiment_id: UUID | None = None
    """Selects every prompt that this experiment has run."""
    voted: bool = False
    """Selects every prompt that the user has voted on, with the answers of that vote."""
    again: bool = False
    """If true, repeats opinions that this model has given on the same answers and rubric."""
    dry_run: bool = False
    """If true, returns the estimate without queueing any opinions."""

    @model_validator(mode="after")
    def _validate_scope(self) -> Self:
        if sum(map(bool, [self.prompt_ids, self.session_ids, self.experiment_id, self.voted])) != 1:
            raise ValueError("Give one of prompt_ids, session_ids, experiment_id and voted")
        if self.rubric and self.kind != "verdict":
            raise ValueError("Only a verdict takes a rubric")
        return self


class OpinionEstimate(Output):
    """The number of prompts and judge requests, and the cost, of a request for opinions."""

    prompts: int
    done_before: int
    """The number of prompts skipped because this opinion is already complete or pending."""
    requests: int
    cost_usd: float | None
    """A rough estimate of the cost, or null if the model's price is unknown."""


class PairwiseJudgment(Output):
    """The judge's scores for one ordered pair of answers, from one request."""

    first: AnswerIndex
    second: AnswerIndex
    first_score: int
    """The score of the first answer, from 1 to 10."""
    second_score: int
    reasons: str
    """The judge's explanation, which calls the first answer A and the second B."""


class AnswerResult(Output):
    """One answer's result in a verdict."""

    points: float
    """The answer's points: 1 for each answer that it beat in both orders, and 0.5 for each tie."""
    score: float | None
    """The mean of the answer's scores, or null if all the answers are identical."""
    won: bool
    """Whether no other answer has more points."""


class Verdict(Output):
    """A judge's choice among answers, with the pairwise judgments that determine it."""

    kind: Literal["verdict"] = "verdict"
    outcome: Literal["best", "tie"]
    standings: list[AnswerResult]
    """The result of each answer, in the order of the opinion's `answers`."""
    readings: list[PairwiseJudgment]
    """The judgments of each pair in both orders. Identical answers tie without any."""


class Quote(Output):
    answer: AnswerIndex
    text: str
    """The passage of the answer that matches the judge's quote, copied from the answer itself."""


class ComparisonPoint(Output):
    """One of the judge's claims about the answers, with its verified quotes."""

    claim: str
    quotes: list[Quote]
    dropped_quotes: int
    """The number of quotes that were not found in the answer that the judge cited."""
    backed: bool
    """Whether the quotes support the claim.

    An agreement or a conflict needs quotes from at least two answers. A unique point needs quotes
    that occur in exactly one answer.
    """


class Differences(Output):
    kind: Literal["differences"] = "differences"
    agreements: list[ComparisonPoint]
    conflicts: list[ComparisonPoint]
    unique: list[ComparisonPoint]
    """The points that only one answer makes."""


class MergedAnswer(Output):
    kind: Literal["merge"] = "merge"
    text: str


OpinionResult = Annotated[Verdict | Differences | MergedAnswer, Field(discriminator="kind")]


class OpinionAnswer(Output):
    """An answer that an opinion evaluates."""

    message_id: UUID
    copy_ids: list[UUID]
    """The IDs of the answer's copies in duplicated chats."""
    chat_id: UUID | None
    """The ID of the answer's chat, or null if it is a cell's answer or the chat was deleted."""
    column: int | None
    """The index of the experiment's column that gave the answer, if one did."""
    model_name: str | None


class Opinion(Output):
    """A judge model's verdict on, comparison of, or merge of the answers to one prompt."""

    id: UUID
    prompt_id: UUID
    kind: OpinionKind
    model_name: str
    """The name of the judge model."""
    rubric: str | None
    rubric_id: str | None
    """The rubric's ID, by which the ranking and the agreement are filtered."""
    status: Literal["pending", "complete", "error"]
    answers: list[OpinionAnswer]
    result: OpinionResult | None
    error: str | None
    cost_usd: float | None
    created_at: datetime


class JudgeState(Output):
    """The user's most recent judge settings and number of pending opinions."""

    model_name: str | None
    """The model of the user's most recent opinion."""
    rubric: str
    """The rubric of the user's most recent verdict, or the default rubric if there is none."""
    default_rubric: str
    pending: int
