"""Chooses for each case the checks that its expected value calls for."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import override

from abreast.cases import templates
from abreast.cases.checks import Check
from abreast.cases.conversation import get_system_prompt
from abreast.cases.models import Case
from abreast.checks.base import (
    AnsweredTurn,
    CheckKind,
    CheckServices,
    list_accepted_answers,
    list_references,
)
from abreast.checks.choice import get_choice_options
from abreast.checks.models import CheckResult, combine_results
from abreast.checks.scoring import calls, expressions
from abreast.checks.scoring.choices import parse_expected_letters
from abreast.checks.scoring.final_number import parse_plain_number
from abreast.checks.scoring.json_values import is_json_container
from abreast.checks.scoring.short_answers import can_be_paraphrased, score_short_answer
from abreast.checks.scoring.statements import reduce_reference
from abreast.checks.scoring.text import UNSPACED_SCRIPTS, normalize_text

_MAX_SHORT_ANSWER_WORDS = 20
_MIN_SENTENCE_WORDS = 5
_WORD_PATTERN = re.compile(f"[{UNSPACED_SCRIPTS}]{{1,2}}|[^\\s{UNSPACED_SCRIPTS}]+")
# A code such as "01067" is text. So is "3 Musketeers", whose second word is not a unit.
_CODE_PATTERN = re.compile(
    r"0\d+|\d+ ?[A-Z][a-z]{2}.*|\d+(?:st|nd|rd|th|0s)\b.*|\d+ ?(?i:bce?|ad|[ap]m)|\d+[A-JL-Z]"
)
_QUANTITY_QUESTION_PATTERN = re.compile(
    r"\$[^$ ][^$]*(?<! )\$|\\[(\[]|(?i:\bhow many\b|\bthe number of\b)"
)

JUDGE_FALLBACK_DETAIL = "The judge was asked, because the texts do not match."


class AutoCheck(CheckKind):
    def __init__(self, kinds: Mapping[str, CheckKind]) -> None:
        self._kinds = kinds

    @override
    def get_checked_turns(self, check: Check, case: Case) -> list[int]:
        last_turn = [len(case.turns) - 1] if _has_expected_calls(case) else []
        return sorted({*super().get_checked_turns(check, case), *last_turn})

    @override
    def list_judge_requests(self, check: Check, case: Case) -> list[tuple[int, str]]:
        turns = self.get_checked_turns(check, case) if check.model_name else []
        # A short answer is judged only if it fails, so for those this is an upper bound.
        return [
            (index, "")
            for index in turns
            if "judge" in (kinds := choose_kinds(check, case, index))
            or ("short_answer" in kinds and _has_judge_fallback(check, case, index))
        ]

    @override
    async def score_turn(
        self, check: Check, turn: AnsweredTurn, services: CheckServices
    ) -> CheckResult:
        return combine_results(
            [
                (kind, await self._score_with_kind(kind, check, turn, services))
                for kind in choose_kinds(check, turn.case, turn.index)
            ]
        )

    async def _score_with_kind(
        self, kind: str, check: Check, turn: AnsweredTurn, services: CheckServices
    ) -> CheckResult:
        if kind == "short_answer":
            references = [reduce_reference(text) for text in list_references(check, turn)]
            result = await services.worker.run_scorer(
                score_short_answer, turn.answer, references, turn.prompt, turn.is_truncated
            )
            is_failed_text = result.passed is False and turn.answer.strip()
            if not (is_failed_text and _has_judge_fallback(check, turn.case, turn.index)):
                return result
            grade = await self._kinds["judge"].score_turn(check, turn, services)
            detail = f"{JUDGE_FALLBACK_DETAIL} {grade.detail}"
            return CheckResult(passed=grade.passed, detail=detail, extracted=result.extracted)
        if kind == "judge" and not check.model_name:
            detail = "The expected answer is free text, so it needs a judge model (--judge)."
            return CheckResult(passed=None, detail=detail)
        return await self._kinds[kind].score_turn(check, turn, services)


def choose_kinds(check: Check, case: Case, index: int) -> list[str]:
    """Return the kinds that `auto` applies to turn `index`, whatever the answer is."""
    references = [
        templates.render_template(text, case.variables, str, case.values)
        for text in check.list_templates()
    ] or list_accepted_answers(case, index)
    if check.has_value or index < len(case.turns) - 1 or not _has_expected_calls(case):
        kind = _classify_references(references, case, index)
        # The value of a judge check is a rubric, so it cannot stand for a reference.
        return ["short_answer" if kind == "judge" and check.has_value else kind]
    if not references:
        return ["tool_call"]
    # A logged reply of an agent is one of many right wordings, so only a judge compares it.
    if case.is_expected_from_log:
        return ["tool_call", "judge"] if check.model_name else ["tool_call"]
    return [*dict.fromkeys(["tool_call", _classify_references(references, case, index)])]


def describe_auto(cases: Iterable[Case], check: Check | None = None) -> Counter[str]:
    """Count the cases to which `check`, by default a plain `auto` check, applies each kind."""
    check, auto = check or Check(kind="auto"), AutoCheck({})
    return Counter(
        kind
        for case in cases
        for kind in {
            kind
            for index in auto.get_checked_turns(check, case)
            for kind in choose_kinds(check, case, index)
        }
    )


def needs_missing_judge(check: Check, case: Case) -> bool:
    """Return whether `check` is an `auto` check that leaves `case` unchecked without a judge."""
    return check.kind == "auto" and not check.model_name and "judge" in describe_auto([case], check)


def _has_judge_fallback(check: Check, case: Case, index: int) -> bool:
    """Return whether the judge of `check` decides a short answer that matches no reference."""
    if not check.model_name or check.has_value:
        return False
    references = [*map(reduce_reference, list_accepted_answers(case, index))]
    return can_be_paraphrased(references, [case.turns[index], get_system_prompt(case)])


def _has_expected_calls(case: Case) -> bool:
    """Return whether `case` expects calls, or has tools and expects that none is called."""
    return bool(case.expected_calls) or (
        case.expected_calls is not None and (bool(case.tools) or not case.expected[-1])
    )


def _classify_references(references: Sequence[str], case: Case, index: int) -> str:
    kinds = {_classify_reference(text.strip(), case, index) for text in references}
    return kinds.pop() if len(kinds) == 1 else "short_answer"


def _classify_reference(reference: str, case: Case, index: int) -> str:
    if case.tools and _names_tools(reference, case):
        return "tool_call"
    if is_json_container(reference):
        return "json"
    text = normalize_text(reduce_reference(reference))
    options = get_choice_options(case, index)
    if (options or re.fullmatch(r"\(?[A-J]\)?", text)) and parse_expected_letters(text, options):
        return "choice"
    # A mathematical problem may pad its numeric answer with zeros.
    is_code = _CODE_PATTERN.fullmatch(text) and not (
        text.isdecimal() and _QUANTITY_QUESTION_PATTERN.search(case.turns[index][-2000:])
    )
    if (parse_plain_number(text) and not is_code) or expressions.is_expression(text):
        return "number"
    word_count = len(_WORD_PATTERN.findall(text[:2000]))
    is_sentence = word_count >= _MIN_SENTENCE_WORDS and text.endswith((".", "!", "?", "。"))
    is_long = word_count > _MAX_SHORT_ANSWER_WORDS or "\n" in text
    return "judge" if is_sentence or is_long else "short_answer"


def _names_tools(reference: str, case: Case) -> bool:
    with suppress(ValueError, RecursionError):
        names = {calls.normalize_name(call.name) for call in calls.parse_calls(reference)}
        return names <= calls.CallMatcher(case.tools, ignore_case=False).defaults_by_tool.keys()
    return False
