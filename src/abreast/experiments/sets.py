"""Creates prompt sets from table files or the user's prompt history, and stores them."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Sequence
from functools import partial
from itertools import batched
from uuid import UUID

from asyncpg import Record
from pydantic_core import from_json

from abreast.cases import keys, parsing, templates
from abreast.cases.case_files import StoredFile
from abreast.cases.fields import FieldPath
from abreast.cases.models import Case, Cells, Layout
from abreast.cases.set_files import SetBatch, SetEncoder, SetMetadata
from abreast.core import limits
from abreast.core.errors import ConflictError, InvalidInputError, NotFoundError, TooLargeError
from abreast.db.pool import Connection
from abreast.db.queries import load_queries
from abreast.experiments.models import PromptHistoryOptions, PromptSet, SetPreview
from abreast.files.tables import TableRow

_SQL = load_queries(__file__)
_PREVIEW_CASES, _PREVIEW_LENGTH = 5, 300
_CASES_PER_QUERY, _KEYS_PER_UPDATE = 64, 2000


async def create_set_from_history(db: Connection, options: PromptHistoryOptions) -> SetPreview:
    """Save a prompt set of the first turns of the user's recent sessions, without duplicates."""
    records = await db.fetch(
        _SQL["list_prompt_history"], options.sessions, options.turns, options.tag
    )
    if not records:
        raise InvalidInputError(
            "There are no such past prompts yet. Ask something in a session first."
        )
    layout = Layout(
        version=2,
        columns=["turns", "tags"],
        prompts=["turns"],
        expected=[None],
        tags=["tags"],
        is_verbatim=True,
    )
    cells_by_turns: dict[tuple[str, ...], Cells] = {}
    for turns, tags in records:
        cells_by_turns.setdefault(tuple(turns), {"turns": turns, "tags": tags})
    rows = (TableRow("a past session", cells) for cells in cells_by_turns.values())
    return await save_rows(db, options.name, layout, rows)


async def save_rows(
    db: Connection, name: str, layout: Layout, rows: Iterable[TableRow]
) -> SetPreview:
    """Validate and encode `rows` in a thread, and save them as a prompt set."""
    batches: list[SetBatch] = []
    metadata = await asyncio.to_thread(SetEncoder(name, layout).encode_rows, rows, batches.append)

    async def iter_batches() -> AsyncIterator[SetBatch]:
        for batch in batches:
            yield batch

    return await save_prompt_set(db, metadata, iter_batches())


async def insert_prompt_set(
    db: Connection, name: str, digest: str, layout: Layout, case_count: int
) -> tuple[UUID, bool]:
    """Return the id of the set with `digest`, and whether it is new and still needs its cases."""
    if set_id := await db.fetchval(_SQL["insert_prompt_set"], name, digest, layout, case_count):
        return set_id, True
    return await db.fetchval(_SQL["find_id_by_digest"], digest), False


async def save_prompt_set(
    db: Connection, metadata: SetMetadata, batches: AsyncIterable[SetBatch]
) -> SetPreview:
    """Save the cases and files in `batches`, and return the set's preview.

    An existing set with the same digest is reused.
    """
    set_id, is_new = await insert_prompt_set(
        db, metadata.name, metadata.digest, metadata.layout, metadata.case_count
    )
    if not is_new:
        return await get_prompt_set_preview(db, set_id)
    saved_count = 0
    async for batch in batches:
        if isinstance(batch, StoredFile):
            await db.execute(
                _SQL["insert_file"], set_id, batch.id, batch.name, batch.media_type, batch.data
            )
            continue
        rows, row_keys = zip(*batch, strict=True)
        key_lists = keys.resolve_keys(row_keys, metadata.shared_keys)
        await db.execute(_SQL["insert_cases"], set_id, saved_count, rows, *key_lists)
        saved_count += len(batch)
    return await get_prompt_set_preview(db, set_id)


async def _fill_case_keys(db: Connection, prompt_set: PromptSet) -> None:
    """Compute and save the keys of the cases of a set that was saved without them."""
    layout = prompt_set.layout
    input_fields, resolver = keys.find_input_fields(layout), keys.KeyResolver(layout)

    def compute_keys(record: Record) -> keys.RowKeys:
        case = parsing.parse_case(layout, cells := from_json(record["cells"]))
        resolver.add_keys(row_keys := keys.compute_keys(layout, cells, case, input_fields))
        return row_keys

    all_keys: list[keys.RowKeys] = []
    async for batch in _map_records(db, prompt_set, range(prompt_set.cases), compute_keys):
        all_keys += batch
    for start in range(0, len(all_keys), _KEYS_PER_UPDATE):
        batch = all_keys[start : start + _KEYS_PER_UPDATE]
        key_lists = keys.resolve_keys(batch, resolver.shared_keys)
        await db.execute(_SQL["set_case_keys"], prompt_set.id, start, *key_lists)


