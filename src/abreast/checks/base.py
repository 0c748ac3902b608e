"""Defines the interface of a check kind and the services that are injected into it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, override

from pydantic import JsonValue

from abreast.cases import templates
from abreast.cases.checks import Check
from abreast.cases.models import Case
from abreast.checks.models import CheckResult
from abreast.checks.worker_client import WorkerClient
from abreast.core.errors import AbreastError, InvalidInputError
from abreast.providers.models import Telemetry
from abreast.tools.models import ToolInvocation
from abreast.user_code.models import Score

_OPTION_NAMES = [name for name, field in Check.model_fields.items() if field.annotation is bool]


@dataclass(slots=True)
class AnsweredTurn:
    """One turn of a case, with the answer to score and the conversation that preceded it."""

    case: Case
    index: int
    """The zero-based index of the turn in `case.turns`."""
    system_prompt: str
    previous_turns: Sequence[tuple[str, str]]
    """The earlier (prompt, answer) pairs, oldest first."""
    answer: str
    """The answer's final text."""
    tool_calls: Sequence[ToolInvocation] = ()
    telemetry: Telemetry | None = None
    metadata: Mapping[str, JsonValue] | None = None
    """What an external column returned with the answer, such as retrieved context."""

    @property
    def prompt(self) -> str:
        return self.case.turns[self.index]

    @property
    def expected(self) -> str | None:
        return self.case.expected[self.index]

    @property
    def finish_reason(self) -> str | None:
        return self.telemetry.finish_reason if self.telemetry else None

    @property
    def is_truncated(self) -> bool:
        return self.finish_reason == "length"


class Embedder(Protocol):
    """Computes the embeddings that the similarity check compares."""

    async def embed_documents(self, texts: Sequence[str], /) -> Sequence[str]:
        """Return one vector for each of `texts`, serialised as a JSON array."""


class Judge(Protocol):
    """Grades answers with a model, for the judge check."""

    async def grade_turn(
        self, model_name: str, turn: AnsweredTurn, rubric: str | None
    ) -> CheckResult:
        """Grade `turn.answer` by `rubric`, or by the default rubric if `rubric` is empty.

        Raises an `AbreastError` if the judge fails, which leaves the answer unchecked.
        """


class CheckFunctions(Protocol):
    """Has the user's client call the function of a `python` check."""

    async def call_function(self, check: Check, turn: AnsweredTurn) -> Score:
        """Return the function's score of `turn`, or raise its exception as an `AbreastError`."""


@dataclass(frozen=True)
class CheckServices:
    """The dependencies that a check kind may use to score an answer."""

    judge: Judge
    embedder: Embedder | None
    """None if the embedder is disabled."""
    worker: WorkerClient
    functions: CheckFunctions | None = None


class CheckKind(ABC):
    """Implements one value of `Check.kind`. Instances are stateless."""

    def validate_check(self, check: Check, embedder: Embedder | None) -> None:  # noqa: B027
        """Raise `InvalidInputError` if `check` could not run for any case.

        The default implementation accepts every check.
        """

    def get_checked_turns(self, check: Check, case: Case) -> list[int]:
        """Return the indexes of the turns of `case` that `check` applies to.

        By default, a check with a `value` applies to the last turn, and a check without one
        applies to each turn that has an expected answer.
        """
        return [len(case.turns) - 1] if check.has_value else get_turns_with_expected(case)

    def list_judge_requests(self, check: Check, case: Case) -> list[tuple[int, str]]:
        """Return the turn index and the rubric of each judge request for one cell of `case`."""
        return []

    @abstractmethod
    async def score_turn(
        self, check: Check, turn: AnsweredTurn, services: CheckServices
    ) -> CheckResult:
        """Score `turn.answer`, or raise an `AbreastError` if the check cannot run."""

    async def evaluate_turn(
        self, check: Check, turn: AnsweredTurn, services: CheckServices
    ) -> CheckResult:
        """Return the result of `score_turn`, negated if `check` says so.

        An `AbreastError` becomes a result whose `passed` is None.
        """
        try:
            result = await self.score_turn(check, turn, services)
        except AbreastError as error:
            return CheckResult(passed=None, detail=f"The check could not be made. {error}")
        if check.negate and result.passed is not None:
            result.passed, result.detail = not result.passed, f"Negated. {result.detail}"
        return result


class LastTurnCheckKind(CheckKind):
    """A kind that needs no expected answer, and applies to the last turn."""

    @override
    def get_checked_turns(self, check: Check, case: Case) -> list[int]:
        return [len(case.turns) - 1]


def get_turns_with_expected(case: Case) -> list[int]:
    """Return the indexes of the turns of `case` that have an expected answer."""
    return [index for index, expected in enumerate(case.expected) if expected]


def list_accepted_answers(case: Case, index: int) -> list[str]:
    """Return every right answer of turn `index`."""
    if case.accepted and index == len(case.turns) - 1:
        return case.accepted
    return [*filter(None, [case.expected[index]])]


def render_check_value(check: Check, case: Case) -> str | None:
    """Return `check.value` with the variables of `case` substituted, or None if it is not set."""
    return check.value and templates.render_template(check.value, case.variables, str, case.values)


def list_references(
    check: Check, turn: AnsweredTurn, quote: Callable[[str], str] = str
) -> list[str]:
    """Return the rendered values of `check`, or else the turn's right answers.

    Unless the check is `literal`, blank texts are omitted. Raises if none remains.
    """
    case = turn.case
    references = [
        templates.render_template(value, case.variables, quote, case.values)
        for value in (check.values if check.value is None else [check.value])
    ] or list_accepted_answers(case, turn.index)
    if not (check.literal and check.kind == "equals"):
        references = [text for text in references if (text if check.literal else text.strip())]
    if not references:
        raise InvalidInputError("Its value is empty in this row.")
    return references


def get_options(check: Check) -> dict[str, bool]:
    """Return the boolean fields of `check`, for a scoring function."""
    return {name: getattr(check, name) for name in _OPTION_NAMES}
