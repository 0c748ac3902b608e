"""Combines the options of `abreast run` and its file into one experiment."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from abreast.core.errors import InvalidInputError
from abreast.core.schema import describe_errors
from abreast.core.text import sanitize_json
from abreast.experiment_files.decisions import BaselineSource, Gates, parse_column_reference
from abreast.experiment_files.loaded import LoadedExperiment
from abreast.experiment_files.local_files import FILE_SCHEME, escape_text, resolve_text
from abreast.experiment_files.models import ExperimentFile, SetSource
from abreast.experiment_files.reader import is_experiment_file, load_experiment_file
from abreast.experiments.models import Column
from abreast.user_code.endpoint import remove_url_secrets

type Arguments = Mapping[str, Any]
"""The command's parameters by name."""

_SAME_NAMED_OPTIONS = (
    *("title", "prompt", "checks", "judge", "repeats", "limit", "seed"),
    *("concurrency", "reuse", "timeout", "goal", "margin", "race"),
)
_SET_OPTIONS = SetSource.model_fields.keys() - {"name", "path", "cases", "id"}
_FUNCTION_PATTERN = re.compile(r"(python:)?(.+\.py)(:[\w.]+)")


def build_experiment(file: Path, arguments: Arguments) -> LoadedExperiment:
    """Return the experiment in `file`, or on the prompt set `file`, with `arguments` applied.

    The paths in `arguments` are relative to the working directory.
    """
    if is_experiment_file(file):
        loaded = load_experiment_file(file)
    else:
        loaded = LoadedExperiment(_validate_fields(ExperimentFile, {"set": str(file)}), Path())
    base = loaded.definition
    fields = {name: arguments[name] for name in _SAME_NAMED_OPTIONS} | {
        "cap_usd": arguments["cap"],
        "out": arguments["out"] and [*map(str, arguments["out"])],
        "columns": list(_iter_columns(loaded, arguments)),
        "baseline": arguments["baseline"],
        "set": "placeholder",
    }
    check_options = {
        "threshold": arguments["min_similarity"],
        "ignore_case": arguments["ignore_case"],
    }
    overrides = _validate_fields(ExperimentFile, _omit_none(fields), check_options=check_options)
    for check in overrides.checks:
        if check.kind == "python":
            check.value = _rebase_function(check.value or "", loaded.directory)
    set_options = {name: arguments[name] for name in _SET_OPTIONS if arguments[name] is not False}
    set_fields = base.set.model_dump(exclude_unset=True, exclude={"cases"})
    set_fields |= _omit_none(set_options) | ({"cases": [{}]} if base.set.cases else {})
    changes = {name: getattr(overrides, name) for name in overrides.model_fields_set} | {
        "set": _validate_fields(SetSource, set_fields).model_copy(update={"cases": base.set.cases}),
        "gates": _override_gates(base.gates, arguments),
        "tool_results": base.tool_results
        | dict(map(_parse_result, arguments["tool_result"] or ())),
    }
    if not overrides.columns:
        raise InvalidInputError("Name at least one column, such as -m provider:model or -m logged.")
    definition = base.model_copy(update=changes)
    definition.baseline = _override_baseline(base, definition, arguments)
    return replace(loaded, definition=definition)


def _override_gates(gates: Gates, arguments: Arguments) -> Gates:
    tag_rates = arguments["min_tag_pass_rate"] and dict(
        map(_parse_tag_rate, arguments["min_tag_pass_rate"])
    )
    fields = {
        "fail_on_regression": arguments["fail_on_regression"],
        "require_no_worse": arguments["require_no_worse"],
        "tags": arguments["gate_tag"],
        "must_pass_tags": arguments["must_pass"],
        "min_pass_rate": arguments["min_pass_rate"],
        "min_tag_pass_rates": tag_rates,
    }
    return _validate_fields(Gates, gates.model_dump() | _omit_none(fields))


def _parse_tag_rate(option: str) -> tuple[str, str]:
    tag, _, rate = option.rpartition("=")
    if not tag:
        raise InvalidInputError(f"--min-tag-pass-rate {option[:100]} must have the form TAG=RATE.")
    return tag, rate


def _override_baseline(
    base: ExperimentFile, definition: ExperimentFile, arguments: Arguments
) -> BaselineSource:
    """Apply `--baseline-column`, and follow the file's baseline column if `-m` has moved it."""
    source = definition.baseline
    column = source.column
    if arguments["baseline_column"] is not None:
        if not (source.file or source.experiment):
            raise InvalidInputError(
                "--baseline-column needs a --baseline that is a results file or an experiment."
            )
        column = parse_column_reference(arguments["baseline_column"])
    elif (
        arguments["models"]
        and arguments["baseline"] is None
        and not (source.file or source.experiment)
        and isinstance(column, int)
        and column <= len(base.columns)
    ):
        entry = base.columns[column - 1]
        column = entry.name or entry.build_column().model_name
    return _validate_fields(BaselineSource, source.model_dump() | {"column": column})


