"""Defines the API models of prompt sets, experiments and their estimates."""

from datetime import datetime
from typing import Annotated, Literal, Self
from uuid import UUID

from pydantic import AfterValidator, Field, JsonValue, model_validator
from pydantic_core import to_json

from abreast.cases.checks import Check
from abreast.cases.models import Case, Layout
from abreast.core import limits
from abreast.core.errors import TooLargeError
from abreast.core.fields import LOGGED_MODEL_NAME, ModelName
from abreast.core.schema import Input, Output
from abreast.experiments.decision_settings import DecisionSettings
from abreast.experiments.race_models import RaceStatus
from abreast.generation.models import PromptText, Title
from abreast.sessions.models import NewChat

Dollars = Annotated[float, Field(ge=0, le=1e9)]
Concurrency = Annotated[int, Field(ge=1, le=256)]
RowFilter = Literal["all", "failed", "errors", "differing"]
RunStatus = Literal["running", "finished", "cancelled", "capped", "halted"]
ColumnKind = Literal["model", "logged", "external"]
Origin = Literal["copy", "repeats", "recheck"]
"""`repeats` extends the parent's answers. `recheck` generates its changed cases again."""
_EXTERNAL_PREFIXES = ("python:", "http:", "https:")


def _validate_tool_results(results: dict[str, JsonValue]) -> dict[str, JsonValue]:
    if len(to_json(results)) > limits.PROMPT_BYTES:
        raise TooLargeError(f"tool_results may have {limits.PROMPT_BYTES:,} bytes in total.")
    return results


class PromptSet(Output):
    id: UUID
    name: str
    cases: int
    layout: Layout
    created_at: datetime


class SetPreview(PromptSet):
    first_cases: list[Case]
    """The first cases of the set, with their texts truncated."""


class PromptHistoryOptions(Input):
    """Options for a prompt set with one case per recent session.

    Duplicate conversations are merged.
    """

    name: Title = "Past prompts"
    sessions: int = Field(default=100, ge=1, le=10_000)
    turns: int = Field(default=1, ge=1, le=limits.TURNS_PER_CASE)
    """The maximum number of turns to take from the start of each session.

    The first turn with an attachment and all later turns are excluded.
    """
    tag: str | None = None


class Column(NewChat):
    """A set-up in an experiment. Its `title` is its name."""

    model_name: ModelName
    """A model as `provider:model`, `logged` for the set's own answers, or an external system.

    The name of an external system starts with `python:`, `http:` or `https:`. It is only a label:
    a client produces the answers and uploads them.
    """
    prompts: list[PromptText] = Field(default=[], max_length=limits.TURNS_PER_CASE)
    """This column's prompt templates, one per turn. The default is the design's `prompts`."""
    version: Title | None = None
    """Identifies the code of an external system. Without it, the answers are never reused."""

    @model_validator(mode="before")
    @classmethod
    def _convert_chat(cls, value: object) -> object:
        return value.model_dump(exclude_unset=True) if type(value) is NewChat else value

    @model_validator(mode="after")
    def _validate_kind(self) -> Self:
        if self.version and self.kind != "external":
            raise ValueError("version applies only to a column named python:… or http:…")
        if self.tools and self.kind != "model":
            raise ValueError(f"The column {self.model_name} cannot use the server's tool sources")
        return self

    @property
    def kind(self) -> ColumnKind:
        if self.model_name == LOGGED_MODEL_NAME:
            return "logged"
        return "external" if self.model_name.startswith(_EXTERNAL_PREFIXES) else "model"


class Design(Input):
    """The columns, prompts and checks of an experiment."""

    columns: list[Column] = Field(min_length=1, max_length=limits.CHATS_PER_SESSION)
    """The set-ups to compare.

    A `context_text` may contain `{{variables}}`, and replaces the case's system prompt.
    """
    prompts: list[PromptText] = Field(default=[], max_length=limits.TURNS_PER_CASE)
    """Prompt templates with `{{variables}}`, one per turn, which replace the set's own prompts."""
    checks: list[Check] = Field(default=[], max_length=limits.CHECKS_PER_EXPERIMENT)
    repeats: int = Field(default=1, ge=1, le=limits.REPEATS_PER_CASE)
    limit: int | None = Field(default=None, ge=1)
    """The maximum number of cases to run. They are a random sample of the set, chosen by `seed`."""
    seed: int = Field(default=0, ge=0, lt=2**53)
    """Determines the sample of `limit`, and the random order in which the cases are run."""
    tool_results: Annotated[dict[Title, JsonValue], AfterValidator(_validate_tool_results)] = Field(
        default={}, max_length=1000
    )
    """The canned result of each tool, by name, for a call that has no recorded result.

    Such a tool is never executed. A call with neither result ends the answer, unless it is a read
    of one of the column's tool sources.
    """


