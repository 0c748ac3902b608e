"""Implements `abreast models`."""

import asyncio
import json
import sys
from pathlib import Path

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from abreast.cli.columns import sanitize_terminal_text
from abreast.cli.connection import open_client
from abreast.client import Json


def show_models(data_dir: Path, *, as_json: bool) -> None:
    """Print all providers' models as a table or as JSON, and provider errors on stderr."""
    listing = asyncio.run(_fetch_models(data_dir))
    for provider in listing["providers"]:
        if provider["error"]:
            print(
                sanitize_terminal_text(f"{provider['name']}: {provider['error']}"), file=sys.stderr
            )
    if as_json:
        print(json.dumps(listing["items"], indent=2))
        return
    numeric_columns = (Column(title, justify="right") for title in ("Window", "$/M in", "$/M out"))
    table = Table(
        Column("Model", overflow="fold"), *numeric_columns, "Note", box=None, pad_edge=False
    )
    for model in listing["items"]:
        size, window = model["download_bytes"], model["context_window"]
        prices = (model["input_price"], model["output_price"])
        table.add_row(
            Text(sanitize_terminal_text(model["name"])),
            f"{window:,}" if window else "-",
            *("-" if price is None else f"{price:g}" for price in prices),
            Text(
                sanitize_terminal_text(
                    model["label"] or (f"downloads {size / 1e6:.0f} MB" if size else "")
                )
            ),
        )
    # Use a wide console for piped output, so that model names are not wrapped.
    Console(width=None if sys.stdout.isatty() else 1000).print(table)


async def _fetch_models(data_dir: Path) -> Json:
    """Return the model listing, polling until the server has finished refreshing it."""
    async with open_client(data_dir) as client:
        listing: Json = await client.call("GET", "/api/models")
        while listing["refreshing"]:
            await asyncio.sleep(0.2)
            listing = await client.call("GET", "/api/models?cached=true")
        return listing
