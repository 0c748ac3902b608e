"""Lists the differences between the designs of two experiments."""

from collections.abc import Callable, Iterator, Sequence

from pydantic_core import to_json

from abreast.cases.checks import Check
from abreast.experiments.iteration.models import DesignChange
from abreast.experiments.models import Column, Experiment

_EXCERPT_LENGTH = 60
_MIN_OMITTED_PREFIX_LENGTH = 24
_MATCH_KEYS: tuple[Callable[[Column], object], ...] = (
    lambda column: column,
    lambda column: column.title,
    lambda column: column.model_name,
)
"""The keys by which a column is matched with one of the original, in order of precedence."""


def list_changes(original: Experiment, experiment: Experiment) -> list[DesignChange]:
    """Return the changes to the columns, prompts, checks and cases, in that order."""
    old, new = original.design, experiment.design
    changes = [
        *_compare_columns(old.columns, new.columns),
        *_compare_values("Template", old.prompts, new.prompts),
        *_compare_checks(old.checks, new.checks),
        *_compare_values("Tool results", old.tool_results, new.tool_results),
        *_compare_values("Repeats", old.repeats, new.repeats),
        *_compare_values("Sample size", old.limit or "all", new.limit or "all"),
        *_compare_values("Seed", old.seed, new.seed),
    ]
    if original.set_id != experiment.set_id:
        is_renamed = original.set_name != experiment.set_name
        changes += (
            _compare_values("Set", original.set_name, experiment.set_name)
            if is_renamed
            else [DesignChange(subject="Set", before=None, after="another version of the file")]
        )
    return changes


def _match_columns(old: Sequence[Column], new: Sequence[Column]) -> dict[int, int]:
    """Return the index in `old` of each column of `new` that has a counterpart."""
    matches: dict[int, int] = {}
    for get_key in _MATCH_KEYS:
        for index, column in enumerate(new):
            if index in matches or (key := get_key(column)) is None:
                continue
            for old_index, old_column in enumerate(old):
                if old_index not in matches.values() and get_key(old_column) == key:
                    matches[index] = old_index
                    break
    for index in range(min(len(old), len(new))):
        if index not in matches and index not in matches.values():
            matches[index] = index
    return matches


def _compare_columns(old: Sequence[Column], new: Sequence[Column]) -> Iterator[DesignChange]:
    matches = _match_columns(old, new)
    for index, column in enumerate(new):
        if index not in matches:
            yield from _compare_values("Added column", None, column.title or column.model_name)
            continue
        old_fields, new_fields = _list_fields(old[matches[index]]), _list_fields(column)
        name = column.title or f"column {index + 1}"
        for label, value in new_fields.items():
            subject = f"{label} of {name}" if len(new) > 1 else label
            yield from _compare_values(subject, old_fields[label], value)
    for index, column in enumerate(old):
        if index not in matches.values():
            yield from _compare_values("Removed column", column.title or column.model_name, None)


def _list_fields(column: Column) -> dict[str, object]:
    settings = column.settings.model_dump()
    return {
        "Model": column.model_name,
        "System prompt": column.context_text,
        "Template": column.prompts,
        **{name.replace("_", " ").capitalize(): value for name, value in settings.items()},
        "Tools": column.tools,
        "Code version": column.version,
        "Name": column.title,
    }


def _compare_checks(old: Sequence[Check], new: Sequence[Check]) -> Iterator[DesignChange]:
    removed = [check for check in old if check not in new]
    for check in (check for check in new if check not in old):
        previous = next((other for other in removed if other.label == check.label), None)
        if previous is None:
            yield from _compare_values("Added check", None, check.label)
            continue
        removed.remove(previous)
        old_fields = previous.model_dump()
        for name, value in check.model_dump().items():
            subject = f"{name.replace('_', ' ').capitalize()} of the {check.label} check"
            yield from _compare_values(subject, old_fields[name], value)
    for check in removed:
        yield from _compare_values("Removed check", check.label, None)


def _compare_values(subject: str, before: object, after: object) -> Iterator[DesignChange]:
    """Yield a change unless the values are equal. Its excerpts include the first difference."""
    if before == after:
        return
    texts = [_format_value(before), _format_value(after)]
    pairs = enumerate(zip(*texts, strict=False))
    prefix_length = next((i for i, (old, new) in pairs if old != new), min(map(len, texts)))
    prefix = texts[0][:prefix_length]
    start = 0
    if prefix_length >= _MIN_OMITTED_PREFIX_LENGTH and max(map(len, texts)) > _EXCERPT_LENGTH:
        # Keep the last one or two words before the difference.
        start = max(prefix.rfind(" ", 0, -8) + 1, prefix_length - _MIN_OMITTED_PREFIX_LENGTH)
    old_excerpt, new_excerpt = (_get_excerpt(text, start) for text in texts)
    yield DesignChange(subject=subject, before=old_excerpt, after=new_excerpt)


def _format_value(value: object) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return ", ".join(value)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if value is None or value == {}:
        return ""
    return value if isinstance(value, str) else to_json(value).decode()


def _get_excerpt(text: str, start: int) -> str | None:
    end = start + _EXCERPT_LENGTH
    return "…" * bool(start) + text[start:end] + "…" * (len(text) > end) or None
