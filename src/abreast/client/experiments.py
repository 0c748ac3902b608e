"""Client methods for prompt sets and experiments."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO, Literal
from uuid import UUID

from abreast.cases.checks import Check
from abreast.cases.models import MISSING_FILES_HINT
from abreast.client.http import ApiError, HttpClient, extract_id, open_upload_file
from abreast.client.task_runner import TaskRunner
from abreast.client.user_code import DEFAULT_TIMEOUT_SECONDS, Functions, UserCode
from abreast.core.schema import Page
from abreast.experiments.comparison.judges.models import Calibration, JudgeTrial, NewJudgeTrial
from abreast.experiments.comparison.models import (
    ChangedCases,
    Comparison,
    MoreEvidence,
    RecheckOptions,
    ResultsFile,
)
from abreast.experiments.iteration.models import HistoryEntry
from abreast.experiments.models import (
    Estimate,
    Experiment,
    ExperimentChange,
    NewExperiment,
    PromptSet,
    RowFilter,
    SetPreview,
)
from abreast.experiments.pooled.models import PooledReview, RatedItems
from abreast.experiments.result_models import FullRow, Grid, Summary
from abreast.sessions.models import Session

ExperimentRef = Experiment | UUID | str
ExportFormat = Literal["csv", "json", "yaml", "html", "markdown", "junit"]
_EXPERIMENTS_PATH = "/api/experiments"
_SETS_PATH = "/api/prompt-sets"
_RESULTS_FILES_PATH = "/api/results-files"
_POLL_INTERVAL_SECONDS = 0.2


class ExperimentsClient:
    """The prompt set and experiment methods, available as `Client.experiments`."""

    def __init__(self, http: HttpClient) -> None:
        self._http = http

    async def upload_set(
        self, file: Path | str, *, files_root: Path | str | None = None, **options: object
    ) -> SetPreview:
        """Upload `file` as a prompt set. Uploading the same file again returns the same set.

        `options` are the query parameters of `POST /api/prompt-sets`. The images and PDFs that its
        rows name are uploaded too. Their paths are relative to `file`, and must stay inside
        `files_root`, which defaults to the directory of `file`.
        """
        query = {"name": Path(file).name} | options
        try:
            with open_upload_file(file) as data:
                return await self._http.request_model(SetPreview, "POST", _SETS_PATH, data, **query)
        except ApiError as error:
            if MISSING_FILES_HINT not in error.detail:
                raise
        from abreast.client.set_archives import write_set_archive

        root = Path(files_root) if files_root else None
        with TemporaryFile() as archive:
            query["table"] = await asyncio.to_thread(
                write_set_archive, Path(file), root, query, archive
            )
            return await self._http.request_model(SetPreview, "POST", _SETS_PATH, archive, **query)

    async def create_set_from_failures(
        self, experiment: ExperimentRef, **options: object
    ) -> SetPreview:
        """Create a prompt set of the cases that failed in `experiment`, with the same case keys.

        `options` are `name`, `column` (a zero-based index), `tag` and `include_errors`.
        """
        body = {"experiment_id": extract_id(experiment), **options}
        return await self._http.request_model(
            SetPreview, "POST", f"{_SETS_PATH}/from-failures", body
        )

    async def create_set_from_session(
        self, session: Session | UUID | str, **options: object
    ) -> SetPreview:
        """Create a prompt set with a case for each prompt of `session`.

        `options` are `name` and `with_history`.
        """
        body = {"session_id": extract_id(session), **options}
        return await self._http.request_model(
            SetPreview, "POST", f"{_SETS_PATH}/from-session", body
        )

    async def delete_set(self, prompt_set: PromptSet | UUID | str) -> None:
        """Delete a prompt set that no experiment uses."""
        await self._http.request_json("DELETE", f"{_SETS_PATH}/{extract_id(prompt_set)}")

    async def iter_history(
        self, prompt_set: PromptSet | UUID | str | None = None
    ) -> AsyncIterator[HistoryEntry]:
        """Yield experiments with their pass rates and changes, newest first.

        `prompt_set` selects the experiments on the versions of one set.
        """
        query = {"set_id": str(extract_id(prompt_set))} if prompt_set else {}
        path = "/api/experiment-history"
        async for page in self._http.iter_pages(Page[HistoryEntry], path, **query):
            for entry in page:
                yield entry

    async def estimate(
        self, new: NewExperiment, *, case: int = 0, assume_judge: bool = False
    ) -> Estimate:
        """Return the estimated size and cost of the experiment `new`, without starting it.

        `case` is the zero-based index of the case whose requests are in `preview`. `assume_judge`
        accepts an `auto` check that could score no case without a judge.
        """
        return await self._http.request_model(
            Estimate,
            "POST",
            f"{_EXPERIMENTS_PATH}/estimate",
            new,
            case=case,
            assume_judge=assume_judge,
        )

    async def start(self, new: NewExperiment) -> Experiment:
        """Start the experiment `new`. It runs in the server, even if this client disconnects."""
        return await self._http.request_model(Experiment, "POST", _EXPERIMENTS_PATH, new)

    async def run(
        self,
        new: NewExperiment,
        functions: Functions | None = None,
        *,
        resume: ExperimentRef | None = None,
        timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> Experiment:
        """Run the experiment `new` to its end, and return its final state.

        Its external columns and `python` checks run on this machine. `resume` is an earlier start
        of `new` to continue, whose errors are tried again. `UserCode` describes the rest.
        """
        async with UserCode(functions, timeout_seconds=timeout_seconds) as code:
            new = await code.prepare_design(new)
            experiment = resume or await self.start(new)
            async with self.serve(experiment, code):
                if resume:
                    await self.resume(experiment, retry=True)
                    await self.resume(experiment)
                return await self.wait(experiment)

    async def run_check(
        self,
        experiment: ExperimentRef,
        check: Check,
        functions: Functions | None = None,
        *,
        timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> Experiment:
        """Score the saved answers of `experiment` with `check`, and return its final state.

        Unlike `add_check`, this also runs a `python` check's function.
        """
        async with UserCode(functions, timeout_seconds=timeout_seconds) as code:
            await self.add_check(experiment, await code.prepare_check(check))
            async with self.serve(experiment, code):
                return await self.wait(experiment)

    @asynccontextmanager
    async def serve(self, experiment: ExperimentRef, code: UserCode) -> AsyncIterator[None]:
        """Run the tasks of `experiment` that `code` has prepared, for the duration of the block.

        If the server rejects a request or stays unreachable, that error is raised in the block.
        """
        if not code.list_handlers():
            yield
            return
        code.require_same_versions((await self.get(experiment)).design)
        runner = TaskRunner(self._http, _build_experiment_path(experiment), code)
        try:
            async with asyncio.TaskGroup() as group:
                task = group.create_task(runner.run_tasks())
                yield
                task.cancel()
        except BaseExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def get(self, experiment: ExperimentRef) -> Experiment:
        """Return the current state of `experiment`."""
        return await self._http.request_model(Experiment, "GET", _build_experiment_path(experiment))

    async def all(self) -> AsyncIterator[Experiment]:
        """Yield all of the user's experiments, newest first."""
        async for page in self._http.iter_pages(Page[Experiment], _EXPERIMENTS_PATH):
            for experiment in page:
                yield experiment

    async def watch(self, experiment: ExperimentRef) -> AsyncIterator[Experiment]:
        """Yield the state of `experiment` a few times a second, until it is not `running`.

        The last value is the final state.
        """
        while (state := await self.get(experiment)).status == "running":
            yield state
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
        yield state

    async def wait(self, experiment: ExperimentRef) -> Experiment:
        """Wait until `experiment` is no longer running, and return its final state."""
        async for state in self.watch(experiment):
            final_state = state
        return final_state

    async def change(self, experiment: ExperimentRef, change: ExperimentChange) -> Experiment:
        """Update the fields that are set in `change`, and return the new state."""
        body = change.model_dump(exclude_unset=True)
        return await self._http.request_model(
            Experiment, "PATCH", _build_experiment_path(experiment), body
        )

    async def cancel(self, experiment: ExperimentRef) -> Experiment:
        """Stop `experiment`, and return its new state."""
        return await self._http.request_model(
            Experiment, "POST", f"{_build_experiment_path(experiment)}/cancel"
        )

    async def resume(self, experiment: ExperimentRef, *, retry: bool = False) -> Experiment:
        """Resume a stopped `experiment`. With `retry`, run only its errors again."""
        path = f"{_build_experiment_path(experiment)}/resume"
        return await self._http.request_model(Experiment, "POST", path, {"retry": retry})

    async def add_check(self, experiment: ExperimentRef, check: Check) -> Experiment:
        """Score the saved answers of `experiment` with `check`. It is `running` until they are."""
        path = f"{_build_experiment_path(experiment)}/checks"
        return await self._http.request_model(Experiment, "POST", path, check)

    async def open_session(self, experiment: ExperimentRef, index: int) -> Session:
        """Return the session of the row at `index`, which the first call creates as a copy."""
        path = f"{_build_experiment_path(experiment)}/rows/{index:d}/session"
        return await self._http.request_model(Session, "POST", path)

    async def delete(self, experiment: ExperimentRef) -> None:
        await self._http.request_json("DELETE", _build_experiment_path(experiment))

    async def summary(self, experiment: ExperimentRef) -> Summary:
        """Return the pass rate, cost and telemetry of each column of `experiment`."""
        return await self._http.request_model(
            Summary, "GET", f"{_build_experiment_path(experiment)}/summary"
        )

    async def compare(self, experiment: ExperimentRef, **options: object) -> Comparison:
        """Compare each column of `experiment` with the baseline.

        `options` override its `decision`: `baseline`, `against`, `goal` and `margin`.
        """
        path = f"{_build_experiment_path(experiment)}/comparison"
        return await self._http.request_model(Comparison, "GET", path, None, **options)

    async def get_calibration(self, experiment: ExperimentRef, **options: object) -> Calibration:
        """Measure the judges of `experiment` against people's labels and votes."""
        path = f"{_build_experiment_path(experiment)}/calibration"
        return await self._http.request_model(Calibration, "GET", path, None, **options)

    async def try_judge(self, experiment: ExperimentRef, trial: NewJudgeTrial) -> JudgeTrial:
        """Grade a check's labelled answers with another rubric or model."""
        path = f"{_build_experiment_path(experiment)}/calibration/trials"
        return await self._http.request_model(JudgeTrial, "POST", path, trial)

    async def list_changed_cases(
        self, experiment: ExperimentRef, **options: object
    ) -> ChangedCases:
        """Return a page of the cases that a column broke or fixed, with both answers.

        `options` are those of `compare`, and `column`, `show`, `tag`, `offset` and `limit`.
        """
        path = f"{_build_experiment_path(experiment)}/comparison/cases"
        return await self._http.request_model(ChangedCases, "GET", path, None, **options)

    async def get_review(self, experiment: ExperimentRef, **options: object) -> PooledReview:
        """Return the pooled votes and labels of `experiment`. The only option is `baseline`."""
        path = f"{_build_experiment_path(experiment)}/review"
        return await self._http.request_model(PooledReview, "GET", path, None, **options)

    async def list_split_cases(self, experiment: ExperimentRef, **options: object) -> RatedItems:
        """Return a page of the cases on which people disagree, with their notes.

        `options` are `show`, `offset` and `limit`. Your own later votes are not blind.
        """
        path = f"{_build_experiment_path(experiment)}/review/cases"
        return await self._http.request_model(RatedItems, "GET", path, None, **options)

    async def upload_results(self, file: Path | str) -> ResultsFile:
        """Upload an experiment's JSON export, whose `id` can then be a comparison's `against`."""
        with open_upload_file(file) as data:
            return await self._http.request_model(
                ResultsFile, "POST", _RESULTS_FILES_PATH, data, name=Path(file).name
            )

    async def add_evidence(
        self, experiment: ExperimentRef, options: MoreEvidence | None = None
    ) -> Experiment:
        """Start a copy of `experiment` with more repeats or cases. Only new answers are paid."""
        path = f"{_build_experiment_path(experiment)}/repeats"
        return await self._http.request_model(Experiment, "POST", path, options or MoreEvidence())

    async def estimate_evidence(self, experiment: ExperimentRef, options: MoreEvidence) -> Estimate:
        """Return the estimated size and cost of `add_evidence`."""
        path = f"{_build_experiment_path(experiment)}/repeats/estimate"
        return await self._http.request_model(Estimate, "POST", path, options)

    async def estimate_recheck(
        self, experiment: ExperimentRef, options: RecheckOptions
    ) -> Estimate:
        """Return the estimated size and cost of `recheck_changes`."""
        path = f"{_build_experiment_path(experiment)}/recheck/estimate"
        return await self._http.request_model(Estimate, "POST", path, options)

    async def recheck_changes(
        self, experiment: ExperimentRef, options: RecheckOptions | None = None
    ) -> Experiment:
        """Start an experiment that generates the fixed and broken cases of `experiment` again."""
        path = f"{_build_experiment_path(experiment)}/recheck"
        return await self._http.request_model(Experiment, "POST", path, options or RecheckOptions())

    async def grid(
        self, experiment: ExperimentRef, show: RowFilter = "all", offset: int = 0, limit: int = 50
    ) -> Grid:
        """Return up to `limit` rows that match `show`, from `offset`, with truncated texts."""
        path = f"{_build_experiment_path(experiment)}/rows"
        return await self._http.request_model(
            Grid, "GET", path, show=show, offset=offset, limit=limit
        )

    async def row(self, experiment: ExperimentRef, index: int) -> FullRow:
        """Return the row at `index`, with its full texts."""
        return await self._http.request_model(
            FullRow, "GET", f"{_build_experiment_path(experiment)}/rows/{index:d}"
        )

    async def export(self, experiment: ExperimentRef, file: BinaryIO, format: ExportFormat) -> None:
        """Write the results of `experiment` to `file` in the given `format`."""
        path = f"{_build_experiment_path(experiment)}/export"
        async with self._http.open_response("GET", path, query={"format": format}) as response:
            async for chunk in response.content.iter_any():
                file.write(chunk)


def _build_experiment_path(experiment: ExperimentRef) -> str:
    return f"{_EXPERIMENTS_PATH}/{extract_id(experiment)}"
