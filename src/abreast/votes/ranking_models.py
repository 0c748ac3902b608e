"""Request and response models for the ranking."""

from typing import Annotated, Literal, Self
from uuid import UUID

from pydantic import AfterValidator, AwareDatetime, model_validator

from abreast.core.schema import Input, Output
from abreast.core.text import sanitize_text
from abreast.generation.models import Setup

_Name = Annotated[str, AfterValidator(sanitize_text)]


class RankingQuery(Input):
    by: Literal["setup", "model"] = "setup"
    judge: _Name | None = None
    """If set, the ranking uses this model's verdicts instead of the user's votes."""
    rubric: _Name | None = None
    """The ID or text of the judge's rubric. The default is that of its latest selected verdict."""
    tag: _Name | None = None
    experiment_id: UUID | None = None
    blind: bool = False
    """If true, the ranking uses only blind votes."""
    since: AwareDatetime | None = None
    before: AwareDatetime | None = None

    @model_validator(mode="after")
    def _validate_rubric(self) -> Self:
        if self.rubric is not None and self.judge is None:
            raise ValueError("`rubric` needs a `judge`")
        return self


class JudgeRubric(Output):
    """A rubric under which a judge has verdicts."""

    judge: str
    id: str
    text: str


class RankingFilters(Output):
    """The available values of the ranking's `tag`, `judge` and `rubric` filters."""

    tags: list[str]
    judges: list[str]
    rubrics: list[JudgeRubric]
    """The rubrics, most recently used first."""


class HeadToHeadRecord(Output):
    """A contender's record against one opponent, counted in pairs of answers."""

    rival: int
    """The opponent's index in the group's `contenders`."""
    wins: int
    ties: int
    losses: int
    too_close: bool
    """Whether the 95% confidence interval of the rating difference includes zero."""


class SetupVariant(Output):
    """What distinguishes an experiment's column from others that have the same set-up."""

    prompts: list[str] = []
    """The column's prompt templates, if the templates of its experiment's columns differ."""
    version: str | None = None
    """The version of an external system."""
    column: int | None = None
    """The column's index, if the ranking is of one experiment and another column equals it."""


class Contender(Output):
    """A set-up or model in the ranking, with its rating and statistics."""

    model_name: str
    setup: Setup | None
    """The set-up, or null if the ranking is grouped by model."""
    variant: SetupVariant | None = None
    rank: int
    """One plus the number of contenders with a significantly higher rating."""
    rating: float
    """The rating. The group's mean is 1,000, and a difference of 400 means odds of 10 to 1."""
    low: float
    """The lower bound of the rating's 95% confidence interval. `high` is the upper bound."""
    high: float
    close_to_leader: bool
    """Whether the 95% confidence interval of its difference from the group's first includes 0."""
    votes: int
    all_bad: int
    """The number of its votes with the outcome `all_bad`."""
    cost_usd: float | None
    """The mean cost of its voted answers, over those whose cost is known."""
    ttft_ms: float | None
    """The median time to first token."""
    tokens_per_second: float | None
    """The median output speed."""
    meetings: list[HeadToHeadRecord]


class RankingGroup(Output):
    """Contenders connected by votes, best first. Ratings are not comparable across groups."""

    contenders: list[Contender]


class Ranking(Output):
    judge: str | None
    """If set, the ranking is computed from this model's verdicts, and is model-labelled."""
    rubric_id: str | None
    rubric: str | None
    """The one rubric under which the judge gave these verdicts."""
    votes: int
    """The number of votes that compare at least two contenders."""
    prompts: int
    """The number of distinct prompts among those votes."""
    conversations: int
    """The number of distinct opening prompts. The intervals treat only these as independent."""
    votes_without_rival: int
    """The number of votes excluded because all their answers came from one contender."""
    groups: list[RankingGroup]
    """The groups of comparable contenders, largest first."""
