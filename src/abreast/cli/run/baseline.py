"""Resolves the baseline, goal and gates of `abreast run` before anything is paid for."""

import asyncio
from contextlib import suppress
from pathlib import Path
from uuid import UUID

from abreast.cli.run.checkpoint import compute_file_digest
from abreast.client import ApiError, Client, NewExperiment
from abreast.core.errors import AbreastError, InvalidInputError
from abreast.experiment_files.models import ExperimentFile
from abreast.experiments.baselines import name_columns
from abreast.experiments.comparison.models import ResultsFile
from abreast.experiments.decision_settings import DecisionSettings, GateSettings
from abreast.experiments.models import Experiment, PromptSet
from abreast.files.json_stream import JsonStream


async def resolve_decision(
    client: Client,
    definition: ExperimentFile,
    request: NewExperiment,
    prompt_set: PromptSet,
    earlier_run: Experiment | None,
    replaced_digest: str | None,
) -> tuple[DecisionSettings, str | None]:
    """Return the decision settings of `definition`, and the name of the baseline run if any.

    `earlier_run` is the run that the command continues. If the baseline file has `replaced_digest`,
    it holds that run's own results, so the run keeps the baseline that it had.
    """
    _validate_options(definition, request)
    source = definition.baseline
    against, run_name = None, None
    names: list[str] | None = name_columns(request)
    if source.file:
        path = Path(source.file)
        if earlier_run and replaced_digest and replaced_digest == compute_file_digest(path):
            against, run_name = earlier_run.decision.against, f"{path} before it was replaced"
            names = None
        else:
            results_file = await _upload_results(client, path)
            against, run_name, names = results_file.id, str(path), results_file.columns
    elif source.experiment:
        experiment = await (
            _find_last_run(client, prompt_set, earlier_run)
            if source.experiment == "last"
            else _get_experiment(client, source.experiment)
        )
        against, names = experiment.id, name_columns(experiment.design)
        run_name = f"{experiment.title}, run on {experiment.created_at:%Y-%m-%d at %H:%M %Z}"
    settings = DecisionSettings(
        baseline=_convert_column_number(source.column, names),
        against=against,
        goal=definition.goal,
        margin=round(definition.margin / 100, 12),
        gate=GateSettings(**definition.gates.model_dump()),
        race=definition.race,
    )
    return settings, run_name


def is_baseline_run(
    definition: ExperimentFile, earlier_run: Experiment, replaced_digest: str | None
) -> bool:
    """Return whether the baseline of `definition` is `earlier_run` itself, or its results file.

    A file with `replaced_digest` is not, because the run keeps the baseline that it had.
    """
    source = definition.baseline
    if not source.file:
        return source.experiment == earlier_run.id
    path = Path(source.file)
    is_own_file = _read_experiment_id(path) == str(earlier_run.id)
    return is_own_file and compute_file_digest(path) != replaced_digest


def _read_experiment_id(path: Path) -> object:
    """Return the experiment's id in a results file, or None. The upload reports an invalid file."""
    with suppress(OSError, AbreastError), path.open(encoding="utf-8", errors="replace") as file:
        stream = JsonStream(file)
        for key in stream.iter_keys() if stream.peek_text() == "{" else ():
            if key == "rows":
                break
            value = stream.read_value()
            if key == "experiment" and isinstance(value, dict):
                return value.get("id")
    return None


def _validate_options(definition: ExperimentFile, request: NewExperiment) -> None:
    gates, source = definition.gates, definition.baseline
    has_other_run = bool(source.file or source.experiment)
    comparison_options = {
        "--fail-on-regression": gates.fail_on_regression,
        "--require-no-worse": gates.require_no_worse,
        "--gate-tag": gates.tags,
        "--race": definition.race,
        "--baseline": has_other_run or source.column,
    }
    check_options = comparison_options | {
        "--must-pass": gates.must_pass_tags,
        "--min-pass-rate": gates.min_pass_rate is not None,
        "--min-tag-pass-rate": gates.min_tag_pass_rates,
    }
    for option, is_given in check_options.items():
        if is_given and not request.checks:
            raise InvalidInputError(f"{option} needs a --check.")
    for option, is_given in comparison_options.items():
        if is_given and len(request.columns) == 1 and not has_other_run:
            raise InvalidInputError(
                f"{option} has nothing to compare. Add a second column, or give --baseline a "
                "results file (.json), an experiment's id or `last`."
            )


def _convert_column_number(column: int | str | None, names: list[str] | None) -> int | str | None:
    """Convert a number from 1 to an index in `names`. The server resolves a name."""
    if not isinstance(column, int):
        return column
    if names is None or column <= len(names):
        return column - 1
    if str(column) in names:
        return names.index(str(column))
    listing = "; ".join(f"{number}. {name}" for number, name in enumerate(names, 1))
    raise InvalidInputError(f"The baseline {column} is not a column. The columns are: {listing}.")


async def _upload_results(client: Client, path: Path) -> ResultsFile:
    if not await asyncio.to_thread(path.is_file):
        raise InvalidInputError(
            f"The baseline {path} does not exist. To create it, run the set-up that is to be the "
            f"baseline with --out {path}, and without a baseline or its gates."
        )
    try:
        return await client.experiments.upload_results(path)
    except (ApiError, InvalidInputError) as error:
        raise InvalidInputError(f"The baseline {path}: {error}") from None


async def _get_experiment(client: Client, experiment_id: UUID) -> Experiment:
    try:
        return await client.experiments.get(experiment_id)
    except ApiError as error:
        if error.status != 404:
            raise
        raise InvalidInputError(
            f"The baseline {experiment_id} is not an experiment in this data directory. "
            "A results file from --out FILE.json works anywhere."
        ) from None


async def _find_last_run(
    client: Client, prompt_set: PromptSet, earlier_run: Experiment | None
) -> Experiment:
    """Return the latest finished run of a set with the name of `prompt_set`.

    It is older than `earlier_run` and the runs whose answers that one took.
    """
    own_id = earlier_run and earlier_run.id
    async for experiment in client.experiments.all():
        if experiment.id == own_id:
            own_id = experiment.parent_id if experiment.origin == "repeats" else None
        elif (
            not own_id
            and (experiment.set_name, experiment.status) == (prompt_set.name, "finished")
            and experiment.origin != "recheck"
        ):
            return experiment
    raise InvalidInputError(
        f"The baseline `last` needs an earlier finished run of {prompt_set.name}, and this data "
        "directory has none."
    )
