"""Defines an experiment file. The options of `abreast run` build the same model.

Validation reads the files that `file://` texts name, relative to the `directory` in its context.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Self
from uuid import UUID

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from abreast.cases.checks import Check, parse_check
from abreast.cases.models import SetOptions
from abreast.core import limits
from abreast.core.errors import AbreastError
from abreast.core.fields import ModelName
from abreast.core.schema import Input, describe_errors
from abreast.experiment_files.decisions import BaselineSource, Gates, parse_baseline
from abreast.experiment_files.local_files import resolve_path, resolve_text
from abreast.experiment_files.yaml_nodes import load_yaml_file
from abreast.experiments.decision_settings import Goal
from abreast.experiments.models import Column, Concurrency, Dollars
from abreast.generation.models import Title
from abreast.providers.models import Settings
from abreast.user_code.endpoint import Endpoint


@contextmanager
def _report_as_field_error() -> Iterator[None]:
    """Raise errors as `ValueError`, to which Pydantic adds the field's location."""
    try:
        yield
    except AbreastError as error:
        raise ValueError(str(error)) from None
    except ValidationError as error:
        reason = describe_errors(error.errors()).removeprefix("model_name").removeprefix(": ")
        raise ValueError(reason) from None


def _get_directory(info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("directory", "."))


def _load_text(text: str, info: ValidationInfo) -> str:
    with _report_as_field_error():
        return resolve_text(text, _get_directory(info))


def _load_data(reference: str, info: ValidationInfo) -> Any:
    with _report_as_field_error():
        return load_yaml_file(resolve_path(reference, _get_directory(info))).to_value()


def _resolve_path(path: str, info: ValidationInfo) -> str:
    return str(resolve_path(path, _get_directory(info)))


def _wrap_in_list(value: object) -> object:
    return value if isinstance(value, list) else [value]


def _wrap_in_field(name: str) -> Callable[[object], object]:
    return lambda value: {name: value} if isinstance(value, str) else value


def _parse_check_entry(entry: object, info: ValidationInfo) -> object:
    """Parse the command line's syntax, and load the files that a check's fields name."""
    if isinstance(entry, str):
        options = (info.context or {}).get("check_options", {})
        with _report_as_field_error():
            check = parse_check(entry, load_schema=lambda path: _load_data(path, info), **options)
        entry = check.model_dump(exclude_defaults=True)
    if not isinstance(entry, dict):
        return entry
    fields = dict(entry)
    if isinstance(kind := fields.get("kind"), str):
        fields["kind"] = kind.removeprefix("not-").replace("-", "_")
        fields |= {"negate": True} if kind.startswith("not-") else {}
    if isinstance(fields.get("json_schema"), str):
        fields["json_schema"] = _load_data(fields["json_schema"], info)
    if kind == "judge" and isinstance(fields.get("value"), str):
        fields["value"] = _load_text(fields["value"], info)
    return fields


_Text = Annotated[str, AfterValidator(_load_text)]
_Path = Annotated[str, Field(min_length=1), AfterValidator(_resolve_path)]
_Prompts = Annotated[
    list[_Text],
    Field(max_length=limits.TURNS_PER_CASE),
    BeforeValidator(_wrap_in_list, json_schema_input_type=str | list[str]),
]
_Paths = Annotated[
    list[_Path], BeforeValidator(_wrap_in_list, json_schema_input_type=str | list[str])
]


