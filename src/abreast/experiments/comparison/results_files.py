"""Stores uploaded results files, and reads one as a `Run`."""

import asyncio
from collections.abc import AsyncIterable, Sequence
from uuid import UUID

import numpy as np
from asyncpg import Record

from abreast.core.errors import NotFoundError
from abreast.db.pool import Connection
from abreast.db.queries import load_queries
from abreast.experiments.baselines import name_columns
from abreast.experiments.comparison.models import ResultsFile
from abreast.experiments.comparison.results_file_parser import (
    ResultsMetadata,
    ResultsRow,
    count_cell_numbers,
)
from abreast.experiments.comparison.runs import Run, RunHeader
from abreast.experiments.models import Design
from abreast.statistics.mean_bounds import FloatArray

_SQL = load_queries(__file__)
_ARRAY_HEADER = "V20"


def _to_results_file(record: Record) -> ResultsFile:
    return ResultsFile(**record, columns=name_columns(Design(**record["design"])))


async def save_file(
    db: Connection, name: str, metadata: ResultsMetadata, batches: AsyncIterable[list[ResultsRow]]
) -> ResultsFile:
    """Save a results file, or return the existing one with the same digest."""
    if not (record := await db.fetchrow(_SQL["find_file_by_digest"], metadata.digest)):
        [record] = await db.fetch(_SQL["insert_file"], name, *metadata)
        async for batch in batches:
            await db.execute(_SQL["insert_rows"], record["id"], [row._asdict() for row in batch])
    return _to_results_file(record)


async def list_files(db: Connection) -> list[ResultsFile]:
    return list(map(_to_results_file, await db.fetch(_SQL["list_files"])))


async def delete_file(db: Connection, file_id: UUID) -> None:
    if not await db.fetchval(_SQL["delete_file"], file_id):
        raise NotFoundError("results file")


async def find_header(db: Connection, file_id: UUID) -> RunHeader | None:
    if not (record := await db.fetchrow(_SQL["get_file"], file_id)):
        return None
    design = Design(**record["design"])
    return RunHeader("file", file_id, record["name"], design, record["is_complete"])


async def load_run(db: Connection, header: RunHeader) -> tuple[Run, FloatArray]:
    """Return the file's results, and the hashes of its criteria by case and check."""
    await db.execute("set local jit = off")
    if not (packed := await db.fetchval(_SQL["pack_rows"], header.id)):
        raise NotFoundError("results file")
    return await asyncio.to_thread(_unpack_run, header, packed)


def _unpack_run(header: RunHeader, packed: bytes) -> tuple[Run, FloatArray]:
    design, width = header.design, count_cell_numbers(header.design)
    check_count, column_count = len(design.checks), len(design.columns)
    item_type = np.dtype([("size", ">i4"), ("value", ">f8")])
    record_type = np.dtype(
        [
            *(("index", ">i4"), ("key", ">u8", 2), ("header", _ARRAY_HEADER)),
            ("items", item_type, check_count + column_count * width),
        ]
    )
    records = np.frombuffer(packed, record_type)
    order = np.argsort(records["index"])
    numbers = records["items"]["value"][order].astype(np.float64)
    fields = numbers[:, check_count:].reshape(-1, design.repeats, column_count, width)
    outcomes, costs, durations, *results = fields.transpose(3, 2, 0, 1)
    run = Run(
        header,
        records["key"][order[:: design.repeats], 0].astype(np.uint64),
        outcomes.astype(np.int8),
        costs,
        durations,
        scores=dict(enumerate(results[1::2])),
        check_codes={index: codes.astype(np.int8) for index, codes in enumerate(results[::2])},
    )
    return run, numbers[:: design.repeats, :check_count]


async def load_rows(db: Connection, file_id: UUID, indexes: Sequence[int]) -> dict[int, ResultsRow]:
    records = await db.fetch(_SQL["list_rows"], file_id, indexes)
    return {record["row_index"]: ResultsRow(*record) for record in records}


async def list_tagged_cases(db: Connection, header: RunHeader, tag: str) -> list[int]:
    indexes: list[int] = await db.fetchval(
        _SQL["list_tagged_cases"], header.id, header.design.repeats, tag
    )
    return indexes
