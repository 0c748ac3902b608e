"""Reduces an experiment's JSON export to the rows of a results file."""

import hashlib
import io
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any, NamedTuple
from uuid import UUID

from pydantic import BaseModel, ValidationError

from abreast.checks.models import CheckResult
from abreast.core import limits
from abreast.core.errors import InvalidInputError, TooLargeError
from abreast.core.schema import describe_errors
from abreast.core.text import sanitize_text
from abreast.experiments.comparison.criteria import CriteriaHasher
from abreast.experiments.comparison.runs import Code
from abreast.experiments.comparison.texts import get_case_texts, get_cell_texts
from abreast.experiments.models import Design, RunStatus
from abreast.experiments.result_models import Cell, FullRow, sum_telemetry_field
from abreast.files.json_stream import JsonStream
from abreast.files.parser_process import split_into_batches

_ROWS_PER_BATCH = 2000
_NOT_AN_EXPORT_MESSAGE = (
    "It is not the JSON export of an experiment, which has `experiment` and then `rows`. "
    "Write one with `abreast run --out results.json`."
)
_RESULT_CODES = {True: Code.PASSED, False: Code.FAILED, None: Code.UNCHECKED}


class ResultsRow(NamedTuple):
    """A row of `results_file_rows`."""

    row_index: int
    case_key: UUID
    prompt: str
    expected: str | None
    tags: list[str]
    numbers: list[float | None]
    texts: list[str | None]


class ResultsMetadata(NamedTuple):
    digest: str
    design: Design
    is_complete: bool
    case_count: int


class _ExportedExperiment(BaseModel):
    design: Design
    status: RunStatus
    race: object = None


def count_cell_numbers(design: Design) -> int:
    """Return the number of items of `ResultsRow.numbers` that describe one cell."""
    return 3 + 2 * len(design.checks)


def is_valid_row(design: Design, numbers: Sequence[float | None], texts: Sequence[object]) -> bool:
    """Return whether `numbers` and `texts` have the layout of a `ResultsRow` of `design`."""
    column_count, width = len(design.columns), count_cell_numbers(design)
    cells = numbers[len(design.checks) :]
    codes = [code for offset in (0, *range(3, width, 2)) for code in cells[offset::width]]
    has_sizes = len(cells) == column_count * width and len(texts) == 2 * column_count
    return has_sizes and set(codes) <= set(Code)


def parse_results_file(
    file: IO[bytes], write_batch: Callable[[list[ResultsRow]], None], name: str
) -> ResultsMetadata:
    """Pass the rows of the export in `file` to `write_batch`, and return its metadata."""
    file.seek(0)
    digest = hashlib.sha256(name.encode() + b"\0")
    while chunk := file.read(limits.MEGABYTE):
        digest.update(chunk)
    file.seek(0)
    text_file = io.TextIOWrapper(file, "utf-8", "replace")
    try:
        experiment, row_count = _parse_export(JsonStream(text_file), write_batch)
    finally:
        text_file.detach()
    case_count, extra_rows = divmod(row_count, experiment.design.repeats)
    if extra_rows or not case_count:
        raise InvalidInputError("Its `rows` do not hold every repeat of at least one case.")
    if experiment.race:
        raise InvalidInputError(
            "It is the export of a race, whose columns stopped early depending on their results. "
            "Run the baseline without a race."
        )
    is_complete = experiment.status == "finished"
    return ResultsMetadata(digest.hexdigest(), experiment.design, is_complete, case_count)


def _parse_export(
    stream: JsonStream, write_batch: Callable[[list[ResultsRow]], None]
) -> tuple[_ExportedExperiment, int]:
    experiment, row_count = None, 0
    for key in stream.iter_keys() if stream.peek_text() == "{" else ():
        if key == "experiment":
            experiment = _validate_value(_ExportedExperiment, stream.read_value(), "`experiment`")
        elif key == "rows" and experiment and stream.peek_text() == "[":
            rows = _iter_rows(stream, experiment.design)
            for batch in split_into_batches(rows, _ROWS_PER_BATCH, _measure_row):
                write_batch(batch)
                row_count += len(batch)
            return experiment, row_count
        elif key in ("rows", "format"):
            break
        else:
            stream.read_value()
    raise InvalidInputError(_NOT_AN_EXPORT_MESSAGE)


def _measure_row(row: ResultsRow) -> int:
    return len(row.prompt) + sum(map(len, filter(None, row.texts)))


def _validate_value[M: BaseModel](model_type: type[M], value: Any, location: str) -> M:
    try:
        return model_type.model_validate(value)
    except ValidationError as error:
        cause = describe_errors(error.errors()).removeprefix(": ")[:500]
        raise InvalidInputError(f"Its {location} is not valid: {cause}.") from None


def _iter_rows(stream: JsonStream, design: Design) -> Iterator[ResultsRow]:
    hasher, case_key = CriteriaHasher(design.checks), None
    for index, _ in enumerate(stream.iter_elements()):
        if index == limits.EXPERIMENT_ROWS:
            raise TooLargeError(f"A results file may have {limits.EXPERIMENT_ROWS:,} rows.")
        value = stream.read_value()
        if not isinstance(value, dict) or not value.get("case_key"):
            raise InvalidInputError(
                "Its rows have no `case_key`, because an earlier release wrote it. Export the "
                "experiment again, or run it again."
            )
        row = _validate_value(FullRow, value, f"row {index}")
        if len(row.cells) != len(design.columns) or any(
            cell and len(cell.checks) != len(design.checks) for cell in row.cells
        ):
            raise InvalidInputError(f"Its row {index} does not have the design's cells and checks.")
        if not row.case_key or (index % design.repeats and row.case_key != case_key):
            raise InvalidInputError(f"Its row {index} is not a repeat of the case before it.")
        case_key, (prompt, expected) = row.case_key, get_case_texts(row)
        numbers: list[float | None] = [*hasher.hash_criteria(row)]
        for cell in row.cells:
            numbers += _list_cell_numbers(cell, len(design.checks))
        yield ResultsRow(
            index,
            case_key,
            sanitize_text(prompt),
            expected and sanitize_text(expected),
            list(map(sanitize_text, row.tags)),
            numbers,
            [text and sanitize_text(text) for cell in row.cells for text in get_cell_texts(cell)],
        )


def _list_cell_numbers(cell: Cell | None, check_count: int) -> list[float | None]:
    answers = cell.answers if cell else []
    results: Sequence[CheckResult | None] = cell.checks if cell else [None] * check_count
    outcome = Code[cell.outcome.upper()] if cell else Code.PENDING
    numbers = [
        float(outcome),
        sum_telemetry_field(answers, "cost_usd"),
        sum_telemetry_field(answers, "duration_ms"),
    ]
    # In an unchecked cell, a check without a result may be pending.
    default = Code.UNCHECKED if outcome == Code.UNCHECKED else Code.ANSWERED
    for result in results:
        code = _RESULT_CODES[result.passed] if result else default
        numbers += float(code), result.score if result else None
    return numbers