class SetSource(SetOptions):
    """The prompt set, and the options that say how to read it."""

    name: str = Field(default="cases.jsonl", min_length=1, max_length=1000)
    """The name of inline `cases`, as it is shown."""
    path: _Path | None = None
    """The set's file."""
    cases: list[dict[str, JsonValue]] | None = Field(
        default=None, min_length=1, max_length=limits.EXPERIMENT_ROWS
    )
    """The rows of the set, in place of a file."""
    id: UUID | None = None
    """A set that the server already has, in place of a file."""
    files_root: _Path | None = None
    """The directory within which the set may name images and PDFs. The default is the set's own."""

    @model_validator(mode="before")
    @classmethod
    def _wrap_single_columns(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        return {
            name: [value] if name in _LIST_OPTIONS and isinstance(value, str) else value
            for name, value in fields.items()
        }

    @model_validator(mode="after")
    def _require_one_source(self) -> Self:
        if sum(source is not None for source in (self.path, self.cases, self.id)) != 1:
            raise ValueError("Give exactly one of `path`, `cases` and `id`")
        if self.id and (options := self.get_upload_options()):
            raise ValueError(f"A stored set is already parsed, so `{min(options)}` does not apply")
        return self

    def get_upload_options(self) -> dict[str, Any]:
        names = SetOptions.model_fields.keys() - {"name"} | {"files_root"}
        return self.model_dump(include=names, exclude_unset=True)


_LIST_OPTIONS = [name for name, field in SetOptions.model_fields.items() if field.default == []]


class ColumnEntry(Input):
    """One set-up to compare."""

    name: Title | None = None
    model: str | None = None
    """`provider:model`, `logged`, `python:FILE.py:FUNCTION`, or the URL of an endpoint."""
    http: Endpoint | None = None
    """An HTTP endpoint with its own request format, in place of `model`."""
    system: _Text = ""
    """The system prompt, or `file://PATH`. It may contain `{{variables}}`."""
    prompt: _Prompts = []
    """This column's prompt template or `file://PATH`, or a list with one for each turn."""
    settings: Settings = Settings()
    tools: list[Title] = Field(default=[], max_length=32)
    """The names of the server's tool sources that the model may call."""
    version: Title | None = None
    """Identifies the code behind an endpoint, so that `reuse` may take its earlier answers."""

    @model_validator(mode="after")
    def _validate_column(self) -> Self:
        if (self.model is None) == (self.http is None):
            raise ValueError("Give either `model` or `http`")
        with _report_as_field_error():
            self.build_column()
        return self

    def build_column(self) -> Column:
        return Column(
            model_name=self.http.build_label() if self.http else self.model or "",
            title=self.name,
            context_text=self.system,
            prompts=self.prompt,
            settings=self.settings,
            tools=self.tools,
            version=self.version,
        )


def _parse_baseline_entry(entry: object, info: ValidationInfo) -> object:
    columns = info.data.get("columns", ())
    return parse_baseline(entry, [name for item in columns for name in (item.name, item.model)])


def _resolve_baseline_path(source: BaselineSource, info: ValidationInfo) -> BaselineSource:
    return source.model_copy(update={"file": source.file and _resolve_path(source.file, info)})


class ExperimentFile(Input):
    """An experiment for `abreast run`. Paths are relative to the file."""

    model_config = ConfigDict(title="Abreast experiment file")

    schema_url: str | None = Field(default=None, alias="$schema")
    """The location of the JSON Schema, for editors."""
    title: Title | None = None
    set: Annotated[
        SetSource, BeforeValidator(_wrap_in_field("path"), json_schema_input_type=str | SetSource)
    ]
    """The prompt set's file, or a mapping with its options."""
    prompt: _Prompts = []
    """The template of the columns that have none, or a list with one for each turn."""
    columns: list[
        Annotated[
            ColumnEntry,
            BeforeValidator(_wrap_in_field("model"), json_schema_input_type=str | ColumnEntry),
        ]
    ] = Field(default=[], max_length=limits.CHATS_PER_SESSION)
    """The set-ups to compare. A string is a column's `model`."""
    checks: list[
        Annotated[Check, BeforeValidator(_parse_check_entry, json_schema_input_type=str | Check)]
    ] = Field(default=[], max_length=limits.CHECKS_PER_EXPERIMENT)
    """Each check is a mapping, or a string in the syntax of `--check`, such as `latency=2s`."""
    judge: ModelName | None = None
    """The model of the judge checks that name none."""
    tool_results: dict[Title, JsonValue] = {}
    """The canned result of each tool, by name, for calls that the log has no result for."""
    repeats: int = Field(default=1, ge=1, le=100)
    limit: int | None = Field(default=None, ge=1)
    """The size of a random sample of the cases."""
    seed: int = Field(default=0, ge=0, lt=2**53)
    """Determines the sample, and the order in which the cases run."""
    cap_usd: Dollars | None = None
    concurrency: Concurrency = 16
    reuse: bool = False
    """Whether to take the answers that identical set-ups already gave."""
    timeout: float = Field(default=300, gt=0, le=limits.CALL_TIMEOUT_SECONDS)
    """The seconds that one call of a function or an endpoint may take."""
    baseline: Annotated[
        BaselineSource,
        BeforeValidator(_parse_baseline_entry, json_schema_input_type=int | str | BaselineSource),
        AfterValidator(_resolve_baseline_path),
    ] = BaselineSource()
    """A column's number from 1 or name, a results file, an experiment's id, `last`, or a mapping.

    The default is the first column that can be a baseline.
    """
    goal: Goal = "best"
    """Whether to recommend a column that is better, or the cheapest one that is no worse."""
    margin: float = Field(default=0, ge=0, lt=100)
    """The largest drop in the pass rate, in percentage points, that counts as no worse."""
    race: bool = False
    """Whether a beaten column gets no more requests, and the run ends once the goal is decided."""
    gates: Gates = Gates()
    out: _Paths = []
    """The files to write the results to. The extension selects the format."""

    @model_validator(mode="after")
    def _validate_column_names(self) -> Self:
        names = [column.name for column in self.columns if column.name]
        if duplicates := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"Several columns are named {duplicates[0]}")
        return self
