"""Tells whether two runs judge a case by the same checks and expected values."""

from collections.abc import Sequence

from abreast.cases import templates
from abreast.cases.checks import Check
from abreast.cases.keys import hash_json
from abreast.cases.models import Case
from abreast.experiments.baselines import reads_expected

_HASH_BYTES = 6
"""A hash of this size is exact as a float."""
_LABEL_FIELDS = {"name", "version"}


def match_checks(checks: Sequence[Check], other_checks: Sequence[Check]) -> dict[int, int]:
    """Return the index in `other_checks` of each of `checks` that differs at most in its labels."""
    others = [check.model_dump(exclude=_LABEL_FIELDS) for check in other_checks]
    return {
        index: others.index(fields)
        for index, check in enumerate(checks)
        if (fields := check.model_dump(exclude=_LABEL_FIELDS)) in others
    }


class CriteriaHasher:
    """Hashes, for each check, the parts of a case that it compares an answer with."""

    def __init__(self, checks: Sequence[Check]) -> None:
        self._checks = [(check, check.list_templates()) for check in checks]
        self._used_columns: dict[tuple[str, ...], list[list[str]]] = {}

    def hash_criteria(self, case: Case) -> list[int]:
        expected: list[object] = [
            [text for text in case.expected if text is not None],
            case.accepted,
            case.expected_calls and [call.model_dump() for call in case.expected_calls],
        ]
        hashes = []
        for (check, _), columns in zip(self._checks, self._list_columns(case), strict=True):
            parts: list[object] = [case.variables[name] for name in columns]
            if reads_expected(check):
                parts.append(expected)
            if check.kind == "case":
                parts += (
                    own.model_dump(exclude=_LABEL_FIELDS, exclude_defaults=True)
                    for own in case.checks
                )
            hashes.append(int.from_bytes(hash_json(parts)[:_HASH_BYTES]))
        return hashes

    def _list_columns(self, case: Case) -> list[list[str]]:
        """Return the columns of `case` that the templates of each check use."""
        names = tuple(case.variables)
        if names not in self._used_columns:
            self._used_columns[names] = [
                [v.field.column for text in texts for v in templates.find_variables(text, names)]
                for _, texts in self._checks
            ]
        return self._used_columns[names]
