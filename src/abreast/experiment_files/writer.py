"""Writes a stored experiment as an experiment file."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import PurePath
from tempfile import TemporaryFile
from typing import Any

import yaml

from abreast.cases import parsing, set_files
from abreast.cases.checks import Check
from abreast.cases.models import FILES_KEY, STEP_KEY, Cells, Layout, SetOptions
from abreast.core.errors import AbreastError
from abreast.experiment_files.local_files import escape_text
from abreast.experiment_files.yaml_nodes import resolve_plain_scalar
from abreast.experiments.decision_settings import DecisionSettings
from abreast.experiments.models import Column, Experiment, PromptSet

_DEFAULT_FIELDS = {"concurrency": 16, "reuse": False, "cap_usd": None}
_CODE_DIGEST_PATTERN = re.compile(r"(^|\+)code-[0-9a-f]+$")
# JSON allows these characters in a string, but YAML rejects them or reads them as line breaks.
_UNSAFE_CHARACTER_PATTERN = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = "|" if "\n" in text else None
        if _UNSAFE_CHARACTER_PATTERN.search(text) or not isinstance(
            resolve_plain_scalar(text), str
        ):
            style = '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    def ignore_aliases(self, data: object) -> bool:
        return True


_Dumper.add_representer(str, _Dumper.represent_text)


def write_experiment_file(
    experiment: Experiment,
    prompt_set: PromptSet,
    rows: Sequence[Cells],
    results_file_name: str | None = None,
) -> str:
    """Return the YAML of `experiment`.

    The set's stored `rows` are included if there are any and they read back as the same cases.
    Otherwise the file names the set by its id. `results_file_name` is the name of the baseline,
    if that is an uploaded results file.
    """
    design = experiment.design
    fields = {
        "title": experiment.title,
        **({"prompt": _dump_prompts(design.prompts)} if design.prompts else {}),
        "columns": [*map(_dump_column, design.columns)],
        **({"checks": [*map(_dump_check, design.checks)]} if design.checks else {}),
        **design.model_dump(
            mode="json", exclude={"columns", "prompts", "checks"}, exclude_defaults=True
        ),
        **{
            name: value
            for name, default in _DEFAULT_FIELDS.items()
            if (value := getattr(experiment, name)) != default
        },
        **_dump_decision(experiment.decision, results_file_name),
    }
    comments = ["Run it with: abreast run FILE"]
    if results_file_name:
        comments.append("Put the baseline's results file beside this one.")
    elif experiment.decision.against:
        comments.append("The baseline is named by its id on this server. Elsewhere, use a file.")
    if any(re.match("https?:.*#", column.model_name) for column in design.columns):
        comments.append("The server never had an endpoint's headers and body. Add them to `http`.")
    inline_set = _find_inline_set(prompt_set.layout, rows) if rows else None
    if inline_set is None:
        comments.append("The set is named by its id on this server. Elsewhere, write `set: PATH`.")
    options, cases = inline_set or ({"id": str(prompt_set.id)}, [])
    fields["set"] = {"name": prompt_set.name} | options
    return "".join(
        [
            *(f"# {comment}\n" for comment in comments),
            yaml.dump(fields, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100),
            "  cases:\n" * bool(cases),
            *(f"  - {_dump_row(case)}\n" for case in cases),
        ]
    )


def _dump_decision(settings: DecisionSettings, results_file_name: str | None) -> dict[str, Any]:
    column = settings.baseline
    baseline = {
        "column": column + 1 if isinstance(column, int) else column,
        "file": results_file_name and PurePath(results_file_name).name,
        "experiment": not results_file_name and settings.against and str(settings.against),
    }
    fields = {
        "baseline": {name: value for name, value in baseline.items() if value},
        "goal": settings.goal != "best" and settings.goal,
        "margin": round(settings.margin * 100, 10),
        "race": settings.race,
        "gates": settings.gate.model_dump(exclude_defaults=True),
    }
    return {name: value for name, value in fields.items() if value}


def _dump_prompts(prompts: list[str]) -> str | list[str]:
    return [*map(escape_text, prompts)] if prompts[1:] else escape_text(prompts[0])


def _dump_column(column: Column) -> dict[str, Any]:
    url, has_request_format, _ = column.model_name.partition("#")
    is_endpoint = has_request_format and url.startswith(("http:", "https:"))
    fields = {
        "name": column.title,
        **({"http": {"url": url}} if is_endpoint else {"model": column.model_name}),
        "system": escape_text(column.context_text),
        "prompt": column.prompts and _dump_prompts(column.prompts),
        "settings": column.settings.model_dump(mode="json", exclude_none=True),
        "tools": column.tools,
        "version": _CODE_DIGEST_PATTERN.sub("", column.version or ""),
    }
    return {name: value for name, value in fields.items() if value}


def _dump_check(check: Check) -> dict[str, Any]:
    changes: dict[str, object] = {
        "version": _CODE_DIGEST_PATTERN.sub("", check.version or "") or None
    }
    if check.kind == "judge" and check.value:
        changes["value"] = escape_text(check.value)
    return check.model_copy(update=changes).model_dump(mode="json", exclude_defaults=True)


def _dump_row(cells: Cells) -> str:
    text = json.dumps(cells, ensure_ascii=False)
    return _UNSAFE_CHARACTER_PATTERN.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def _find_inline_set(
    layout: Layout, rows: Sequence[Cells]
) -> tuple[dict[str, Any], list[Cells]] | None:
    """Return the set options and the rows that parse to the same cases as `rows`, or None."""
    if any(FILES_KEY in cells for cells in rows):
        return None
    has_steps = any(STEP_KEY in cells for cells in rows)
    table_rows = [{name: cells[name] for name in cells if name != STEP_KEY} for cells in rows]
    if has_steps:
        table_rows = [cells for cells, _ in groupby(table_rows)]
    table_rows[0] = dict.fromkeys(layout.columns) | table_rows[0]
    expected_cases = _describe_cases(layout, rows)
    for options in _iter_candidate_options(layout):
        options |= {"each_turn": True} if has_steps else {}
        try:
            if _describe_cases(*_parse_rows(table_rows, options)) == expected_cases:
                return options, table_rows
        except AbreastError:
            continue
    return None


def _iter_candidate_options(layout: Layout) -> Iterator[dict[str, Any]]:
    """Yield no options, then the common roles, then every role of `layout`."""
    yield {}
    expected_column = None if layout.is_expected_from_log else layout.expected[-1]
    roles = {
        "prompt_column": layout.prompts,
        "expected_column": expected_column,
        "system_column": layout.system,
        "context_column": layout.context,
        "history_column": layout.history,
        "choice_column": layout.choices,
        "tools_column": layout.tools,
        "expected_calls_column": layout.expected_calls,
        "logged_column": layout.logged,
        "check_column": layout.checks,
        "file_column": layout.files,
        "tag_column": layout.tags,
        "conversation_id_column": layout.conversation_id,
    }
    formats = {"answer_format": layout.answer_format, "json_expected": layout.is_expected_json}
    options = {name: value for name, value in (roles | formats).items() if value}
    yield dict(options)
    yield {name: [""] if value == [] else "" for name, value in roles.items()} | options


def _parse_rows(rows: Sequence[Cells], options: dict[str, Any]) -> tuple[Layout, list[Cells]]:
    stored_rows: list[Cells] = []

    def collect_batch(batch: set_files.SetBatch) -> None:
        if isinstance(batch, list):
            stored_rows.extend(json.loads(case.cells_json) for case in batch)

    with TemporaryFile() as file:
        file.writelines(f"{json.dumps(cells)}\n".encode() for cells in rows)
        file.seek(0)
        set_options = SetOptions(name="cases.jsonl", **options)
        return set_files.parse_set_file(file, collect_batch, set_options).layout, stored_rows


def _describe_cases(layout: Layout, rows: Sequence[Cells]) -> list[str]:
    return [parsing.parse_case(layout, cells).model_dump_json() for cells in rows]