class NewExperiment(Design):
    set_id: UUID
    title: Title | None = None
    """The default is the name of the prompt set."""
    cap_usd: Dollars | None = None
    """The spending cap.

    It requires a price for each model, and `max_tokens` for each paid column.
    """
    concurrency: Concurrency = 16
    """The maximum number of concurrent answers. A provider's own limit may reduce it."""
    reuse: bool = False
    """Whether to take the answers and judge scores that the user's other experiments already have.

    An answer is reused if an identical set-up gave it to the same conversation, in the same repeat.
    """
    decision: DecisionSettings = Field(default_factory=DecisionSettings)
    parent_id: UUID | None = None
    """The experiment that this one is an edited copy of."""


class ExperimentChange(Input):
    title: Title | None = None
    cap_usd: Dollars | None = None
    """An explicit null removes the cap."""
    concurrency: Concurrency | None = None
    """The new value takes effect when the experiment is next resumed. So does `reuse`."""
    reuse: bool | None = None
    decision: DecisionSettings | None = None
    """Replaces all of the settings. `race` cannot change."""


class ResumeOptions(Input):
    retry: bool = False
    """If true, only failed answers and the checks that could not run are tried again.

    The cells that have not been run stay pending.
    """


class CostEstimate(Output):
    """A cost estimate in US dollars. An unknown cost is null, never zero."""

    likely_usd: float | None
    most_usd: float | None
    """The cost if every answer reached `max_tokens`."""


class ColumnEstimate(CostEstimate):
    model_name: str
    input_tokens: int
    output_tokens: int
    download_bytes: int | None
    """The size of the model download that must complete before the first answer."""
    from_history: bool
    """Whether the answer length is the user's recent average for this model, rather than a default.
    """


class RequestPreview(Output):
    """The first request of one column for a case, in OpenAI's format, with long texts truncated."""

    messages: list[dict[str, JsonValue]]
    tools: list[dict[str, JsonValue]]
    """The case's tool definitions. The tools of the column's tool sources are not listed."""
    later_turns: list[str]
    """The prompts that follow the first answer."""


class CasePreview(Output):
    case: int
    """The zero-based index of the case among those of the experiment."""
    expected: list[str | None]
    expected_calls: str | None
    """The tool calls that the last answer is expected to make, as text."""
    columns: list[RequestPreview]


class Estimate(CostEstimate):
    cases: int
    rows: int
    cells: int
    answers: int
    """The number of answers to generate, without logged and reused ones.

    The costs and token counts also exclude reused answers.
    """
    reused_answers: int
    columns: list[ColumnEstimate]
    judges: list[ColumnEstimate]
    preview: CasePreview | None = None
    unused_columns: list[str] = []
    """The set's columns that no request, check or tag uses."""
    auto_checks: dict[str, int] = {}
    """The number of cases for which the `auto` check chooses each kind of check."""
    detectable_difference: float | None = None
    """The smallest drop in the pass rate, as a fraction, that the run would detect.

    It is null if nothing is compared, or if no drop could be detected with so few cases.
    """
    detectable_text: str | None = None
    """The same as a sentence, with the assumption that it rests on."""


class Progress(Output):
    rows: int
    cells: int
    done: int
    """The number of completed cells, including those counted in `errors` and `unchecked`."""
    errors: int
    unchecked: int
    """The number of cells that no check failed, but on which one could not run."""
    pending_scores: int
    """The number of checks that are yet to be evaluated, summed over the completed cells."""


class Experiment(Output):
    id: UUID
    title: str
    set_id: UUID
    set_name: str
    design: Design
    concurrency: int
    reuse: bool
    decision: DecisionSettings = Field(default_factory=DecisionSettings)
    parent_id: UUID | None = None
    """The experiment that this one was copied from, unless that has been deleted."""
    origin: Origin | None = None
    """How it was derived from its parent."""
    cap_usd: float | None
    spent_usd: float
    """The cost of all requests with a known price, including failed attempts and judge requests."""
    status: RunStatus
    """It is also `running` while an added check is scored, and then has its earlier value."""
    notice: str | None
    """The reason why the experiment stopped or is waiting."""
    progress: Progress
    is_blind: bool = False
    """Whether you have not yet been sent this experiment's answers together with their columns."""
    race: RaceStatus | None = None
    """The state of the race, if `decision.race` is set. A race finishes with cells left out."""
    created_at: datetime
    ended_at: datetime | None
