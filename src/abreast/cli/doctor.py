"""Implements `abreast doctor`. To add a diagnostic, add a function to `CHECKS`."""

import asyncio
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path

from abreast.cli.columns import sanitize_terminal_text
from abreast.cli.connection import open_client
from abreast.client import Client
from abreast.core.errors import AbreastError


@dataclass(frozen=True)
class Diagnostic:
    subject: str
    ok: bool
    detail: str


async def check_database(client: Client) -> AsyncIterator[Diagnostic]:
    """Request the server's health check, which raises if the database is unavailable."""
    await client.call("GET", "/healthz")
    yield Diagnostic("database", True, "responds, and its schema is current")


async def check_providers(client: Client) -> AsyncIterator[Diagnostic]:
    """Test all providers concurrently, and yield a diagnostic for each."""

    async def check_provider(name: str) -> Diagnostic:
        result = await client.call("POST", f"/api/providers/{name}/test")
        detail = result["error"] or f"lists {result['models']} model{'s' * (result['models'] != 1)}"
        return Diagnostic(f"provider {name}", not result["error"], detail)

    providers = (await client.call("GET", "/api/providers"))["items"]
    for diagnostic in await asyncio.gather(
        *(check_provider(provider["name"]) for provider in providers)
    ):
        yield diagnostic


async def check_embedder(client: Client) -> AsyncIterator[Diagnostic]:
    """Embed a test sentence, and yield the result as a diagnostic."""
    result = await client.call("POST", "/api/library/embedder/test")
    success_detail = (
        f"{result['model']} works" if result["model"] else "off, so search is by words only"
    )
    yield Diagnostic("embedder", not result["error"], result["error"] or success_detail)


CHECKS: dict[str, Callable[[Client], AsyncIterator[Diagnostic]]] = {
    "database": check_database,
    "providers": check_providers,
    "embedder": check_embedder,
}


def run_diagnostics(data_dir: Path) -> bool:
    """Print one line for each diagnostic, and return whether all of them passed."""

    async def print_diagnostics() -> bool:
        all_passed = True
        async for diagnostic in _collect_diagnostics(data_dir):
            all_passed &= diagnostic.ok
            status_label = "ok" if diagnostic.ok else "FAILED"
            detail = sanitize_terminal_text(diagnostic.detail)
            print(f"{status_label:6}  {diagnostic.subject}: {detail}", flush=True)
        return all_passed

    return asyncio.run(print_diagnostics())


async def _collect_diagnostics(data_dir: Path) -> AsyncIterator[Diagnostic]:
    """Run `CHECKS` in order, and convert each `AbreastError` to a failed diagnostic."""
    try:
        async with open_client(data_dir) as client:
            for subject, check in CHECKS.items():
                try:
                    async for diagnostic in check(client):
                        yield diagnostic
                except AbreastError as error:
                    yield Diagnostic(subject, False, str(error))
    except AbreastError as error:
        yield Diagnostic("start-up", False, str(error))