async def get_prompt_set(db: Connection, set_id: UUID) -> PromptSet:
    """Return a set. Its cases then have keys, unless the transaction is read-only."""
    if not (row := await db.fetchrow(_SQL["get_prompt_set"], set_id)):
        raise NotFoundError("prompt set")
    prompt_set = PromptSet(**row)
    if row["needs_case_keys"]:
        await _fill_case_keys(db, prompt_set)
    return prompt_set


async def get_prompt_set_preview(db: Connection, set_id: UUID) -> SetPreview:
    prompt_set = await get_prompt_set(db, set_id)
    first_cases = await map_cases(
        db,
        prompt_set,
        range(_PREVIEW_CASES),
        partial(parsing.truncate_case, max_length=_PREVIEW_LENGTH),
    )
    return SetPreview(**dict(prompt_set), first_cases=list(first_cases.values()))


async def list_prompt_sets(db: Connection) -> list[PromptSet]:
    return [PromptSet(**row) for row in await db.fetch(_SQL["list_prompt_sets"])]


async def map_cases[T](
    db: Connection,
    prompt_set: PromptSet,
    positions: Iterable[int],
    convert: Callable[[Case], T],
    prompts: Sequence[str] = (),
    system_template: str = "",
) -> dict[int, T]:
    """Return `convert` of each case at `positions`, as `parsing.parse_case` renders it.

    The result is keyed by position.
    """

    def convert_record(record: Record) -> tuple[int, T]:
        position, cells, case_key, cluster_key = record
        case = parsing.parse_case(prompt_set.layout, from_json(cells), prompts, system_template)
        vars(case).update(case_key=case_key, cluster_key=cluster_key)
        return position, convert(case)

    results: dict[int, T] = {}
    async for batch in _map_records(db, prompt_set, sorted(set(positions)), convert_record):
        results.update(batch)
    return results


async def _map_records[T](
    db: Connection, prompt_set: PromptSet, positions: Iterable[int], convert: Callable[[Record], T]
) -> AsyncIterator[list[T]]:
    """Yield `convert` of the stored cases at `positions`, in batches.

    A case can hold megabytes, so each is decoded and converted in a thread, one at a time.
    """
    for batch in batched(positions, _CASES_PER_QUERY, strict=False):
        records = await db.fetch(_SQL["get_cases_by_position"], prompt_set.id, batch)
        yield await asyncio.to_thread(list, map(convert, records))


async def validate_templates(db: Connection, prompt_set: PromptSet, texts: Sequence[str]) -> None:
    """Raise an error unless every variable in `texts` can be filled, within the size limit."""
    layout = prompt_set.layout
    templates.validate_variable_count(texts)
    for text in texts:
        templates.validate_template(text, layout.variable_names)
    variables_by_text = {text: templates.find_variables(text, layout.columns) for text in texts}
    variables = {variable for group in variables_by_text.values() for variable in group}
    await _require_nested_fields(
        db, prompt_set, {v.field: v.expression for v in variables if v.field.steps}
    )
    columns = list({variable.field.column for variable in variables})
    rows = await db.fetch(_SQL["get_max_cell_sizes"], prompt_set.id, columns) if columns else []
    max_sizes = {row["name"]: row["size"] for row in rows}
    for text, group in variables_by_text.items():
        if len(text.encode()) + sum(max_sizes[v.field.column] for v in group) > limits.PROMPT_BYTES:
            raise TooLargeError(f"{limits.PROMPT_TOO_LARGE_MESSAGE} Its variables make it longer.")


async def _require_nested_fields(
    db: Connection, prompt_set: PromptSet, expressions_by_path: dict[FieldPath, str]
) -> None:
    """Raise `InvalidInputError` if no case has one of the fields, as it is then misspelled."""
    if not (missing_paths := set(expressions_by_path)):
        return

    def discard_present_paths(record: Record) -> None:
        cells = from_json(record["cells"])
        missing_paths.difference_update(
            [p for p in missing_paths if p.get_value(cells) is not None]
        )

    async for _ in _map_records(db, prompt_set, range(prompt_set.cases), discard_present_paths):
        if not missing_paths:
            return
    expression = min(expressions_by_path[path] for path in missing_paths)
    raise InvalidInputError(f"{{{{{expression}}}}} is not a field of any case of the set.")


async def delete_prompt_set(db: Connection, set_id: UUID) -> None:
    """Delete a prompt set, or raise `ConflictError` if an experiment uses it."""
    if not await db.fetchval(_SQL["lock_prompt_set"], set_id):
        raise NotFoundError("prompt set")
    if title := await db.fetchval(_SQL["find_referencing_experiment"], set_id):
        raise ConflictError(f"The experiment {title} uses this set. Delete that experiment first.")
    await db.execute(_SQL["delete_prompt_set"], set_id)
