"""Implements `abreast library import`."""

import asyncio
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from abreast.cli.connection import open_client
from abreast.client import Client
from abreast.core.errors import AbreastError, InvalidInputError
from abreast.files.formats import split_file_name
from abreast.library.file_import import SUFFIXES

QueryParams = Mapping[str, object]


def import_paths(data_dir: Path, paths: Sequence[Path], options: QueryParams) -> bool:
    """Import the files in `paths` into the library, and return whether none of them failed."""
    files, counts = [], Counter[str]()
    for path in paths:
        for file, skip_reason in _scan_directory(path) if path.is_dir() else [(path, None)]:
            if skip_reason:
                counts["skipped"] += 1
                print(f"{file}: skipped. {skip_reason}", file=sys.stderr)
            else:
                files.append(
                    (file, file.relative_to(path).as_posix() if file != path else file.name)
                )
    if not files:
        raise InvalidInputError(f"Found no file whose name ends in one of: {', '.join(SUFFIXES)}.")
    return asyncio.run(_import_files(data_dir, files, options, counts))


def _scan_directory(directory: Path) -> Iterator[tuple[Path, str | None]]:
    """Yield each file below `directory`, with the reason that it is skipped, if any.

    A skipped subdirectory is yielded in place of its files.
    """
    try:
        paths = sorted(directory.iterdir())
    except OSError as error:
        yield directory, f"{error.strerror}."
        return
    for path in paths:
        _, suffix = split_file_name(path.name)
        # Microsoft Office creates a lock file, `~$NAME`, next to an open document.
        if path.name.startswith((".", "~$")):
            yield path, "It is hidden."
        elif path.is_dir(follow_symlinks=False):
            yield from _scan_directory(path)
        elif not path.is_file():
            yield path, "It is not a regular file or directory."
        elif suffix == ".json":
            yield path, "A JSON file is usually configuration. Pass its path to import it."
        else:
            yield path, None if suffix in SUFFIXES else "Its format is not supported."


async def _import_files(
    data_dir: Path, files: list[tuple[Path, str]], options: QueryParams, counts: Counter[str]
) -> bool:
    """Import `files`, each with the name that its items store as `source`, and print `counts`."""
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    async with open_client(data_dir) as client:
        with Progress(*columns, console=console, disable=not console.is_terminal) as progress:
            for file, name in progress.track(files, description="Files"):
                try:
                    await _import_file(client, file, name, options, progress, counts)
                except (OSError, AbreastError) as error:
                    counts["failed"] += 1
                    console.print(f"{file}: {getattr(error, 'strerror', error)}")
            await _wait_for_embeddings(client, progress)
    failure_message = (
        f" Files that could not be imported: {counts['failed']}." if counts["failed"] else ""
    )
    print(
        f"Added {counts['added']}, already there {counts['duplicates']}, "
        f"skipped {counts['skipped']}.{failure_message}"
    )
    return not failure_message


async def _import_file(
    client: Client,
    file: Path,
    name: str,
    options: QueryParams,
    progress: Progress,
    counts: Counter[str],
) -> None:
    """Upload one file, print its skipped rows, and add its totals to `counts`."""
    name = name.encode(errors="replace").decode()
    task_id, initial_counts = progress.add_task(name, total=None), counts.copy()
    try:
        async for state in client.library.import_file(file, name=name, **options):
            progress.update(task_id, total=state.total, completed=state.read)
            counts["added"] = initial_counts["added"] + state.added
            counts["duplicates"] = initial_counts["duplicates"] + state.duplicates
            counts["skipped"] += len(state.skipped)
            if state.unused_columns and not state.read:
                column_names = ", ".join(state.unused_columns)
                progress.console.print(f"{file}: Columns that are not imported: {column_names}.")
            for row in state.skipped:
                progress.console.print(f"{file}, {row.place}: skipped. {row.reason}")
    finally:
        progress.remove_task(task_id)


async def _wait_for_embeddings(client: Client, progress: Progress) -> None:
    """Display progress until all items are embedded or the embedder reports an error."""
    task_id, max_pending = progress.add_task("Embedding", total=None), 0
    while (status := await client.library.get_embedder_status()).model:
        max_pending = max(max_pending, pending_count := status.waiting_items)
        if status.downloaded is None:
            progress.update(
                task_id,
                description="Embedding",
                total=max_pending,
                completed=max_pending - pending_count,
            )
        else:
            percent = round(status.downloaded * 100)
            progress.update(
                task_id, description="Downloading the model", total=100, completed=percent
            )
        if not pending_count:
            return
        if status.error:
            progress.console.print(f"Only keyword search finds the items for now. {status.error}")
            return
        await asyncio.sleep(0.25)
