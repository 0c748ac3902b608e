"""Names an experiment's columns, and chooses the baseline of each."""

from collections import Counter

from abreast.cases.checks import Check
from abreast.cases.models import Layout
from abreast.core.errors import InvalidInputError
from abreast.experiments.decision_settings import DecisionSettings
from abreast.experiments.models import Design

LOGGED_BASELINE_MESSAGE = (
    "The log supplies the expected values, so the column logged passes by construction and is no "
    "baseline. Add the model that wrote the log as a column, with 2 or more repeats to show its "
    "own noise, and make that column the baseline."
)


def name_columns(design: Design) -> list[str]:
    """Return each column's title or model name. A shared name gets the column's number from 1."""
    names = [column.title or column.model_name for column in design.columns]
    counts = Counter(names)
    return [
        name if counts[name] == 1 else f"{name} #{number}" for number, name in enumerate(names, 1)
    ]


def reads_expected(check: Check) -> bool:
    """Return whether the result of `check` may depend on a case's expected values."""
    return check.needs_expected or check.kind in ("judge", "case", "python")


def list_comparable_columns(design: Design, layout: Layout) -> list[int]:
    """Return the indexes of the columns, except a `logged` one that is checked against itself."""
    is_circular = layout.is_expected_from_log and any(map(reads_expected, design.checks))
    return [
        index
        for index, column in enumerate(design.columns)
        if not (is_circular and column.kind == "logged")
    ]


def find_baseline_column(design: Design, layout: Layout, settings: DecisionSettings) -> int | None:
    """Return the index in `design` of `settings.baseline`, or of the first comparable column.

    The result is None if there is no such default. A baseline that is named but missing or not
    comparable raises `InvalidInputError`.
    """
    comparable_columns = list_comparable_columns(design, layout)
    if settings.baseline is None:
        return next(iter(comparable_columns), None)
    index = _find_column(design, settings.baseline)
    if index not in comparable_columns:
        raise InvalidInputError(LOGGED_BASELINE_MESSAGE)
    return index


def get_own_baseline(design: Design, layout: Layout, settings: DecisionSettings) -> int:
    """Return the baseline for votes and verdicts, which compare only the columns of `design`."""
    if settings.against:
        settings = settings.model_copy(update={"baseline": None})
    return find_baseline_column(design, layout, settings) or 0


def _find_column(design: Design, reference: int | str) -> int:
    names = name_columns(design)
    if isinstance(reference, int):
        matches = [reference] if reference < len(names) else []
    else:
        matches = [index for index, name in enumerate(names) if name == reference] or [
            index
            for index, column in enumerate(design.columns)
            if reference in (column.title, column.model_name)
        ]
    if len(matches) != 1:
        problem = "matches several columns" if matches else "is not a column"
        raise InvalidInputError(
            f"The baseline {str(reference)[:200]} {problem}. The columns are: {', '.join(names)}."
        )
    return matches[0]


def match_baseline_columns(
    design: Design, other_design: Design | None, layout: Layout, settings: DecisionSettings
) -> dict[int, int]:
    """Return the baseline column of each compared column of `design`.

    The baselines are columns of `other_design`, if it is given. Unless `settings` names one, a
    column's baseline there is its namesake, or else the column that it replaced, or else the first.
    """
    columns = list_comparable_columns(design, layout)
    if other_design is None:
        baseline = find_baseline_column(design, layout, settings)
        return {index: baseline for index in columns if baseline not in (index, None)}
    # This experiment's checks decide whether the other run's log passes by construction.
    other_design = other_design.model_copy(update={"checks": design.checks})
    default = find_baseline_column(other_design, layout, settings)
    if default is None:
        raise InvalidInputError(LOGGED_BASELINE_MESSAGE)
    if settings.baseline is not None:
        return dict.fromkeys(columns, default)
    names, other_names = name_columns(design), name_columns(other_design)
    candidates = list_comparable_columns(other_design, layout)
    namesakes = {other_names[index]: index for index in candidates}
    replaced = {index for index in candidates if other_names[index] not in names}
    return {
        index: namesakes.get(names[index], index if index in replaced else default)
        for index in columns
    }
