"""Validates, hashes and serialises the rows of a prompt set."""

import hashlib
import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from tempfile import TemporaryFile
from typing import IO, NamedTuple
from zipfile import ZipFile

from pydantic_core import to_json

from abreast.cases import keys, logs, parsing, templates
from abreast.cases.case_files import FileCollector, StoredFile
from abreast.cases.keys import RowKeys
from abreast.cases.models import FILES_KEY, STEP_KEY, Case, Cells, Layout, SetOptions
from abreast.cases.set_tables import open_set_table
from abreast.core import limits
from abreast.core.errors import InvalidInputError, TooLargeError
from abreast.core.text import sanitize_text
from abreast.files import formats, tables
from abreast.files.parser_process import split_into_batches
from abreast.files.tables import TableRow
from abreast.files.values import render_value

_ROWS_PER_BATCH = 1000


class EncodedCase(NamedTuple):
    cells_json: str
    keys: RowKeys


type SetBatch = list[EncodedCase] | StoredFile


@dataclass(frozen=True)
class SetMetadata:
    """Describes a prompt set whose rows have been validated, but not yet saved."""

    name: str
    layout: Layout
    case_count: int
    digest: str
    shared_keys: set[bytes]
    """The argument of `keys.resolve_keys`."""


def parse_set_file(
    file: IO[bytes], write_batch: Callable[[SetBatch], None], options: SetOptions
) -> SetMetadata:
    """Validate the table in `file`, and pass its cases and their files to `write_batch`.

    One invalid row rejects the whole file, because silently omitted cases would distort the
    results.
    """
    if not options.name.lower().endswith(".zip") and not options.table:
        return _parse_table(file, options.name, None, write_batch, options)
    with TemporaryFile() as table_file:
        with formats.translate_parser_errors("a ZIP archive"):
            archive = formats.open_archive(file)
            table_name = _find_table_member(archive, options.table)
            with archive.open(table_name) as member:
                shutil.copyfileobj(member, table_file)
        table_file.flush()
        return _parse_table(table_file, table_name, archive, write_batch, options)


def _find_table_member(archive: ZipFile, name: str | None) -> str:
    names = [
        member
        for member in archive.namelist()
        if member.lower().endswith(tables.SUFFIXES)
        and not PurePosixPath(member).name.startswith(".")
    ]
    if name in names:
        return name
    candidates = [member for member in names if not member.lower().endswith(".txt")] or names
    if name or len(candidates) != 1:
        listed_names = ", ".join(candidates[:20]) or "none"
        raise InvalidInputError(
            f"Set `table` to one of the archive's tables, which are: {listed_names}."
        )
    return candidates[0]


def _parse_table(
    file: IO[bytes],
    table_name: str,
    archive: ZipFile | None,
    write_batch: Callable[[SetBatch], None],
    options: SetOptions,
) -> SetMetadata:
    table = open_set_table(file, table_name, options)
    encoder = SetEncoder(sanitize_text(options.name), table.layout, each_turn=options.each_turn)
    return encoder.encode_rows(
        table.iter_rows(), write_batch, FileCollector(write_batch, archive, table_name)
    )


