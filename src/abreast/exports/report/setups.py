"""Describes a report's set-ups and checks."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from abreast.cases.checks import Check
from abreast.core import limits
from abreast.experiments.models import Design
from abreast.exports.documents.formatting import format_value
from abreast.exports.redaction import OmittedPart
from abreast.exports.report.excerpts import truncate_text
from abreast.exports.report.models import ReportSetup, SetupField

_PROMPT_LABELS = ("System prompt", "Prompt template")
_LONG_LABELS = (*_PROMPT_LABELS, "Output schema")
# An endpoint's user information and query string can hold a credential.
_URL_SECRET_PATTERN = re.compile(r"(?<=//)[^/]*@|[?#].*", re.DOTALL)


class SetupSource(NamedTuple):
    name: str
    design: Design
    column: int
    is_own: bool
    """False for a baseline from another experiment."""
    is_baseline: bool


def remove_url_secrets(text: str, sources: Sequence[SetupSource]) -> str:
    """Remove credentials from the endpoints in `text`. An untitled column is named by its URL."""
    columns = (column for source in sources for column in source.design.columns)
    urls = {column.model_name for column in columns if column.kind == "external"}
    for url in sorted(urls, key=len, reverse=True):
        text = text.replace(url, _URL_SECRET_PATTERN.sub("", url))
    return text


def _list_values(source: SetupSource) -> dict[str, str]:
    column = source.design.columns[source.column]
    model = column.model_name
    if column.kind == "logged":
        model = "The answers that the log recorded"
    elif column.kind == "external":
        model = _URL_SECRET_PATTERN.sub("", model)
    settings = column.settings.model_dump(mode="json", exclude_none=True)
    values = {
        "Model": model,
        "Version": column.version,
        **{name.replace("_", " ").capitalize(): format_value(v) for name, v in settings.items()},
        "Tools": ", ".join(column.tools),
        "System prompt": column.context_text,
        "Prompt template": "\n\n".join(column.prompts or source.design.prompts),
    }
    return {label: value for label, value in values.items() if value}


def describe_setups(
    sources: Sequence[SetupSource], omit: Collection[OmittedPart]
) -> list[ReportSetup]:
    """Give each set-up every field that any of them sets. An unset field has an empty value."""
    all_values = [_list_values(source) for source in sources]
    labels = dict.fromkeys(label for values in all_values for label in values)
    omitted_labels = _PROMPT_LABELS if "system_prompts" in omit else ()
    return [
        ReportSetup(
            name=source.name,
            column=source.column if source.is_own else None,
            is_baseline=source.is_baseline,
            fields=[
                SetupField(
                    label=label,
                    value=None
                    if label in omitted_labels and label in values
                    else truncate_text(values.get(label, ""), limits.REPORT_SETUP_LENGTH),
                    is_long=label in _LONG_LABELS,
                    is_shared=len({other.get(label) for other in all_values}) == 1,
                )
                for label in sorted(labels, key=_LONG_LABELS.__contains__)
            ],
        )
        for source, values in zip(sources, all_values, strict=True)
    ]


_CHECK_DESCRIPTIONS = {
    "auto": "matches {operand}",
    "equals": "equals {operand}",
    "contains": "contains {operand}",
    "number": "gives the same number as {operand}",
    "choice": "picks the same choice as {operand}",
    "json": "is the same JSON as {operand}",
    "tool_call": "makes the expected tool calls",
    "regex": "matches the regular expression {operand}",
    "json_schema": "is valid JSON",
    "similarity": "is close in meaning to {operand}",
    "edit_distance": "is within an edit distance of {operand}",
    "judge": "is passed by the judge {check.model_name}, whose scores are model-labelled",
    "word_count": "is within a word count",
    "cost": "is within a cost in US dollars",
    "latency": "is within a latency in milliseconds",
    "python": "is passed by the Python function {operand}",
    "case": "passes its case's own checks",
}


def describe_check(check: Check) -> str:
    """Return a sentence that says when an answer passes `check`."""
    values = [check.value] if check.value else check.values
    operand = (" and " if check.require_all else " or ").join(f"“{value}”" for value in values)
    condition = _CHECK_DESCRIPTIONS[check.kind].format(
        check=check, operand=operand or "the expected answer"
    )
    options = check.model_dump(
        exclude_defaults=True, exclude={"kind", "name", "negate", "model_name", "require_all"}
    )
    if "{operand}" in _CHECK_DESCRIPTIONS[check.kind]:
        options.pop("value", None)
        options.pop("values", None)
    details = "; ".join(
        name.replace("_", " ") + ("" if value is True else f": {value}".removesuffix(".0"))
        for name, value in options.items()
    )
    sentence = truncate_text(
        f"{f'{check.name}: an' if check.name else 'An'} answer "
        f"fails {'if' if check.negate else 'unless'} it {condition}"
        f"{f' ({details})' if details else ''}."
    )
    return sentence.text + "…" * bool(sentence.omitted_length)