def _validate_fields[T: BaseModel](model_type: type[T], fields: object, **context: object) -> T:
    try:
        return model_type.model_validate(sanitize_json(fields), context=context)
    except ValidationError as error:
        # A list's index means nothing on the command line.
        errors = (
            item | {"loc": [part for part in item["loc"] if isinstance(part, str)]}
            for item in error.errors()
        )
        raise InvalidInputError(describe_errors(errors).removeprefix(": ")) from None


def _omit_none(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _iter_columns(loaded: LoadedExperiment, arguments: Arguments) -> Iterator[dict[str, Any]]:
    """Yield each selected column with each system prompt, and with the other column options."""
    system_prompts = [
        *(arguments["system"] or ()),
        *(FILE_SCHEME + path.removeprefix(FILE_SCHEME) for path in arguments["system_file"] or ()),
    ]
    settings = _omit_none({name: arguments[name] for name in ("temperature", "max_tokens")})
    endpoint_fields = _parse_endpoint_options(arguments)
    columns = list(_select_columns(loaded, arguments["models"]))
    for column in columns:
        if endpoint_fields and (column.get("model") or "").startswith(("http://", "https://")):
            column["http"] = {"url": column.pop("model")}
    if endpoint_fields and not any("http" in column for column in columns):
        raise InvalidInputError("The --http options need a column that is a URL.")
    for column in columns:
        model = column.get("model") or "http:"
        kind = Column.model_construct(model_name=model).kind
        if "http" in column:
            column["http"] |= endpoint_fields
        if arguments["prompt"]:
            column.pop("prompt", None)
        if kind == "external" and arguments["code_version"]:
            column["version"] = arguments["code_version"]
        if kind == "model":
            column["settings"] = column.get("settings", {}) | settings
            column["tools"] = arguments["tool"] or column.get("tools", [])
        if kind == "logged" or not system_prompts:
            yield column
            continue
        name = column.get("name") or remove_url_secrets(model)
        for number, system_prompt in enumerate(system_prompts, 1):
            numbered_name = {"name": f"{name[:180]}, system {number}"} if system_prompts[1:] else {}
            yield column | {"system": system_prompt} | numbered_name


def _select_columns(loaded: LoadedExperiment, models: list[str] | None) -> Iterator[dict[str, Any]]:
    """Yield the file's columns, or those that `models` name.

    A model that the file lacks gets a column for each different prompt of the file's columns.
    """
    file_columns = [
        column.model_dump(exclude_defaults=True)
        | {"system": escape_text(column.system), "prompt": [*map(escape_text, column.prompt)]}
        for column in loaded.definition.columns
    ]
    if not models:
        yield from file_columns
        return
    templates = {
        (column["system"], *column["prompt"]): None
        for column in file_columns
        if column.get("model") != "logged"
    }
    for model in models:
        if matches := [
            item for item in file_columns if model in (item.get("name"), item.get("model"))
        ]:
            yield from (dict(column) for column in matches)
            continue
        if model.startswith("python:"):
            model = _rebase_function(model, loaded.directory)
        if model == "logged" or not templates:
            yield {"model": model}
            continue
        for number, (system, *prompt) in enumerate(templates, 1):
            label = remove_url_secrets(model)[:180]
            name = f"{label}, prompt {number}" if len(templates) > 1 else None
            yield {"model": model, "name": name, "system": system, "prompt": prompt}


def _rebase_function(reference: str, directory: Path) -> str:
    """Make the path in `reference` relative to `directory`, and not to the working directory."""
    match = _FUNCTION_PATTERN.fullmatch(reference)
    if not match or directory == Path() or match[2].startswith(("/", "~")):
        return reference
    return (match[1] or "") + os.path.relpath(match[2], directory.resolve()) + match[3]


def _parse_endpoint_options(arguments: Arguments) -> dict[str, Any]:
    fields = {"method": arguments["http_method"], "text_path": arguments["http_text_path"]}
    if headers := arguments["http_header"]:
        if not all(":" in header for header in headers):
            raise InvalidInputError("--http-header must have the form 'Name: value'.")
        fields["headers"] = {
            name.strip(): value.strip()
            for name, _, value in (header.partition(":") for header in headers)
        }
    if body := arguments["http_body"]:
        try:
            fields["body"] = json.loads(resolve_text(body, Path()))
        except (ValueError, RecursionError) as error:
            raise InvalidInputError(
                f'--http-body must be JSON, such as {{"query": "{{{{prompt}}}}"}}: {error}'
            ) from None
    return _omit_none(fields)


def _parse_result(option: str) -> tuple[str, str]:
    name, has_result, result = option.partition("=")
    if not name or not has_result:
        raise InvalidInputError(f"--tool-result {option[:100]} must have the form TOOL=RESULT.")
    return name, resolve_text(result, Path())