class SetEncoder:
    """Turns the rows of one table into stored cases."""

    def __init__(self, name: str, layout: Layout, *, each_turn: bool = False) -> None:
        self._name, self._layout, self._each_turn = name, layout, each_turn
        self._digest = hashlib.sha256(to_json([name, layout]))
        self._input_fields = keys.find_input_fields(layout)
        self._resolver = keys.KeyResolver(layout)
        self._case_count = self._stored_size = self._names_length = 0
        self._has_logged_answers = self._has_checks = self._has_steps = False
        self._prompt_variables: set[str] = set()
        self._step_keys: set[bytes] = set()

    def encode_rows(
        self,
        rows: Iterable[TableRow],
        write_batch: Callable[[SetBatch], None],
        file_collector: FileCollector | None = None,
    ) -> SetMetadata:
        """Validate, count and hash `rows`, and pass their cases to `write_batch`."""

        def iter_cases() -> Iterator[EncodedCase]:
            for row in rows:
                try:
                    if row.error:
                        raise InvalidInputError(row.error)
                    if file_collector and self._layout.files:
                        file_collector.extract_files(self._layout, row.cells)
                    yield from self._encode_row(row.cells)
                except InvalidInputError as error:
                    raise InvalidInputError(f"On {row.location}: {error}") from None

        for batch in split_into_batches(iter_cases(), _ROWS_PER_BATCH, lambda case: len(case[0])):
            write_batch(batch)
        if not self._case_count:
            raise InvalidInputError(
                "It has no rows below its header. Name the column of prompts `prompt`."
            )
        if self._each_turn and not self._has_steps:
            raise InvalidInputError(
                "each_turn (--each-turn) needs conversations that have assistant messages."
            )
        return SetMetadata(
            self._name,
            self._build_layout(),
            self._case_count,
            self._digest.hexdigest(),
            self._resolver.shared_keys,
        )

    def _build_layout(self) -> Layout:
        """Return the layout with what only the whole table shows."""
        fields = dict(self._layout) | {
            "has_logged_answers": self._has_logged_answers,
            "has_checks": self._has_checks,
            "prompt_variables": [
                name for name in self._layout.columns if name in self._prompt_variables
            ],
        }
        if self._layout.is_expected_from_log and not self._has_logged_answers:
            fields |= {
                "is_expected_from_log": False,
                "expected": [None] * len(self._layout.expected),
            }
        return Layout(**fields)

    def _encode_row(self, cells: Cells) -> Iterator[EncodedCase]:
        layout = self._layout
        if (conversation := logs.find_conversation(layout, cells)) is None:
            self._collect_variables(
                render_value(layout.get_value(cells, f)) for f in layout.prompts
            )
            case = parsing.parse_case(layout, cells)
            yield self._encode_case(
                cells, case, keys.compute_keys(layout, cells, case, self._input_fields)
            )
            return
        log = logs.parse_log(layout, cells, conversation)
        steps = log.step_indexes if self._each_turn else []
        cluster_key = keys.hash_json([message.root for message in log.messages]) if steps else None
        for step_cells in [cells | {STEP_KEY: step} for step in steps] or [cells]:
            case = parsing.parse_logged_case(layout, step_cells, log)
            row_keys = keys.compute_keys(layout, step_cells, case, self._input_fields, cluster_key)
            # In a log of requests and responses, each request repeats the earlier steps.
            if steps and layout.logged:
                if (
                    step_cells[STEP_KEY] < log.answer_index
                    and row_keys.input_key in self._step_keys
                ):
                    continue
                self._step_keys.add(row_keys.input_key)
            yield self._encode_case(step_cells, case, row_keys)

    def _collect_variables(self, texts: Iterable[str]) -> None:
        for text in texts:
            if "{{" in text and not self._layout.is_verbatim:
                variables = templates.find_variables(text, self._layout.columns)
                self._prompt_variables.update(variable.field.column for variable in variables)

    def _encode_case(self, cells: Cells, case: Case, row_keys: RowKeys) -> EncodedCase:
        self._case_count += 1
        if self._case_count > limits.EXPERIMENT_ROWS:
            unit = "assistant messages" if self._each_turn else "rows"
            raise TooLargeError(
                f"A prompt set may hold {limits.EXPERIMENT_ROWS:,} {unit}. Split it."
            )
        self._names_length += sum(map(len, cells))
        if self._names_length > limits.LIBRARY_FILE_BYTES:
            raise TooLargeError(
                "Its column names, which are saved with each row, total more than "
                f"{limits.LIBRARY_FILE_BYTES // limits.MEGABYTE} MB. Shorten them."
            )
        encoded_cells = to_json(cells)
        self._stored_size += len(encoded_cells)
        if self._stored_size > limits.STORED_SET_BYTES:
            raise TooLargeError(
                f"Its cases total more than {limits.STORED_SET_BYTES // limits.MEGABYTE} MB, as "
                "each is saved with its whole conversation. Split it."
            )
        for check in case.checks:
            for template in check.list_templates():
                templates.validate_template(template, self._layout.variable_names)
            self._collect_variables(check.list_templates())
        self._has_logged_answers |= bool(case.logged)
        self._has_checks |= bool(case.checks)
        self._has_steps |= case.is_step
        self._resolver.add_keys(row_keys)
        # The ID of a file is random, and `input_key` covers its content.
        self._digest.update(
            to_json(cells | {FILES_KEY: row_keys.input_key.hex()}) if case.files else encoded_cells
        )
        return EncodedCase(encoded_cells.decode(), row_keys)
