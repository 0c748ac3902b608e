"""Gives the server what an experiment needs before it starts: its set and its providers."""

import asyncio
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from abreast.cases.checks import Check
from abreast.cli.connection import validate_options
from abreast.client import ApiError, Client, Json, NewExperiment
from abreast.core.errors import InvalidInputError
from abreast.experiment_files.loaded import LoadedExperiment, ProviderAddress
from abreast.experiment_files.models import ExperimentFile
from abreast.experiments.models import Estimate, PromptSet

_SAME_NAMED_FIELDS = (
    *("title", "tool_results", "repeats", "limit", "seed"),
    *("cap_usd", "concurrency", "reuse"),
)


async def upload_prompt_set(client: Client, experiment: LoadedExperiment) -> PromptSet:
    """Upload the experiment's file or inline cases, or return the stored set that it names."""
    source = experiment.definition.set
    options = source.get_upload_options()
    try:
        if source.id:
            return PromptSet.model_validate(
                await client.call("GET", f"/api/prompt-sets/{source.id}")
            )
        if source.path:
            return await client.experiments.upload_set(source.path, **options)
        with TemporaryDirectory() as directory:
            name = Path(source.name).name
            path = Path(directory, name if name.endswith(".jsonl") else f"{name}.jsonl")
            await asyncio.to_thread(_write_rows, path, source.cases or [])
            return await client.experiments.upload_set(path, **options)
    except (ApiError, InvalidInputError) as error:
        raise InvalidInputError(f"{source.path or source.id or source.name}: {error}") from None


def _write_rows(path: Path, rows: Sequence[object]) -> None:
    with path.open("w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


async def connect_providers(client: Client, providers: Mapping[str, ProviderAddress]) -> list[str]:
    """Save `providers` in the server, and return a note for each one that is new."""
    if not providers:
        return []
    # Imported at module level, Pydantic AI would delay the start of the database by a second.
    from abreast.providers import prices

    connections = await client.call("GET", "/api/providers")
    existing_names = _get_provider_names(connections)
    for name, address in providers.items():
        body = {"kind": address.kind, "base_url": address.base_url, "api_key": address.api_key}
        try:
            await client.call("PUT", f"/api/providers/{name}", body)
            for model_id in address.list_priced_models:
                metadata = prices.get_model_metadata("openai", model_id)
                if metadata and f"{name}:{model_id}" not in connections["saved_models"]:
                    fields = {
                        key: metadata.get(key)
                        for key in ("input_price", "output_price", "cached_price")
                    }
                    await client.call("PUT", f"/api/models/{name}:{quote(model_id)}", fields)
        except ApiError as error:
            raise InvalidInputError(f"Cannot connect the provider {name}: {error}") from None
    return [
        f"Connected {address.base_url} as the provider {name}. Remove it under Settings."
        for name, address in providers.items()
        if name not in existing_names
    ]


def _get_provider_names(connections: Json) -> set[str]:
    return {connection["name"] for connection in connections["items"]}


async def estimate_without_connecting(
    client: Client, request: NewExperiment, providers: Mapping[str, ProviderAddress], case: int
) -> Estimate:
    """Estimate `request` without saving `providers`. The cost at a new provider is unknown."""
    new_names = providers.keys() - _get_provider_names(await client.call("GET", "/api/providers"))

    def is_unconnected(model_name: str | None) -> bool:
        return (model_name or "").partition(":")[0] in new_names

    # The server renders the requests of an external column without resolving a provider.
    columns = [
        column.model_copy(update={"model_name": "http:unconnected", "tools": []})
        if is_unconnected(column.model_name)
        else column
        for column in request.columns
    ]
    checks = [
        check.model_copy(update={"model_name": None}) if is_unconnected(check.model_name) else check
        for check in request.checks
        if not (check.kind == "judge" and is_unconnected(check.model_name))
    ]
    estimate = await client.experiments.estimate(
        request.model_copy(update={"columns": columns, "checks": checks}),
        case=case,
        assume_judge=any(is_unconnected(check.model_name) for check in request.checks),
    )
    for column, part in zip(request.columns, estimate.columns, strict=True):
        if is_unconnected(column.model_name):
            part.model_name, part.likely_usd, part.most_usd = column.model_name, None, None
    unknown_cost = {"likely_usd": None, "most_usd": None, "download_bytes": None}
    estimate.judges += [
        estimate.columns[0].model_copy(update=unknown_cost | {"model_name": check.model_name})
        for check in request.checks
        if is_unconnected(check.model_name)
    ]
    return estimate


def build_request(definition: ExperimentFile, prompt_set: PromptSet) -> NewExperiment:
    """Return the request that starts `definition` on `prompt_set`."""
    fields = {name: getattr(definition, name) for name in _SAME_NAMED_FIELDS}
    return validate_options(
        NewExperiment,
        fields
        | {
            "set_id": str(prompt_set.id),
            "prompts": definition.prompt,
            "columns": [column.build_column().model_dump() for column in definition.columns],
            "checks": [check.model_dump() for check in _iter_checks(definition, prompt_set)],
        },
    )


def _iter_checks(definition: ExperimentFile, prompt_set: PromptSet) -> Iterator[Check]:
    """Yield the checks, with the default judge in those that name none."""
    checks = definition.checks
    if prompt_set.layout.has_checks and all(check.kind != "case" for check in checks):
        checks = [*checks, Check(kind="case")]
    for check in checks:
        if check.kind in ("judge", "auto", "case") and not check.model_name:
            if check.kind == "judge" and not definition.judge:
                raise InvalidInputError("A judge check needs a model. Name it with --judge.")
            check = check.model_copy(update={"model_name": definition.judge})
        yield check
